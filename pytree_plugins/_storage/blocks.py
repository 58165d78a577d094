"""Read the wanted blocks of a file and verify their checksums, on several threads."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from mmap import ALLOCATIONGRANULARITY
from typing import NamedTuple, TypeAlias

from .._base.errors import CorruptFileError
from .._base.limits import Limits
from .block_map import check_expansion
from .decoders import CompressedDecoder, Doubt, PlainDecoder
from .framing import BLOCK_BYTES, Block, block_count
from .head import Head
from .memory import allocate, populate
from .threads import Helper
from .writer import cut

Wanted: TypeAlias = Mapping[int, Sequence[int] | None]
"""For each segment to read, the indices of its blocks in order, or `None` for all."""
OnRead: TypeAlias = Callable[[int], object] | None
"""A callback that is given the number of bytes just read. It runs on the caller's thread."""

_MOST_BLOCKS_PER_REQUEST = 256


class Window(NamedTuple):
    """Memory that holds the bytes of a segment, or of a file, from `start` on."""

    memory: memoryview
    start: int

    def part(self, start: int, end: int) -> memoryview:
        """Return the bytes from position `start` to position `end`, without copying them.

        Positions are counted so that this window begins at `self.start`.
        """
        return self.memory[start - self.start : end - self.start]


class Segments(NamedTuple):
    """The memory that was read for each segment, and the blocks that failed their checksums."""

    windows: dict[int, Window]
    damaged: list[Block]


