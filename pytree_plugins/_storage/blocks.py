"""Read a file's document, and whichever blocks are wanted, checking each."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from mmap import ALLOCATIONGRANULARITY
from typing import NamedTuple, TypeAlias

from .._model.errors import CorruptFileError
from .._model.limits import Limits, past_limit
from . import framing
from .foreign import check_magic
from .framing import BLOCK_BYTES, Block, FileMap, block_count
from .memory import allocate
from .sources import Source, cut_short
from .threads import Helper

Wanted: TypeAlias = Mapping[int, Sequence[int] | None]
"""For each segment to read, the indices of its blocks in order, or `None` for all."""

_THREADED_FROM = 4 << 20
_MOST_BLOCKS_PER_REQUEST = 256


class Window(NamedTuple):
    """Memory that holds the bytes of a segment, or of a file, from `start` on."""

    memory: memoryview
    start: int


class Segments(NamedTuple):
    """What was read of each segment, and the blocks that failed their checksums."""

    windows: dict[int, Window]
    damaged: list[Block]


class BlockReader:
    """An open file whose `document` has been read and verified. Its checksum is the `seed`."""

    def __init__(self, source: Source, limits: Limits) -> None:
        # A file object has one position, so threads take turns with it.
        self._turn = nullcontext() if source.threads else threading.RLock()
        self._source = source
        head = source.read(0, framing.MOST_MARKER_BYTES)
        check_magic(bytes(head))
        start, size = framing.unpack_marker(bytes(head))
        self._head_bytes = start + size + framing.PACKED_CHECKSUM_BYTES
        if source.size is not None and source.size < self._head_bytes:
            raise cut_short()
        if size > limits.max_document_bytes:
            raise past_limit(limits, "max_document_bytes", f"the document has {size:,} bytes")
        head += source.read(len(head), self._head_bytes - len(head))
        if len(head) < self._head_bytes:
            raise cut_short()
        if source.size is None:
            self._source = _Replay(source, head[self._head_bytes :], self._head_bytes)
        stored = head[start + size : self._head_bytes]
        del head[start + size :], head[:start]
        if stored != framing.packed_checksum(head):
            raise CorruptFileError("the file's document is damaged; restore the file from a copy")
        self.document = head
        self.seed = int.from_bytes(stored[2:])
        self._table: bytearray | None = None

    def set_segments(self, sizes: Sequence[int]) -> None:
        """Take the sizes that the document gives, and check them against the file's own."""
        self.document = bytearray()  # It has served, and can be large.
        self.map = FileMap(self._head_bytes, sizes)
        if self._source.size is not None and self._source.size < self.map.file_bytes:
            raise cut_short()
        if self._source.size is not None and self._source.size > self.map.file_bytes:
            raise self._trailing(self._source.read(self.map.file_bytes, len(framing.MAGIC)))

    def read(
        self,
        wanted: Wanted,
        *,
        mmap: bool = False,
        verify: bool = True,
        keep: bool = True,
        on_read: Callable[[int], object] | None = None,
    ) -> Segments:
        """Read blocks into memory; without `keep`, only check them. `on_read` gets byte counts."""
        mapping = self._map_file(wanted) if mmap else None
        job = _Job(self._source, self.map, wanted, mapping, keep, self.seed if verify else None)
        with self._turn:
            try:
                job.run(on_read)
            except MemoryError:
                if self._source.size is None:  # A stream shows its real size only at its end.
                    self._checksum_table()
                raise
            table = self._checksum_table() if verify or self._source.size is None else b""
        size = framing.CHECKSUM_BYTES
        damaged = [
            block
            for block, found in job.checksums
            if table[block.number * size : (block.number + 1) * size] != found
        ]
        return Segments(job.windows, sorted(damaged))

    def _map_file(self, wanted: Wanted) -> Window | None:
        """Map the part of the file from the first wanted segment to the last."""
        if not wanted:
            return None
        start = next(self.map.blocks(min(wanted))).position
        start -= start % ALLOCATIONGRANULARITY
        *_, last = self.map.blocks(max(wanted), [block_count(self.map.sizes[max(wanted)]) - 1])
        memory = self._source.map(start, last.end)
        return None if memory is None else Window(memory, start)

    def _checksum_table(self) -> bytearray:
        if self._table is None:
            header = framing.bin_header(self.map.table_bytes)
            size = len(header) + self.map.table_bytes
            # A stream must be seen to end here.
            extra = len(framing.MAGIC) if self._source.size is None else 0
            table = self._source.read(self.map.table_position, size + extra)
            if len(table) != size:
                raise cut_short() if len(table) < size else self._trailing(table[size:])
            if not table.startswith(header):
                raise CorruptFileError("the file's checksums are damaged; restore it from a copy")
            self._table = table[len(header) :]
        return self._table

    def _trailing(self, following: bytearray) -> CorruptFileError:
        if following != framing.MAGIC:
            return CorruptFileError(
                "other bytes follow the end of the file; copy or download it again"
            )
        return CorruptFileError(
            f"a second checkpoint starts at byte {self.map.file_bytes:,}, and a file holds only "
            "one; split it there, and in future save each tree to its own file, or all in one list"
        )


