"""Decide which bytes a save stores for its arrays, and where."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Final

from .._base.array import BYTEARRAY_INFO, ITEMSIZES, Array, pieces_of
from .._base.errors import PytreeError, from_plugin
from .._base.geometry import c_strides, has_gaps
from .._document.layouts import ArrayLayout
from .._document.wire import buffer_starts
from .._storage.compression import Planes
from .._storage.memory import allocate
from .._storage.writer import Segment
from .overlaps import Extent, overlapping

_SMALL_BYTES = 64 << 10
_SHARED_SEGMENT_BYTES = 1 << 20
_GAPS: Final = [bytes(size) for size in range(64)]


class ArrayReadError(Exception):
    """Reading an array's bytes failed. The catcher finds the array's path from its `index`."""

    def __init__(self, index: int, error: PytreeError) -> None:
        self.index, self.error = index, error


class Placement:
    """Assigns each array to a buffer in the file. Arrays whose memory overlaps share a buffer.

    Attributes:
        buffers: The number of each array's buffer.
        offsets: Where each array starts in its buffer.
        gathered: The arrays that are stored in row-major order, whatever their strides.
        sizes: For each segment, the sizes of its buffers.
    """

    def __init__(self, arrays: list[Any], layouts: list[ArrayLayout]) -> None:
        self._arrays = arrays
        self._layouts = layouts
        self.offsets = [0] * len(arrays)
        self.gathered: set[int] = set()
        # How many bytes to store for each array. Arrays that overlap in memory are stored as one
        # buffer, whose size is listed only for the first of them.
        self._sizes = [layout.nbytes for layout in layouts]
        self._joined: dict[int, Callable[[], Iterable[memoryview]]] = {}
        owners = list(range(len(arrays)))
        for index, layout in enumerate(layouts):
            if layout.strides is not None:
                # Store transposed or broadcast arrays in their memory order. Store arrays with gaps
                # in row-major order, and reversed arrays too if that takes no more room, because
                # few frameworks support negative strides.
                if layout.high - layout.low + (layout.low < 0) <= layout.nbytes:
                    self._sizes[index], self.offsets[index] = layout.high - layout.low, -layout.low
                else:
                    self.gathered.add(index)
        for group in (groups := list(overlapping(arrays, layouts))):
            owner = min(index for _, _, index in group)
            self._share(group, owner)
            for _, _, index in group:
                owners[index] = owner
        distinct = list(dict.fromkeys(owners)) if groups else owners
        small, large = distinct, []
        if max(self._sizes, default=0) >= _SMALL_BYTES:
            small = [owner for owner in distinct if self._sizes[owner] < _SMALL_BYTES]
            large = [owner for owner in distinct if self._sizes[owner] >= _SMALL_BYTES]
        self.buffers = owners
        if groups or large:
            numbers = dict(zip(small + large, range(len(distinct)), strict=True))
            self.buffers = list(map(numbers.__getitem__, owners))
        self._members = [*self._shared_segments(small), *([owner] for owner in large)]
        self.sizes = [list(map(self._sizes.__getitem__, members)) for members in self._members]

    def segments(self) -> list[Segment]:
        """Return the pieces of array data to write, in order. No array's bytes are read yet."""
        segments = []
        for owners, sizes in zip(self._members, self.sizes, strict=True):
            starts, size = buffer_starts(sizes)
            first = owners[0]
            is_copy = len(owners) > 1 or (self._arrays[first].copies and first not in self._joined)
            largest = self._layouts[owners[sizes.index(max(sizes))]]
            planes = Planes.of(largest.dtype, largest.itemsize)
            segments.append(
                Segment(size, partial(self._segment_bytes, owners, starts), is_copy, planes)
            )
        return segments

    def _share(self, group: list[Extent], owner: int) -> None:
        arrays, layouts = self._arrays, self._layouts
        if len({(low, high, *_geometry(arrays[index])) for low, high, index in group}) == 1:
            # The arrays in `group` cover exactly the same memory, so the file needs only one copy.
            return
        start = group[0].start
        lead = _lead(group, layouts)
        for low, _, index in group:
            self.offsets[index] = lead + low - start - layouts[index].low
            self.gathered.discard(index)

        size, offsets = lead + max(high for _, high, _ in group) - start, self.offsets

        def pieces() -> Iterator[memoryview]:
            whole = [(low, high) for low, high, index in group if _fills_its_span(arrays[index])]
            if not _cover(whole, start, start + size - lead):
                yield _only_elements(size, [(arrays[index], offsets[index]) for *_, index in group])
                return
            yield memoryview(bytes(lead))
            reached = start
            for low, high, index in group:
                if high > reached:
                    yield from pieces_of(arrays[index], reached - low)
                    reached = high

        self._sizes[owner] = size
        self._joined[owner] = pieces

    def _shared_segments(self, owners: list[int]) -> Iterator[list[int]]:
        ends = [0, *accumulate([self._sizes[owner] + 16 for owner in owners])]
        first = 0
        while first < len(owners):
            end = bisect_left(ends, ends[first] + _SHARED_SEGMENT_BYTES)
            yield owners[first:end]
            first = end

    def _pieces(self, owner: int) -> Iterable[memoryview]:
        if owner in self._joined:
            return self._joined[owner]()
        array = self._arrays[owner]
        if owner in self.gathered:
            return (array.contiguous(),)
        if _fills_its_span(array):
            return pieces_of(array)
        return (_only_elements(self._sizes[owner], [(array, self.offsets[owner])]),)

    def _side_by_side(self, owners: list[int], starts: list[int]) -> memoryview:
        """Copy several small arrays into one piece of memory, each at its offset in `starts`."""
        pieces: list[Any] = []
        end = 0
        for position, owner in enumerate(owners):
            array, size = self._arrays[owner], self._sizes[owner]
            pieces.append(_GAPS[starts[position] - end])
            end = starts[position] + size
            # Most arrays cover their whole `data` buffer, which can then be used without slicing.
            is_whole = array.strides is None and array.fields is None and not array.offset
            if is_whole and getattr(array.data, "nbytes", -1) == size and owner not in self._joined:
                pieces.append(array.data)
            else:
                pieces.append(b"".join(self._pieces_or_error(owner)))
        return memoryview(b"".join(pieces))

    def _segment_bytes(self, owners: list[int], starts: list[int]) -> Iterable[memoryview]:
        if len(owners) == 1:
            return self._pieces_or_error(owners[0])
        return [self._side_by_side(owners, starts)]

    def _pieces_or_error(self, owner: int) -> Iterator[memoryview]:
        try:
            yield from self._pieces(owner)
        except MemoryError:
            raise
        except Exception as error:
            raise ArrayReadError(owner, from_plugin(error, "read the bytes of", "an array"))


