"""Parse a document's entries into a table and check them, without a plugin."""

from typing import Any, Final

from librt.vecs import append, vec
from mypy_extensions import i64

from .._base.keys import check_keys, check_kinds
from .._base.placeholder import StoredType
from . import wire
from .arrays import read_shards
from .checks import are_counts, as_list, is_name, require
from .columns import Column, is_scalar, read_column, table_number
from .entries import Entry, stored_at
from .graph import check_every
from .layouts import StoredArray
from .plain import plain_runs
from .runs import read_run
from .table import NO_REF, LimitCounter, Run, Shape, Table, no_refs, of_scalars

_integer_from_bytes: Final[Any] = int.from_bytes


class Parser:
    """Appends a file's entries to a table that starts with the file's arrays.

    An entry's number in the table may differ from its number in the file. A file's `PLAIN` entry,
    which nests lists and dicts in place, becomes several table entries, and a `PART` entry becomes
    none.
    """

    def __init__(
        self, table: Table, types: list[StoredType], shard_files: list[str], counter: LimitCounter
    ) -> None:
        self._table = table
        self._types = types
        self._shard_files = shard_files
        self._counter = counter
        self._array_count = len(table.runs)
        # The table number of each file entry read so far. A reference must be one of these, so none
        # can dangle.
        self._numbers = vec[i64]()
        # The forward references that still have to be resolved, each with its target's id.
        self._links: dict[int, int] = {}
        self._plain: dict[int, tuple[Any, dict[int, int]]] = {}
        self._shapes: dict[object, Shape] = {}
        self._typed_runs: list[Run] = []

    def read(self, entries: list[Any], roots: list[Any]) -> list[Any]:
        """Parse all of a file's values, and return the tree and the metadata.

        The list `entries` is cleared as it is read, to free its memory.
        """
        # Collect long strings and big integers here, because adding them in bulk is faster.
        scalars: list[Any] = []
        for index, entry in enumerate(entries):
            check_every(index)
            if (scalar := _long_scalar(as_list(entry))) is not None:
                scalars.append(scalar)
            else:
                self._add_scalars(scalars)
                self._read_entry(entry[0], entry[1:])
            entries[index] = None
        self._add_scalars(scalars)
        targets = {link: self._link_target(number) for link, number in self._links.items()}
        self._table.redirect(targets)
        for run in self._typed_runs:
            self._check_keys(self._table.runs[run.first])
            self._check_attributes(self._table.runs[run.first])
        cells, refs = self._slots(roots)
        return [
            cells[n] if ref == NO_REF else stored_at(self._table, targets.get(ref, ref))
            for n, ref in enumerate(refs)
        ]

    def _read_entry(self, kind: Any, fields: list[Any]) -> None:
        if kind == wire.LIST or kind == wire.TUPLE:
            (slots,) = fields
            self._add_row(self._shape(int(kind)), as_list(slots))
        elif kind == wire.DICT:
            slots, keys = fields
            require(len(as_list(keys)) == len(slots), "a dict has not one key for each value")
            self._add_row(self._shape(wire.DICT, None, "k"), keys + slots)
        elif kind == wire.NODE:
            slots, keys, kinds, number, context, attributes = fields
            require(len(as_list(keys)) == len(slots), "a node has not one key for each child")
            check_kinds(kinds, len(keys))
            shape = self._shape(wire.NODE, self._type(number), kinds or "k")
            self._add_row(shape, keys + slots + [context, attributes])
        elif kind == wire.LEAF:
            number, payload, attributes = fields
            self._add_row(self._shape(wire.LEAF, self._type(number)), [payload, attributes])
        elif kind == wire.RUN:
            for run in read_run(fields, self._column, self._type):
                self._add(run)
        elif kind == wire.ATTRIBUTED:
            array, attributes = fields
            self._array(array)
            self._add_row(self._shape(wire.ATTRIBUTED), [array, attributes])
        elif kind == wire.PLAIN:
            self._read_plain(*fields)
        elif kind == wire.PART:
            self._read_part(*fields)
        elif kind == wire.LINK:
            self._read_link(*fields)
        else:
            self._read_atom(kind, fields)

    def _read_atom(self, kind: Any, fields: list[Any]) -> None:
        """Parse a value that has no children, such as a class or a long byte string.

        The other two kinds are a value that `omit=` left out, and a sharded array.
        """
        if kind == wire.SHARDED or kind == wire.SHARD_TABLE:
            files = None if kind == wire.SHARDED else self._shard_files
            self._add_atom(wire.ARRAY, read_shards(fields, files, self._types, self._counter))
            return
        (field,) = fields
        if kind == wire.CLASS:
            self._add(of_scalars(self._shape(wire.CLASS, self._type(field)), [None]))
        elif kind == wire.OMITTED:
            require(is_name(field), "a placeholder has no valid description")
            self._add_atom(wire.OMITTED, field)
        elif kind == wire.BYTES:
            layout = (array := self._array(field)).layout
            require(layout.type is None and layout.strides is None, "bytes need a plain array")
            # A long `bytes` value is stored as an array. Do not count it twice towards `max_nodes`.
            self._counter.add(-1)
            self._add_atom(wire.BYTES, array)
        else:
            require(kind not in (wire.INTEGER, wire.TEXT), "a long scalar is not binary")
            raise ValueError("an entry is of no known kind")

    def _add_scalars(self, scalars: list[Any]) -> None:
        """Append the pending `scalars` to the parser's output, and clear that list."""
        if scalars:
            self._add(Run(self._shape(wire.SCALAR), len(scalars), scalars, vec[i64]()))
            scalars.clear()

    def _read_plain(self, value: Any, count: Any) -> None:
        runs, numbers = plain_runs(value, len(self._table.runs))
        values = sum(run.value_count() for run in runs)
        require(values - len(numbers) == count, "a plain entry repeats a key, or miscounts")
        self._counter.add(1 + count)
        for run in runs:
            self._table.append(run)
        self._plain[len(self._numbers)] = value, numbers
        self._numbers = append(self._numbers, numbers[id(value)])

    def _read_part(self, whole: Any, path: Any) -> None:
        require(whole in self._plain and as_list(path), "a part is not within a plain entry")
        value, numbers = self._plain[whole]
        for key in path:
            value = value[key]
            require(not is_scalar(value), "a part is not a list or a map")
        self._numbers = append(self._numbers, numbers[id(value)])

    def _read_link(self, number: Any) -> None:
        """Parse a reference to a value that comes later in the file, which only a cycle needs.

        Once all entries are read, references to that temporary entry are redirected to the link's
        target.
        """
        is_later = are_counts([number]) and number > len(self._numbers)
        require(is_later, "a link does not lead to a later entry")
        stand_in = self._table.append(of_scalars(self._shape(wire.LINK), []))
        self._numbers = append(self._numbers, stand_in)
        self._links[stand_in] = number

    def _link_target(self, number: int) -> int:
        require(number < len(self._numbers), "a link leads to no holder")
        shape = self._table.runs[self._numbers[number]].shape
        require(shape.is_container or shape.tail, "a link leads to no holder")
        return self._numbers[number]

    def _shape(self, kind: int, stored_type: StoredType | None = None, kinds: str = "i") -> Shape:
        key = (kind, id(stored_type), kinds)
        shape = self._shapes.get(key)
        if shape is None:
            has_own_keys = kind == wire.DICT or kind == wire.NODE
            shape = self._shapes[key] = Shape(kind, stored_type, kinds, None, has_own_keys)
        return shape

    def _add(self, run: Run) -> None:
        self._counter.add(run.value_count())
        first = self._table.append(run)
        for number in range(first, first + run.count):
            self._numbers = append(self._numbers, number)
        if run.shape.tail:
            self._typed_runs.append(run)

    def _add_atom(self, kind: int, value: Any) -> None:
        self._add(of_scalars(self._shape(kind), [value]))

    def _add_row(self, shape: Shape, slots: list[Any]) -> None:
        cells, refs = self._slots(slots)
        has_refs = any(ref != NO_REF for ref in refs)
        self._add(Run(shape, 1, cells, refs) if has_refs else of_scalars(shape, cells))

    def _slots(self, slots: list[Any]) -> Column:
        refs = no_refs(len(slots))
        for index, slot in enumerate(slots):
            if not is_scalar(slot):
                require(type(slot) is list and type(slot[0]) is int, "a reference is malformed")
                refs[index] = table_number(slot[0], self._numbers, self._array_count)
                slots[index] = None
        return slots, refs

    def _column(self, fields: Any) -> Column:
        return read_column(fields, self._numbers, self._array_count)

    def _type(self, number: Any) -> StoredType:
        require(type(number) is int and number >= 0, "a type's number is invalid")
        stored_type: StoredType = self._types[number]
        return stored_type

    def _array(self, slot: Any) -> StoredArray:
        ref = self._slots([slot])[1][0]
        require(0 <= ref < self._array_count, "a reference to an array leads to something else")
        array: StoredArray = Entry(self._table, ref).value
        return array

    def _check_keys(self, run: Run) -> None:
        if run.shape.has_own_keys and run.shape.key_kinds != "k":
            for number in range(run.first, run.first + run.count):
                check_keys(run.shape.key_kinds, Entry(self._table, number).keys)

    def _check_attributes(self, run: Run) -> None:
        checked: set[int] = set()
        for number in range(run.first, run.first + run.count):
            last = run.attributes_cell(number)
            ref = run.ref(last)
            if ref == NO_REF and run.cells[last] is None:
                continue
            if ref not in checked:
                checked.add(ref)
                entry = None if ref == NO_REF else Entry(self._table, ref)
                is_valid = entry is not None and entry.kind == wire.DICT
                if entry is None or not is_valid or any(type(k) is not str for k in entry.keys):
                    raise ValueError("attributes must be a dict with str keys")


def _long_scalar(entry: list[Any]) -> Any:
    """Decode a big integer, a long string or long bytes; return `None` for any other value."""
    if len(entry) != 2 or type(entry[0]) is not int or type(entry[1]) is not bytes:
        return None
    kind: int = entry[0]
    if kind == wire.INTEGER:
        return _integer_from_bytes(entry[1], signed=True)
    if kind == wire.TEXT:
        return str(entry[1], "utf-8", "surrogatepass")
    return entry[1] if kind == wire.BYTES else None
