"""Write a file in one pass.

Each block is copied, and the copy is what gets hashed and written. So the file is valid even if
another thread changes an array meanwhile. A helper thread copies and hashes while this one writes.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import cycle
from typing import NamedTuple, TypeAlias

from .framing import BLOCK_BYTES, Block, Layout, bin_header, checksum, pack_marker, packed_checksum
from .memory import allocate
from .threads import Helper

Progress: TypeAlias = Callable[[int, int], object]
Write: TypeAlias = Callable[[bytes | memoryview], object]
"""Writes all of some bytes. Their memory may be used again once it returns."""

Segment: TypeAlias = tuple[int, Callable[[], Iterable[memoryview]]]
"""A size, and a function that yields the bytes when their turn comes."""

_THREADED_FROM = 4 << 20
_BATCH_BYTES = BLOCK_BYTES + (64 << 10)  # A whole block, with room for its frame.
_BATCHES_IN_FLIGHT = 3
_MOST_HELD_BYTES = 16 << 20


class _Batch(NamedTuple):
    """Neighbouring blocks, each as the views that it consists of, and memory to copy them to."""

    blocks: list[list[bytes | memoryview]]
    memory: memoryview


class FileWriter:
    """Frames a document and its segments. `size` is known before anything is written."""

    def __init__(self, document: bytes, segments: Sequence[Segment]) -> None:
        self._head = [pack_marker(len(document)), document, packed_checksum(document)]
        self._seed = int.from_bytes(self._head[2][2:])
        self._segments = segments
        self._layout = Layout(sum(map(len, self._head)), [size for size, _ in segments])
        self.size = self._layout.file_bytes

    def write_to(self, write: Write, progress: Progress | None = None) -> None:
        """Write the whole file."""
        for part in self._head:
            write(part)
        done, table = sum(map(len, self._head)), bytearray()
        with closing(self._copies()) as copies:
            for data, checksums in copies:
                write(data)
                done += len(data)
                table += checksums
                if progress is not None:
                    progress(done, self.size)
        write(bin_header(len(table)) + table)
        if progress is not None:
            progress(self.size, self.size)

    def _copies(self) -> Generator[tuple[memoryview, bytes], None, None]:
        """Yield the segments' bytes, some blocks at a time, with the checksums of those blocks."""
        size = min(self.size, _BATCH_BYTES)
        memories = cycle(allocate(size) for _ in range(_BATCHES_IN_FLIGHT))
        with Helper(self._copy, threaded=self.size >= _THREADED_FROM) as helper:
            for blocks, ends_large_array in self._batches():
                helper.give(_Batch(blocks, next(memories)))
                # The next array may have to be copied off a device, so let go of this one first.
                most_pending = 0 if ends_large_array else _BATCHES_IN_FLIGHT - 1
                while helper.pending > most_pending:
                    yield helper.take()
            while helper.pending:
                yield helper.take()

    def _batches(self) -> Iterator[tuple[list[list[bytes | memoryview]], bool]]:
        batch: list[list[bytes | memoryview]] = []
        start = sum(map(len, self._head))
        for segment, (size, parts) in enumerate(self._segments):
            for block, views in _cut(self._layout.blocks(segment), iter(parts())):
                if block.end - start > _BATCH_BYTES:
                    yield batch, False
                    batch, start = [], block.position
                batch.append(views)
            if size >= _MOST_HELD_BYTES:
                yield batch, True
                batch, start = [], block.end
        if batch:
            yield batch, False

    def _copy(self, batch: _Batch) -> tuple[memoryview, bytes]:
        memory, end, checksums = batch.memory, 0, []
        for views in batch.blocks:
            start = end
            for view in views:
                memory[end : end + len(view)] = view
                end += len(view)
            checksums.append(checksum([memory[start:end]], self._seed))
            views.clear()  # Lets go of the array, whoever still has the list.
        return memory[:end], b"".join(checksums)


def _cut(
    blocks: Iterable[Block], parts: Iterator[memoryview]
) -> Iterator[tuple[Block, list[bytes | memoryview]]]:
    """Yield each block with the views that it consists of."""
    part = memoryview(b"")
    for block in blocks:
        views: list[bytes | memoryview] = [block.frame] if block.frame else []
        missing = block.size
        while missing:
            part = part or next(parts)
            view, part = part[:missing], part[missing:]
            views.append(view)
            missing -= len(view)
        yield block, views
