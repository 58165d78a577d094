"""Lazy views of a table, for code that goes by keys and visits only a part of the tree.

A *stored value* is a scalar, which stands for itself, or an `Entry`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from librt.vecs import vec
from mypy_extensions import i64

from .._base.placeholder import StoredType
from . import graph
from .layouts import AnyArray
from .table import ATTRIBUTES_FROM_END, NO_REF, STATIC_FROM_END, Run, Shape, Table, of_scalars
from .wire import ARRAY, ATTRIBUTED, DICT, LIVE_VALUE, SCALAR


class Entry:
    """A view of one row of a table. Places that refer to the same entry load as the same object.

    Attributes:
        kind: One of the kinds in `wire`.
        type: The stored type of a node or a leaf. For a class that is stored as a value, that
            class.
        size: How many children it has.
    """

    def __init__(self, table: Table, number: int) -> None:
        self.table = table
        self.number = number
        self._run = run = table.runs[number]
        self._start = run.start(number)
        self._end = run.end(number)
        self._first_child = self._start + run.shape.key_cells(self._end - self._start)
        self.shape = run.shape
        self.kind = run.shape.kind
        self.type: Any = run.shape.type
        self.key_kinds = run.shape.key_kinds
        self.size = run.shape.child_cells(self._end - self._start)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entry) and other.number == self.number

    def __hash__(self) -> int:
        return self.number

    def _cell(self, index: int) -> Any:
        ref = self._run.ref(index)
        return self._run.cells[index] if ref == NO_REF else stored_at(self.table, ref)

    def _cells(self, start: int, end: int) -> list[Any]:
        return [self._cell(index) for index in range(start, end)]

    @property
    def keys(self) -> Sequence[Any]:
        """The key of each child: an index, a mapping key or an attribute's name."""
        if self.shape.has_own_keys:
            return self._cells(self._start, self._first_child)
        return range(self.size) if self.shape.keys is None else self.shape.keys

    @property
    def children(self) -> list[Any]:
        """The raw stored form of each child of this container.

        The children are not yet rebuilt as Python objects.
        """
        return self._cells(self._first_child, self._first_child + self.size)

    def key(self, position: int) -> Any:
        """Return the key of the child at `position`, without building the list of all keys."""
        if self.shape.has_own_keys:
            return self._cell(self._start + position)
        return position if self.shape.keys is None else self.shape.keys[position]

    def key_kind(self, position: int) -> str:
        """Return a child's kind of key: `i` for index, `k` for mapping key, `a` for attribute."""
        return self.key_kinds[position % len(self.key_kinds)]

    def child(self, position: int) -> Any:
        """Return the child at `position`, without building the list of all children."""
        return self._cell(self._first_child + position)

    @property
    def static(self) -> Any:
        """The extra data that a plugin saved for this value, such as a deque's `maxlen`.

        That is a node's context or a leaf's payload. For an array with instance attributes, it is
        the entry of the array itself.
        """
        return self._cell(self._end - STATIC_FROM_END) if self.shape.tail else None

    @property
    def attributes(self) -> Any:
        """The instance attributes that were saved for this value, or `None` if there are none."""
        return self._cell(self._end - ATTRIBUTES_FROM_END) if self.shape.tail else None

    @property
    def value(self) -> Any:
        """The stored data of a childless value, such as a string's text or an array's location."""
        return self._run.cells[self._start]

    def parts(self) -> list["Entry"]:
        """List the non-scalar values that this value directly holds, including its keys."""
        return [Entry(self.table, ref) for ref in self._run.refs_between(self._start, self._end)]


def stored_at(table: Table, number: int) -> Any:
    """Return the stored value at index `number`, wrapped in an `Entry` unless it is scalar."""
    entry = Entry(table, number)
    return entry.value if entry.kind == SCALAR else entry


def kind_of(stored: object) -> int:
    """Tell what sort of value a file holds, by returning a constant such as `wire.LIST`."""
    return stored.kind if isinstance(stored, Entry) else SCALAR


def is_container(stored: object) -> bool:
    """Tell whether a value in a file is a list, a tuple, a dict or a plugin's container."""
    return isinstance(stored, Entry) and stored.shape.is_container


def array_of(stored: Any) -> AnyArray | None:
    """If a value from a file is an array, return its dtype, shape and location; else `None`."""
    if kind_of(stored) == ATTRIBUTED:
        stored = stored.static
    return stored.value if kind_of(stored) == ARRAY else None


def numbers_of(values: Iterable[Any]) -> list[int]:
    """Return the table index of each `Entry` in `values`, skipping scalars."""
    return [value.number for value in values if isinstance(value, Entry)]


def add_entry(table: Table, shape: Shape, cells: list[Any]) -> Entry:
    """Append a new value to the table of a file's values.

    `shape` gives the value's type, and `cells` gives the value's contents.
    """
    refs = vec[i64]([cell.number if isinstance(cell, Entry) else NO_REF for cell in cells])
    scalars = [None if isinstance(cell, Entry) else cell for cell in cells]
    return Entry(table, table.append(Run(shape, 1, scalars, refs)))


def add_container(
    table: Table,
    kind: int,
    keys: Sequence[Any],
    children: list[Any],
    key_kinds: str = "k",
    stored_type: StoredType | None = None,
    tail: Sequence[Any] = (),
    is_renamed: bool = False,
) -> Entry:
    """Append a list, a tuple, a dict or a plugin's container to a `Table`.

    A node's `tail` is its context and attributes.
    """
    if kind < DICT:
        return add_entry(table, Shape(kind), children)
    shape = Shape(kind, stored_type, key_kinds, None, True, is_renamed)
    return add_entry(table, shape, [*keys, *children, *tail])


def add_live_value(table: Table, value: Any) -> Entry:
    """Add a table entry that loads as the existing object `value`, not as a copy."""
    return Entry(table, table.append(of_scalars(Shape(LIVE_VALUE), [value])))


def entries_in(root: Any, *kinds: int) -> list[Entry]:
    """Search the tree below `root` for values of the given `*kinds`, such as arrays."""
    if not isinstance(root, Entry):
        return []
    return marked_entries(root.table, graph.reachable(root.table, [root.number]), *kinds)


def marked_entries(table: Table, marks: graph.Marks, *kinds: int) -> list[Entry]:
    """List the values in `table` that are flagged in `marks` and are of one of the `kinds`.

    A kind is a constant such as `wire.ARRAY`.
    """
    return [
        Entry(table, number)
        for run, start, end in graph.stretches(table, marks)
        if run.shape.kind in kinds
        for number in range(start, end)
    ]


def search(
    roots: Iterable[Any], parts_of: Callable[[Entry], Iterable[Any]], seen: set[Entry] | None = None
) -> list[Entry]:
    """List the stored values that can be reached from `roots` by calling `parts_of` repeatedly.

    The entries in `seen` are passed over, and those that are listed are added to it.
    """
    found: list[Entry] = []
    seen = set() if seen is None else seen
    pending = list(roots)
    for stored in pending:
        if isinstance(stored, Entry) and stored not in seen:
            seen.add(stored)
            found.append(stored)
            pending.extend(parts_of(stored))
    return found
