"""Replace a local file so that it is, at every moment, either the old one or the new one."""

import errno
import io
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import BinaryIO, TypeVar

from .permissions import check_writable, copy_permissions
from .writer import Commit, Sink

if sys.platform == "win32":
    from . import windows

    # An `opener` for `open` that lets another process replace a file while we read it.
    OPENER = windows.open_shared
else:
    import fcntl

    OPENER = None

Result = TypeVar("Result")

_TEMP_NAME = r"\.(.*)\.[0-9a-f]{16}\.pytree-tmp"
_BUFFER_BYTES = 64 << 10
_RESERVED_FROM = 4 << 20
_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.EINVAL)
_folders_that_rename: deque[str] = deque(maxlen=64)


class NotSyncedError(OSError):
    """A file has replaced its target, but the folder that names it could not be synced."""


def temp_name(name: str) -> str:
    """Return a unique, hidden name for the temp file that will be renamed to `name`."""
    # Keep only 50 characters of the name, so that the result stays under the usual limit of 255
    # bytes.
    return f".{name[:50]}.{os.urandom(8).hex()}.pytree-tmp"


def target_of_temp(name: str) -> str | None:
    """Return the name of the file that a temp file was meant to replace; `None` if unknown.

    A temp file's name holds only the first 50 characters of the target's name.
    """
    match = re.fullmatch(_TEMP_NAME, name, re.DOTALL)
    return match[1] if match else None


@contextmanager
def replacing(path: str, size: int, *, fsync: bool, commit: Commit) -> Iterator[Sink]:
    """Write a temp file, and rename it over `path` if the `with` block succeeds.

    `size` is an upper bound on the bytes that will be written.
    """
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    # `/dev/stdout` may lead to a regular file, but the shell has opened that file, so it must not
    # be replaced.
    inherited = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", path)
    if old is not None and stat.S_ISDIR(old.st_mode):
        advice = "; save to a file, or for a step of a run use Checkpoints.save"
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR) + advice, path)
    if inherited or path.endswith(os.sep) or (old is not None and not stat.S_ISREG(old.st_mode)):
        # The target is a pipe, a device or an inherited descriptor, so write to it directly.
        with open(path, "ab" if inherited else "wb") as special:
            yield Sink(special.write)
        commit(lambda: None)
        return
    if old is not None:
        check_writable(path, old)
    path = os.path.realpath(path)  # Replace a symlink's target, not the link.
    folder = os.path.dirname(path)
    changed_folders = _make_folders(folder)
    # Test once for each folder that renaming works. Skip that on Windows, where a virus scanner
    # could make the test fail.
    if sys.platform != "win32" and folder not in _folders_that_rename:
        _check_renames(path)
    with _temp_file(path, old) as (temp, file):
        # Only a real disk can reserve blocks and take writes out of order. A mounted bucket can do
        # neither.
        is_disk = _reserve(file.fileno(), size)
        yield Sink(file.write, partial(_write_at, file) if is_disk else None)
        file.flush()
        # Fewer bytes were written than were reserved, so cut off the rest.
        if 0 < file.tell() < os.fstat(file.fileno()).st_size:
            file.truncate()
        if fsync:
            _sync(file.fileno())
        # Close before the rename, because NFS and FUSE may report a failed write only on close.
        file.close()
        commit(partial(_publish, temp, path, changed_folders if fsync else []))


def _publish(temp: str, path: str, folders_to_sync: list[str]) -> None:
    _rename_over(temp, path)
    try:
        for folder in folders_to_sync:
            _sync_folder(folder)
    except OSError as error:
        raise NotSyncedError(*error.args) from error


def _rename_over(temp: str, path: str) -> None:
    if sys.platform == "win32":
        try:
            windows.replace(temp, path, _name_beside(path))
        except PermissionError as error:
            kept = f"{path}.new-{os.urandom(4).hex()}"
            os.rename(temp, kept)
            problem = f"another program keeps the file open, so the new one is at {kept}"
            raise PermissionError(errno.EACCES, problem, path) from error
    else:
        os.replace(temp, path)


def _name_beside(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, temp_name(name))


