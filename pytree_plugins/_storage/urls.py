"""Files behind URLs, through fsspec."""

import copy
import errno
import operator
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any, Self

from .._base.errors import PytreeError
from .._base.signals import deferring
from .._base.text import cause
from . import caches, uploads
from .places import Listing, LocalPlace, NamedPlace
from .sources import FileObjectSource, RangeSource, Source
from .writer import Commit, Sink

_ERRNO_OF_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
_VERSION_KEYS = ("ETag", "etag", "blob_id", "xet_hash", "mtime", "created")
_PASSWORD = re.compile(r"(?<=://)[^/?#\s]*@")
_QUERY = re.compile(r"\?[^\s'\")]+")


class NoFileSystemError(PytreeError, ImportError):  # type: ignore[misc]
    """A package that a URL needs is not installed."""


def without_secrets(text: str) -> str:
    """Remove the credentials and the query string from every URL in a text."""
    return _QUERY.sub("?...", _PASSWORD.sub("", text)) if "://" in text else text


def http_error(status: int, name: str) -> OSError:
    """Return the `OSError`, such as `FileNotFoundError`, that stands for an HTTP status."""
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    return OSError(_ERRNO_OF_STATUS.get(status, errno.EIO), f"HTTP {status} {phrase}", name)


class UrlPlace(NamedPlace):
    """A file or a directory in one of fsspec's file systems."""

    def __init__(self, url: str, storage_options: dict[str, Any]) -> None:
        self.location, self.name = url, without_secrets(url)
        self.storage_options = storage_options
        self._connect = partial(_connect, url, storage_options)
        filesystem, self._path = self._connect()
        # One fsspec file system for each process id. Copies made by `child` and `parent` share this
        # dict.
        self._filesystems = {os.getpid(): filesystem}

    @property
    def filesystem(self) -> Any:
        """The fsspec file system for this URL. Each process gets its own connection."""
        if os.getpid() not in self._filesystems:
            self._filesystems[os.getpid()] = self._connect()[0]
        return self._filesystems[os.getpid()]

    @property
    def _store(self) -> Any:
        """The real remote file system, bypassing any fsspec cache such as `simplecache::`."""
        return caches.beneath(self.filesystem)

    def as_local(self) -> LocalPlace | None:
        """Return a `LocalPlace` if this URL is a local `file://` one, or else `None`."""
        from fsspec.implementations.local import LocalFileSystem

        is_local = isinstance(self.filesystem, LocalFileSystem)
        return LocalPlace(self.location, self._path) if is_local else None

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """Remove a URL's credentials from the text of any error raised in the `with` block."""
        try:
            yield
        except Exception as error:
            if self.name == self.location or isinstance(error, PytreeError):
                raise
            earlier = error.__cause__ if error.__suppress_context__ else error.__context__
            texts = [cause(link) for link in (error, earlier) if link]
            if all(without_secrets(text) == text for text in texts):
                raise
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            raise kind(without_secrets(texts[-1])) from None

    def _info(self) -> dict[str, Any]:
        uploads.forget_listings(self._store, self._path)
        try:
            return dict(self.filesystem.info(self._path))
        except FileNotFoundError as error:
            # Behind a cache or an archive, fsspec reports every HTTP error as a missing file.
            # Restore the real status.
            if (status := getattr(error.__cause__, "status", None)) is not None:
                raise http_error(status, self.name) from None
            raise FileNotFoundError(errno.ENOENT, "No such object", self.name) from error

    @contextmanager
    def reading(self) -> Iterator[Source]:
        """Open the URL for reading, with parallel range requests if the file system allows them."""
        with self.own_errors():
            info, filesystem = self._info(), self.filesystem
            if info["type"] == "directory":
                raise IsADirectoryError(errno.EISDIR, "Is a directory", self.name)
            # Read `memory://` files by ranges too, because all their readers would share one file
            # position.
            by_ranges = filesystem.async_impl or filesystem.protocol == "memory"
            if by_ranges and info.get("size") is not None:
                yield RangeSource(self._fetch, info["size"])
            else:
                with filesystem.open(self._path, "rb") as file:
                    yield FileObjectSource(file)

    def _fetch(self, start: int, end: int) -> bytes:
        with self.own_errors():
            try:
                data: bytes = self.filesystem.cat_file(self._path, start=start, end=end)
            except FileNotFoundError:
                raise
            except Exception:
                # An object store refuses a range past the end, as after a smaller object replaced
                # this one. Report that as truncation.
                if self._info()["size"] < end:
                    return b""
                raise
        return data

    def read_bytes(self) -> bytes:
        """Return the whole contents of the remote file, bypassing any cache."""
        uploads.forget_listings(self._store, self._path)
        with self.own_errors():
            return bytes(self._store.cat_file(self._path))

    def version(self) -> object:
        """Return the file's size with its ETag, or the file system's equivalent of an ETag."""
        with self.own_errors():
            info = self._info()
        return info.get("size"), next((info[key] for key in _VERSION_KEYS if info.get(key)), None)

    @contextmanager
    def writing(self, size: int, *, fsync: bool, commit: Commit = operator.call) -> Iterator[Sink]:
        """Open an upload for writing.

        The remote file is replaced only when the upload is complete.
        """
        try:
            with (
                self.own_errors(),
                uploads.replacing(self._store, self._path, size, commit) as write,
            ):
                yield Sink(write)
        finally:
            caches.evict(self.filesystem, self._path)

    def identity(self) -> object:
        """Return the URL as fsspec normalizes it, which identifies the file."""
        return self.filesystem.unstrip_protocol(self._path)

    def child(self, name: str) -> Self:
        """Return the URL of the file or folder `name` within this remote directory."""
        return self._moved(lambda path: posixpath.join(path, name))

    def parent(self) -> Self:
        """Return the URL of the parent directory."""
        return self._moved(posixpath.dirname)

    def _moved(self, change: Callable[[str], str]) -> Self:
        other = copy.copy(self)
        other.location, other._path = change(self.location), change(self._path)
        other.name = without_secrets(other.location)
        return other

    def is_directory(self) -> bool:
        """Tell whether this URL is an existing directory."""
        with self.own_errors():
            return bool(self._info()["type"] == "directory")

    def listing(self) -> Listing:
        """List the files and folders under this URL, bypassing fsspec's cache of listings."""
        uploads.forget_listings(self._store, self._path)
        listing = Listing([], [])
        with suppress(FileNotFoundError), self.own_errors():
            for entry in self._store.ls(self._path, detail=True):
                if entry["name"].strip("/") == self._path.strip("/"):
                    # Skip the directory's own marker object, which gcsfuse and web consoles create.
                    continue
                names = {"file": listing.files, "directory": listing.folders}.get(entry["type"], [])
                names.append(posixpath.basename(entry["name"].rstrip("/")))
        return listing

    def rename_to(self, target: Self) -> bool:
        """Rename this file or directory; return false if the file system could only copy it."""
        if not uploads.can_rename(self._store):
            return False
        with self.own_errors():
            uploads.move(self._store, self._path, target._path)
        for path in (self._path, target._path):
            caches.evict(self.filesystem, path)
        return True

    def copy_to(self, target: Self) -> None:
        """Copy the file on the server, so that its bytes do not pass through this machine."""
        with self.own_errors():
            uploads.copy(self._store, self._path, target._path)
        caches.evict(self.filesystem, target._path)

    def remove_if_empty(self) -> None:
        """Delete this directory if it is empty. In an object store, delete its marker object."""
        with suppress(OSError):
            if not any(self.listing()) and self._store.exists(self._path):
                if uploads.is_object_store(self._store):
                    self._store.rm_file(self._path.rstrip("/") + "/")
                else:
                    self._store.rmdir(self._path)

    def remove(self) -> None:
        """Delete the remote file if it exists, and any cached copy of it."""
        with suppress(FileNotFoundError), self.own_errors():
            self._store.rm_file(self._path)
        caches.evict(self.filesystem, self._path)


@deferring
def _connect(url: str, storage_options: dict[str, Any]) -> tuple[Any, str]:
    try:
        import fsspec

        filesystem, path = fsspec.core.url_to_fs(url, **storage_options)
    except ImportError as error:
        scheme = url.partition("://")[0]
        extra = {"s3": "s3", "s3a": "s3", "http": "http", "https": "http"}.get(scheme, "fsspec")
        raise NoFileSystemError(
            f"{scheme}:// URLs need the extra pytree-plugins[{extra}]: {error}"
        ) from error
    return filesystem, path
