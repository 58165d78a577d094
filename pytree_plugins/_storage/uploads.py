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
from .writer import Commit, Write

# These object stores publish an upload only when it ends. Other file systems may truncate the old
# file as soon as it is opened.
_S3, _OTHER_OBJECT_STORES = {"s3", "s3a"}, {"gs", "gcs", "az", "abfs", "abfss"}
_LEAST_PART_MIB = 8
_S3FS_COPY_PART_MIB = 50
_MOST_PARTS = 9000  # S3 allows at most 10,000 parts in one upload.
_PARTS_AT_ONCE = 4
_COPY_POLL_SECONDS = (0, 0.1, 1, 5, *[10] * 60)


def replacing(
    filesystem: Any, path: str, size: int, commit: Commit
) -> AbstractContextManager[Write]:
    """Open a remote file for writing. The old file stays if the `with` block raises."""
    if _is_hugging_face_hub(filesystem):
        return _committing_to_the_hub(filesystem, path, commit)
    if not is_object_store(filesystem):
        return _renaming(filesystem, path, commit)
    if hasattr(filesystem, "split_path") and filesystem.split_path(path)[2]:
        raise ValueError(
            f"{path} names a version of an object, and a save would replace the object itself; "
            "use a name that does not end in # and a number, or in a query"
        )
    upload = _uploading_to_s3 if _has_protocol(filesystem, _S3) else _uploading
    return upload(filesystem, path, _part_bytes(size, _LEAST_PART_MIB), commit)


def is_object_store(filesystem: Any) -> bool:
    """Tell whether a file system is S3, Google Cloud Storage or Azure Blob Storage."""
    return _has_protocol(filesystem, _S3 | _OTHER_OBJECT_STORES)


def _is_hugging_face_hub(filesystem: Any) -> bool:
    return bool(filesystem.protocol == "hf")


def _has_protocol(filesystem: Any, names: set[str]) -> bool:
    protocols = filesystem.protocol
    protocols = [protocols] if isinstance(protocols, str) else protocols
    return bool(filesystem.async_impl and names.intersection(protocols))


