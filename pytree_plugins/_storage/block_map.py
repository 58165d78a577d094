"""The positions of the blocks in a compressed file, as `docs/format.md` specifies them."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from .._base.errors import invalid
from .._base.limits import Limits, past_limit
from .framing import (
    BIN_HEADER_BYTES,
    BLOCK_BYTES,
    PACKED_CHECKSUM_BYTES,
    Block,
    bin_header,
    block_count,
    packed_checksum,
)

FRAME_BYTES = BIN_HEADER_BYTES + PACKED_CHECKSUM_BYTES
"""The bytes of header and checksum around each stored block, and around the block map."""

# A row of the map: a file's number (0 for this file), the stored size, and the position.
_ROW = struct.Struct(">IIQ")


def framed(pieces: Sequence[Any], seed: int, number: int) -> list[Any]:
    """Wrap a compressed block of array data in a msgpack `bin` header and a checksum.

    The checksum is seeded with the block's number, so that a block in the wrong place is detected.
    """
    header = bin_header(sum(map(len, pieces)))
    return [header, *pieces, packed_checksum(header, *pieces, seed=(seed + number) % (1 << 64))]


def content_of(stored: memoryview, seed: int, number: int) -> memoryview | None:
    """Strip the header and checksum from a compressed block; `None` if the checksum fails."""
    content = stored[BIN_HEADER_BYTES:-PACKED_CHECKSUM_BYTES]
    header, _, checksum = framed([content], seed, number)
    is_whole = stored[:BIN_HEADER_BYTES] == header and stored[-PACKED_CHECKSUM_BYTES:] == checksum
    return content if is_whole else None


def map_bytes(segment_sizes: Iterable[int]) -> int:
    """Return the size in bytes of a compressed file's block index.

    The index is at the end of the file, and gives the location of each block.
    """
    return _ROW.size * sum(map(block_count, segment_sizes)) + FRAME_BYTES


def check_expansion(size: int, stored: int, limits: Limits) -> None:
    """Raise `LimitError` if compressed data would expand to far more than its own size.

    Expansion to twice the stored size never counts towards the limit.
    """
    if size - 2 * stored > limits.max_expansion_bytes:
        what = f"{stored:,} compressed bytes expand to {size:,}"
        raise past_limit(limits, "max_expansion_bytes", what)


def pack_map(head_bytes: int, stored_sizes: Sequence[int]) -> bytes:
    """Build the index that locates each block of a compressed file, from the blocks' sizes."""
    positions = accumulate((size + FRAME_BYTES for size in stored_sizes), initial=head_bytes)
    return b"".join(_ROW.pack(0, *row) for row in zip(stored_sizes, positions, strict=False))


class BlockMap:
    """The positions of a compressed file's blocks, from its verified block map."""

    def __init__(
        self, content: memoryview, head_bytes: int, sizes: Sequence[int], file_bytes: int
    ) -> None:
        self.sizes, self.file_bytes = sizes, file_bytes
        self._first_blocks = [0, *accumulate(map(block_count, sizes))]
        self.stored_sizes = [size for _, size, _ in _ROW.iter_unpack(content)]
        self._positions = [
            *accumulate((n + FRAME_BYTES for n in self.stored_sizes), initial=head_bytes)
        ]
        if self._positions[-1] + map_bytes(sizes) != file_bytes or content != pack_map(
            head_bytes, self.stored_sizes
        ):
            raise invalid("its map of blocks does not fit it")
        for segment in range(len(sizes)):
            if any(self.stored_sizes[block.number] > block.size for block in self.blocks(segment)):
                raise invalid("a block is larger than what it holds")

    def blocks(self, segment: int, indices: Iterable[int] | None = None) -> Iterator[Block]:
        """Yield where each 2 MiB block of array data lies in a compressed file.

        The blocks are those of `segment` that `indices` names, or all of them by default.
        """
        size = self.sizes[segment]
        for index in range(block_count(size)) if indices is None else indices:
            start, number = index * BLOCK_BYTES, self._first_blocks[segment] + index
            held = min(size - start, BLOCK_BYTES)
            yield Block(number, segment, start, held, *self._positions[number : number + 2])  # type: ignore[arg-type]
