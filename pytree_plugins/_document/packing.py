"""Pack a table's entries: many rows of one shape as a run, and a few as single entries."""

from collections import Counter
from typing import Any, Final

import msgpack

from .._base.limits import Limits, past_limit
from .._base.placeholder import StoredType
from .._base.sharded import table_of
from . import wire
from .columns import Column, pack_column
from .entries import Entry
from .graph import Stretch, check_every, stretches
from .layouts import ArrayLayout, LiveArray, StoredShards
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
        for index, array in enumerate(self.arrays):
            array.index = index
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
        for run, _, _ in self._stretches:
            if run.shape.kind in (wire.ARRAY, wire.BYTES) and type(run.cells[0]) is LiveArray:
                arrays += run.cells
        counts = Counter([array.layout for array in arrays])
        groups: dict[object, list[LiveArray]] = {}
        group_of: dict[ArrayLayout, list[LiveArray]] = {}
        for layout, count in counts.items():
            is_common = count >= _TOGETHER_FROM and layout.nbytes < _MOST_BYTES_TOGETHER
            group_of[layout] = groups.setdefault(layout if is_common else None, [])
        for array in arrays:
            group_of[array.layout].append(array)
        return [array for group in groups.values() for array in group]

    def _file_numbers(self) -> list[int]:
        """Return what a reference to each entry has in the file."""
        numbers: list[int] = []
        count = len(self._links)
        for run, start, end in self._stretches:
            if _are_arrays(run):
                numbers += [_slot_of(array) for array in run.cells]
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
            return [wire.BYTES, [_slot_of(value)]]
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
        shape, count, kinds = run.shape, end - start, run.shape.key_kinds
        low, high = run.start(start), run.start(end)
        sizes = [run.start(number + 1) - run.start(number) for number in range(start, end)]
        size = sizes[0]
        width, first = shape.child_cells(size), shape.key_cells(size)
        tail: list[Column]
        if shape.kind == wire.LEAF or (
            width and count > 1 and sizes.count(size) == count and _is_a_table(run, low, high, size)
        ):
            columns = [_every(run, low + position, high, size) for position in range(first, size)]
            names = run.cells[low : low + first] if shape.has_own_keys else shape.keys
            body = [[self._column(column, start) for column in columns[:width]], None, names, kinds]
            tail = columns[width:]
        else:
            keys, children, tail = _end_to_end(run, low, sizes)
            body = [[self._column(children, start)], [shape.child_cells(each) for each in sizes]]
            body += [None if keys is None else self._column(keys, start)]
            body += [kinds if len(kinds) == 1 else kinds * count]
        ends: list[Any] = [None, None]
        for position, column in enumerate(tail):
            if not _is_all_none(column) or (shape.kind == wire.LEAF and not position):
                ends[position] = self._column(column, start)
        return [wire.RUN, shape.kind, count, *body, self.type_number(shape.type), *ends]

    def _column(self, column: Column, holder: int) -> Any:
        cells, refs = column
        scalars = cells
        numbers: list[int] = []
        mask: list[int] = []
        if refs:
            scalars = []
            for index, ref in enumerate(refs):
                mask.append(0 if ref == NO_REF else 1)
                if ref == NO_REF:
                    scalars.append(cells[index])
                else:
                    numbers.append(self._reference(ref, holder))
        fields, texts = pack_column(scalars, numbers, mask)
        # One text in many places can stand for far more bytes than there is memory for.
        self._check_room(texts)
        return fields


def _slot_of(array: LiveArray) -> int:
    return -1 - array.index


def _are_arrays(run: Run) -> bool:
    """Tell whether a run's rows are in the file's table of arrays, and not among its entries."""
    return run.shape.kind == wire.ARRAY and type(run.cells[0]) is LiveArray


def _every(run: Run, low: int, high: int, step: int) -> Column:
    """Return every so many of a run's cells."""
    refs = run.refs[low:high:step]
    return run.cells[low:high:step], refs if refs.count(NO_REF) < len(refs) else []


def _is_all_none(column: Column) -> bool:
    return not column[1] and column[0].count(None) == len(column[0])


def _is_a_table(run: Run, low: int, high: int, size: int) -> bool:
    """Tell whether rows of one size are records, or have the same few positions or names."""
    if run.shape.keys is None and run.shape.child_cells(size) > _MOST_COLUMNS:
        return False
    for position in range(run.shape.key_cells(size)):
        keys, refs = _every(run, low + position, high, size)
        if refs or type(keys[0]) is not str or keys.count(keys[0]) < len(keys):
            return False
    return True


def _end_to_end(run: Run, low: int, sizes: list[int]) -> tuple[Column | None, Column, list[Column]]:
    """Return the keys of some rows, if they have any; their children; and the cells after those."""
    shape = run.shape
    if shape.kind < wire.DICT:
        return None, _every(run, low, low + sum(sizes), 1), []
    keys: Column = (list(shape.keys or ()) * len(sizes), [])
    children: Column = ([], [])
    tail: list[Column] = [([], []) for _ in range(shape.tail)]
    for size in sizes:
        middle, last = low + shape.key_cells(size), low + size - shape.tail
        _take(run, low, middle, keys)
        _take(run, middle, last, children)
        for position, column in enumerate(tail):
            _take(run, last + position, last + position + 1, column)
        low += size
    for _, refs in (keys, children, *tail):
        if refs.count(NO_REF) == len(refs):
            refs.clear()
    return keys if shape.has_own_keys or shape.keys is not None else None, children, tail


def _take(run: Run, start: int, end: int, column: Column) -> None:
    cells, refs = column
    for index in range(start, end):
        cells.append(run.cells[index])
        if run.refs:
            refs.append(run.refs[index])
