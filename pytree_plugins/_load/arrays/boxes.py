"""Read part of an array, fetching and verifying only the blocks of the file that hold it.

The part is a *box*: a range of indices along each axis. The array may be plain or sharded.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from ..._base.array import ITEMSIZES, Array
from ..._base.errors import StructureError
from ..._base.geometry import Strided, c_strides, copy_elements, extent
from ..._base.indexing import Box
from ..._base.sharded import ShardedArray, shard_at, table_of
from ..._document.layouts import (
    AnyArray,
    ArrayLayout,
    LiveArray,
    StoredArray,
    StoredShards,
    check_copies,
)
from ..._storage.framing import BLOCK_BYTES
from ..._storage.memory import allocate
from ..checkpoint import OpenCheckpoint
from ..opening import DamagedArraysError, OpenFile
from ..shards import ShardFiles

_MOST_SLAB_BYTES = 12 * BLOCK_BYTES


class _Piece(NamedTuple):
    """The elements that one stored array contributes to a result, and where they go in it."""

    shape: tuple[int, ...]
    first: int  # The byte offset of the first element in its segment.
    strides: tuple[int, ...]
    goes_to: int


def whole_box(shape: Sequence[int]) -> Box:
    """Return the index ranges, one for each axis, that select a whole array."""
    return [range(size) for size in shape]


def read_box(file: OpenCheckpoint, array: AnyArray, box: Box, verify: bool) -> Array:
    """Read the index ranges `box` of an array into new memory, in row-major order."""
    if isinstance(array, StoredShards):
        if file.shards is None:
            raise StructureError("this array lies in shard files; open their directory instead")
        return read_sharded_box(file.shards, array.sharded, box, verify)
    layout, origin = array.layout, (0,) * len(box)
    if isinstance(array, LiveArray):
        result = _allocate(layout.dtype, layout.itemsize, box)
        if result.nbytes:
            piece = _piece(layout, -layout.low, origin, box, result)
            _copy(piece, array.array.span(), piece.first, result)
        return result
    if layout.strides is None and box == whole_box(layout.shape):
        memory = file.read_copy(*file.document.range_of(array), verify)
        return Array(layout.dtype, layout.shape, memory, None, 0, layout.itemsize)
    nbytes = prod(map(len, box)) * layout.itemsize
    check_copies([(nbytes, array.buffer)], file.document.buffers.sizes, file.limits)
    result = _allocate(layout.dtype, layout.itemsize, box)
    _read_into(result, box, file, array, origin, verify)
    return result


def read_sharded_box(files: ShardFiles, array: ShardedArray, box: Box, verify: bool) -> Array:
    """Read a rectangular slice of a sharded array from its shard files.

    `box` gives the index range for each axis.
    """
    # Locate every shard before allocating, so that a forged index cannot claim memory that no file
    # backs.
    found = [
        (shard, *files.locate(array, shard))
        for shard in (shard_at(array, row) for row in table_of(array).rows_near(box))
        if all(map(_within, box, shard.start, shard.shape))
    ]
    result = _allocate(array.dtype, ITEMSIZES[array.dtype], box)
    for shard, file, stored in found:
        with file.in_use:
            try:
                _read_into(result, box, file, stored, shard.start, verify)
            except DamagedArraysError as error:
                error.args = (f"the shard at {shard.start} is damaged; restore it from a copy",)
                raise
    return result


def _allocate(dtype: str, itemsize: int, box: Box) -> Array:
    shape = tuple(map(len, box))
    return Array(dtype, shape, allocate(prod(shape) * itemsize), itemsize=itemsize)


def _read_into(
    result: Array,
    box: Box,
    file: OpenFile,
    stored: StoredArray,
    origin: Sequence[int],
    verify: bool,
) -> None:
    """Copy into `result` the elements of one stored array or shard that fall within `box`.

    `origin` is the position of the shard's first element in the whole array.
    """
    if not result.nbytes:
        return
    segment, start, _ = file.document.range_of(stored)
    piece = _piece(stored.layout, start - stored.layout.low, origin, box, result)
    for slab in _slabs(piece, c_strides(result.shape, result.itemsize), result.itemsize):
        low, high = extent(slab.shape, slab.strides, result.itemsize)
        data = file.read_range(segment, slab.first + low, slab.first + high, verify)
        _copy(slab, data, -low, result)


def _copy(piece: _Piece, data: memoryview, first: int, result: Array) -> None:
    target = Strided(result.data, piece.goes_to, c_strides(result.shape, result.itemsize))
    copy_elements(target, Strided(data, first, piece.strides), piece.shape, result.itemsize)


def _within(wanted: range, start: int, size: int) -> range:
    """Return the indices `i` for which `start <= wanted[i] < start + size`."""
    near, far = (start, start + size) if wanted.step > 0 else (start + size - 1, start - 1)
    first, end = (len(range(wanted.start, bound, wanted.step)) for bound in (near, far))
    return range(first, min(end, len(wanted)))


def _piece(
    layout: ArrayLayout, first: int, origin: Sequence[int], box: Box, result: Array
) -> _Piece:
    """Work out which bytes of a stored array to copy for the requested slice `box`."""
    goes_to, shape, strides = 0, [], []
    to_strides = c_strides(result.shape, result.itemsize)
    own_strides = layout.strides or c_strides(layout.shape, layout.itemsize)
    for axis, wanted in enumerate(box):
        positions = _within(wanted, origin[axis], layout.shape[axis])
        shape.append(len(positions))
        strides.append(own_strides[axis] * wanted.step)
        first += own_strides[axis] * (wanted[positions[0]] - origin[axis])
        goes_to += to_strides[axis] * positions[0]
    return _Piece(tuple(shape), first, tuple(strides), goes_to)


def _slabs(whole: _Piece, to_strides: Sequence[int], itemsize: int) -> Iterator[_Piece]:
    """Split a strided read into smaller reads, so that unneeded parts of the file are skipped."""
    pending = [whole]
    while pending:
        piece = pending.pop()
        shape, first, strides, goes_to = piece
        low, high = extent(shape, strides, itemsize)
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        axis = max(axes, key=lambda axis: abs(strides[axis]), default=None)
        # Stop splitting once the read is small and has no gap large enough to be worth skipping.
        if axis is None or (high - low <= _MOST_SLAB_BYTES and abs(strides[axis]) <= BLOCK_BYTES):
            yield piece
            continue
        half = shape[axis] // 2
        front, back = ((*shape[:axis], n, *shape[axis + 1 :]) for n in (half, shape[axis] - half))
        moved = first + half * strides[axis], strides, goes_to + half * to_strides[axis]
        pending += [_Piece(back, *moved), _Piece(front, first, strides, goes_to)]
