"""Read whichever blocks of a compressed file are wanted. Each is checked, and then expanded."""

from collections.abc import Callable, Sequence

from .._base.errors import CorruptFileError
from .._base.limits import Limits
from .block_map import BlockMap, check_expansion, content_of, map_bytes
from .compression import Codec
from .framing import Block, block_count
from .head import Head
from .jobs import Job, Segments, Wanted
from .sources import cut_short
from .threads import usable_cores


class ExpandingReader:
    """Does for a compressed file what `BlockReader` does. Its source must have a size."""

    def __init__(self, head: Head, sizes: Sequence[int], limits: Limits) -> None:
        self._head, self._limits = head, limits
        file_bytes, size = head.source.size or 0, map_bytes(sizes)
        if file_bytes < head.end + size:
            raise cut_short()
        stored = memoryview(head.source.read(file_bytes - size, size))
        if (content := content_of(stored, head.seed, sum(map(block_count, sizes)))) is None:
            raise CorruptFileError(
                "the file is cut short, has bytes after its end, or its map of blocks is damaged; "
                "copy or download it again"
            )
        self.map = BlockMap(content, head.end, sizes, file_bytes)
        self._totals = sum(sizes), sum(self.map.stored_sizes)

    def read(
        self,
        wanted: Wanted,
        *,
        mmap: bool = False,
        verify: bool = True,
        keep: bool = True,
        on_read: Callable[[int], object] | None = None,
    ) -> Segments:
        """Read blocks into new memory. None is mapped, and each is checked, whatever is asked."""
        check_expansion(*self._totals, self._limits)
        job = _ExpandingJob(self._head, self.map, wanted, keep)
        job.run(usable_cores(), on_read)
        return Segments(job.windows, sorted(job.damaged))


class _ExpandingJob(Job):
    def __init__(self, head: Head, blocks: BlockMap, wanted: Wanted, keep: bool) -> None:
        super().__init__(head.source, blocks, wanted, keep)
        self._seed = head.seed
        self.damaged: list[Block] = []

    def _can_join(self, request: list[Block], block: Block) -> bool:
        # Blocks that have shrunk a lot must still be spread over the threads.
        has_room = sum(earlier.size for earlier in request) < 4 * self._source.request_bytes
        return has_room and super()._can_join(request, block)

    def _serve(self, request: list[Block]) -> None:
        first, codec = request[0].position, Codec()
        data = memoryview(bytearray(request[-1].end - first))
        with self._source.exclusive():
            self._source.read_into(first, [data])
        for block in request:
            stored = data[block.position - first : block.end - first]
            if (content := content_of(stored, self._seed, block.number)) is None:
                self.damaged.append(block)
            else:
                codec.expand(content, self._target(block))
