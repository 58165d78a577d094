"""Write a compressed file in one pass, with the blocks compressed on every core."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle
from typing import NamedTuple

from .._base.limits import Limits
from .block_map import FRAME_BYTES, check_expansion, framed, map_bytes, pack_map
from .compression import Compressor, Planes
from .framing import BLOCK_BYTES, COMPRESSED, Block, bin_header, block_count, pack_head
from .threads import Helper, usable_cores
from .writer import MOST_HELD_BYTES, Progress, Segment, Sink, cut

_BLOCKS_PER_THREAD = 2


class _Work(NamedTuple):
    """One block to compress: the memory views that make it up, and how to split its elements."""

    block: Block
    views: list[bytes | memoryview]
    planes: Planes
    ends_large_array: bool


class CompressingWriter:
    """Writes a compressed file. `size` is an upper bound on the size of that file."""

    def __init__(
        self, document: bytes, segments: Sequence[Segment], features: Sequence[str], limits: Limits
    ) -> None:
        frame = Compressor().compress_whole(document)
        stored = min(document, bin_header(len(frame)) + frame, key=len)
        self._head, self._seed = pack_head(stored, [*features, COMPRESSED])
        self._segments, self._limits = segments, limits
        sizes = [segment.size for segment in segments]
        self._array_bytes, self._blocks = sum(sizes), sum(map(block_count, sizes))
        self._head_bytes = sum(map(len, self._head))
        self.size = (
            self._head_bytes + self._array_bytes + FRAME_BYTES * self._blocks + map_bytes(sizes)
        )
        self._document_bytes = len(document), len(stored)

    def write_to(self, sink: Sink, progress: Progress | None) -> None:
        """Write the whole file. `progress` counts the bytes before they are compressed."""
        check_expansion(*self._document_bytes, self._limits)
        for part in self._head:
            sink.write(part)
        stored_sizes, done = [], self._head_bytes
        # `closing` stops the compressing threads even if a write fails.
        with closing(self._stored_blocks()) as blocks:
            for block, stored in blocks:
                sink.write(stored)
                stored_sizes.append(len(stored) - FRAME_BYTES)
                done += block.size
                if progress is not None:
                    progress(done, self.size)
        check_expansion(self._array_bytes, sum(stored_sizes), self._limits)
        content = pack_map(self._head_bytes, stored_sizes)
        sink.write(b"".join(framed([content], self._seed, self._blocks)))
        if progress is not None:
            progress(self.size, self.size)

    def _stored_blocks(self) -> Generator[tuple[Block, bytes]]:
        threads = max(1, min(usable_cores(), self._array_bytes // BLOCK_BYTES))
        with ExitStack() as stack:
            helpers = [
                stack.enter_context(
                    Helper(partial(self._store, Compressor()), threaded=threads > 1)
                )
                for _ in range(threads)
            ]
            waiting: deque[Helper[_Work, tuple[Block, bytes]]] = deque()
            # Fetch arrays' bytes only on this thread, because a GPU's current stream is specific to
            # a thread.
            for helper, work in zip(cycle(helpers), self._work()):
                helper.give(work)
                waiting.append(helper)
                # Finish with a large array before fetching the next, so that only one copy from a
                # GPU is in memory.
                while len(waiting) > (0 if work.ends_large_array else _BLOCKS_PER_THREAD * threads):
                    yield waiting.popleft().take()
            while waiting:
                yield waiting.popleft().take()

    def _work(self) -> Iterator[_Work]:
        first = 0
        for number, segment in enumerate(self._segments):
            starts = range(0, max(segment.size, 1), BLOCK_BYTES)
            blocks = (
                Block(first + index, number, start, min(segment.size - start, BLOCK_BYTES), 0, 0)
                for index, start in enumerate(starts)
            )
            for block, views in cut(blocks, iter(segment.parts())):
                is_end = block.start == starts[-1] and segment.size >= MOST_HELD_BYTES
                yield _Work(block, views, segment.planes, is_end)
            first += len(starts)

    def _store(self, codec: Compressor, work: _Work) -> tuple[Block, bytes]:
        data = work.views[0] if len(work.views) == 1 else b"".join(work.views)
        # Release the array's memory now, even if something else still refers to this list.
        work.views.clear()
        pieces = codec.compress(data, work.planes)
        return work.block, b"".join(framed(pieces, self._seed, work.block.number))
