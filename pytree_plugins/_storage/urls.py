"""Files behind URLs, through fsspec."""

import errno
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from .._model.errors import PytreeError
from .atomic import temp_name
from .places import LocalPlace, NamedPlace
from .sources import FileObjectSource, Source, cut_short
from .writer import Write

_PART_BYTES = 8 << 20
_MOST_PARTS = 9000  # S3 takes 10,000 parts in one upload.
_READ_AHEAD_BYTES = 64 << 10


class MissingExtraError(PytreeError, ImportError):  # type: ignore[misc]
    """A package that a URL needs is not installed."""


def url_place(url: str, storage_options: Mapping[str, Any]) -> NamedPlace:
    """Find the file system that serves a URL."""
    try:
        import fsspec
        from fsspec.implementations.local import LocalFileSystem

        filesystem, path = fsspec.core.url_to_fs(url, **storage_options)
    except ImportError as error:
        extra = "s3" if url.startswith(("s3://", "s3a://")) else "fsspec"
        raise MissingExtraError(
            f"{url.partition('://')[0]}:// URLs need the extra pytree-plugins[{extra}]: {error}"
        ) from error
    if isinstance(filesystem, LocalFileSystem):
        return LocalPlace(url, path)
    return _UrlPlace(url, filesystem, path)


class _UrlPlace(NamedPlace):
    def __init__(self, name: str, filesystem: Any, path: str) -> None:
        self.name, self._filesystem, self._path = name, filesystem, path

    def _info(self) -> dict[str, Any]:
        # Listings are cached, and other processes write here too.
        self._filesystem.invalidate_cache(self._path)
        try:
            return dict(self._filesystem.info(self._path))
        except FileNotFoundError as error:
            raise FileNotFoundError(errno.ENOENT, "No such object", self.name) from error

    @contextmanager
    def reading(self) -> Iterator[Source]:
        info = self._info()
        if info["type"] == "directory":
            raise IsADirectoryError(errno.EISDIR, "Is a directory", self.name)
        if self._filesystem.async_impl and info.get("size") is not None:
            yield _RangeSource(self._filesystem, self._path, info["size"])
        else:
            with self._filesystem.open(self._path, "rb") as file:
                yield FileObjectSource(file)

    def writing(self, size: int, *, fsync: bool) -> Any:
        # fsspec's asynchronous file systems are the object stores, which commit atomically.
        return self._uploading(size) if self._filesystem.async_impl else self._renaming()

    @contextmanager
    def _uploading(self, size: int) -> Iterator[Write]:
        part_bytes = max(_PART_BYTES, size // _MOST_PARTS)
        # Without `autocommit=False`, closing or collecting the file would publish half of it.
        file = self._filesystem.open(self._path, "wb", block_size=part_bytes, autocommit=False)
        try:
            yield file.write
            file.close()
            file.commit()
        except BaseException:
            with suppress(Exception):
                file.discard()
            file.closed = True
            raise

    @contextmanager
    def _renaming(self) -> Iterator[Write]:
        folder, name = posixpath.split(self._path)
        temp = posixpath.join(folder, temp_name(name))
        self._filesystem.makedirs(folder, exist_ok=True)
        try:
            with self._filesystem.open(temp, "wb") as file:
                yield file.write
            self._filesystem.mv(temp, self._path)
        except BaseException:
            with suppress(Exception):
                self._filesystem.rm_file(temp)
            raise

    def identity(self) -> object:
        return self._filesystem.unstrip_protocol(self._path)

    def child(self, name: str) -> "_UrlPlace":
        url, path = posixpath.join(self.name, name), posixpath.join(self._path, name)
        return _UrlPlace(url, self._filesystem, path)

    def is_directory(self) -> bool:
        return bool(self._info()["type"] == "directory")

    def names(self) -> list[str]:
        self._filesystem.invalidate_cache(self._path)
        with suppress(FileNotFoundError):
            entries = self._filesystem.ls(self._path, detail=True)
            return [posixpath.basename(e["name"]) for e in entries if e["type"] == "file"]
        return []

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._filesystem.rm_file(self._path)


class _RangeSource(Source):
    """An object that is fetched by ranges, where each request costs a round trip."""

    threads = True
    request_bytes = 8 << 20
    gap_bytes = 256 << 10

    def __init__(self, filesystem: Any, path: str, size: int) -> None:
        self._filesystem, self._path = filesystem, path
        self.size: int = size
        self._start = self._fetch(0, _READ_AHEAD_BYTES)  # Most documents fit in this.

    def _fetch(self, start: int, count: int) -> memoryview:
        end = min(start + count, self.size)
        if start >= end:
            return memoryview(b"")
        data = memoryview(self._filesystem.cat_file(self._path, start=start, end=end))
        # An HTTP server that knows no ranges answers with the whole file.
        return data[start:end] if len(data) == self.size else data

    def read_some(self, position: int, target: memoryview) -> int:
        data = self._start[position : position + len(target)] or self._fetch(position, len(target))
        target[: len(data)] = data
        return len(data)

    def read_into(self, position: int, targets: Sequence[memoryview]) -> None:
        count = sum(map(len, targets))
        data = self._start[position : position + count]
        if len(data) < count:
            data = self._fetch(position, count)
        if len(data) != count:
            raise cut_short()
        for target in targets:
            target[:], data = data[: len(target)], data[len(target) :]
