"""Replace a file in one of fsspec's file systems, or fail and leave the old one."""

import errno
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from .atomic import temp_name
from .writer import Write

# These publish an upload only at its end. Others may truncate the old file when it is opened.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"}
_LEAST_PART_MIB = 8
_MOST_PARTS = 9000  # S3 takes 10,000 parts in one upload.


def replacing(filesystem: Any, path: str, size: int) -> AbstractContextManager[Write]:
    """Give a function to write `size` bytes with, which replace `path` if the block ends well."""
    protocols = filesystem.protocol
    protocols = [protocols] if isinstance(protocols, str) else protocols
    if filesystem.async_impl and _OBJECT_STORES.intersection(protocols):
        return _uploading(filesystem, path, size)
    return _renaming(filesystem, path)


def forget_listings(filesystem: Any, path: str) -> None:
    """Drop what is cached of a path, as other processes write there too.

    adlfs answers from the listing of a parent, and drops only the listing that it is told to.
    """
    while True:
        filesystem.invalidate_cache(path)
        path, below = posixpath.dirname(path), path
        if not path or path == below:
            return


@contextmanager
def _uploading(filesystem: Any, path: str, size: int) -> Iterator[Write]:
    if _writes_in_place(filesystem, path):
        raise OSError(
            errno.ENOTSUP,
            "this bucket replaces an object as soon as an upload starts, so a failed save would "
            "cost the old one; use a regional bucket, or accept that risk by passing a file object",
            path,
        )
    part_bytes = max(_LEAST_PART_MIB, (size // _MOST_PARTS >> 20) + 1) << 20
    # Without `autocommit=False`, closing or collecting the file would publish half of it.
    file = filesystem.open(path, "wb", block_size=part_bytes, autocommit=False)

    def write(data: bytes | memoryview) -> None:
        # The file sends all that it has once it has enough, and R2 wants parts of one size.
        rest = memoryview(data)
        while rest:
            room = part_bytes - file.tell() % part_bytes
            file.write(rest[:room])
            rest = rest[room:]

    try:
        with suppress(ValueError):  # fsspec would keep it for a transaction that never comes.
            filesystem.transaction.files.remove(file)
        yield write
        file.close()
        file.commit()
    except BaseException:
        with suppress(Exception):
            file.discard()
        file.closed = True
        raise


def _writes_in_place(filesystem: Any, path: str) -> bool:
    """Tell whether gcsfs would stream to an appendable object. It has no public way to ask."""
    if not hasattr(filesystem, "_is_zonal_bucket"):
        return False
    from fsspec.asyn import sync

    is_zonal = sync(filesystem.loop, filesystem._is_zonal_bucket, path.partition("/")[0])
    return bool(is_zonal or getattr(filesystem, "rcu_rapid_write", False))


@contextmanager
def _renaming(filesystem: Any, path: str) -> Iterator[Write]:
    folder, name = posixpath.split(path)
    # Some file systems take the source of a move, or what is to be deleted, for a pattern.
    temp = posixpath.join(folder, temp_name(name.translate(dict.fromkeys(b"*?[", "_"))))
    filesystem.makedirs(folder, exist_ok=True)
    try:
        with filesystem.open(temp, "wb") as file:
            yield file.write
        _move(filesystem, temp, path)
    except BaseException:
        with suppress(Exception):
            filesystem.rm_file(temp)
        raise


def _move(filesystem: Any, temp: str, path: str) -> None:
    from fsspec import AbstractFileSystem
    from fsspec.implementations.dirfs import DirFileSystem

    inner = filesystem.fs if isinstance(filesystem, DirFileSystem) else filesystem
    if getattr(inner.mv, "__func__", None) is AbstractFileSystem.mv:
        # That does the same, but takes `[`, `*` and `?` in a folder's name for a pattern.
        filesystem.cp_file(temp, path)
        filesystem.rm_file(temp)
        return
    try:
        filesystem.mv(temp, path)
    except OSError as error:
        if error.errno != errno.EEXIST and not isinstance(error, FileExistsError):
            raise
    forget_listings(filesystem, temp)
    if filesystem.exists(temp):  # WebHDFS answers "false" to such a rename, which fsspec ignores.
        raise FileExistsError(
            errno.EEXIST,
            "this store did not move the new file into place, as it cannot replace one; save under "
            "a new name, as pt.Checkpoints does, or delete the old file first",
            path,
        )
