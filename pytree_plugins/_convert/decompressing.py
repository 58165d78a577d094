"""Undo the compression of a whole file, such as joblib applies."""

import bz2
import gzip
import lzma
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from .libraries import need

_CHUNK_BYTES = 64 << 10


@contextmanager
def decompressed(path: str) -> Iterator[str]:
    """Give the path of a temp file with the contents of a gzip, zlib, bz2, xz, lzma or lz4 file."""
    with tempfile.TemporaryDirectory() as folder:
        with (
            open(path, "rb") as file,
            open(result := os.path.join(folder, "source"), "wb") as target,
        ):
            first = file.peek(1)[:1]
            if first == b"x":
                _inflate(file, target)
            else:
                libraries: dict[bytes, Any] = {b"\x1f": gzip, b"B": bz2, b"\xfd": lzma, b"]": lzma}
                with (libraries.get(first) or need("lz4.frame")).open(file) as source:
                    shutil.copyfileobj(source, target)
        yield result


def _inflate(file: IO[bytes], target: IO[bytes]) -> None:
    """The standard library has no file object for a bare zlib stream."""
    inflater = zlib.decompressobj()
    while chunk := file.read(_CHUNK_BYTES):
        target.write(inflater.decompress(chunk))
    if not inflater.eof or inflater.unused_data:
        raise EOFError("the compressed data does not end where the file does")
