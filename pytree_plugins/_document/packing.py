"""Pack a table's entries: many rows of one shape as a run, and a few as single entries."""

from collections import Counter
from typing import Any, Final

import msgpack
from librt.vecs import append, vec
from mypy_extensions import i64

from .._base.int_map import IntMap
from .._base.limits import Limits, past_limit
from .._base.placeholder import StoredType
from .._base.sharded import table_of
from . import wire
from .columns import Column, differences_of, pack_column
from .entries import Entry
from .graph import Stretch, check_every, stretches
from .layouts import ArrayLayout, LiveArray, StoredShards
from .table import NO_REF, Run, Table
from .unpacking import needs_counting, unpack

RUN_FROM_ROWS = 16
RUN_FROM_CELLS = 256
# Lists, tuples and dicts with more children are not stored by columns. A record has a column for
# each field, however many.
_MOST_COLUMNS: Final = 16
# Entries are packed in batches this small, so that their temporary lists do not trigger garbage
# collection.
_ENTRIES_AT_ONCE: Final = 128
_MOST_SHARDS_IN_ROWS: Final = 15
_FEWEST_ARRAYS_TO_GROUP: Final = 256
_SMALL_ARRAY_BYTES: Final = 4096


class Packer:
    """Packs a table into a document. With `will_compress`, it prefers forms that compress well.

    Attributes:
        arrays: The arrays, in the order of the file.
        types: The number of each type that the file has.
        features: The format features that the entries use.
    """

    def __init__(self, table: Table, limits: Limits, will_compress: bool) -> None:
        self._will_compress = will_compress
        self._table = table
        self._limits = limits
        self._room: int = limits.max_document_bytes
        self._packer = msgpack.Packer()
        self._packed: list[Any] = []
        self._entry_count = 0
        self.types: dict[StoredType, int] = {}
        self._shard_files: dict[str, int] = {}
        self.features: set[str] = set()
        self._stretches = stretches(table, bytearray(b"\1") * len(table.runs))
        # Maps the index of each value that needs a forward reference to that reference's index.
        self._links = IntMap()
        self._link_targets: list[int] = []
        if table.has_links:
            self._add_links()
        self.arrays = self._arrays_in_order()
        for index, array in enumerate(self.arrays):
            array.index = index
        self._numbers = self._file_numbers()

    def _add_links(self) -> None:
        """Create a forward reference for each value that is referred to before it is stored.

        This happens only in a reference cycle, and the code calls such a reference a link.
        """
        for run, start, end in self._stretches:
            for ref in run.refs_between(run.start(start), run.start(end)):
                if ref >= start and self._links.get(ref, NO_REF) == NO_REF:
                    self._links.put(ref, len(self._link_targets))
                    self._link_targets.append(ref)

    def _arrays_in_order(self) -> list[LiveArray]:
        """Return the arrays in writing order, with similar small arrays grouped together.

        Arrays are similar if they have the same type, dtype, shape, strides, device and flags.
        Otherwise the order is the tree's.
        """
        arrays: list[LiveArray] = []
        for run, _, _ in self._stretches:
            if run.shape.kind in (wire.ARRAY, wire.BYTES) and type(run.cells[0]) is LiveArray:
                arrays += run.cells
        counts = Counter([array.layout for array in arrays])
        groups: dict[object, list[LiveArray]] = {}
        group_of: dict[ArrayLayout, list[LiveArray]] = {}
        for layout, count in counts.items():
            is_common = count >= _FEWEST_ARRAYS_TO_GROUP and layout.nbytes < _SMALL_ARRAY_BYTES
            group_of[layout] = groups.setdefault(layout if is_common else None, [])
        for array in arrays:
            group_of[array.layout].append(array)
        return [array for group in groups.values() for array in group]

    def _file_numbers(self) -> vec[i64]:
        """Give each of the tree's values the number by which the file will refer to it.

        Links get the first numbers, and arrays get negative numbers.
        """
        numbers = vec[i64]([0] * len(self._table.runs))
        count = len(self._link_targets)
        for run, start, end in self._stretches:
            are_arrays = _are_arrays(run)
            for row in range(end - start):
                numbers[start + row] = _array_number(run.cells[row]) if are_arrays else count + row
            count += 0 if are_arrays else end - start
        return numbers

    def type_number(self, stored_type: StoredType | None) -> int | None:
        """Return a type's index in the file's list of types, adding the type if it is new."""
        return None if stored_type is None else self.types.setdefault(stored_type, len(self.types))

    def document(self, array_fields: dict[str, Any], tree: Any, metadata: Any) -> bytes:
        """Serialize the description of the whole tree to msgpack bytes.

        `array_fields` are the fields that say where the arrays lie.
        """
        if self._link_targets:
            self.features.add(wire.CYCLES)
            self._add([[wire.LINK, self._numbers[target]] for target in self._link_targets])
        for index, stretch in enumerate(self._stretches):
            check_every(index)
            self._add_stretch(stretch)
        types = [{k: v for k, v in t._asdict().items() if v is not None} for t in self.types]
        fields = {"types": types, **array_fields}
        for name, root in (("tree", tree), ("metadata", metadata)):
            fields[name] = [self._numbers[root.number]] if isinstance(root, Entry) else root
        if self._shard_files:
            fields["shard_files"] = list(self._shard_files)
        packer = self._packer
        head = [packer.pack_map_header(len(fields) + 1)]
        head += [packer.pack(item) for field in fields.items() for item in field]
        head += [packer.pack("entries"), packer.pack_array_header(self._entry_count)]
        self._check_room(sum(map(len, head)))
        document = b"".join(head + self._packed)
        if needs_counting(document, self._limits):
            unpack(document, self._limits)
        return document

    def _check_room(self, size: int) -> None:
        if size > self._room:
            raise past_limit(self._limits, "max_document_bytes", "the document is too large")

    def _add(self, entries: list[Any]) -> None:
        """Serialize some values with msgpack, and append the bytes to the output.

        For speed they are packed as one list, whose header is then cut off.
        """
        header = self._packer.pack_array_header(len(entries))
        packed = memoryview(self._packer.pack(entries))[len(header) :]
        self._entry_count += len(entries)
        self._check_room(len(packed))
        self._room -= len(packed)
        self._packed.append(packed)

    def _add_stretch(self, stretch: Stretch) -> None:
        run, start, end = stretch
        if wire.LIST <= run.shape.kind <= wire.LEAF and (
            end - start >= RUN_FROM_ROWS or run.start(end) - run.start(start) >= RUN_FROM_CELLS
        ):
            self.features.add(wire.COLUMNS)
            self._add([self._run(run, start, end)])
        elif not _are_arrays(run):
            is_holder = run.shape.is_container or run.shape.tail > 0
            for first in range(start, end, _ENTRIES_AT_ONCE):
                numbers = range(first, min(first + _ENTRIES_AT_ONCE, end))
                self._add(
                    [self._holder(run, n) if is_holder else self._atom(run, n) for n in numbers]
                )

    def _reference(self, ref: i64, holder: i64) -> i64:
        return self._links.get(ref, NO_REF) if ref >= holder else self._numbers[ref]

    def _holder(self, run: Run, number: int) -> list[Any]:
        shape, start, end = run.shape, run.start(number), run.end(number)
        slots = list(run.cells[start:end])
        for index in range(start, end if run.has_refs else start):
            if run.refs[index] != NO_REF:
                slots[index - start] = [self._reference(run.refs[index], number)]
        if shape.kind < wire.DICT:
            return [shape.kind, slots]
        if shape.kind == wire.ATTRIBUTED:
            return [wire.ATTRIBUTED, *slots]
        if shape.kind == wire.LEAF:
            return [wire.LEAF, self.type_number(shape.type), *slots]
        first = shape.key_cells(len(slots))
        children = slots[first : len(slots) - shape.tail]
        keys = slots[:first] if shape.has_own_keys else list(shape.keys or range(len(children)))
        if shape.kind == wire.DICT:
            return [wire.DICT, children, keys]
        return [
            wire.NODE,
            children,
            keys,
            shape.key_kinds,
            self.type_number(shape.type),
            *slots[-shape.tail :],
        ]

    def _atom(self, run: Run, number: int) -> list[Any]:
        kind, value = run.shape.kind, run.cells[run.start(number)]
        if kind == wire.CLASS:
            return [wire.CLASS, self.type_number(run.shape.type)]
        if kind == wire.OMITTED:
            return [wire.OMITTED, value]
        if kind == wire.BYTES:
            return [wire.BYTES, [_array_number(value)]]
        if kind == wire.ARRAY:
            return self._sharded(value)
        if type(value) is int:
            integer: Any = value
            return [wire.INTEGER, integer.to_bytes(integer.bit_length() // 8 + 1, signed=True)]
        self._check_room(len(value))
        if type(value) is str:
            return [wire.TEXT, value.encode("utf-8", "surrogatepass")]
        return [wire.BYTES, value]

    def _sharded(self, stored: StoredShards) -> list[Any]:
        array = stored.sharded
        fields = [self.type_number(stored.layout.type), array.dtype, array.shape]
        files, keys, axes = table_of(array)
        if len(files) <= _MOST_SHARDS_IN_ROWS and not array.info and not array.rank_copies:
            shards = [[shard.file, shard.key, shard.start, shard.shape] for shard in array.shards]
            return [wire.SHARDED, *fields, shards]
        self.features.add(wire.SHARD_TABLES)
        numbers = [self._shard_files.setdefault(name, len(self._shard_files)) for name in files]
        entry = [wire.SHARD_TABLE, *fields, array.info or None, numbers, keys, axes]
        if array.rank_copies:
            self.features.add(wire.RANK_COPIES)
            entry.append([[copy.file, copy.key] for copy in array.rank_copies])
        return entry

    def _run(self, run: Run, start: int, end: int) -> list[Any]:
        shape, count, kinds = run.shape, end - start, run.shape.key_kinds
        low, high = run.start(start), run.start(end)
        size = run.end(start) - low
        width, first = shape.child_cells(size), shape.key_cells(size)
        if shape.kind == wire.LEAF or (width and count > 1 and _fits_columns(run, start, end)):
            children = [
                self._column(_every(run, low + first + position, high, size), start)
                for position in range(width)
            ]
            names = run.cells[low : low + first] if shape.has_own_keys else shape.keys
            body = [children, None, names, kinds]
        else:
            lengths = [
                shape.child_cells(run.end(number) - run.start(number))
                for number in range(start, end)
            ]
            body = [[self._column(_end_to_end(run, start, lengths, False), start)], lengths]
            body += [self._keys_column(run, start, lengths)]
            body += [kinds if len(kinds) == 1 else kinds * count]
        ends: list[Any] = [None, None]
        for position in range(shape.tail):
            is_payload = shape.kind == wire.LEAF and not position
            if is_payload or not _is_all_none(run, start, end, shape.tail - position):
                ends[position] = self._column(_last(run, start, end, shape.tail - position), start)
        return [wire.RUN, shape.kind, count, *body, self.type_number(shape.type), *ends]

    def _keys_column(self, run: Run, start: int, lengths: list[int]) -> Any:
        if run.shape.has_own_keys:
            return self._column(_end_to_end(run, start, lengths, True), start)
        keys = run.shape.keys
        return keys and self._column((list(keys) * len(lengths), vec[i64]()), start)

    def _column(self, column: Column, holder: int) -> Any:
        cells, refs = column
        numbers = vec[i64]([self._reference(ref, holder) for ref in refs if ref != NO_REF])
        if self._will_compress and not len(numbers) and (differences := differences_of(cells)):
            self.features.add(wire.DIFFERENCES)
            return {"differences": differences}
        fields, texts = pack_column(cells, refs, numbers)
        # Check the size before packing, as one string in many cells can expand beyond the available
        # memory.
        self._check_room(texts)
        return fields


def _array_number(array: LiveArray) -> int:
    return -1 - array.index


def _are_arrays(run: Run) -> bool:
    """Tell whether a batch of values consists of arrays whose bytes must still be written."""
    return run.shape.kind == wire.ARRAY and type(run.cells[0]) is LiveArray


def _every(run: Run, low: int, high: int, step: int) -> Column:
    """Extract one column from a flat, row-major table, using the slice `[low:high:step]`."""
    cells, refs = list(run.cells[low:high:step]), run.refs
    return cells, vec[i64]([refs[low + n * step] for n in range(len(cells) if run.has_refs else 0)])


def _at(run: Run, indices: vec[i64]) -> Column:
    """Return the items of the flat lists `run.cells` and `run.refs` at the given `indices`."""
    cells, refs = run.cells, run.refs
    taken = vec[i64]([refs[index] for index in indices]) if run.has_refs else refs
    return [cells[index] for index in indices], taken


def _last(run: Run, start: int, end: int, back: int) -> Column:
    """Return `[row[-back] for row in rows]` as a column, for the rows `start` to `end`.

    Each row holds the contents of one value in `run`.
    """
    return _at(run, vec[i64]([run.end(number) - back for number in range(start, end)]))


def _is_all_none(run: Run, start: int, end: int, back: int) -> bool:
    """Tell whether `row[-back]` is `None` in every row from `start` up to `end`."""
    for number in range(start, end):
        index = run.end(number) - back
        if run.cells[index] is not None or run.ref(index) != NO_REF:
            return False
    return True


def _fits_columns(run: Run, start: int, end: int) -> bool:
    """Tell whether the containers from `start` to `end` all have the same size and keys.

    Such containers can be stored by columns.
    """
    first, cells = run.start(start), run.cells
    size = run.end(start) - first
    if run.shape.keys is None and run.shape.child_cells(size) > _MOST_COLUMNS:
        return False
    for number in range(start, end):
        low = run.start(number)
        if run.end(number) - low != size:
            return False
        for position in range(run.shape.key_cells(size)):
            key, wanted = cells[low + position], cells[first + position]
            is_name = type(key) is str and run.ref(low + position) == NO_REF
            if not (is_name and (key is wanted or key == wanted)):
                return False
    return True


def _end_to_end(run: Run, start: int, lengths: list[int], of_keys: bool) -> Column:
    """Concatenate the children of several containers, or their keys if `of_keys` is true."""
    indices = vec[i64]()
    for row, length in enumerate(lengths):
        first = run.start(start + row) + (length if run.shape.has_own_keys and not of_keys else 0)
        for index in range(first, first + length):
            indices = append(indices, index)
    return _at(run, indices)
