"""Write a file in one pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from .framing import Block, Layout, bin_header, checksum, pack_marker, packed_checksum
from .memory import side_by_side

Progress: TypeAlias = Callable[[int, int], object]
Write: TypeAlias = Callable[[bytes | memoryview], object]
Segment: TypeAlias = tuple[int, Callable[[], Iterable[memoryview]]]
"""A size, and a function that yields the bytes when their turn comes."""

_THREADED_FROM = 4 << 20
_MOST_HELD_BYTES = 24 << 20
_MOST_BATCH_BYTES = 64 << 20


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
        batch = _Batch(write, self._seed, self.size, progress)
        for part in self._head:
            write(part)
        for segment, (_, parts) in enumerate(self._segments):
            batch.add(_cut(self._layout.blocks(segment), iter(parts())))
            # The batch keeps its arrays alive, and the next may have to be copied off a device.
            if batch.size >= _MOST_HELD_BYTES:
                batch.flush()
        batch.flush()
        write(bin_header(len(batch.checksums)) + batch.checksums)
        if progress is not None:
            progress(self.size, self.size)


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


class _Batch:
    """Blocks that one thread writes while another hashes them."""

    def __init__(self, write: Write, seed: int, total: int, progress: Progress | None) -> None:
        self._write, self._seed, self._total, self._progress = write, seed, total, progress
        self._blocks: list[tuple[Block, list[bytes | memoryview]]] = []
        self.size = 0
        self.checksums = bytearray()

    def add(self, blocks: Iterable[tuple[Block, list[bytes | memoryview]]]) -> None:
        for block, views in blocks:
            self._blocks.append((block, views))
            self.size += block.size
            if self.size >= _MOST_BATCH_BYTES:
                self.flush()

    def flush(self) -> None:
        if self.size >= _THREADED_FROM:
            side_by_side(self._write_blocks, self._hash_blocks)
        else:
            self._hash_blocks()
            self._write_blocks()
        self._blocks, self.size = [], 0

    def _write_blocks(self) -> None:
        for block, views in self._blocks:
            for view in views:
                self._write(view)
            if self._progress is not None:
                self._progress(block.end, self._total)

    def _hash_blocks(self) -> None:
        for _, views in self._blocks:
            self.checksums += checksum(views, self._seed)
