"""`Source` and its subclasses, which read bytes from memory, files and remote objects."""

import errno
import io
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from .._base.errors import CorruptFileError
from .._base.locks import Lock
from .._base.text import cause
from .framing import BLOCK_BYTES
from .memory import map_file

READ_AHEAD_BYTES = 64 << 10
"""How much to fetch from the start of a remote file. Most documents fit in this."""

_DECOMPRESSORS = {"zlib", "gzip", "_lzma", "zipfile", "tarfile", "_zstd", "compression.zstd"}


def cut_short() -> CorruptFileError:
    """Return the error for a file that ends too early."""
    return CorruptFileError("the file is cut short; copy or download it again")


class Source:
    """Reads the bytes of one file.

    Attributes:
        size: The file's size in bytes; `None` for a stream, which is read once, forwards.
        threads: Whether two threads may read at once.
        request_bytes: How much is worth asking for in one read.
        gap_bytes: How much unwanted data is cheaper to read than a second request.
    """

    size: int | None = None
    threads = False
    request_bytes = BLOCK_BYTES
    gap_bytes = 0

    def exclusive(self) -> AbstractContextManager[object]:
        """Return a lock that serializes reads, or a no-op if threads can read this file at once."""
        return nullcontext()

    def read_some(self, position: int, target: memoryview) -> int:
        """Read at least one byte into `target`, unless the file ends; return how many."""
        raise NotImplementedError

    def read_into(self, position: int, targets: Sequence[memoryview]) -> None:
        """Fill each of `targets` in turn, with the bytes from `position` on."""
        for target in targets:
            if self._fill(position, target) < len(target):
                raise cut_short()
            position += len(target)

    def _fill(self, position: int, target: memoryview) -> int:
        done = 0
        while done < len(target) and (count := self.read_some(position + done, target[done:])):
            done += count
        return done

    def read(self, position: int, most: int) -> bytearray:
        """Read up to `most` bytes from `position`, allocating memory only as the bytes arrive."""
        data = bytearray()
        while len(data) < most:
            chunk = bytearray(min(most - len(data), max(len(data), self.request_bytes)))
            count = self._fill(position + len(data), memoryview(chunk))
            data += memoryview(chunk)[:count]
            if count < len(chunk):
                break
        return data

    def map(self, start: int, end: int) -> memoryview | None:
        """Memory-map a range of the file copy-on-write, or return `None` if that cannot work."""
        return None


class MemorySource(Source):
    """Bytes in memory."""

    threads = True

    def __init__(self, data: Any) -> None:
        self._data = memoryview(data).cast("B")
        self.size = len(self._data)

    def read_some(self, position: int, target: memoryview) -> int:
        """Copy the bytes at `position` into `target`, and return how many were copied."""
        chunk = self._data[position : position + len(target)]
        target[: len(chunk)] = chunk
        return len(chunk)


