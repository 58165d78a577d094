"""Undo the compression of a whole file, such as joblib applies."""

import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from .libraries import ConversionError, need

_CHUNK_BYTES = 64 << 10
_MODULES = {b"\x1f": "gzip", b"B": "bz2", b"\xfd": "lzma", b"]": "lzma", b"\x04": "lz4.frame"}


@contextmanager
def decompressed(path: str, kind: str) -> Iterator[str]:
    """Decompress a file, or unpack an archive's only member, and yield the temp file's path."""
    with tempfile.TemporaryDirectory() as folder:
        with (
            open(path, "rb") as file,
            open(result := os.path.join(folder, "source"), "wb") as target,
        ):
            first = file.peek(1)[:1]
            if kind in ("zip", "tar"):
                _extract(file, kind, target)
            elif first == b"x":
                _inflate(file, target)
            elif first in _MODULES:
                with need(_MODULES[first]).open(file) as source:
                    shutil.copyfileobj(source, target)
            else:
                need("zstandard").ZstdDecompressor().copy_stream(file, target)
        yield result


def _extract(file: IO[bytes], kind: str, target: IO[bytes]) -> None:
    """Extract the single file in a zip or tar archive, such as a `.pkl.zip` from pandas."""
    archive: Any
    with zipfile.ZipFile(file) if kind == "zip" else tarfile.open(fileobj=file) as archive:
        names = archive.namelist() if kind == "zip" else archive.getnames()
        if len(names) != 1:
            raise ConversionError(f"this {kind} archive holds {len(names)} files; unpack it first")
        shutil.copyfileobj((archive.open if kind == "zip" else archive.extractfile)(*names), target)


def _inflate(file: IO[bytes], target: IO[bytes]) -> None:
    """Decompress a bare zlib stream, for which the standard library has no file object."""
    inflater = zlib.decompressobj()
    while chunk := file.read(_CHUNK_BYTES):
        target.write(inflater.decompress(chunk))
    if not inflater.eof or inflater.unused_data:
        raise EOFError("the compressed data does not end where the file does")
