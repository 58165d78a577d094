"""Collect the rows that a save's walk finishes, grouped by their shape and their height.

A value's height is the length of its longest chain of descendants. In order of height, each value
comes after all that it holds, and values that are alike lie side by side, which packs well.
"""

from math import copysign, isnan
from typing import Any, Final, TypeAlias

import msgpack
from librt.vecs import append, vec
from mypy_extensions import i64

from .._base.int_map import IntMap
from .._document.table import NO_REF, LimitCounter, RunBuilder, Shape, Table

_ROW_BITS: Final = 36
_ROW_MASK: Final = (1 << _ROW_BITS) - 1


class Group:
    """The rows that have one shape, with the settings that the walk needs for them.

    Attributes:
        merges: Equal values share a row, as with tuples, since Python does not guarantee their
            identity.
        context_holds_code: Functions in these nodes' contexts may be left out of the file.
        is_untrusted: The values are walked although they lack trust: within a context, or only to
            find out what else the tree needs. Their rows are *restricted*; see `walk.py`.
        runs: For each height, the index in `Groups` of the run that has this group's rows.
        merged: If the group `merges`, the handle of each distinct row, by its cells.
    """

    def __init__(
        self,
        shape: Shape,
        merges: bool = False,
        context_holds_code: bool = False,
        is_untrusted: bool = False,
    ) -> None:
        self.shape = shape
        self.merges = merges
        self.context_holds_code = context_holds_code
        self.is_untrusted = is_untrusted
        self.runs = IntMap()
        self.merged: dict[Any, int] = {}


Row: TypeAlias = tuple[Group, list[Any]]
"""A value taken apart: its group, and its cells as live values, in the order of a `Table`'s row."""


class Groups:
    """Collects the rows of a save.

    Rows get their final numbers only in `move_to`. Until then each row has a *handle*, an integer
    that combines the index of its run with its position in that run.
    """

    def __init__(self, counter: LimitCounter) -> None:
        self._counter = counter
        # Run 0 is reserved for links, which are the handles of values that a cycle refers to before
        # they are finished.
        self._runs = [RunBuilder(Shape(0))]
        self._heights = vec[i64]([-1])
        self._link_targets = vec[i64]()
        # For each group of similar values, the table index of the first one. `move_to` computes
        # these.
        self._firsts = vec[i64]()

    def height_of(self, handle: int) -> int:
        """Return how many levels of nested containers a saved value has below it.

        A stand-in handle from `new_link` has the height -1.
        """
        return self._heights[handle >> _ROW_BITS]

    def new_link(self) -> int:
        """Create a forward reference to a container that is still being saved.

        A cycle needs such a reference, and `close_link` resolves it later.
        """
        self._link_targets = append(self._link_targets, NO_REF)
        return len(self._link_targets) - 1

    def close_link(self, link: int, handle: int) -> None:
        """Resolve the forward reference `link`, now that its target has been saved."""
        self._link_targets[link] = handle

    def add(
        self, group: Group, cells: list[Any], refs: vec[i64], height: int, key: Any = None
    ) -> int:
        """Add a value to the data being saved, and return the value's handle.

        The value's children must have been added already.

        `refs` has a handle for each cell that is not a scalar, and is empty if all cells are
        scalars. `key` is the value itself if that is a tuple or a long scalar, which saves making a
        tuple of the cells to find an equal row by.
        """
        index = group.runs.get(height, 0)
        if not index:
            index = len(self._runs)
            group.runs.put(height, index)
            self._runs.append(RunBuilder(group.shape))
            self._heights = append(self._heights, height)
        run = self._runs[index]
        handle = (index << _ROW_BITS) + run.count
        # Equal tuples are stored only once. A tuple that holds a NaN equals no other tuple.
        if group.merges and not has_nan(cells):
            earlier = self._equal_row(group, cells, refs, handle, key)
            if earlier != handle:
                return earlier
        self._counter.add(1 + group.shape.child_cells(len(cells)))
        run.add_row(cells, refs)
        return handle

    def _equal_row(self, group: Group, cells: list[Any], refs: vec[i64], new: int, key: Any) -> int:
        if not len(refs):
            key = tuple(cells) if key is None else key
        else:
            key = (tuple(refs), *[cells[n] for n in range(len(cells)) if refs[n] == NO_REF])
        handle = group.merged.setdefault(key, new)
        if handle == new:
            return new
        run = self._runs[handle >> _ROW_BITS]
        start = run.starts[handle & _ROW_MASK]
        for index, cell in enumerate(cells):
            is_scalar = not len(refs) or refs[index] == NO_REF
            if is_scalar and not _is_same(cell, run.cells[start + index]):
                # The cells are equal but differ, as 1 and 1.0 do. So look the row up by its packed
                # bytes.
                return group.merged.setdefault(msgpack.packb(key), new)
        return handle

    def move_to(self, table: Table) -> None:
        """Append all the tree's stored values to `table`, children before parents."""
        by_height = sorted(range(1, len(self._runs)), key=list(self._heights).__getitem__)
        self._firsts = vec[i64]([0] * len(self._runs))
        for index in by_height:
            self._firsts[index] = table.append(self._runs[index].finish())
        for index in by_height:
            refs = table.runs[self._firsts[index]].refs
            for position, handle in enumerate(refs):
                if handle != NO_REF:
                    refs[position] = self.number_of(handle)
        table.has_links = table.has_links or len(self._link_targets) > 0

    def number_of(self, handle: int) -> int:
        """Convert a handle from `add` to an index in the finished table.

        Call `move_to` first.
        """
        if not handle >> _ROW_BITS:
            handle = self._link_targets[handle]
        return self._firsts[handle >> _ROW_BITS] + (handle & _ROW_MASK)


def has_nan(cells: list[Any]) -> bool:
    """Tell whether a list of values includes a float NaN."""
    return any(isinstance(cell, float) and isnan(cell) for cell in cells)


def _is_same(first: Any, second: Any) -> bool:
    """Tell whether two equal scalars are identical too, unlike 1 and 1.0, or 0.0 and -0.0."""
    if type(first) is not type(second):
        return False
    return type(first) is not float or copysign(1, first) == copysign(1, second)
