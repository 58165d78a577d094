"""A reader and a writer of the framing, made from `docs/format.md` and not from the library.

They let tests and the fuzzer build files whose checksums are right and whose contents are not.
"""

import io
import struct

import msgpack
import numpy as np
import xxhash
import zstandard

BLOCK = 2 << 20


def digest(data, seed=0):
    return xxhash.xxh3_64(data, seed=seed).digest()


def buffer_starts(sizes):
    starts, end = [], 0
    for size in sizes:
        end += -end % (64 if size >= 64 else 16)
        starts.append(end)
        end += size
    return starts, end


def marker(data):
    return next(msgpack.Unpacker(io.BytesIO(data)))


def split(data):
    """Return a file's document and its segments."""
    unpacker = msgpack.Unpacker(io.BytesIO(data))
    _marker, _, document, _, *bins, _checksums = unpacker
    return document, bins[1::2]


def join(document, segments=(), version=1, features=()):
    """Frame a document, which may be packed already, and segments of under 4 GiB."""
    packed = document if isinstance(document, bytes) else msgpack.packb(document)
    marker = msgpack.packb(["pytree-plugins", version, list(features), len(packed)])
    data = marker + msgpack.packb(digest(marker)) + packed + msgpack.packb(digest(packed))
    seed, checksums = int.from_bytes(digest(packed)), b""
    for segment in segments:
        padding = -(len(data) + 8) % (4096 if len(segment) >= 65536 else 64)
        frame = struct.pack(f">BH{padding}xBI", 0xC5, padding, 0xC6, len(segment))
        data += frame + segment
        for start in range(0, max(len(segment), 1), BLOCK):
            checksums += digest((b"" if start else frame) + segment[start : start + BLOCK], seed)
    return data + struct.pack(">BI", 0xC6, len(checksums)) + checksums


def forged(entries, segments=(), **fields):
    """Return a file whose tree is the last of `entries`, unless `tree` is given."""
    document = {
        "types": [],
        "layouts": [],
        "arrays": [[], [], []],
        "buffers": [[len(segment)] for segment in segments],
        "tree": [len(entries) - 1],
        "metadata": None,
        "entries": entries,
    }
    return join(document | fields, segments)


def split_compressed(data):
    """Return a compressed file's document and its stored blocks."""
    _marker, _, document, _, *bins, _map, _ = msgpack.Unpacker(io.BytesIO(data))
    if isinstance(document, bytes):
        document = msgpack.unpackb(zstandard.decompress(document))
    return document, bins[::2]


def expanded(document, blocks):
    """Return the segments that some stored blocks hold."""
    blocks, segments = iter(blocks), []
    for sizes in document["buffers"]:
        size = buffer_starts(sizes)[1]
        starts = range(0, max(size, 1), BLOCK)
        segments.append(b"".join(_expanded(next(blocks), min(size - n, BLOCK)) for n in starts))
    return segments


def _expanded(stored, size):
    if len(stored) == size:
        return stored
    width, rotation, block = stored[0], stored[1], bytearray(size)
    start = 2 + 4 * width
    for number, length in enumerate(struct.unpack_from(f">{width}I", stored, 2)):
        plane, start = stored[start : start + length], start + length
        block[number::width] = plane if length == size // width else zstandard.decompress(plane)
    elements = np.frombuffer(block, f"<u{width}")
    return (elements >> 1 | elements << 8 * width - 1 if rotation else elements).tobytes()


def join_compressed(document, blocks, change_rows=lambda rows: None):
    """Frame a document, or a zstd frame of one, and stored blocks. The map can be changed."""
    packed = _bin(document) if isinstance(document, bytes) else msgpack.packb(document)
    marker = msgpack.packb(["pytree-plugins", 1, ["compressed"], len(packed)])
    data = bytearray(
        marker + msgpack.packb(digest(marker)) + packed + msgpack.packb(digest(packed))
    )
    seed, rows = int.from_bytes(digest(packed)), []

    def add(content, number):
        data.extend(_bin(content) + msgpack.packb(digest(_bin(content), (seed + number) % 2**64)))

    for number, block in enumerate(blocks):
        rows.append([0, len(block), len(data)])
        add(block, number)
    change_rows(rows)
    add(b"".join(struct.pack(">IIQ", *row) for row in rows), len(blocks))
    return bytes(data)


def _bin(content):
    return struct.pack(">BI", 0xC6, len(content)) + content


def mutated_blocks(blocks, choices):
    """Return the last two arguments of `join_compressed`, with a block or the map changed."""
    blocks, number = list(blocks), choices.randrange(len(blocks))

    def change_rows(rows):
        row, field = rows[number], choices.randrange(3)
        row[field] = choices.choice([0, 1, row[field] + 1, max(row[field] - 1, 0), 2**32 - 1])

    if choices.random() < 0.3:
        return blocks, change_rows
    block = bytearray(blocks[number])
    start = choices.randrange(min(len(block), choices.choice([2, 40, 10**9])) + 1)
    block[start : start + choices.choice([0, 1, 1, 4, 10**9])] = choices.randbytes(
        choices.randint(0, 4)
    )
    blocks[number] = bytes(block)
    return blocks, lambda rows: None
