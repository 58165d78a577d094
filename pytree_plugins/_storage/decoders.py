"""Read the blocks of a plain or a compressed file into memory, and find the damaged ones."""

from collections.abc import Sequence
from typing import TypeAlias

from .._base.errors import CorruptFileError
from . import framing
from .block_map import BlockMap, content_of, map_bytes
from .compression import Compressor
from .framing import Block, FileMap, block_count
from .head import Head
from .memory import allocate
from .sources import cut_short
from .threads import usable_cores

Doubt: TypeAlias = tuple[Block, bytes | None]
"""A block with its computed checksum, not yet compared; or with `None`, if known to be damaged."""


class PlainDecoder:
    """Reads the blocks of an uncompressed file, whose checksums lie in a table at its end.

    Attributes:
        map: Where the blocks lie.
        threads: How many threads are worth using.
    """

    def __init__(self, head: Head, sizes: Sequence[int]) -> None:
        self._source, self._seed = head.source, head.seed
        self._table: bytearray | None = None
        self.map = FileMap(head.end, sizes)
        self.threads = 2 if self._source.threads else 1
        if self._source.size is not None and self._source.size < self.map.file_bytes:
            raise cut_short()
        if self._source.size is not None and self._source.size > self.map.file_bytes:
            raise self._trailing(self._source.read(self.map.file_bytes, len(framing.MAGIC)))

    def decode(self, blocks: list[Block], targets: list[memoryview], verify: bool) -> list[Doubt]:
        """Read consecutive blocks of array data into the buffers `targets`, and hash each block.

        Hashing at once is quick, because the block is still in the CPU's cache.
        """
        frames = [allocate(len(block.frame)) for block in blocks]
        pieces, position = [], blocks[0].position
        for block, frame, target in zip(blocks, frames, targets, strict=True):
            pieces += [allocate(block.position - position), frame, target]
            position = block.end
        with self._source.exclusive():
            self._source.read_into(blocks[0].position, pieces)
        return list(map(self.doubt, blocks, frames, targets)) if verify else []

    def doubt(self, block: Block, *stored: memoryview) -> Doubt:
        """Compute a block's checksum, and return the block together with that checksum.

        The checksum is compared with the stored one later.
        """
        return block, framing.checksum(stored, self._seed)

    def damaged(self, doubts: list[Doubt]) -> list[Block]:
        """Compare computed checksums with the stored ones, and return the blocks that differ.

        A stream has to be read to its end for this.
        """
        is_due = doubts or self._source.size is None or not self.map.table_bytes
        table = self._checksum_table() if is_due else b""
        size = framing.CHECKSUM_BYTES
        return [b for b, found in doubts if table[b.number * size : (b.number + 1) * size] != found]

    def _checksum_table(self) -> bytearray:
        if self._table is None:
            header = framing.bin_header(self.map.table_bytes)
            size = len(header) + self.map.table_bytes
            # If the file's size is unknown, read a few extra bytes to detect trailing data.
            extra = len(framing.MAGIC) if self._source.size is None else 0
            with self._source.exclusive():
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


class CompressedDecoder:
    """Reads the blocks of a compressed file, in which each block has its own checksum."""

    def __init__(self, head: Head, sizes: Sequence[int]) -> None:
        self._source, self._seed = head.source, head.seed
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
        self.threads = usable_cores()

    def decode(self, blocks: list[Block], targets: list[memoryview], verify: bool) -> list[Doubt]:
        """Read and decompress adjacent blocks.

        Checksums are always verified, even if `verify` is false.
        """
        first, codec = blocks[0].position, Compressor()
        data = memoryview(bytearray(blocks[-1].end - first))
        with self._source.exclusive():
            self._source.read_into(first, [data])
        doubts: list[Doubt] = []
        for block, target in zip(blocks, targets, strict=True):
            stored = data[block.position - first : block.end - first]
            if (content := content_of(stored, self._seed, block.number)) is None:
                doubts.append((block, None))
            else:
                codec.expand(content, target)
        return doubts

    def damaged(self, doubts: list[Doubt]) -> list[Block]:
        """Return the blocks that have failed their checksums."""
        return [block for block, _ in doubts]
