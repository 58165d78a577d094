"""Decide which bytes a save stores for its arrays, and where."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from .._model.array import Array
from .._model.errors import PytreeError, from_plugin
from .overlaps import Extent, overlapping
from .wire import buffer_starts

_SMALL_BYTES = 64 << 10
_SHARED_SEGMENT_BYTES = 1 << 20

# A size, an array on the buffer, and a function for its bytes, in one piece or in several.
_Buffer: TypeAlias = tuple[int, int, Callable[[], memoryview | Iterator[memoryview]]]


class ArrayReadError(Exception):
    """Carries the failure to get an array's bytes to where the array's path can be found."""

    def __init__(self, index: int, error: PytreeError) -> None:
        self.index, self.error = index, error


class Placement(NamedTuple):
    """Each array's strides, buffer and offset in the file; each segment's buffers and bytes."""

    strides: list[tuple[int, ...] | None]
    buffers: list[int]
    offsets: list[int]
    sizes: list[list[int]]
    segments: list[tuple[int, Callable[[], Iterable[memoryview]]]]


def place(arrays: Sequence[Array]) -> Placement:
    """Give each array a buffer of its own, or one that it shares with those it overlaps."""
    groups = {extent[2]: group for group in overlapping(arrays) for extent in group}
    placement = Placement(
        [a.strides for a in arrays], [-1] * len(arrays), [0] * len(arrays), [], []
    )
    small: list[_Buffer] = []
    large: list[_Buffer] = []
    done: set[int] = set()
    for index in range(len(arrays)):
        if index not in groups:
            buffer = _lone(arrays, index, placement)
        elif id(group := groups[index]) not in done:
            done.add(id(group))
            buffer = _common(arrays, group, placement)
        else:
            continue
        (small if buffer[0] < _SMALL_BYTES else large).append(buffer)
    for number, (_, index, _) in enumerate(small + large):
        placement.buffers[index] = number
    for index, group in groups.items():
        placement.buffers[index] = placement.buffers[group[0][2]]
    for members in (*_batches(small), *([buffer] for buffer in large)):
        placement.sizes.append([buffer[0] for buffer in members])
        starts, size = buffer_starts(placement.sizes[-1])
        placement.segments.append((size, partial(_segment_bytes, members, starts, size)))
    return placement


def _lone(arrays: Sequence[Array], index: int, placement: Placement) -> _Buffer:
    array = arrays[index]
    if array.strides is None:
        return array.nbytes, index, array.span
    start, end = array.bounds()
    if end - start <= array.nbytes and min(array.strides, default=0) >= 0:
        return end - start, index, array.span  # Transposed or broadcast: kept as it lies.
    placement.strides[index] = None
    return array.nbytes, index, array.contiguous


def _common(arrays: Sequence[Array], group: list[Extent], placement: Placement) -> _Buffer:
    members = [arrays[index] for _, _, index in group]
    start, _, first = group[0]
    layouts = {(e[:2], a.shape, a.strides, a.itemsize) for e, a in zip(group, members, strict=True)}
    if len(layouts) == 1:  # The same elements several times, so no others need be stored.
        buffer = _lone(arrays, first, placement)
        for _, _, index in group:
            placement.strides[index] = placement.strides[first]
        return buffer
    # Start early enough for the widest elements to stay aligned.
    widest, _, index = max(group, key=lambda extent: arrays[extent[2]].itemsize)
    lead = (start - widest) % min(arrays[index].itemsize & -arrays[index].itemsize, 16)
    for (low, _, index), array in zip(group, members, strict=True):
        placement.offsets[index] = lead + low - start + array.offset - array.bounds()[0]

    def pieces() -> Iterator[memoryview]:
        yield memoryview(bytes(lead))
        reached = start
        for (low, high, _), array in zip(group, members, strict=True):
            if high > reached:
                yield array.span()[reached - low :]
                reached = high

    return lead + max(extent[1] for extent in group) - start, first, pieces


def _batches(buffers: list[_Buffer]) -> Iterator[list[_Buffer]]:
    first = size = 0
    for position, buffer in enumerate(buffers):
        size += buffer[0] + 16
        if size >= _SHARED_SEGMENT_BYTES or position == len(buffers) - 1:
            yield buffers[first : position + 1]
            first, size = position + 1, 0


def _segment_bytes(buffers: list[_Buffer], starts: list[int], size: int) -> Iterator[memoryview]:
    joined = memoryview(bytearray(size)) if len(buffers) > 1 else None
    for start, (_, index, fetch) in zip(starts, buffers, strict=True):
        try:
            content = fetch()
            for piece in (content,) if isinstance(content, memoryview) else content:
                if joined is None:
                    yield piece
                else:
                    joined[start : (start := start + len(piece))] = piece
        except MemoryError:
            raise
        except Exception as error:
            raise ArrayReadError(index, from_plugin(error, "read the bytes of", "an array"))
    if joined is not None:
        yield joined
