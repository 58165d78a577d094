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
"""A function that writes all the given bytes. The caller may reuse their memory afterwards."""

Commit: TypeAlias = Callable[[Callable[[], object]], object]
"""Is called once a file's bytes are written, with the function that makes the file visible.

That function is a rename, or the end of an upload. A plain save passes `operator.call`. A run's
directory passes a function that calls it while the run is locked.
"""

_THREADED_FROM = 4 << 20
# A batch is two blocks, with room for their headers. At that size Linux keeps much of the file in
# huge pages, which are quicker to map, and the copy still fits in the CPU's cache.
_BATCH_BYTES = 2 * BLOCK_BYTES + (64 << 10)
_MOST_BATCHES_QUEUED = 2
MOST_HELD_BYTES = 16 << 20


class Segment(NamedTuple):
    """A segment to be written: the bytes of one or more arrays that lie together in a file.

    Attributes:
        size: The number of bytes.
        parts: A function that yields the bytes. It is called when they are about to be written.
        is_copy: Whether `parts` yields new memory, which nothing else will change.
        planes: How to split the elements into byte planes for compression.
    """

    size: int
    parts: Callable[[], Iterable[memoryview]]
    is_copy: bool = False
    planes: Planes = Planes()


class Sink(NamedTuple):
    """The functions that write a file's bytes. `write_at` takes a position, and is thread-safe."""

    write: Write
    write_at: Callable[[bytes | memoryview, int], object] | None = None


class _Batch(NamedTuple):
    """Adjacent blocks that are written together, each given as a list of memory views."""

    blocks: list[list[bytes | memoryview]]
    first: Block
    ends_large_array: bool = False


class FileWriter:
    """Writes an uncompressed file. Its `size` is known before anything is written."""

    def __init__(
        self, document: bytes, segments: Sequence[Segment], features: Sequence[str]
    ) -> None:
        self._head, self._seed = pack_head(document, features)
        self._segments = segments
        self._map = FileMap(sum(map(len, self._head)), [segment.size for segment in segments])
        self.size = self._map.file_bytes

    def write_to(self, sink: Sink, progress: Progress | None) -> None:
        """Write the whole file: the header, the document, the arrays and their checksums."""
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
            # Fetch arrays' bytes only on this thread, because a GPU's current stream is specific to
            # a thread.
            for batch in self._batches():
                if threaded and helper.pending < _MOST_BATCHES_QUEUED:
                    helper.give(batch)
                else:
                    done += copy_and_write(mine, batch)
                # Finish with a large array before fetching the next, so that only one copy from a
                # GPU is in memory.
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
        """Copy several blocks of array data into `memory`, and compute each block's checksum."""
        end, checksums = 0, []
        for views in batch.blocks:
            start = end
            for view in views:
                memory[end : end + len(view)] = view
                end += len(view)
            checksums.append(checksum([memory[start:end]], self._seed))
            # Release the array's memory now, even if something else still refers to this list.
            views.clear()
        return memory[:end], b"".join(checksums)


def cut(
    blocks: Iterable[Block], parts: Iterator[memoryview]
) -> Iterator[tuple[Block, list[bytes | memoryview]]]:
    """Split array data into the 2 MiB blocks that each get a checksum."""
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