class BlockReader:
    """Reads and verifies the blocks of one file. Threads can share a `BlockReader`."""

    def __init__(self, head: Head, sizes: Sequence[int], limits: Limits) -> None:
        self._source, self._limits, self.is_compressed = head.source, limits, head.is_compressed
        self._decoder = (CompressedDecoder if head.is_compressed else PlainDecoder)(head, sizes)
        self.map = self._decoder.map
        self._array_bytes, self._stored_bytes = sum(sizes), sum(self.map.stored_sizes)

    def read(
        self,
        wanted: Wanted,
        *,
        mmap: bool = False,
        verify: bool = True,
        keep: bool = True,
        on_read: OnRead = None,
    ) -> Segments:
        """Read parts of the file and verify their checksums. `keep=False` discards the data."""
        decoder = self._decoder
        check_expansion(self._array_bytes, self._stored_bytes, self._limits)
        windows: dict[int, Window] = {}
        doubts: list[Doubt] = []
        if mmap and wanted and isinstance(decoder, PlainDecoder):
            windows, doubts = self._map_segments(decoder, wanted, verify, on_read)
        unread = {segment: indices for segment, indices in wanted.items() if segment not in windows}

        def blocks() -> Iterator[Block]:
            for segment in sorted(unread):
                # Allocate memory for each section of the file only when that section is about to be
                # read.
                if keep:
                    start, end = self._span(wanted, segment)
                    windows[segment] = Window(allocate(end - start), start)
                yield from self.map.blocks(segment, wanted[segment])

        def decode(request: list[Block]) -> None:
            targets = [
                windows[b.segment].part(b.start, b.start + b.size) if keep else allocate(b.size)
                for b in request
            ]
            for target in targets:
                populate(target)
            doubts.extend(decoder.decode(request, targets, verify))

        try:
            _serve(self._requests(blocks()), decode, self._threads_for(unread), on_read)
        except MemoryError:
            # A truncated stream may claim a huge size. Read to its end, to report the truncation
            # instead.
            decoder.damaged([])
            raise
        return Segments(windows, sorted(decoder.damaged(doubts)))

    def holds(self, segment: int, parts: Iterable[memoryview], scratch: list[bytearray]) -> bool:
        """Tell whether an array's bytes in the file equal the concatenation of `parts`.

        Damage in the file raises an error.

        `scratch` keeps a block of memory for each thread from call to call, because allocating
        fresh memory is slow.
        """
        expected, decoder = cut(self.map.blocks(segment), iter(parts)), self._decoder
        views_of = {block.number: views[bool(block.frame) :] for block, views in expected}
        doubts: list[Doubt] = []
        differs = False

        def compare(request: list[Block]) -> None:
            nonlocal differs
            stored = scratch.pop()
            for block in request:
                doubts.extend(decoder.decode([block], [memoryview(stored)[: block.size]], True))
                start = 0
                for view in views_of[block.number]:
                    # `startswith` uses `memcmp`, and is far quicker than comparing memoryviews with
                    # `==`.
                    if not stored.startswith(view, start):
                        differs = True
                    start += len(view)
            scratch.append(stored)

        threads = max(self._threads_for({segment: None}), 1)
        scratch += [bytearray(BLOCK_BYTES) for _ in range(threads - len(scratch))]
        blocks = takewhile(lambda _: not differs, self.map.blocks(segment))
        _serve(self._requests(blocks), compare, threads, None)
        if decoder.damaged(doubts):
            raise CorruptFileError("a block fails its checksum")
        return not differs

    def _map_segments(
        self, decoder: PlainDecoder, wanted: Wanted, verify: bool, on_read: OnRead
    ) -> tuple[dict[int, Window], list[Doubt]]:
        """Memory-map the part of the file that holds the requested arrays.

        If `verify` is true, the mapped blocks are also hashed.
        """
        file_map = decoder.map
        first = next(file_map.blocks(min(wanted))).position
        first -= first % ALLOCATIONGRANULARITY
        [last] = file_map.blocks(max(wanted), [block_count(file_map.sizes[max(wanted)]) - 1])
        if (memory := self._source.map(first, last.end)) is None:
            return {}, []
        file, windows = Window(memory, first), {}
        doubts: list[Doubt] = []
        for segment in filter(file_map.is_contiguous, sorted(wanted)):
            (start, end), payload = self._span(wanted, segment), file_map.payload_positions[segment]
            windows[segment] = Window(file.part(payload + start, payload + end), start)

        def check(request: list[Block]) -> None:
            doubts.extend([decoder.doubt(b, file.part(b.position, b.end)) for b in request])

        if verify:
            mapped = {segment: wanted[segment] for segment in windows}
            blocks = (block for item in mapped.items() for block in file_map.blocks(*item))
            _serve(self._requests(blocks), check, self._threads_for(mapped), on_read)
        return windows, doubts

    def _span(self, wanted: Wanted, segment: int) -> tuple[int, int]:
        """Return the smallest byte range that covers the requested blocks of array data.

        The range lies within one section of the file, whose index is `segment`.
        """
        indices, size = wanted[segment], self.map.sizes[segment]
        if indices is None:
            return 0, size
        return indices[0] * BLOCK_BYTES, min((indices[-1] + 1) * BLOCK_BYTES, size)

    def _threads_for(self, wanted: Wanted) -> int:
        size = sum(end - start for start, end in map(partial(self._span, wanted), wanted))
        return min(self._decoder.threads, size // BLOCK_BYTES)

    def _requests(self, blocks: Iterable[Block]) -> Iterator[list[Block]]:
        """Group blocks that lie close together in the file, so that one read fetches each group."""
        source, request, held = self._source, list[Block](), 0
        for block in blocks:
            if request and (
                block.position - request[-1].end > source.gap_bytes
                or block.end - request[0].position > source.request_bytes
                or len(request) >= _MOST_BLOCKS_PER_REQUEST
                # Also cap the expanded size, so that well compressed blocks are spread over the
                # threads.
                or held >= 4 * source.request_bytes
            ):
                yield request
                request, held = [], 0
            request.append(block)
            held += block.size
        if request:
            yield request


def _serve(
    requests: Iterator[list[Block]],
    handle: Callable[[list[Block]], None],
    threads: int,
    on_read: OnRead,
) -> None:
    """Call `handle` for each read request, on this thread and on `threads - 1` more."""
    lock, unreported, has_failed = threading.Lock(), 0, False

    def report() -> None:
        nonlocal unreported
        with lock:
            count, unreported = unreported, 0
        if on_read is not None:
            on_read(count)

    def work(reports: bool) -> None:
        nonlocal unreported, has_failed
        try:
            while not has_failed:
                with lock:
                    request = next(requests, None)
                if request is None:
                    return
                handle(request)
                with lock:
                    unreported += sum(block.size for block in request)
                if reports:
                    report()
        except BaseException:
            has_failed = True  # Setting this flag stops the other threads too.
            raise

    with ExitStack() as stack:
        helpers = [stack.enter_context(Helper(work)) for _ in range(threads - 1)]
        for helper in helpers:
            helper.give(False)
        work(True)
        for helper in helpers:
            helper.take()
    if helpers:
        report()
