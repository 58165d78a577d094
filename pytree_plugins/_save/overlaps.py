"""Find the arrays of a tree that share memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._base.array import Array
from .._base.geometry import c_strides
from .._document.layouts import ArrayLayout


class Extent(NamedTuple):
    """The address range of an array's memory, and the array's index among the save's arrays."""

    start: int
    end: int
    array: int


def overlapping(arrays: list[Any], layouts: list[ArrayLayout]) -> Iterator[list[Extent]]:
    """Yield each group of two or more arrays whose memory overlaps, in address order."""
    if _all_apart(arrays, layouts):
        return
    spaces: dict[object, list[Extent]] = defaultdict(list)
    for index, layout in enumerate(layouts):
        array = arrays[index]
        if array.address is not None:
            space, base = array.device, array.address
        # This array was loaded from a file and has no address. Its `shared` dict identifies its
        # storage.
        elif array.shared is not None:
            space, base = str(id(array.shared)), 0
        else:
            continue
        if layout.nbytes:
            first = base + array.offset
            spaces[space].append(Extent(first + layout.low, first + layout.high, index))
    for extents in spaces.values():
        pending = _chains(extents)
        while pending:
            group = pending.pop()
            strands = _untangle(group, arrays)
            if strands is None:
                yield group
            else:
                pending += [run for strand in strands for run in _chains(strand)]


def _all_apart(arrays: list[Any], layouts: list[ArrayLayout]) -> bool:
    """Tell quickly whether no two arrays overlap, which is true of most trees."""
    starts: list[int] = []
    ends: list[int] = []
    for index, layout in enumerate(layouts):
        array = arrays[index]
        if (address := array.address) is not None:
            first: int = address + array.offset
            starts.append(first + layout.low)
            ends.append(first + layout.high)
        elif array.shared is not None:
            return False
    starts.sort()
    ends.sort()
    return all(ends[index - 1] <= starts[index] for index in range(1, len(starts)))


def _chains(extents: list[Extent]) -> list[list[Extent]]:
    """Group overlapping address ranges: if A overlaps B and B overlaps C, all form a group.

    A range that overlaps no other is left out.
    """
    extents.sort()
    runs, first, reach = [], 0, -1
    for position, (start, end, _) in enumerate(extents):
        if start >= reach:
            if position - first > 1:
                runs.append(extents[first:position])
            first = position
        if end > reach:
            reach = end
    return [*runs, extents[first:]] if len(extents) - first > 1 else runs


def _untangle(group: list[Extent], arrays: Sequence[Array]) -> list[list[Extent]] | None:
    """Split a group of arrays into smaller groups that share no bytes with each other.

    The given arrays have overlapping address ranges.

    For example, the columns of a matrix overlap in range, but share no bytes.

    Take all addresses modulo one stride, such as the length of a row. Arrays whose ranges of
    remainders do not intersect cannot share any byte.
    """
    for period in sorted({abs(s) for s in arrays[group[0].array].strides or () if s}, reverse=True):
        arcs = []
        for position, (start, _, index) in enumerate(group):
            array = arrays[index]
            strides = array.strides or c_strides(array.shape, array.itemsize)
            steps = zip(array.shape, strides, strict=True)
            width = array.itemsize + sum((n - 1) * abs(s) for n, s in steps if s % period)
            begin = (start - group[0].start) % period
            arcs.append(Extent(begin, begin + width, position))
        if all(end <= period for _, end, _ in arcs):
            runs = _chains(arcs)
            if not runs or len(runs[0]) < len(group):
                return [[group[position] for _, _, position in run] for run in runs]
    return None