def remove(path: str, *, wait: bool) -> bool:
    """Delete a file if it exists, and return whether it is gone.

    On Windows a file that another program has open cannot be deleted. `wait` says whether to wait
    for that program.
    """
    with suppress(FileNotFoundError):
        if sys.platform != "win32":
            os.unlink(path)
        elif wait:
            windows.patiently(partial(windows.remove, path, _name_beside(path)))
        else:
            try:
                windows.remove(path, _name_beside(path))
            except PermissionError:
                return False
    return True


def past_a_deletion(action: Callable[[], Result]) -> Result:
    """Call `action`, retrying on Windows while a folder that it uses is being deleted.

    Windows denies all access to a folder in the instant of its deletion, so the action is tried
    again there. Other systems either still have the folder or say that it is missing.
    """
    if sys.platform == "win32":
        return windows.patiently(action, windows.SECONDS_FOR_OUR_OWN)
    return action()


def make_directory(path: str, *, fsync: bool) -> None:
    """Create a folder and any missing parents.

    If `fsync` is true, the new directory entries are flushed to disk.
    """
    _, *parents = _make_folders(path)
    for parent in parents if fsync else ():
        _sync_folder(parent)


def rename(source: str, target: str) -> bool:
    """Rename a file or a folder atomically and durably.

    A relative symbolic link is rewritten, so that it still points to the same place.

    Returns:
        False for a folder that cannot be renamed. gcsfuse cannot rename any folder that has files,
        and Windows cannot while a file in the folder is open.
    """
    folder = os.path.dirname(target)
    changed_folders = [*_make_folders(folder), os.path.dirname(source)]
    if os.path.islink(source):
        # An earlier, interrupted rename may already have created the symlink at `target`.
        with suppress(FileExistsError):
            destination = os.path.relpath(os.path.realpath(source), os.path.realpath(folder))
            os.symlink(destination, target)
        os.unlink(source)
    elif os.path.isdir(source):
        try:
            os.rename(source, target)
        except OSError:
            return False
    elif sys.platform == "win32":
        windows.patiently(partial(os.rename, source, target))
    else:
        os.rename(source, target)
    for changed in changed_folders:
        _sync_folder(changed)
    return True


def copy(source: str, target: str) -> None:
    """Copy a file durably, as a hard link if possible. `target` never exists half written."""
    import shutil  # Imported late, because it is slow to import and only a rollback needs it.

    changed_folders = _make_folders(os.path.dirname(target))
    if not link(source, target, fsync=False):
        with _temp_file(target, os.stat(source)) as (temp, file), open(source, "rb") as original:
            shutil.copyfileobj(original, file)
            file.flush()
            _sync(file.fileno())
            file.close()
            _rename_over(temp, target)
    for changed in changed_folders:
        _sync_folder(changed)


def link(source: str, target: str, *, fsync: bool) -> bool:
    """Make `target` a hard link to `source`, and return whether that succeeded."""
    try:
        if fsync:  # Sync the source too, because the save that wrote it may have had `fsync=False`.
            with open(source, "r+b" if sys.platform == "win32" else "rb") as file:
                _sync(file.fileno())
        if source != target:
            os.link(source, target)
    # Another save has created `target`. Accept it only if it is the same file, as a copy may be
    # damaged.
    except FileExistsError:
        # Another save may have deleted `source` along with an old checkpoint.
        with suppress(FileNotFoundError):
            return os.path.samefile(source, target)
        return False
    # The file system has no hard links, or the file has too many, or `target` is on another file
    # system.
    except OSError:
        return False
    return True


@contextmanager
def _temp_file(path: str, old: os.stat_result | None) -> Iterator[tuple[str, BinaryIO]]:
    """Yield a new temp file beside `path`, and delete the temp file if the block fails.

    The file stays locked until the block ends, even after it is closed, so that no other save
    clears it as abandoned.
    """
    temp = ""
    # A new file gets its mode from the umask. A replacement stays private until it has the old
    # file's permissions.
    opener = partial(os.open, mode=0o666 if old is None else 0o600)
    try:
        while True:
            temp = _name_beside(path)
            with ExitStack() as stack, open(temp, "xb", _BUFFER_BYTES, opener=opener) as file:
                if _lock(file.fileno(), wait=True):
                    stack.enter_context(_duplicate(file))
                if not os.path.exists(temp):
                    # Another save deleted the temp file as abandoned, just before we locked it.
                    continue
                if old is not None:
                    copy_permissions(path, old, temp)
                yield temp, file
                return
    except BaseException:
        with suppress(OSError):
            os.unlink(temp)
        raise


