"""Where a file lives: at a path, behind a URL, in a file object, or in memory."""

import errno
import io
import operator
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple, Self

from . import atomic
from .sources import MemorySource, Source, source_of
from .writer import Commit, Sink

_COPYING_FILES = (io.BytesIO, io.FileIO, io.BufferedWriter, io.BufferedRandom)


class Listing(NamedTuple):
    """The names in a directory."""

    files: list[str]
    folders: list[str]


class Place:
    """Somewhere that one file can be read or written. `name` is for messages."""

    name = "the file"

    def reading(self) -> AbstractContextManager[Source]:
        """Return a context manager that opens the file for reading.

        The context manager yields a `Source`.
        """
        raise NotImplementedError

    def writing(
        self, size: int, *, fsync: bool, commit: Commit = operator.call
    ) -> AbstractContextManager[Sink]:
        """Open the file for writing. The new contents take effect if the `with` block succeeds.

        `size` is an upper bound on the bytes that will be written.
        """
        raise NotImplementedError

    def write_bytes(self, data: bytes) -> None:
        """Atomically replace the file's contents with `data`, which should be small."""
        with self.writing(len(data), fsync=True) as sink:
            sink.write(data)

    def own_errors(self) -> AbstractContextManager[None]:
        """Return a context manager that makes errors name the user's path, not a temp file."""
        return nullcontext()

    def identity(self) -> object:
        """Return a key for this file that is the same however its path is spelled."""
        raise NotImplementedError


class NamedPlace(Place):
    """A place with a path or a URL. It can be a file or a directory.

    Attributes:
        location: The path or the URL as the user gave it. Unlike `name`, it may hold a secret.
        storage_options: All that fsspec needs to reach a URL, a `UPath`'s own included.
        knows_directories: Whether `reading` raises `IsADirectoryError` for a directory.
    """

    location: str
    storage_options: dict[str, Any] | None = None
    knows_directories = True

    @property
    def base_name(self) -> str:
        """The name of this file or directory within its parent."""
        return os.path.basename(self.location)

    @property
    def suffix(self) -> str:
        """The file name's extension in lower case, such as `.npz`, or `""` if there is none."""
        return os.path.splitext(self.base_name)[1].lower()

    def current_location(self) -> str:
        """Return a path or URL for this file that stays valid after a `chdir`."""
        return self.location

    def child(self, name: str) -> "NamedPlace":
        """Return the location of the file or folder `name` within this directory."""
        raise NotImplementedError

    def parent(self) -> "NamedPlace":
        """Return the location of the parent directory."""
        raise NotImplementedError

    def is_directory(self) -> bool:
        """Tell whether this path or URL is an existing directory."""
        raise NotImplementedError

    def is_link(self) -> bool:
        """Tell whether this path is a symbolic link."""
        return False

    def read_bytes(self) -> bytes:
        """Return the whole contents of this file, which should be small."""
        raise NotImplementedError

    def version(self) -> object:
        """Return something that changes whenever this file is replaced or rewritten."""
        raise NotImplementedError

    def listing(self) -> Listing:
        """List the files and folders in this directory. A missing directory counts as empty."""
        raise NotImplementedError

    def overwrite(self, data: bytes) -> None:
        """Write a small file quickly, without promising that the write is atomic or synced."""
        self.write_bytes(data)

    def make_directory(self, *, fsync: bool) -> None:
        """Create this directory. In an object store, which has no real directories, do nothing."""

    def rename_to(self, target: Self) -> bool:
        """Rename this file or directory atomically; return false if the file system cannot."""
        raise NotImplementedError

    def copy_to(self, target: Self) -> None:
        """Copy this file to another name in the same file system, atomically."""
        raise NotImplementedError

    def remove(self) -> None:
        """Delete the file, if it exists."""
        raise NotImplementedError

    def remove_unless_in_use(self) -> bool:
        """Delete the file, and return whether that succeeded. On Windows an open file is left."""
        self.remove()
        return True

    def remove_if_empty(self) -> None:
        """Delete this directory, unless something is left in it."""

    def remove_if_abandoned(self) -> None:
        """Delete this temp file, unless a file lock shows that its writer is still alive."""
        self.remove()