def _only_elements(size: int, arrays_at: list[tuple[Array, int]]) -> memoryview:
    """Copy the elements of strided arrays into a zeroed buffer, so that the gaps stay zero."""
    memory = allocate(size)
    for array, offset in arrays_at:
        array.copy_to((memory, offset, array.strides or c_strides(array.shape, array.itemsize)))
    return memory


def _fills_its_span(array: Array) -> bool:
    is_gappy = array.strides is not None and has_gaps(array.shape, array.strides, array.itemsize)
    return array.fields is None and not is_gappy


def _cover(ranges: list[tuple[int, int]], start: int, end: int) -> bool:
    """Tell whether sorted address ranges together cover everything from `start` to `end`."""
    for low, high in ranges:
        start = max(start, high) if low <= start else start
    return start >= end


def _geometry(array: Array) -> tuple[object, ...]:
    return array.itemsize, array.shape, array.strides, array.fields and tuple(array.fields)


def _lead(group: list[Extent], layouts: Sequence[ArrayLayout]) -> int:
    """Return how many padding bytes keep a group of overlapping arrays aligned on load.

    A framework copies an array that is not aligned, and the copy overlaps nothing.
    """
    if any(layouts[index].info == BYTEARRAY_INFO for _, _, index in group):
        # The buffer will be loaded as the `bytearray` that these arrays view, so it needs no
        # padding.
        return 0

    def need(extent: Extent) -> tuple[bool, int]:
        address, layout = extent.start, layouts[extent.array]
        alignment = min(layout.itemsize & -layout.itemsize, 16)
        # Only the common dtypes need alignment. Others, such as strings, exist only in NumPy, which
        # accepts any address.
        return layout.dtype in ITEMSIZES and address % min(alignment, 8) == 0, alignment

    neediest = max(group, key=need)
    _, alignment = need(neediest)
    return (group[0].start - neediest.start) % alignment
