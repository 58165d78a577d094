"""Give a file that replaces another the protection that writing in place would have kept."""

import errno
import os
import stat
import sys
from contextlib import suppress

_ACL = "system.posix_acl_access"
# Copy access control and users' own attributes. Other attributes, such as a hash, describe the old
# contents.
_COPIED = (_ACL, "system.nfs4_acl", "security.selinux", "user.")
# These errors are ignored: some mounts have no modes or attributes, and only root may set some.
_NOT_POSSIBLE = (errno.EPERM, errno.EACCES, errno.ENOSYS, errno.ENOTSUP, errno.EINVAL)


def check_writable(path: str, status: os.stat_result) -> None:
    """Raise `PermissionError` if the file at `path` is write-protected.

    The check is needed because a save's atomic rename would ignore the protection.

    The file is refused even if the user is root.
    """
    effective = os.access in os.supports_effective_ids
    if status.st_mode & 0o222 and os.access(path, os.W_OK, effective_ids=effective):
        return
    # `os.access` also says no to a file that another writer has deleted since `status` was read, so
    # refuse only a file that is still there, and check again if it has been made anew.
    try:
        current = os.stat(path)
    except FileNotFoundError:
        return
    if _version(current) != _version(status):
        return check_writable(path, current)
    raise PermissionError(
        errno.EACCES, "the file is write-protected; make it writable, or delete it first", path
    )


def _version(status: os.stat_result) -> tuple[int, int, int]:
    """Return a file's inode, change time and size, to notice that the file has been replaced.

    The inode alone is not enough, because a new file may reuse a deleted file's inode.
    """
    return status.st_ino, status.st_ctime_ns, status.st_size


def copy_permissions(old: str, status: os.stat_result, new: str) -> None:
    """Copy the owner, the mode, the ACL and the other extended attributes, as far as is allowed.

    Where the group or the ACL cannot be kept, the group gets no more than everyone does. Its
    bits of the mode would otherwise open the file to other people than before.
    """
    mode = stat.S_IMODE(status.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
        if not _copy_attributes(old, new) or os.stat(new).st_gid != status.st_gid:
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
        with suppress(OSError):  # Ignore a failure, because only root may change a file's owner.
            os.chown(new, status.st_uid, -1)
    try:
        os.chmod(new, mode)
    except OSError as error:
        if error.errno not in _NOT_POSSIBLE:
            raise


def _copy_attributes(old: str, new: str) -> bool:
    """Copy a file's extended attributes, and return whether its ACL was preserved."""
    if sys.platform != "linux":
        return True
    try:
        names = os.listxattr(old)
    except OSError:  # The file system has no extended attributes.
        return True
    # Remove the ACL that the temp file inherited from its folder, as the old file may have had
    # none.
    with suppress(OSError):
        os.removexattr(new, _ACL)
    for name in names:
        if name.startswith(_COPIED):
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))
    return (_ACL in names) == (_ACL in os.listxattr(new))
