"""One pass over some of a file's blocks, on as many threads as are worth it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, TypeAlias

from .block_map import BlockMap
from .framing import BLOCK_BYTES, Block, FileMap
from .memory import allocate
from .sources import Source
from .threads import Helper

Wanted: TypeAlias = Mapping[int, Sequence[int] | None]
"""For each segment to read, the indices of its blocks in order, or `None` for all."""

_MOST_BLOCKS_PER_REQUEST = 256


class Window(NamedTuple):
    """Memory that holds the bytes of a segment, or of a file, from `start` on."""

    memory: memoryview
    start: int


class Segments(NamedTuple):
    """What was read of each segment, and the blocks that failed their checksums."""

    windows: dict[int, Window]
    damaged: list[Block]


class Job:
    """Groups the wanted blocks into requests, which a subclass serves.

    Attributes:
        windows: The memory of each segment that has been reached, if the blocks are to be kept.
    """

    def __init__(
        self, source: Source, file_map: FileMap | BlockMap, wanted: Wanted, keep: bool
    ) -> None:
        self._source, self._map, self._wanted, self._keep = source, file_map, wanted, keep
        self.windows: dict[int, Window] = {}
        self._lock = threading.Lock()
        self._unreported = 0
        self._failed = False

    def run(self, most_threads: int, on_read: Callable[[int], object] | None) -> None:
        """Serve every request. `on_read` gets counts of bytes, on this thread."""
        requests = self._requests(self._blocks())

        def report() -> None:
            with self._lock:
                count, self._unreported = self._unreported, 0
            if on_read is not None:
                on_read(count)

        size = sum(end - start for start, end in map(self._span, self._wanted))
        with ExitStack() as stack:
            helpers = [
                stack.enter_context(Helper(partial(self._work, report=None)))
                for _ in range(min(most_threads, size // BLOCK_BYTES) - 1)
            ]
            for helper in helpers:
                helper.give(requests)
            self._work(requests, report)
            for helper in helpers:
                helper.take()
        if helpers:
            report()

    def _serve(self, request: list[Block]) -> None:
        raise NotImplementedError

    def _span(self, segment: int) -> tuple[int, int]:
        """Return the start of the first wanted block of a segment, and the end of the last."""
        indices, size = self._wanted[segment], self._map.sizes[segment]
        if indices is None:
            return 0, size
        return indices[0] * BLOCK_BYTES, min((indices[-1] + 1) * BLOCK_BYTES, size)

    def _blocks(self) -> Iterator[Block]:
        """Yield the blocks to visit, taking a segment's memory only when its turn comes."""
        for segment in sorted(self._wanted):
            yield from self._blocks_of(segment)

    def _blocks_of(self, segment: int) -> Iterable[Block]:
        if self._keep:
            start, end = self._span(segment)
            self.windows[segment] = Window(allocate(end - start), start)
        return self._map.blocks(segment, self._wanted[segment])

    def _can_join(self, request: list[Block], block: Block) -> bool:
        return (
            block.position - request[-1].end <= self._source.gap_bytes
            and block.end - request[0].position <= self._source.request_bytes
            and len(request) < _MOST_BLOCKS_PER_REQUEST
        )

    def _requests(self, blocks: Iterable[Block]) -> Iterator[list[Block]]:
        """Group neighbouring blocks into single reads."""
        request: list[Block] = []
        for block in blocks:
            if request and not self._can_join(request, block):
                yield request
                request = []
            request.append(block)
        if request:
            yield request

    def _work(self, requests: Iterator[list[Block]], report: Callable[[], None] | None) -> None:
        try:
            while not self._failed:
                with self._lock:
                    request = next(requests, None)
                if request is None:
                    return
                self._serve(request)
                with self._lock:
                    self._unreported += sum(block.size for block in request)
                if report is not None:
                    report()
        except BaseException:
            self._failed = True  # Stops the other thread too.
            raise

    def _target(self, block: Block) -> memoryview:
        if not self._keep:
            return allocate(block.size)
        memory, start = self.windows[block.segment]
        return memory[block.start - start :][: block.size]
