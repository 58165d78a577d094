"""The positions of a file's marker, document, segments and checksums; see `docs/format.md`."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgpack
import xxhash

from .._base.errors import CorruptFileError, FormatError, invalid
from .._base.text import brief

# The header of a msgpack array of four items, followed by the first item.
MAGIC = b"\x94\xaepytree-plugins"
VERSION = 1
INDEX_NAME = "index.pytree"  # The file that holds the document of a checkpoint that is a directory.
COMPRESSED = "compressed"
SEGMENT_FILES = "segment_files"
FEATURES: frozenset[str] = frozenset(
    {
        "columns",
        COMPRESSED,
        "cycles",
        "differences",
        "objects",
        "rank_copies",
        SEGMENT_FILES,
        "shard_tables",
    }
)
"""The optional features that this reader knows."""

MOST_MARKER_BYTES = 512
CHECKSUM_BYTES = 8
PACKED_CHECKSUM_BYTES = 10
BLOCK_BYTES = 2 << 20
# The largest multiple of the block size that fits in one msgpack `bin`.
PIECE_BYTES = (4 << 30) - BLOCK_BYTES
_PAGE_ALIGNED_FROM = 64 << 10
BIN_HEADER_BYTES = 5
_PADDING_HEADER_BYTES = 3


def checksum(parts: Iterable[bytes | bytearray | memoryview], seed: int = 0) -> bytes:
    """Return the XXH3-64 checksum of the concatenated `parts`, as 8 big-endian bytes."""
    state = xxhash.xxh3_64(seed=seed)
    for part in parts:
        state.update(part)
    return state.digest()


def packed_checksum(*parts: bytes | bytearray | memoryview, seed: int = 0) -> bytes:
    """Return the checksum of the concatenated `*parts`, encoded as a msgpack `bin`."""
    return b"\xc4\x08" + checksum(parts, seed)


def bin_header(size: int) -> bytes:
    """Return the 5-byte msgpack header for a binary value of `size` bytes."""
    return struct.pack(">BI", 0xC6, size)


def pack_marker(document_bytes: int, features: Sequence[str]) -> bytes:
    """Return a file's header, which gives the format, its version and the document's size."""
    marker = MAGIC + b"".join(map(msgpack.packb, (VERSION, sorted(features), document_bytes)))
    return marker + packed_checksum(marker)


class Marker(NamedTuple):
    """The fields of a file's header. `end` is the position at which the document starts."""

    end: int
    document_bytes: int
    is_compressed: bool


def unpack_marker(start: bytes) -> Marker:
    """Parse and verify a file's header, and raise if its version or a feature is too new."""
    unpacker = msgpack.Unpacker(raw=True, max_buffer_size=MOST_MARKER_BYTES)
    unpacker.feed(start)
    try:
        _, version, features, document_bytes = unpacker.unpack()
        end = unpacker.tell()
    except (msgpack.UnpackException, ValueError, TypeError, OverflowError):
        end = 0
    if not end or not start.startswith(packed_checksum(start[:end]), end):
        raise CorruptFileError("the file's marker is damaged or cut short; restore it from a copy")
    if type(version) is int and version > VERSION:
        raise FormatError(
            f"the file has format version {version}, and this release reads up to {VERSION}; "
            "upgrade pytree-plugins"
        )
    if not (
        version == VERSION
        and type(document_bytes) is int
        and document_bytes > 0
        and type(features) is list
        and all(type(feature) is bytes for feature in features)
    ):
        raise invalid("its marker is malformed")
    if unknown := {feature.decode(errors="replace") for feature in features} - FEATURES:
        raise FormatError(
            f"the file uses features that this release lacks, {brief(sorted(unknown))}; "
            "upgrade pytree-plugins"
        )
    return Marker(end + PACKED_CHECKSUM_BYTES, document_bytes, COMPRESSED.encode() in features)


class Block(NamedTuple):
    """The unit that one checksum covers: `size` bytes of a segment, and any `frame` before them.

    `frame` is msgpack's header and padding. In the file, the block lies from `position` to `end`.
    """

    number: int
    segment: int
    start: int
    size: int
    position: int
    end: int
    frame: bytes = b""


def block_count(segment_bytes: int) -> int:
    """Return how many 2 MiB blocks hold `segment_bytes` bytes. Empty data takes one block."""
    return max(1, -(-segment_bytes // BLOCK_BYTES))


class FileMap:
    """The positions of the segments and their blocks, which follow from their sizes alone."""

    def __init__(self, head_bytes: int, sizes: Sequence[int]) -> None:
        self.sizes = self.stored_sizes = sizes
        self.payload_positions: list[int] = []
        self._frame_positions: list[int] = []
        self._first_blocks: list[int] = []
        position, blocks = head_bytes, 0
        for size in sizes:
            self._frame_positions.append(position)
            self._first_blocks.append(blocks)
            position += _PADDING_HEADER_BYTES + BIN_HEADER_BYTES
            position += -position % (4096 if size >= _PAGE_ALIGNED_FROM else 64)
            self.payload_positions.append(position)
            position += size + BIN_HEADER_BYTES * (max(size - 1, 0) // PIECE_BYTES)
            blocks += block_count(size)
        self.table_position = position
        self.table_bytes = CHECKSUM_BYTES * blocks
        self.file_bytes = position + BIN_HEADER_BYTES + self.table_bytes
        if self.table_bytes >= 1 << 32:
            raise invalid("it declares more than a pebibyte of arrays")

    def is_contiguous(self, segment: int) -> bool:
        """Tell whether the given array data fits in one msgpack `bin`, whose limit is 4 GiB."""
        return self.sizes[segment] <= PIECE_BYTES

    def blocks(self, segment: int, indices: Iterable[int] | None = None) -> Iterator[Block]:
        """Yield the file position of each 2 MiB block of array data, in an uncompressed file.

        The blocks are those of `segment` that `indices` names, or all of them by default.
        """
        size, payload = self.sizes[segment], self.payload_positions[segment]
        for index in range(block_count(size)) if indices is None else indices:
            start = index * BLOCK_BYTES
            piece, within = divmod(start, PIECE_BYTES)
            frame = b"" if within else bin_header(min(size - start, PIECE_BYTES))
            if not index:
                room = payload - self._frame_positions[segment] - len(frame)
                padding = room - _PADDING_HEADER_BYTES
                frame = struct.pack(">BH", 0xC5, padding) + bytes(padding) + frame
            position = payload + start + piece * BIN_HEADER_BYTES - len(frame)
            number = self._first_blocks[segment] + index
            held = min(size - start, BLOCK_BYTES)
            yield Block(number, segment, start, held, position, position + len(frame) + held, frame)


def pack_head(document: bytes, features: Sequence[str]) -> tuple[list[bytes], int]:
    """Return a file's header and document as bytes, and the seed for the arrays' checksums."""
    checksum = packed_checksum(document)
    return [pack_marker(len(document), features), document, checksum], seed_of(checksum)


def seed_of(checksum: bytes | bytearray) -> int:
    """Convert the document's checksum to an integer, which seeds the arrays' checksums."""
    return int.from_bytes(checksum[2:])