class FileObjectSource(Source):
    """Any binary file object, from its current position to its end."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._position = 0
        self._start: int | None = None
        self._lock = Lock()
        try:
            if file.seekable():
                start = file.tell()
                with _damage_as_ours():
                    file.seek(0, os.SEEK_END)
                self._start, self.size = start, file.tell() - start
                self._position = self.size
        except (AttributeError, io.UnsupportedOperation):
            pass

    def exclusive(self) -> AbstractContextManager[object]:
        """Return a lock to hold while reading, because a file object has only one position."""
        return self._lock.held

    def read_some(self, position: int, target: memoryview) -> int:
        """Read bytes into `target`, starting at the offset `position`.

        A stream that cannot seek gets there by reading and discarding the bytes in between.
        """
        with _damage_as_ours():
            # Seek before every read, because an interrupted read leaves the position unknown.
            if self._start is not None:
                self._file.seek(self._start + position)
                self._position = position
            while (gap := position - self._position) > 0:
                if not self._next(memoryview(bytearray(min(gap, BLOCK_BYTES)))):
                    return 0
            return self._next(target)

    def _next(self, target: memoryview) -> int:
        count: int | None
        try:
            count = self._file.readinto(target)
        except (AttributeError, NotImplementedError, io.UnsupportedOperation):
            data = self._file.read(len(target))
            count = None if data is None else len(data)
            target[: count or 0] = data or b""
        if count is None:
            raise BlockingIOError(errno.EAGAIN, "the source is non-blocking, and has no data yet")
        self._position += count
        return count


@contextmanager
def _damage_as_ours() -> Iterator[None]:
    """Convert a decompression error in the `with` block, as from gzip, to `CorruptFileError`."""
    try:
        yield
    except EOFError as error:
        raise cut_short() from error
    except Exception as error:
        is_bz2s = type(error) is OSError and error.args == ("Invalid data stream",)
        if type(error).__module__ not in _DECOMPRESSORS and not is_bz2s:
            raise
        raise CorruptFileError(f"the file cannot be decompressed: {cause(error)}") from error


class RangeSource(Source):
    """An object that is fetched by ranges, where each request costs a round trip.

    `fetch` takes the start and the end of a range. `start` holds the object's first bytes, if the
    caller has them already.
    """

    threads = True
    request_bytes = 8 << 20
    gap_bytes = 256 << 10

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, start: bytes = b"") -> None:
        self._fetch_range = fetch
        self.size: int = size
        self._start = memoryview(start)[:size] or self._fetch(0, READ_AHEAD_BYTES)

    def _fetch(self, start: int, count: int) -> memoryview:
        end = min(start + count, self.size)
        data = memoryview(self._fetch_range(start, end) if start < end else b"")
        # Some object stores ignore the range and return the whole object.
        return data[start:end] if len(data) == self.size else data

    def read_some(self, position: int, target: memoryview) -> int:
        """Read part of a remote file into `target`, from the cache or with a range request."""
        data = self._start[position : position + len(target)] or self._fetch(position, len(target))
        target[: len(data)] = data
        return len(data)

    def read_into(self, position: int, targets: Sequence[memoryview]) -> None:
        """Fill all `targets` with the bytes from `position` on, using a single range request."""
        count = sum(map(len, targets))
        data = self._start[position : position + count]
        if len(data) < count:
            data = self._fetch(position, count)
        if len(data) != count:
            raise cut_short()
        for target in targets:
            target[:], data = data[: len(target)], data[len(target) :]


class DiskSource(Source):
    """A regular file, read without moving its position, so that threads can share it."""

    threads = True

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size

    def read_some(self, position: int, target: memoryview) -> int:
        """Read the file from `position` into `target`, and return how many bytes were read."""
        return os.preadv(self._file.fileno(), [target], position)

    def map(self, start: int, end: int) -> memoryview:
        """Memory-map part of the file. The memory stays valid after the file is closed."""
        return map_file(self._file.fileno(), start, end - start)


class _SeekingDiskSource(FileObjectSource):
    """A regular file where the system has no `preadv`, as on Windows."""

    def map(self, start: int, end: int) -> memoryview:
        """Memory-map a range of the file copy-on-write."""
        return map_file(self._file.fileno(), start, end - start)


def source_of(file: Any) -> Source:
    """Return the fastest way to read a file object."""
    if isinstance(file, io.TextIOBase):
        raise TypeError("the source is open in text mode; open it with 'rb'")
    raw = file.raw if type(file) is io.BufferedReader else file
    if type(raw) is io.FileIO and stat.S_ISREG(os.fstat(raw.fileno()).st_mode) and file.tell() == 0:
        return DiskSource(raw) if hasattr(os, "preadv") else _SeekingDiskSource(file)
    return FileObjectSource(file)


@contextmanager
def with_random_access(source: Source) -> Iterator[Source]:
    """Yield a source that can be read in any order. A stream is first copied to a temp file."""
    if source.size is not None:
        yield source
        return
    import tempfile

    with tempfile.TemporaryFile(buffering=0) as copy:
        writer = io.BufferedWriter(copy)
        while chunk := source.read(writer.tell(), BLOCK_BYTES):
            writer.write(chunk)
        writer.detach().seek(0)
        yield source_of(copy)


class Replay(Source):
    """A stream whose first bytes were already read, and are served again from memory."""

    def __init__(self, stream: Source, ahead: bytearray, position: int) -> None:
        self._stream, self._ahead, self._position = stream, ahead, position

    def read_some(self, position: int, target: memoryview) -> int:
        start = position - self._position
        chunk = self._ahead[start : start + len(target)]
        if not chunk:
            return self._stream.read_some(position, target)
        target[: len(chunk)] = chunk
        return len(chunk)
