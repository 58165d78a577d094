"""The table of entries: a stored tree, as a save makes it and as a load uses it.

Each entry has a number, and is a row of *cells*:

| Kind | Cells |
|---|---|
| List, tuple | The children |
| Dict, node | The keys, unless its shape has them; the children; for a node, context, attributes |
| Leaf | The payload, the attributes |
| Array with attributes | The array, the attributes |
| Any other | One object that describes it, such as a `StoredArray` |

A node's context and a leaf's payload are both called *static data*. `docs/architecture.md` shows
the table of a small tree.

A cell is a scalar, or refers to another entry. Consecutive rows of one shape are kept together as a
run, and a single entry is a run of one. An entry refers only to earlier ones, unless the table has
`has_links`.

Long lists of numbers are a `vec[i64]`, mypyc's array of machine integers. Unlike a list it needs no
object for each number, and the garbage collector does not visit it. Its `append` gives a new one.
"""

from collections.abc import Sequence
from typing import Any, Final

from librt.vecs import append, extend, vec
from mypy_extensions import i64

from .._base.int_map import IntMap
from .._base.limits import Limits, past_limit
from .._base.placeholder import StoredType
from .wire import ATTRIBUTED, LEAF, LIST, NODE

NO_REF: Final[i64] = -1
"""The value in `Run.refs` for a cell that holds a scalar, and so refers to no other entry."""

# The row of a node or a leaf ends in two cells, its *tail*: the static data, then the attributes.
TAIL_CELLS: Final = 2
STATIC_FROM_END: Final = 2
ATTRIBUTES_FROM_END: Final = 1


class Shape:
    """What the rows of a run have in common.

    Attributes:
        kind: One of the kinds in `wire`.
        type: The stored type of a node or a leaf. For a class that is stored as a value, that
            class.
        key_kinds: `"i"` for a position, `"k"` for a mapping key or `"a"` for an attribute's name.
            There is one letter for each key, or one for all.
        keys: The keys of every row, if they are the same scalars.
        has_own_keys: Each row starts with its keys. With neither, the keys are positions.
        is_renamed: A node's keys are not those that were saved.
        is_container: The rows have children.
        tail: How many cells follow the children.
    """

    def __init__(
        self,
        kind: int,
        stored_type: StoredType | None = None,
        key_kinds: str = "i",
        keys: tuple[Any, ...] | None = None,
        has_own_keys: bool = False,
        is_renamed: bool = False,
    ) -> None:
        self.kind = kind
        self.type = stored_type
        self.key_kinds = key_kinds
        self.keys = keys
        self.has_own_keys = has_own_keys
        self.is_renamed = is_renamed
        self.is_container = LIST <= kind <= NODE
        self.tail = TAIL_CELLS if kind in (NODE, LEAF, ATTRIBUTED) else 0

    def key_cells(self, cells: int) -> int:
        """Return how many keys are stored in a container's record of length `cells`."""
        return (cells - self.tail) // 2 if self.has_own_keys else 0

    def child_cells(self, cells: int) -> int:
        """Return the number of children in a container that is stored as `cells` list items.

        `cells` also counts any stored keys, plugin data and attributes.
        """
        return cells - self.tail - self.key_cells(cells) if self.is_container else 0


class Run:
    """Consecutive rows of a table that have one shape, with their cells stored end to end.

    `Table.replace` can give one of these rows' numbers to another `Run`. So to visit a table's
    entries, use `graph.stretches`, and not `first` and `count`.

    Attributes:
        first: The number of the first row, once the run is in a table.
        count: How many rows there are.
        cells: The scalars. Where a cell is a reference, what is here means nothing. They are a
            tuple, which the garbage collector stops visiting once it has seen only scalars there.
        refs: For each cell, the number that it refers to, or `NO_REF`.
        has_refs: Whether any cell refers to an entry. If not, `refs` is empty.
        width: The cells of a row, if `starts` is empty.
        starts: Where each row starts, and where the last one ends, if they differ in length.
    """

    def __init__(self, shape: Shape, count: int, cells: Sequence[Any], refs: vec[i64]) -> None:
        self.shape = shape
        self.first: i64 = 0
        self.count: i64 = count
        self.cells = tuple(cells)
        self.refs = refs
        self.has_refs = len(refs) > 0
        self.width: i64 = len(cells) // count if count else 0
        self.starts = vec[i64]()

    def start(self, number: i64) -> i64:
        """Return the index in `self.cells` where the data of the `number`-th value starts.

        `number` is the value's index in the table.
        """
        row = number - self.first
        return self.starts[row] if len(self.starts) else row * self.width

    def end(self, number: i64) -> i64:
        """Return the index in `self.cells` at which row `number` ends (exclusive)."""
        return self.start(number + 1)

    def static_cell(self, number: i64) -> i64:
        """Return the index in `self.cells` of the `number`-th value's extra plugin data.

        An example of such data is a deque's `maxlen`.
        """
        return self.end(number) - STATIC_FROM_END

    def attributes_cell(self, number: i64) -> i64:
        """Return the index in `self.cells` where a value's instance attributes are stored.

        `number` is the value's row number.
        """
        return self.end(number) - ATTRIBUTES_FROM_END

    def ref(self, index: i64) -> i64:
        """Return the table index that `self.cells[index]` points to, or `NO_REF` for a scalar."""
        return self.refs[index] if self.has_refs else NO_REF

    def refs_between(self, start: i64, end: i64) -> list[int]:
        """Return the table indices that the references in `self.cells[start:end]` point to."""
        found: list[int] = []
        if self.has_refs:
            refs = self.refs
            for index in range(start, end):
                if refs[index] != NO_REF:
                    found.append(refs[index])
        return found

    def redirected(self, targets: IntMap) -> "Run":
        """Return these rows with each reference to value `n` changed to `targets[n]`, if set.

        The original rows are never modified.
        """
        run = self
        for index, ref in enumerate(self.refs):
            target = NO_REF if ref == NO_REF else targets.get(ref, NO_REF)
            if target != NO_REF:
                if run is self:
                    run = Run(self.shape, self.count, self.cells, self.refs[:])
                    run.first, run.starts = self.first, self.starts
                run.refs[index] = target
        return run

    def value_count(self) -> int:
        """Return the number of values held here, for checking the limit on a tree's size."""
        shape = self.shape
        cells = len(self.cells) - shape.tail * (self.count - 1)
        return self.count + shape.child_cells(cells)


