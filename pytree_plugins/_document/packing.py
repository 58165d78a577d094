"""Pack a table's entries: many rows of one shape as a run, and a few as single entries."""

from typing import Any, Final

import msgpack

from .._base.limits import Limits, past_limit
from .._base.placeholder import StoredType
from .._base.sharded import table_of
from . import wire
from .columns import pack_column
from .entries import Entry
from .graph import Stretch, check_every, stretches
from .layouts import LiveArray, StoredShards
from .table import NO_REF, Run, Table
from .unpacking import needs_counting, unpack

RUN_FROM_ROWS = 16
RUN_FROM_CELLS = 256
_MOST_COLUMNS: Final = 16  # Of a list, a tuple or a dict; a record has one for each field.
_MOST_SHARDS_IN_ROWS: Final = 15
_TOGETHER_FROM: Final = 256
_MOST_BYTES_TOGETHER: Final = 4096


class Packer:
    """Packs one table.

    Attributes:
        arrays: The arrays, in the order of the file.
        types: The number of each type that the file has.
        features: Those of the format that the entries use.
    """

    def __init__(self, table: Table, limits: Limits) -> None:
        self._table = table
        self._limits = limits
        self._room: int = limits.max_document_bytes
        self._pack = msgpack.Packer().pack
        self._packed: list[bytes] = []
        self.types: dict[StoredType, int] = {}
        self._shard_files: dict[str, int] = {}
        self.features: set[str] = set()
        self._stretches = stretches(table, bytearray(b"\1") * len(table.runs))
        self._links = self._link_numbers()
        self.arrays = self._arrays_in_order()
        self._array_slots = {id(array): -1 - index for index, array in enumerate(self.arrays)}
        self._numbers = self._file_numbers()

    def _link_numbers(self) -> dict[int, int]:
        """Give a link to each entry that an earlier one refers to. The links come first."""
        links: dict[int, int] = {}
        for run, start, end in self._stretches if self._table.has_links else []:
            for ref in run.refs_between(run.start(start), run.start(end)):
                if ref >= start and ref not in links:
                    links[ref] = len(links)
        return links

    def _arrays_in_order(self) -> list[LiveArray]:
        """Keep the tree's order, but put many small arrays of one layout side by side."""
        arrays: list[LiveArray] = []
        counts: dict[int, int] = {}
        for run, _, _ in self._stretches:
            if run.shape.kind in (wire.ARRAY, wire.BYTES) and type(run.cells[0]) is LiveArray:
                arrays += run.cells
        for array in arrays:
            counts[id(array.layout)] = counts.get(id(array.layout), 0) + 1
        groups: dict[int, list[LiveArray]] = {}
        for array in arrays:
            key = id(array.layout)
            is_common = counts[key] >= _TOGETHER_FROM and array.layout.nbytes < _MOST_BYTES_TOGETHER
            groups.setdefault(key if is_common else 0, []).append(array)
        return [array for group in groups.values() for array in group]

    def _file_numbers(self) -> list[int]:
        """Return what a reference to each entry has in the file."""
        numbers: list[int] = []
        count = len(self._links)
        for run, start, end in self._stretches:
            if _are_arrays(run):
                numbers += [self._array_slots[id(array)] for array in run.cells]
            else:
                numbers += range(count, count + end - start)
                count += end - start
        return numbers

    def type_number(self, stored_type: StoredType | None) -> int | None:
        """Return the number of a type, adding it to the file if it is new."""
        return None if stored_type is None else self.types.setdefault(stored_type, len(self.types))

    def document(self, array_fields: dict[str, Any], tree: Any, metadata: Any) -> bytes:
        """Return the whole document, given the fields that say where the `arrays` lie."""
        for target in self._links:
            self.features.add(wire.CYCLES)
            self._add([wire.LINK, self._numbers[target]])
        for index, stretch in enumerate(self._stretches):
            check_every(index)
            self._add_stretch(stretch)
        types = [{k: v for k, v in t._asdict().items() if v is not None} for t in self.types]
        fields = {"types": types, **array_fields}
        for name, root in (("tree", tree), ("metadata", metadata)):
            fields[name] = [self._numbers[root.number]] if isinstance(root, Entry) else root
        if self._shard_files:
            fields["shard_files"] = list(self._shard_files)
        packer = msgpack.Packer()
        head = [packer.pack_map_header(len(fields) + 1)]
        head += [packer.pack(item) for field in fields.items() for item in field]
        head += [packer.pack("entries"), packer.pack_array_header(len(self._packed))]
        self._check_room(sum(map(len, head)))
        document = b"".join(head + self._packed)
        if needs_counting(document, self._limits):
            unpack(document, self._limits)
        return document

    def _check_room(self, size: int) -> None:
        if size > self._room:
            raise past_limit(self._limits, "max_document_bytes", "the document is too large")

    def _add(self, entry: list[Any]) -> None:
        packed: bytes = self._pack(entry)
        self._check_room(len(packed))
        self._room -= len(packed)
        self._packed.append(packed)

    def _add_stretch(self, stretch: Stretch) -> None:
        run, start, end = stretch
        if wire.LIST <= run.shape.kind <= wire.LEAF and (
            end - start >= RUN_FROM_ROWS or run.start(end) - run.start(start) >= RUN_FROM_CELLS
        ):
            self.features.add(wire.COLUMNS)
            self._add(self._run(run, start, end))
        elif run.shape.is_container or run.shape.tail:
            for number in range(start, end):
                self._add(self._holder(run, number))
        elif not _are_arrays(run):
            for number in range(start, end):
                self._add(self._atom(run, run.cells[run.start(number)]))

    def _reference(self, ref: int, holder: int) -> int:
        return self._links[ref] if ref >= holder else self._numbers[ref]

    def _holder(self, run: Run, number: int) -> list[Any]:
        shape, start, end = run.shape, run.start(number), run.start(number + 1)
        slots = run.cells[start:end]
        for index in range(start, end if run.refs else start):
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
            *slots[-2:],
        ]

    def _atom(self, run: Run, value: Any) -> list[Any]:
        kind = run.shape.kind
        if kind == wire.CLASS:
            return [wire.CLASS, self.type_number(run.shape.type)]
        if kind == wire.OMITTED:
            return [wire.OMITTED, value]
        if kind == wire.BYTES:
            return [wire.BYTES, [self._array_slots[id(value)]]]
        if kind == wire.ARRAY:
            return self._sharded(value)
        if type(value) is int:
            return [wire.INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True)]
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
        shape, count = run.shape, end - start
        lengths: list[int] = []
        keys, children = _ColumnWriter(run), _ColumnWriter(run)
        tail = [_ColumnWriter(run) for _ in range(shape.tail)]
        for number in range(start, end):
            first, last = run.start(number), run.start(number + 1) - shape.tail
            middle = first + shape.key_cells(last + shape.tail - first)
            lengths.append(last - middle)
            keys.take(first, middle)
            children.take(middle, last)
            for position, column in enumerate(tail):
                column.take(last + position, last + position + 1)
        width, kinds = lengths[0], shape.key_kinds
        is_table = width > 0 and count > 1 and lengths.count(width) == count
        if shape.keys is None:
            is_table = is_table and width <= _MOST_COLUMNS and keys.repeats_its_first(width)
        if is_table:
            columns = [self._column(children, start, position, width) for position in range(width)]
            names = keys.cells[:width] if shape.has_own_keys else shape.keys
            body = [columns, None, names, kinds]
        elif shape.kind == wire.LEAF:
            body = [[], None, None, kinds]
        else:
            keys.cells += list(shape.keys or ()) * count
            has_keys = shape.has_own_keys or shape.keys is not None
            body = [[self._column(children, start)], lengths]
            body += [self._column(keys, start) if has_keys else None]
            body += [kinds if len(kinds) == 1 else kinds * count]
        ends: list[Any] = [None, None]
        for position, column in enumerate(tail):
            if not column.is_all_none() or (shape.kind == wire.LEAF and not position):
                ends[position] = self._column(column, start)
        return [wire.RUN, shape.kind, count, *body, self.type_number(shape.type), *ends]

    def _column(self, column: "_ColumnWriter", holder: int, first: int = 0, step: int = 1) -> Any:
        scalars = column.cells[first::step] if step > 1 else column.cells
        numbers: list[int] = []
        mask: list[int] = []
        if column.refs:
            cells, scalars = scalars, []
            for index, ref in enumerate(column.refs[first::step]):
                mask.append(0 if ref == NO_REF else 1)
                if ref == NO_REF:
                    scalars.append(cells[index])
                else:
                    numbers.append(self._reference(ref, holder))
        fields = pack_column(scalars, numbers, mask)
        size = 0  # One text in many places can stand for far more bytes than there is memory for.
        for scalar in fields if type(fields) is list else fields.get("scalars", []):
            size += len(scalar) if isinstance(scalar, (str, bytes)) else 0
        self._check_room(size)
        return fields


def _are_arrays(run: Run) -> bool:
    """Tell whether a run's rows are in the file's table of arrays, and not among its entries."""
    return run.shape.kind == wire.ARRAY and type(run.cells[0]) is LiveArray


class _ColumnWriter:
    """Collects some of a run's cells."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.cells: list[Any] = []
        self.refs: list[int] = []

    def take(self, start: int, end: int) -> None:
        run = self._run
        for index in range(start, end):
            self.cells.append(run.cells[index])
        for index in range(start, end if run.refs else start):
            self.refs.append(run.refs[index])

    def _has_refs(self) -> bool:
        return self.refs.count(NO_REF) < len(self.refs)

    def is_all_none(self) -> bool:
        return not self._has_refs() and self.cells.count(None) == len(self.cells)

    def repeats_its_first(self, width: int) -> bool:
        """Tell whether the cells are the same few strings again and again, if there are any."""
        first = self.cells[:width]
        if self._has_refs() or any(type(cell) is not str for cell in first):
            return False
        return self.cells == first * (len(self.cells) // width)
