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
        """Open the file."""
        raise NotImplementedError

    def writing(
        self, size: int, *, fsync: bool, commit: Commit = operator.call
    ) -> AbstractContextManager[Sink]:
        """Give somewhere to write up to `size` bytes. They count once the block has ended well."""
        raise NotImplementedError

    def write_bytes(self, data: bytes) -> None:
        """Replace the file with a small one."""
        with self.writing(len(data), fsync=True) as sink:
            sink.write(data)

    def own_errors(self) -> AbstractContextManager[None]:
        """Return a block within which errors name this place as they should."""
        return nullcontext()

    def identity(self) -> object:
        """Return something that is equal for two ways of naming the same file."""
        raise NotImplementedError


class NamedPlace(Place):
    """A place with a name, which can also be a directory.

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
        """The end of the file's name from its last dot on, in lower case; empty without a dot."""
        return os.path.splitext(self.base_name)[1].lower()

    def current_location(self) -> str:
        """Return a path or a URL that leads here now, though the working directory has changed."""
        return self.location

    def child(self, name: str) -> "NamedPlace":
        """Return a place within this directory."""
        raise NotImplementedError

    def parent(self) -> "NamedPlace":
        """Return the directory that this is in."""
        raise NotImplementedError

    def is_directory(self) -> bool:
        """Tell whether this is a directory."""
        raise NotImplementedError

    def is_link(self) -> bool:
        """Tell whether this is a symbolic link."""
        return False

    def read_bytes(self) -> bytes:
        """Return all of a small file."""
        raise NotImplementedError

    def version(self) -> object:
        """Return something that changes whenever this file is replaced or rewritten."""
        raise NotImplementedError

    def listing(self) -> Listing:
        """List this directory, which is empty if it does not exist."""
        raise NotImplementedError

    def overwrite(self, data: bytes) -> None:
        """Write a small file in the cheapest way, which need be neither atomic nor durable."""
        self.write_bytes(data)

    def make_directory(self, *, fsync: bool) -> None:
        """Create this directory, if its store needs that before a file can be put in it."""

    def rename_to(self, target: Self) -> bool:
        """Move this file or directory in one operation, and return false if the store cannot."""
        raise NotImplementedError

    def copy_to(self, target: Self) -> None:
        """Copy this file within its store. The copy is either whole or absent."""
        raise NotImplementedError

    def remove(self) -> None:
        """Delete the file, if it exists."""
        raise NotImplementedError

    def remove_unless_in_use(self) -> bool:
        """Delete the file, and return true; but leave one that is in use on Windows."""
        self.remove()
        return True

    def remove_if_empty(self) -> None:
        """Delete this directory, unless something is left in it."""

    def remove_if_abandoned(self) -> None:
        """Delete this temp file, unless the store can tell that its writer is still alive."""
        self.remove()


class LocalPlace(NamedPlace):
    """A path on this machine, fixed now, whatever the working directory is later."""

    def __init__(self, name: str, path: str | None = None) -> None:
        self.name = self.location = name
        self.path = path or os.path.expanduser(name)
        if not self.path:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
        if not os.path.isabs(self.path):
            self.path = os.path.join(os.getcwd(), self.path)

    def current_location(self) -> str:
        """Prefer the user's own spelling, while it still leads here."""
        with suppress(FileNotFoundError):  # The working directory is gone.
            if "://" in self.name or LocalPlace(self.name).path == self.path:
                return self.name
        return self.path

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """Give errors of the system the user's own path."""
        try:
            yield
        except OSError as error:
            if error.errno is not None:
                error.filename = self.name
                del error.filename2
            raise

    @contextmanager
    def reading(self) -> Iterator[Source]:
        """Open the path."""
        with self.own_errors(), open(self.path, "rb", buffering=0, opener=atomic.OPENER) as file:
            yield source_of(file)

    @contextmanager
    def writing(self, size: int, *, fsync: bool, commit: Commit = operator.call) -> Iterator[Sink]:
        """Write a temp file, then rename it."""
        with (
            self.own_errors(),
            atomic.replacing(self.path, size, fsync=fsync, commit=commit) as sink,
        ):
            yield sink

    def identity(self) -> object:
        """Return the real path."""
        return os.path.realpath(self.path)

    def child(self, name: str) -> "LocalPlace":
        """Join the path."""
        return LocalPlace(os.path.join(self.name, name), os.path.join(self.path, name))

    def parent(self) -> "LocalPlace":
        """Split the path."""
        return LocalPlace(os.path.dirname(self.name) or os.curdir, os.path.dirname(self.path))

    def is_directory(self) -> bool:
        """Ask the file system."""
        return os.path.isdir(self.path)

    def is_link(self) -> bool:
        """Ask the file system."""
        return os.path.islink(self.path)

    def read_bytes(self) -> bytes:
        """Read the path."""
        with self.own_errors(), open(self.path, "rb", opener=atomic.OPENER) as file:
            return file.read()

    def version(self) -> object:
        """Return the file's inode, size and time of change."""
        with self.own_errors():
            status = os.stat(self.path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def listing(self) -> Listing:
        """Follow symbolic links."""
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
        """Rename the file or the folder."""
        return atomic.rename(self.path, target.path)

    def copy_to(self, target: Self) -> None:
        """Make a hard link, or else a copy."""
        atomic.copy(self.path, target.path)

    def remove_if_empty(self) -> None:
        """Leave it to the system to tell."""
        with suppress(OSError):
            os.rmdir(self.path)

    def remove(self) -> None:
        """Unlink the path."""
        atomic.remove(self.path, wait=True)

    def remove_unless_in_use(self) -> bool:
        """Try once."""
        return atomic.remove(self.path, wait=False)

    def remove_if_abandoned(self) -> None:
        """Go by the writer's lock."""
        atomic.remove_if_abandoned(self.path)


class FileObjectPlace(Place):
    """A file object that the caller opened, and will close."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def reading(self) -> AbstractContextManager[Source]:
        """Read from the current position."""
        return nullcontext(source_of(self._file))

    @contextmanager
    def writing(self, size: int, *, fsync: bool, commit: Commit = operator.call) -> Iterator[Sink]:
        """Write at the current position, and flush."""
        if isinstance(self._file, io.TextIOBase):
            raise TypeError("the target is open in text mode; open it with 'wb'")
        yield Sink(self._write)
        if hasattr(self._file, "flush"):
            self._file.flush()
        commit(lambda: None)

    def _write(self, data: bytes | memoryview) -> None:
        # The writer uses its memory again, and an unknown kind of file might keep what it is given.
        rest = memoryview(data if type(self._file) in _COPYING_FILES else bytes(data))
        while rest:
            count = self._file.write(rest)
            if count is None and not isinstance(self._file, io.RawIOBase):
                return  # Many file-like objects write everything and return nothing.
            if not count:
                raise BlockingIOError(errno.EAGAIN, "the target accepts no more bytes")
            rest = rest[count:]

    def identity(self) -> object:
        """Return the object itself."""
        return self._file


class MemoryPlace(Place):
    """The bytes given to `loads`."""

    def __init__(self, data: Any) -> None:
        self._source = MemorySource(data)

    def reading(self) -> AbstractContextManager[Source]:
        """Read the bytes."""
        return nullcontext(self._source)
