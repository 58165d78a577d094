"""Replace a file in one of fsspec's file systems, or fail and leave the old one."""

import errno
import posixpath
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from .atomic import temp_name
from .threads import Helper
from .writer import Write

# These publish an upload only at its end. Others may truncate the old file when it is opened.
_S3, _OTHER_OBJECT_STORES = {"s3", "s3a"}, {"gs", "gcs", "az", "abfs", "abfss"}
_LEAST_PART_MIB = 8
_MOST_PARTS = 9000  # S3 takes 10,000 parts in one upload.
_PARTS_AT_ONCE = 4
_COPY_POLL_SECONDS = (0, 0.1, 1, 5, *[10] * 60)


def replacing(filesystem: Any, path: str, size: int) -> AbstractContextManager[Write]:
    """Give a function to write `size` bytes with, which replace `path` if the block ends well."""
    protocols = filesystem.protocol
    protocols = [protocols] if isinstance(protocols, str) else protocols
    part_bytes = max(_LEAST_PART_MIB, (size // _MOST_PARTS >> 20) + 1) << 20
    if filesystem.async_impl and _S3.intersection(protocols):
        return _uploading_to_s3(filesystem, path, part_bytes)
    if filesystem.async_impl and _OTHER_OBJECT_STORES.intersection(protocols):
        return _uploading(filesystem, path, part_bytes)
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
def _in_pieces(size: int, send: Callable[[bytearray], object]) -> Iterator[Write]:
    """Gather what is written into pieces of one size, as R2 wants, but for the last."""
    piece = bytearray()

    def write(data: bytes | memoryview) -> None:
        nonlocal piece
        rest = memoryview(data)
        while rest:
            if len(piece) == size:
                send(piece)
                piece = bytearray()
            room = size - len(piece)
            piece += rest[:room]
            rest = rest[room:]

    yield write
    send(piece)


@contextmanager
def _uploading_to_s3(filesystem: Any, path: str, part_bytes: int) -> Iterator[Write]:
    """Make a multipart upload of our own, as s3fs's files send one part at a time."""
    bucket, key, _ = filesystem.split_path(path)
    upload = filesystem.call_s3("create_multipart_upload", Bucket=bucket, Key=key)["UploadId"]
    call = partial(filesystem.call_s3, Bucket=bucket, Key=key, UploadId=upload)
    parts: list[dict[str, Any]] = []

    def upload_part(job: tuple[dict[str, Any], bytearray]) -> None:
        part, body = job
        answer = call("upload_part", PartNumber=part["PartNumber"], Body=body)
        part |= {name: answer[name] for name in ("ETag", "ChecksumSHA256") if name in answer}

    try:
        with ExitStack() as stack:
            helpers = [stack.enter_context(Helper(upload_part)) for _ in range(_PARTS_AT_ONCE)]

            def send(body: bytearray) -> None:
                helper = helpers[len(parts) % len(helpers)]
                if helper.pending:
                    helper.take()
                parts.append({"PartNumber": len(parts) + 1})
                helper.give((parts[-1], body))

            with _in_pieces(part_bytes, send) as write:
                yield write
            for helper in helpers:
                if helper.pending:
                    helper.take()
        call("complete_multipart_upload", MultipartUpload={"Parts": parts})
    except BaseException:
        with suppress(Exception):
            call("abort_multipart_upload")
        raise
    finally:
        forget_listings(filesystem, path)


@contextmanager
def _uploading(filesystem: Any, path: str, part_bytes: int) -> Iterator[Write]:
    if _writes_in_place(filesystem, path):
        raise OSError(
            errno.ENOTSUP,
            "this bucket replaces an object as soon as an upload starts, so a failed save would "
            "cost the old one; use a regional bucket, or accept that risk by passing a file object",
            path,
        )
    # Without `autocommit=False`, closing or collecting the file would publish half of it.
    file = filesystem.open(path, "wb", block_size=part_bytes, autocommit=False)
    try:
        with suppress(ValueError):  # fsspec would keep it for a transaction that never comes.
            filesystem.transaction.files.remove(file)
        # adlfs sends the parts of one write side by side. GCS takes only one request at a time.
        with _in_pieces(_PARTS_AT_ONCE * part_bytes, file.write) as write:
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
        move(filesystem, temp, path)
    except BaseException:
        with suppress(Exception):
            filesystem.rm_file(temp)
        raise


def move(filesystem: Any, source: str, path: str) -> None:
    """Move a file. Where that is a copy, the source is deleted only once the copy is whole."""
    from fsspec import AbstractFileSystem
    from fsspec.implementations.dirfs import DirFileSystem

    inner = filesystem.fs if isinstance(filesystem, DirFileSystem) else filesystem
    if not filesystem.async_impl:  # An object store would take this for a bucket to be made.
        filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
    if getattr(inner.mv, "__func__", None) is AbstractFileSystem.mv:
        # That does the same, but takes `[`, `*` and `?` in a folder's name for a pattern.
        filesystem.cp_file(source, path)
        _wait_for_copy(filesystem, source, path)
        filesystem.rm_file(source)
        return
    try:
        filesystem.mv(source, path)
    except OSError as error:
        if error.errno != errno.EEXIST and not isinstance(error, FileExistsError):
            raise
    forget_listings(filesystem, source)
    if filesystem.exists(source):  # WebHDFS answers "false" to such a rename; fsspec ignores that.
        raise FileExistsError(
            errno.EEXIST,
            "this store did not move the new file into place, as it cannot replace one; save under "
            "a new name, as pt.Checkpoints does, or delete the old file first",
            path,
        )


def _wait_for_copy(filesystem: Any, source: str, copy: str) -> None:
    """Wait until a copy has its source's size. Azure may go on copying after it has answered."""
    size = filesystem.size(source)
    for seconds in _COPY_POLL_SECONDS:
        time.sleep(seconds)
        forget_listings(filesystem, copy)
        if filesystem.size(copy) == size:
            return
    raise OSError(errno.EIO, f"the store has not finished copying {source}", copy)
