"""Read whichever blocks of a file are wanted, checking each."""

from collections.abc import Callable, Iterable, Sequence
from mmap import ALLOCATIONGRANULARITY

from .._base.errors import CorruptFileError
from . import framing
from .framing import Block, FileMap, block_count
from .head import Head
from .jobs import Job, Segments, Wanted, Window
from .memory import allocate
from .sources import Source, cut_short


class BlockReader:
    """The blocks of a file that is not compressed, given the sizes of its segments."""

    def __init__(self, head: Head, sizes: Sequence[int]) -> None:
        self._source, self._seed = head.source, head.seed
        self._table: bytearray | None = None
        self.map = FileMap(head.end, sizes)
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
        job = _HashingJob(
            self._source, self.map, wanted, mapping, keep, self._seed if verify else None
        )
        with self._source.exclusive():
            try:
                job.run(2 if self._source.threads else 1, on_read)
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


class _HashingJob(Job):
    """Hashes each block right after it is read, while it is still in cache."""

    _map: FileMap

    def __init__(
        self,
        source: Source,
        file_map: FileMap,
        wanted: Wanted,
        mapping: Window | None,
        keep: bool,
        seed: int | None,
    ) -> None:
        super().__init__(source, file_map, wanted, keep)
        self._mapping, self._seed = mapping, seed
        self.checksums: list[tuple[Block, bytes]] = []

    def _is_mapped(self, segment: int) -> bool:
        return self._mapping is not None and self._map.is_contiguous(segment)

    def _mapped(self, start: int, end: int) -> memoryview:
        assert self._mapping is not None
        return self._mapping.memory[start - self._mapping.start : end - self._mapping.start]

    def _blocks_of(self, segment: int) -> Iterable[Block]:
        if not self._is_mapped(segment):
            return super()._blocks_of(segment)
        (start, end), payload = self._span(segment), self._map.payload_positions[segment]
        self.windows[segment] = Window(self._mapped(payload + start, payload + end), start)
        return () if self._seed is None else self._map.blocks(segment, self._wanted[segment])

    def _can_join(self, request: list[Block], block: Block) -> bool:
        is_alike = self._is_mapped(block.segment) == self._is_mapped(request[0].segment)
        return is_alike and super()._can_join(request, block)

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
