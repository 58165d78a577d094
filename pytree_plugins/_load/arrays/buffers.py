"""Choose how to read the buffers of some arrays, so that a part holds about its own size."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ..._document.layouts import StoredArray
from ..._storage.framing import BLOCK_BYTES, block_count
from ..opening import OpenFile
from ..progress import ProgressReporter

Memories: TypeAlias = dict[int, tuple[memoryview, int]]
"""For each buffer, memory with its wanted bytes, and where its first byte is or would be there."""

_BATCH_BYTES = 16 << 20
_MOST_COPIED_BYTES = 3 * BLOCK_BYTES
_MAPPED_FROM = 64 << 10
_ALIGNMENT = 64


def in_batches(file: OpenFile, arrays: list[Any]) -> list[list[Any]]:
    """Group planned arrays by their segments, a few megabytes or one segment at a time."""
    if file.is_stream:  # Nothing in it is verified before its end.
        return [arrays]
    document = file.document
    by_segment: dict[int, list[Any]] = {}
    for array in arrays:
        by_segment.setdefault(document.buffers.segments[array.array.buffer], []).append(array)
    batches: list[list[Any]] = []
    room = 0
    for segment in sorted(by_segment):
        room -= document.buffers.segment_sizes[segment]
        if room < 0 or not batches:
            batches.append([])
            room = _BATCH_BYTES - document.buffers.segment_sizes[segment]
        batches[-1] += by_segment[segment]
    return batches


def read_buffers(
    file: OpenFile,
    arrays: Sequence[StoredArray],
    mmap: bool,
    verify: bool,
    reporter: ProgressReporter,
) -> Memories:
    """Read and verify the bytes of some arrays."""
    document, memories = file.document, {}
    segments, starts = document.buffers.segments, document.buffers.starts
    wanted: dict[int, Sequence[int] | None] = {}
    if len(arrays) == document.array_count > 1 and len({a.buffer for a in arrays}) == len(starts):
        # All of the file, as most loads are.
        wanted = dict.fromkeys(segments)
    else:
        for segment, ranges in _ranges_by_segment(file, arrays).items():
            spans = {buffer: _span(of_buffer) for buffer, of_buffer in ranges.items()}
            if file.is_stream or not _are_worth_copying(
                spans, document.buffers.segment_sizes[segment], mmap
            ):
                wanted[segment] = _blocks(ranges)
                continue
            for buffer, (start, end) in spans.items():
                memory = memoryview(bytearray(file.read_range(segment, start, end, verify)))
                memories[buffer] = memory, starts[buffer] - start
                reporter.advance(end - start)
    if wanted or not memories:  # Even for no arrays, the file must be seen to end well.
        windows = file.read(wanted, mmap=mmap, verify=verify, on_read=reporter.advance)
        for array in arrays:
            if (window := windows.get(segments[array.buffer])) is not None:
                memories[array.buffer] = window.memory, starts[array.buffer] - window.start
    return memories


def _ranges_by_segment(
    file: OpenFile, arrays: Sequence[StoredArray]
) -> dict[int, dict[int, list[tuple[int, int]]]]:
    """Return the start and the end of each array within its segment, by segment and buffer."""
    ranges: dict[int, dict[int, list[tuple[int, int]]]] = {}
    for array in arrays:
        segment, start, end = file.document.range_of(array)
        # From a multiple of 64 in the buffer, so that a copy is aligned as the file is.
        start -= (start - file.document.buffers.starts[array.buffer]) % _ALIGNMENT
        ranges.setdefault(segment, {}).setdefault(array.buffer, []).append((start, end))
    return ranges


def _span(ranges: list[tuple[int, int]]) -> tuple[int, int]:
    if len(ranges) == 1:
        return ranges[0]
    return min(start for start, _ in ranges), max(end for _, end in ranges)


def _are_worth_copying(spans: dict[int, tuple[int, int]], segment_bytes: int, mmap: bool) -> bool:
    """Tell whether these are small parts of a segment, which would otherwise keep it all alive."""
    sizes = [end - start for start, end in spans.values()]
    most = _MAPPED_FROM if mmap else _MOST_COPIED_BYTES
    return 2 * sum(sizes) < segment_bytes and max(sizes) < most


def _blocks(ranges: dict[int, list[tuple[int, int]]]) -> list[int]:
    """Return the indices of the blocks that hold some ranges."""
    bounds = {(start // BLOCK_BYTES, end) for spans in ranges.values() for start, end in spans}
    indices: set[int] = set()
    for first, last in {(first, block_count(end)) for first, end in bounds}:
        indices.update(range(min(first, last - 1), last))
    return sorted(indices)
