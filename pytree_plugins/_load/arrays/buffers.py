"""Choose how to read arrays' buffers, so that a small selection keeps little memory alive."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ..._document.layouts import StoredArray
from ..._storage.framing import BLOCK_BYTES, block_count
from ..opening import OpenFile
from ..progress import ProgressReporter

Memories: TypeAlias = dict[int, tuple[memoryview, int]]
"""Maps a buffer's number to memory that holds its wanted bytes, and to its offset there."""

_BATCH_BYTES = 16 << 20
_MOST_COPIED_BYTES = 3 * BLOCK_BYTES
_MAPPED_FROM = 64 << 10
_ALIGNMENT = 64


def in_batches(file: OpenFile, arrays: list[Any]) -> list[list[Any]]:
    """Group arrays into batches of a few megabytes, so that each batch can be read at once."""
    if file.is_stream:  # A stream is verified only at its end, so all its arrays form one batch.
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
    """Read and verify the bytes of the given arrays, and return the buffers that hold them."""
    document, memories = file.document, {}
    segments, starts = document.buffers.segments, document.buffers.starts
    wanted: dict[int, Sequence[int] | None] = {}
    if len(arrays) == document.array_count > 1 and len({a.buffer for a in arrays}) == len(starts):
        # All the arrays in the file are wanted, as in most loads, so read everything.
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
    # Call `read` even if no array is wanted, because `read` also detects a truncated file.
    if wanted or not memories:
        windows = file.read(wanted, mmap=mmap, verify=verify, on_read=reporter.advance)
        for array in arrays:
            if (window := windows.get(segments[array.buffer])) is not None:
                memories[array.buffer] = window.memory, starts[array.buffer] - window.start
    return memories


def _ranges_by_segment(
    file: OpenFile, arrays: Sequence[StoredArray]
) -> dict[int, dict[int, list[tuple[int, int]]]]:
    """Work out which byte ranges of the file must be read for the given arrays."""
    ranges: dict[int, dict[int, list[tuple[int, int]]]] = {}
    for array in arrays:
        segment, start, end = file.document.range_of(array)
        # Start at a multiple of 64 bytes into the buffer, so that a copy keeps the array's
        # alignment.
        start -= (start - file.document.buffers.starts[array.buffer]) % _ALIGNMENT
        ranges.setdefault(segment, {}).setdefault(array.buffer, []).append((start, end))
    return ranges


def _span(ranges: list[tuple[int, int]]) -> tuple[int, int]:
    if len(ranges) == 1:
        return ranges[0]
    return min(start for start, _ in ranges), max(end for _, end in ranges)


def _are_worth_copying(spans: dict[int, tuple[int, int]], segment_bytes: int, mmap: bool) -> bool:
    """Tell whether to copy small arrays out of a large read, so that the rest can be freed."""
    sizes = [end - start for start, end in spans.values()]
    most = _MAPPED_FROM if mmap else _MOST_COPIED_BYTES
    return 2 * sum(sizes) < segment_bytes and max(sizes) < most


def _blocks(ranges: dict[int, list[tuple[int, int]]]) -> list[int]:
    """Return the indices of the checksum blocks that cover the given byte ranges."""
    bounds = {(start // BLOCK_BYTES, end) for spans in ranges.values() for start, end in spans}
    indices: set[int] = set()
    for first, last in {(first, block_count(end)) for first, end in bounds}:
        indices.update(range(min(first, last - 1), last))
    return sorted(indices)