class LocalPlace(NamedPlace):
    """A local path. It is made absolute at once, so a later `chdir` does not affect it."""

    def __init__(self, name: str, path: str | None = None) -> None:
        self.name = self.location = name
        self.path = path or os.path.expanduser(name)
        if not self.path:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
        if not os.path.isabs(self.path):
            self.path = os.path.join(os.getcwd(), self.path)

    def current_location(self) -> str:
        """Return the path as the user wrote it, or the absolute path after a `chdir`."""
        # `os.getcwd` raises if the working directory has been deleted.
        with suppress(FileNotFoundError):
            if "://" in self.name or LocalPlace(self.name).path == self.path:
                return self.name
        return self.path

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """Make each `OSError` in the `with` block name the user's path instead of a temp file."""
        try:
            yield
        except OSError as error:
            if error.errno is not None:
                error.filename = self.name
                del error.filename2
            raise

    @contextmanager
    def reading(self) -> Iterator[Source]:
        """Open the local file for reading."""
        with self.own_errors(), open(self.path, "rb", buffering=0, opener=atomic.OPENER) as file:
            yield source_of(file)

    @contextmanager
    def writing(self, size: int, *, fsync: bool, commit: Commit = operator.call) -> Iterator[Sink]:
        """Open a temp file for writing, and rename it over this path if the writing succeeds."""
        with (
            self.own_errors(),
            atomic.replacing(self.path, size, fsync=fsync, commit=commit) as sink,
        ):
            yield sink

    def identity(self) -> object:
        """Return the path with symbolic links resolved, which identifies the file."""
        return os.path.realpath(self.path)

    def child(self, name: str) -> "LocalPlace":
        """Return the path of the file or folder `name` within this directory."""
        return LocalPlace(os.path.join(self.name, name), os.path.join(self.path, name))

    def parent(self) -> "LocalPlace":
        """Return the path of the parent directory."""
        return LocalPlace(os.path.dirname(self.name) or os.curdir, os.path.dirname(self.path))

    def is_directory(self) -> bool:
        """Tell whether this path is an existing directory."""
        return os.path.isdir(self.path)

    def is_link(self) -> bool:
        """Tell whether this path is a symbolic link."""
        return os.path.islink(self.path)

    def read_bytes(self) -> bytes:
        """Return the whole contents of the local file."""
        with self.own_errors(), open(self.path, "rb", opener=atomic.OPENER) as file:
            return file.read()

    def version(self) -> object:
        """Return the file's inode number, size and modification time."""
        with self.own_errors():
            status = os.stat(self.path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def listing(self) -> Listing:
        """List the files and folders in this local directory, following symbolic links."""
        listing = Listing([], [])
        with (
            suppress(FileNotFoundError),
            atomic.past_a_deletion(partial(os.scandir, self.path)) as entries,
        ):
            for entry in entries:
                if entry.is_file():
                    listing.files.append(entry.name)
                elif entry.is_dir():
                    listing.folders.append(entry.name)
        return listing

    def overwrite(self, data: bytes) -> None:
        """Write the file in place, with no temp file."""

        def write() -> None:
            with suppress(FileExistsError):
                os.mkdir(os.path.dirname(self.path))
            with open(self.path, "wb") as file:
                file.write(data)

        atomic.past_a_deletion(write)

    def make_directory(self, *, fsync: bool) -> None:
        """Create the folder and its missing parents."""
        with self.own_errors():
            atomic.make_directory(self.path, fsync=fsync)

    def rename_to(self, target: Self) -> bool:
        """Rename this file or folder atomically; return false if the file system cannot."""
        return atomic.rename(self.path, target.path)

    def copy_to(self, target: Self) -> None:
        """Copy this file to `target`, as a hard link if the file system allows it."""
        atomic.copy(self.path, target.path)

    def remove_if_empty(self) -> None:
        """Delete this folder if it is empty, and ignore any failure."""
        with suppress(OSError):
            os.rmdir(self.path)

    def remove(self) -> None:
        """Delete the file if it exists. On Windows, wait for other programs to close it."""
        atomic.remove(self.path, wait=True)

    def remove_unless_in_use(self) -> bool:
        """Delete the file without waiting; return false if Windows reports that it is in use."""
        return atomic.remove(self.path, wait=False)

    def remove_if_abandoned(self) -> None:
        """Delete this temp file, unless its writer is alive and still holds the file's lock."""
        atomic.remove_if_abandoned(self.path)


class FileObjectPlace(Place):
    """A file object that the caller opened, and will close."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def reading(self) -> AbstractContextManager[Source]:
        """Return a `Source` that reads the file object from its current position."""
        return nullcontext(source_of(self._file))

    @contextmanager
    def writing(self, size: int, *, fsync: bool, commit: Commit = operator.call) -> Iterator[Sink]:
        """Write at the file object's current position, and flush it when the `with` block ends."""
        if isinstance(self._file, io.TextIOBase):
            raise TypeError("the target is open in text mode; open it with 'wb'")
        yield Sink(self._write)
        if hasattr(self._file, "flush"):
            self._file.flush()
        commit(lambda: None)

    def _write(self, data: bytes | memoryview) -> None:
        # Copy the data for an unknown kind of file object, which might keep a buffer that the save
        # reuses.
        rest = memoryview(data if type(self._file) in _COPYING_FILES else bytes(data))
        while rest:
            count = self._file.write(rest)
            if count is None and not isinstance(self._file, io.RawIOBase):
                return  # Many file-like objects write everything and return nothing.
            if not count:
                raise BlockingIOError(errno.EAGAIN, "the target accepts no more bytes")
            rest = rest[count:]

    def identity(self) -> object:
        """Return the wrapped file object, since there is no path to identify the file by."""
        return self._file


class MemoryPlace(Place):
    """The bytes given to `loads`."""

    def __init__(self, data: Any) -> None:
        self._source = MemorySource(data)

    def reading(self) -> AbstractContextManager[Source]:
        """Open this in-memory file for reading."""
        return nullcontext(self._source)
