"""Write a file in one pass.

Each block is copied, and the copy is what gets hashed and written. So the file is valid even if
another thread changes an array meanwhile. On a disk, two threads do that side by side.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from .compression import Planes
from .framing import BLOCK_BYTES, CHECKSUM_BYTES, Block, FileMap, bin_header, checksum, pack_head
from .memory import allocate
from .threads import Helper

Progress: TypeAlias = Callable[[int, int], object]
Write: TypeAlias = Callable[[bytes | memoryview], object]
"""Writes all of some bytes. Their memory may be used again once it returns."""

Commit: TypeAlias = Callable[[Callable[[], object]], object]
"""Is called once a file's bytes are written, with the function that makes the file visible.

That function is a rename, or the end of an upload. A plain save passes `operator.call`. A run's
directory passes a function that calls it while the run is locked.
"""

_THREADED_FROM = 4 << 20
# Two blocks, with room for their frames. Linux then keeps much of the file in huge pages, which
# are quicker to map, and the copy still stays in the processor's cache.
_BATCH_BYTES = 2 * BLOCK_BYTES + (64 << 10)
_MOST_BATCHES_QUEUED = 2
MOST_HELD_BYTES = 16 << 20


class Segment(NamedTuple):
    """Bytes of arrays that lie together in a file.

    Attributes:
        size: How many there are.
        parts: Yields them, when their turn comes.
        is_copy: They are then in new memory, which nothing else will change.
        planes: How they are best split, if they are to be compressed.
    """

    size: int
    parts: Callable[[], Iterable[memoryview]]
    is_copy: bool = False
    planes: Planes = Planes()


class Sink(NamedTuple):
    """Where bytes go. `write_at` also takes a position, and can be called by two threads."""

    write: Write
    write_at: Callable[[bytes | memoryview, int], object] | None = None


class _Batch(NamedTuple):
    """Neighbouring blocks, each as the views that it consists of, and the first of them."""

    blocks: list[list[bytes | memoryview]]
    first: Block
    ends_large_array: bool = False


class FileWriter:
    """Frames a document and its segments. `size` is known before anything is written."""

    def __init__(
        self, document: bytes, segments: Sequence[Segment], features: Sequence[str]
    ) -> None:
        self._head, self._seed = pack_head(document, features)
        self._segments = segments
        self._map = FileMap(sum(map(len, self._head)), [segment.size for segment in segments])
        self.size = self._map.file_bytes

    def write_to(self, sink: Sink, progress: Progress | None) -> None:
        """Write the whole file."""
        write_at = sink.write_at or (lambda data, position: sink.write(data))
        table, done = bytearray(self._map.table_bytes), 0
        for part in self._head:
            write_at(part, done)
            done += len(part)

        def copy_and_write(memory: memoryview, batch: _Batch) -> int:
            data, checksums = self._copy(batch, memory)
            write_at(data, batch.first.position)
            start = batch.first.number * CHECKSUM_BYTES
            table[start : start + len(checksums)] = checksums
            return len(data)

        threaded = sink.write_at is not None and self.size >= _THREADED_FROM
        mine, theirs = (allocate(min(self.size, _BATCH_BYTES)) for _ in range(2))
        with Helper(partial(copy_and_write, theirs), threaded=threaded) as helper:
            # Only this thread asks plugins for bytes, as a device's stream belongs to a thread.
            for batch in self._batches():
                if threaded and helper.pending < _MOST_BATCHES_QUEUED:
                    helper.give(batch)
                else:
                    done += copy_and_write(mine, batch)
                # The next array may have to be copied off a device, so let go of a large one.
                while helper.pending and (helper.has_result or batch.ends_large_array):
                    done += helper.take()
                if progress is not None:
                    progress(done, self.size)
            while helper.pending:
                helper.take()
        write_at(bin_header(len(table)) + table, self._map.table_position)
        if progress is not None:
            progress(self.size, self.size)

    def _batches(self) -> Iterator[_Batch]:
        batch = None
        for segment, (size, parts, *_) in enumerate(self._segments):
            for block, views in cut(self._map.blocks(segment), iter(parts())):
                if batch is not None and block.end - batch.first.position > _BATCH_BYTES:
                    yield batch
                    batch = None
                batch = batch or _Batch([], block)
                batch.blocks.append(views)
            if batch is not None and size >= MOST_HELD_BYTES:
                yield batch._replace(ends_large_array=True)
                batch = None
        if batch is not None:
            yield batch

    def _copy(self, batch: _Batch, memory: memoryview) -> tuple[memoryview, bytes]:
        """Return a copy of a batch's bytes, and the checksums of its blocks."""
        end, checksums = 0, []
        for views in batch.blocks:
            start = end
            for view in views:
                memory[end : end + len(view)] = view
                end += len(view)
            checksums.append(checksum([memory[start:end]], self._seed))
            views.clear()  # Lets go of the array, whoever still has the list.
        return memory[:end], b"".join(checksums)


def cut(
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