def _part_bytes(size: int, least_mib: int) -> int:
    """Choose a part size for uploading `size` bytes, so as to stay within S3's limit on parts."""
    return max(least_mib, (size // _MOST_PARTS >> 20) + 1) << 20


def forget_listings(filesystem: Any, path: str) -> None:
    """Drop fsspec's cached listings of a path and its parents, as other processes may write there.

    adlfs answers from the listing of a parent, and does not drop the parents' listings by itself.
    """
    while True:
        filesystem.invalidate_cache(path)
        path, below = posixpath.dirname(path), path
        # The Hub's file system drops the parents' listings itself, and refuses a path that is
        # shorter than the name of a repository.
        if not path or path == below or _is_hugging_face_hub(filesystem):
            return


@contextmanager
def _in_pieces(size: int, send: Callable[[bytearray], object]) -> Iterator[Write]:
    """Buffer writes into parts of equal size, as Cloudflare R2 requires.

    The last may be shorter.
    """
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
def _uploading_to_s3(
    filesystem: Any, path: str, part_bytes: int, commit: Commit
) -> Iterator[Write]:
    """Upload a file to S3 in several parts at once.

    The file objects of s3fs cannot upload parts in parallel.
    """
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
        commit(partial(call, "complete_multipart_upload", MultipartUpload={"Parts": parts}))
    except BaseException:
        with suppress(Exception):
            call("abort_multipart_upload")
        raise
    finally:
        forget_listings(filesystem, path)


@contextmanager
def _uploading(filesystem: Any, path: str, part_bytes: int, commit: Commit) -> Iterator[Write]:
    if _writes_in_place(filesystem, path):
        raise OSError(
            errno.ENOTSUP,
            "this bucket replaces an object as soon as an upload starts, so a failed save would "
            "cost the old one; use a regional bucket, or accept that risk by passing a file object",
            path,
        )
    # Pass `autocommit=False`, or garbage-collecting the file object would commit a partial upload.
    file = filesystem.open(path, "wb", block_size=part_bytes, autocommit=False)
    with _discarded_on_failure(file):
        # Take the file out of fsspec's transaction, which would otherwise keep it in memory
        # forever.
        with suppress(ValueError):
            filesystem.transaction.files.remove(file)
        # Write several parts at once, which adlfs then uploads in parallel. GCS sends them one by
        # one.
        with _in_pieces(_PARTS_AT_ONCE * part_bytes, file.write) as write:
            yield write
        commit(lambda: (file.close(), file.commit()))


@contextmanager
def _committing_to_the_hub(filesystem: Any, path: str, commit: Commit) -> Iterator[Write]:
    """Write a file to Hugging Face's Hub. Closing the file uploads it as one commit."""
    file = filesystem.open(path, "wb")
    with _discarded_on_failure(file):
        yield file.write
        commit(file.close)


@contextmanager
def _discarded_on_failure(file: Any) -> Iterator[None]:
    """Discard an unfinished fsspec upload if the `with` block raises an exception."""
    try:
        yield
    except BaseException:
        with suppress(Exception):
            file.discard()
        file.closed = True
        raise


def _writes_in_place(filesystem: Any, path: str) -> bool:
    """Tell whether gcsfs would overwrite an object non-atomically, as in a zonal bucket.

    gcsfs has no public way to ask, so this uses its private attributes.
    """
    if not hasattr(filesystem, "_is_zonal_bucket"):
        return False
    from fsspec.asyn import sync

    is_zonal = sync(filesystem.loop, filesystem._is_zonal_bucket, path.partition("/")[0])
    return bool(is_zonal or getattr(filesystem, "rcu_rapid_write", False))


@contextmanager
def _renaming(filesystem: Any, path: str, commit: Commit) -> Iterator[Write]:
    folder, name = posixpath.split(path)
    # Keep glob characters out of the temp file's name, since some file systems expand them in `mv`
    # and `rm`.
    temp = posixpath.join(folder, temp_name(name.translate(dict.fromkeys(b"*?[", "_"))))
    filesystem.makedirs(folder, exist_ok=True)
    try:
        with filesystem.open(temp, "wb") as file:
            yield file.write
        commit(partial(move, filesystem, temp, path))
    except BaseException:
        with suppress(Exception):
            filesystem.rm_file(temp)
        raise


def can_rename(filesystem: Any) -> bool:
    """Tell whether an fsspec file system can really rename, as opposed to copying and deleting.

    fsspec's general move, and gcsfs's, take `[`, `*` and `?` in a folder's name for a pattern.
    """
    from fsspec import AbstractFileSystem
    from fsspec.implementations.dirfs import DirFileSystem

    inner = filesystem.fs if isinstance(filesystem, DirFileSystem) else filesystem
    has_own_move = getattr(inner.mv, "__func__", None) is not AbstractFileSystem.mv
    return has_own_move and not is_object_store(inner)


def copy(filesystem: Any, source: str, path: str) -> None:
    """Copy a file within one fsspec file system, and wait until the copy is complete."""
    _make_parent(filesystem, path)
    size, options = filesystem.size(source), {}
    part_bytes = _part_bytes(size, _S3FS_COPY_PART_MIB)
    if _has_protocol(filesystem, _S3) and part_bytes > _S3FS_COPY_PART_MIB << 20:
        # From 488 GiB on, s3fs's default part size would exceed S3's limit on parts.
        options["block"] = part_bytes
    filesystem.cp_file(source, path, **options)
    # Poll for the full size, because Azure may go on copying after it has answered.
    for seconds in _COPY_POLL_SECONDS:
        time.sleep(seconds)
        forget_listings(filesystem, path)
        if filesystem.size(path) == size:
            return
    raise OSError(errno.EIO, f"the store has not finished copying {source}", path)


def _make_parent(filesystem: Any, path: str) -> None:
    # Skip object stores, where `makedirs` would try to create a bucket.
    if not filesystem.async_impl:
        filesystem.makedirs(posixpath.dirname(path), exist_ok=True)


def move(filesystem: Any, source: str, path: str) -> None:
    """Move a file, by copying and then deleting it if the file system cannot rename.

    The source is deleted only after the copy is complete.
    """
    if not can_rename(filesystem):
        copy(filesystem, source, path)
        filesystem.rm_file(source)
        return
    _make_parent(filesystem, path)
    try:
        filesystem.mv(source, path)
    except OSError as error:
        if error.errno != errno.EEXIST and not isinstance(error, FileExistsError):
            raise
    forget_listings(filesystem, source)
    # WebHDFS does not rename over an existing file, and fsspec does not report that.
    if filesystem.exists(source):
        raise FileExistsError(
            errno.EEXIST,
            "this store did not move the new file into place, as it cannot replace one; save under "
            "a new name, as pt.Checkpoints does, or delete the old file first",
            path,
        )