def no_refs(cells: int) -> vec[i64]:
    """Return a vector of `cells` copies of `NO_REF`, the marker for "not a reference"."""
    return vec[i64]([NO_REF] * cells)


def of_scalars(shape: Shape, cells: list[Any]) -> Run:
    """Build the in-memory record for a single container that holds only scalars."""
    return Run(shape, 1, cells, vec[i64]())


class RunBuilder:
    """Collects the rows of a run, one at a time. Its attributes are as those of `Run`."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.count: i64 = 0
        self.cells: list[Any] = []
        self.refs = vec[i64]()
        self.starts = vec[i64]([0])

    def add_row(self, cells: list[Any], refs: vec[i64]) -> None:
        """Append one container's contents as a new row.

        All of the rows hold containers of the same type.

        `cells` are the new row's contents, and `refs` their references to other values. `refs` is
        empty if the contents are all scalars.
        """
        if len(refs) and not len(self.refs):
            self.refs = extend(no_refs(len(self.cells)), refs)
        elif len(self.refs):
            self.refs = extend(self.refs, refs if len(refs) else no_refs(len(cells)))
        self.cells.extend(cells)
        self.starts = append(self.starts, len(self.cells))
        self.count += 1

    def finish(self) -> Run:
        """Return a `Run` that holds all the rows added to this builder.

        The builder cannot be used again.
        """
        run = Run(self.shape, self.count, self.cells, self.refs)
        self.cells = []
        if any(start != row * run.width for row, start in enumerate(self.starts)):
            run.starts = self.starts
        return run


class Table:
    """The entries of a tree, by number.

    Attributes:
        runs: For each entry, the run that it is in.
        has_links: An entry may refer to itself or to a later one, as in a cycle.
    """

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.has_links = False
        self._is_borrowed = False

    def fork(self) -> "Table":
        """Return a copy-on-write copy of this table of parsed values.

        One load can then edit the copy without affecting other loads.
        """
        fork = Table()
        fork.runs, fork.has_links, fork._is_borrowed = self.runs, self.has_links, True
        return fork

    def _own_runs(self) -> list[Run]:
        if self._is_borrowed:
            self.runs, self._is_borrowed = self.runs.copy(), False
        return self.runs

    def append(self, run: Run) -> int:
        """Append several values to this table, and return the index of the first one."""
        run.first = len(self.runs)
        self._own_runs().extend([run] * run.count)
        return run.first

    def replace(self, number: int, row: Run) -> None:
        """Overwrite the value at index `number` of this table with a new value."""
        row.first = number
        self._own_runs()[number] = row
        self.has_links = self.has_links or any(ref >= number for ref in row.refs)

    def redirect(self, targets: dict[int, int]) -> None:
        """Rewrite all references between values, by the mapping `{old index: new index}`."""
        if not targets:
            return
        runs, self.has_links = self._own_runs(), True
        by_number = IntMap()
        for old, new in targets.items():
            by_number.put(old, new)
        copies: dict[Run, Run] = {}
        for number, run in enumerate(runs):
            if run.has_refs:
                if run not in copies:
                    copies[run] = run.redirected(by_number)
                runs[number] = copies[run]

    def refs_of(self, number: int) -> list[int]:
        """List the indices of the non-scalar values that the value at `number` holds."""
        run = self.runs[number]
        return run.refs_between(run.start(number), run.end(number))


class LimitCounter:
    """Counts values towards `max_nodes`, in the same way for a save and for a load."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._room: int = limits.max_nodes

    def count(self) -> int:
        """Return how many values this save or load has counted towards its size limit."""
        most: int = self.limits.max_nodes
        return most - self._room

    def add(self, values: int) -> None:
        """Increase the count of the tree's values, and raise `LimitError` if it is too high."""
        self._room -= values
        if self._room < 0:
            raise past_limit(self.limits, "max_nodes", "the tree has too many values")
