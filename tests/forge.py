"""A reader and a writer of the framing, made from `docs/format.md` and not from the library.

They let tests and the fuzzer build files whose checksums are right and whose contents are not.
"""

import io
import struct

import msgpack
import xxhash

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
