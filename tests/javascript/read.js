// Prints a file's tree as JSON, following docs/format.md alone. It does not verify checksums.
import { readFileSync } from "node:fs";
import { decodeMulti } from "@msgpack/msgpack";

const [marker, , document, , ...bins] = decodeMulti(readFileSync(process.argv[2]));
const known = (feature) => ["columns", "cycles", "objects"].includes(feature);
if (marker[0] !== "pytree-plugins" || marker[1] !== 1 || !marker[2].every(known)) {
  throw new Error("not a file of format version 1 with known features");
}

// Under 4 GiB, a segment is two objects: its padding, and one piece.
const buffers = document.buffers.flatMap((sizes, number) => {
  const segment = bins[2 * number + 1];
  let end = 0;
  return sizes.map((size) => {
    const alignment = size < 64 ? 16 : 64;
    const start = Math.ceil(end / alignment) * alignment;
    end = start + size;
    return new DataView(segment.buffer, segment.byteOffset + start, size);
  });
});

const getters = { float32: "getFloat32", float64: "getFloat64", int16: "getInt16" };
const [layouts, bufferNumbers, offsets] = document.arrays;
const arrays = layouts.map((layout, number) => {
  const [, dtype, itemsize, shape, given] = document.layouts[layout];
  const strides = given ?? shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, itemsize));
  const at = (axis, offset) =>
    axis === shape.length
      ? buffers[bufferNumbers[number]][getters[dtype]](offset, true)
      : Array.from({ length: shape[axis] }, (_, index) => at(axis + 1, offset + index * strides[axis]));
  return at(0, offsets[number]);
});

const entries = [];
const value = (slot) => (!Array.isArray(slot) ? slot : slot[0] >= 0 ? entries[slot[0]] : arrays[-1 - slot[0]]);
const keyed = (slots, keys) => Object.fromEntries(keys.map((key, n) => [value(key), value(slots[n])]));
const kinds = {
  0: (plain) => plain,
  1: (number, path) => path.reduce((whole, key) => whole[key], entries[number]),
  2: (slots) => slots.map(value),
  3: (slots) => slots.map(value),
  4: keyed,
  5: keyed,
  6: (type, payload) => ({ [document.types[type].name]: value(payload) }),
  10: (type) => `${document.types[type].module}.${document.types[type].qualname}`,
  // JSON has no cycles, so a link shows as the keys of what it leads to.
  14: (number) => ({ toJSON: () => ({ link: Object.keys(entries[number]) }) }),
};

function slotsOf(column) {
  if (column === null || Array.isArray(column)) return column;
  const { scalars = [], picks, steps = [], mask } = column;
  let number = 0;
  const sources = [picks ? Array.from(picks, (n) => scalars[n]) : scalars, steps.map((step) => [(number += step)])];
  const iterators = sources.map((slots) => slots.values());
  return mask ? Array.from(mask, (which) => iterators[which].next().value) : sources.flat();
}

function* unrolled(kind, count, children, lengths, keys, keyKinds, type, statics) {
  [children, keys, statics] = [children.map(slotsOf), slotsOf(keys), slotsOf(statics)];
  for (let row = 0, end = 0; row < count; row++) {
    const start = end;
    end += lengths?.[row] ?? 0;
    const slots = lengths ? children[0].slice(start, end) : children.map((column) => column[row]);
    const own = keys === null ? slots.map((_, n) => n) : lengths ? keys.slice(start, end) : keys;
    yield kind === 6 ? [kind, type, statics[row]] : [kind, slots, own];
  }
}

for (const entry of document.entries) {
  for (const [kind, ...fields] of entry[0] === 15 ? unrolled(...entry.slice(1)) : [entry]) {
    entries.push(kinds[kind](...fields));
  }
}
console.log(JSON.stringify(value(document.tree)));