def _check_renames(path: str) -> None:
    """Test with an empty file that the folder supports renaming, before writing a checkpoint.

    The empty file has a temp file's name, so that it is cleared away if the process is killed.
    """
    first, second = _name_beside(path), _name_beside(path)
    try:
        open(first, "xb").close()
        # Another save may have deleted the empty test file as an abandoned temp file.
        with suppress(FileNotFoundError):
            os.rename(first, second)
            _folders_that_rename.append(os.path.dirname(path))
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOTSUP):
            raise OSError(
                error.errno,
                "this file system cannot rename, so a save could not replace a file safely; "
                "for a bucket behind mountpoint-s3, save to its s3:// URL instead",
            ) from None
        raise
    finally:
        for name in (first, second):
            with suppress(OSError):
                os.unlink(name)


def remove_if_abandoned(temp: str) -> None:
    """Delete a temp file, unless its writer is alive and so still holds the lock."""
    with suppress(OSError):
        # Windows refuses to delete an open file, so a live writer's file is safe without a lock.
        if sys.platform == "win32":
            os.unlink(temp)
            return
        with open(temp, "rb") as file:
            if _lock(file.fileno(), wait=False):
                os.unlink(temp)


def _duplicate(file: BinaryIO) -> io.FileIO:
    """Return a second handle on an open file.

    No bytecode runs between the two calls in `map`, so Ctrl-C cannot leak the bare descriptor.
    """
    return next(map(partial(io.FileIO, mode="w"), map(os.dup, [file.fileno()])))


def _lock(descriptor: int, *, wait: bool) -> bool:
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:  # A writer holds the lock, or the file system has no locks.
        return False
    return True


def _reserve(descriptor: int, size: int) -> bool:
    """Try to allocate a file's blocks at once, which makes writing them about a quarter faster."""
    if sys.platform != "linux" or size < _RESERVED_FROM:
        return False
    # Set `O_APPEND` meanwhile. Otherwise glibc would emulate the call by writing every block, on a
    # file system that lacks it.
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_APPEND)
    try:
        os.posix_fallocate(descriptor, 0, size)
    except OSError:  # Go on without reserving. If the disk is full, the writes will report that.
        return False
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
    return True


def _write_at(file: BinaryIO, data: bytes | memoryview, position: int) -> None:
    rest = memoryview(data)
    while rest:
        count = os.pwrite(file.fileno(), rest, position)
        rest, position = rest[count:], position + count


def _make_folders(folder: str) -> list[str]:
    """Create a folder and its parents, and list the folders that must be synced afterwards."""
    changed = [folder]
    while not os.path.exists(changed[-1]) and os.path.dirname(changed[-1]) != changed[-1]:
        changed.append(os.path.dirname(changed[-1]))
    try:
        os.makedirs(folder, exist_ok=True)
    except FileExistsError:
        # `makedirs` also raises this if another writer deletes the folder just after `mkdir` has
        # found it. That is no different from a deletion an instant later, which the caller's next
        # step will notice, so raise only if something other than a folder is in the way.
        with suppress(FileNotFoundError):
            if not stat.S_ISDIR(os.lstat(folder).st_mode):
                raise
    return changed


def _sync(descriptor: int) -> None:
    """Wait until a file is on the disk. On macOS that takes `F_FULLFSYNC`, not just `fsync`."""
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            # Network mounts lack `F_FULLFSYNC`, and get a plain `fsync`.
            if error.errno not in (*_UNSUPPORTED, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def _sync_folder(folder: str) -> None:
    opened: list[int] = []
    try:
        # Open the folder and append its descriptor in one step, so that Ctrl-C cannot leak the
        # descriptor.
        opened.extend(map(os.open, [folder], [os.O_RDONLY]))
        _sync(opened[0])
    # The folder cannot be opened for syncing: this is Windows, or the folder is not readable.
    except PermissionError:
        pass
    except OSError as error:
        # Some file systems cannot sync a folder, which is not an error.
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        if opened:
            os.close(opened[0])