class _Replay(Source):
    """A stream, with the bytes that were read ahead of the document's end put back."""

    def __init__(self, stream: Source, ahead: bytearray, position: int) -> None:
        self._stream, self._ahead, self._position = stream, ahead, position

    def read_some(self, position: int, target: memoryview) -> int:
        start = position - self._position
        chunk = self._ahead[start : start + len(target)]
        if not chunk:
            return self._stream.read_some(position, target)
        target[: len(chunk)] = chunk
        return len(chunk)


class _Job:
    """One pass over some blocks. Each is hashed right after it is read, while still in cache."""

    def __init__(
        self,
        source: Source,
        file_map: FileMap,
        wanted: Wanted,
        mapping: Window | None,
        keep: bool,
        seed: int | None,
    ) -> None:
        self._source, self._map, self._wanted = source, file_map, wanted
        self._mapping, self._keep, self._seed = mapping, keep, seed
        self.windows: dict[int, Window] = {}
        self.checksums: list[tuple[Block, bytes]] = []
        self._lock = threading.Lock()
        self._unreported = 0
        self._failed = False

    def run(self, on_read: Callable[[int], object] | None) -> None:
        requests = self._requests(self._blocks())

        def report() -> None:
            with self._lock:
                count, self._unreported = self._unreported, 0
            if on_read is not None:
                on_read(count)

        spans = map(self._span, self._wanted)
        if self._source.threads and sum(end - start for start, end in spans) >= _THREADED_FROM:
            with Helper(partial(self._work, report=None)) as helper:
                helper.give(requests)
                self._work(requests, report)
                helper.take()
            report()
        else:
            self._work(requests, report)

    def _span(self, segment: int) -> tuple[int, int]:
        """Return the start of the first wanted block of a segment, and the end of the last."""
        indices, size = self._wanted[segment], self._map.sizes[segment]
        if indices is None:
            return 0, size
        return indices[0] * BLOCK_BYTES, min((indices[-1] + 1) * BLOCK_BYTES, size)

    def _is_mapped(self, segment: int) -> bool:
        return self._mapping is not None and self._map.is_contiguous(segment)

    def _mapped(self, start: int, end: int) -> memoryview:
        assert self._mapping is not None
        return self._mapping.memory[start - self._mapping.start : end - self._mapping.start]

    def _blocks(self) -> Iterator[Block]:
        """Yield the blocks to visit, taking a segment's memory only when its turn comes."""
        for segment in sorted(self._wanted):
            start, end = self._span(segment)
            if self._is_mapped(segment):
                payload = self._map.payload_positions[segment]
                self.windows[segment] = Window(self._mapped(payload + start, payload + end), start)
                if self._seed is None:
                    continue
            elif self._keep:
                self.windows[segment] = Window(allocate(end - start), start)
            yield from self._map.blocks(segment, self._wanted[segment])

    def _requests(self, blocks: Iterable[Block]) -> Iterator[list[Block]]:
        """Group neighbouring blocks into single reads."""
        request: list[Block] = []
        for block in blocks:
            if request and (
                block.position - request[-1].end > self._source.gap_bytes
                or block.end - request[0].position > self._source.request_bytes
                or len(request) == _MOST_BLOCKS_PER_REQUEST
                or self._is_mapped(block.segment) != self._is_mapped(request[0].segment)
            ):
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

    def _serve(self, request: list[Block]) -> None:
        if self._is_mapped(request[0].segment):
            contents = [[self._mapped(block.position, block.end)] for block in request]
        else:
            contents = [[allocate(len(block.frame)), self._target(block)] for block in request]
            targets, position = [], request[0].position
            for block, views in zip(request, contents, strict=True):
                targets += [allocate(block.position - position), *views]
                position = block.end
            self._source.read_into(request[0].position, targets)
        if self._seed is not None:
            for block, views in zip(request, contents, strict=True):
                self.checksums.append((block, framing.checksum(views, self._seed)))

    def _target(self, block: Block) -> memoryview:
        if not self._keep:
            return allocate(block.size)
        memory, start = self.windows[block.segment]
        return memory[block.start - start :][: block.size]
