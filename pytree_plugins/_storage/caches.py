"""fsspec's caching file systems, as in `simplecache::s3://...`, which do not notice a change."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any


def beneath(filesystem: Any) -> Any:
    """Return the file system that some caches are in front of; without any, the same one."""
    for cache in _caches(filesystem):
        filesystem = cache.fs
    return filesystem


def evict(filesystem: Any, path: str) -> None:
    """Delete the cached copies of a file that has changed."""
    for cache in _caches(filesystem):
        with suppress(FileNotFoundError):
            cache.pop_from_cache(path)
        with suppress(FileNotFoundError):  # `simplecache` keeps no list for that method to go by.
            os.unlink(os.path.join(cache.storage[-1], cache.hash_name(path)))


def _caches(filesystem: Any) -> Iterator[Any]:
    from fsspec.implementations.cached import CachingFileSystem

    while isinstance(filesystem, CachingFileSystem):
        yield filesystem
        filesystem = filesystem.fs
