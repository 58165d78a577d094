"""Work around fsspec's caches, as in `simplecache::s3://...`, which never notice a change."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any


def beneath(filesystem: Any) -> Any:
    """Return the real file system under any of fsspec's caching layers."""
    for cache in _caches(filesystem):
        filesystem = cache.fs
    return filesystem


def evict(filesystem: Any, path: str) -> None:
    """Delete the cached copies of a file that has changed."""
    for cache in _caches(filesystem):
        with suppress(FileNotFoundError):
            cache.pop_from_cache(path)
        # `pop_from_cache` does not know the files of `simplecache`, so delete the cached copy by
        # name.
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(cache.storage[-1], cache.hash_name(path)))


def _caches(filesystem: Any) -> Iterator[Any]:
    from fsspec.implementations.cached import CachingFileSystem

    while isinstance(filesystem, CachingFileSystem):
        yield filesystem
        filesystem = filesystem.fs
