"""Open, replace and delete files on Windows, where an open file is in the way of all three.

A file can be renamed or deleted while it is open only if every reader has allowed that, and even
then no other file can be renamed over it. Our readers allow it. Python's `open` does not, nor do
many virus scanners, so those are waited for.
"""

import ctypes
import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

Result = TypeVar("Result")

_SECONDS_FOR_OTHER_PROGRAMS = 10.0
SECONDS_FOR_OUR_OWN = 0.5
"""How long to wait for one of this library's own readers or writers to let go of a file."""
_GENERIC_READ, _SHARE_ALL, _OPEN_EXISTING, _NORMAL = 0x80000000, 7, 3, 0x80


def patiently(action: Callable[[], Result], seconds: float = _SECONDS_FOR_OTHER_PROGRAMS) -> Result:
    """Call `action`, and retry for up to `seconds` while Windows says that a file is in use."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause := min(2 * pause, 0.02))


def open_shared(path: str, flags: int) -> int:
    """Open a file for reading so that others may still rename or delete it.

    An `opener` for `open`.
    """
    if os.path.isdir(path):  # For a directory, Windows itself would only say that access is denied.
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    # Retry briefly, because a file cannot be opened at the instant when it is being replaced.
    return patiently(partial(_open_shared, path, flags), SECONDS_FOR_OUR_OWN)


def _open_shared(path: str, flags: int) -> int:
    if "\0" in path:
        raise ValueError("embedded null character")
    # Typed as `Any`, because `ctypes` has `WinError` and `get_last_error` only on Windows.
    windows: Any = ctypes
    handle = _create_file()(path, _GENERIC_READ, _SHARE_ALL, None, _OPEN_EXISTING, _NORMAL, None)
    if handle == -1:
        code = windows.WinError(windows.get_last_error()).errno
        raise OSError(code, os.strerror(code), path)  # Use the same message as the built-in `open`.
    return int(import_module("msvcrt").open_osfhandle(handle, flags))


@cache
def _create_file() -> Any:
    function = vars(ctypes)["WinDLL"]("kernel32", use_last_error=True).CreateFileW
    function.argtypes = [LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE]
    function.restype = ctypes.c_ssize_t
    return function


def process_exists(pid: int) -> bool:
    """Tell whether a process is running. On Windows, `os.kill(pid, 0)` would send it Ctrl-C."""
    # `_winapi` is private, but stable, because `subprocess` is built on it.
    api = import_module("_winapi")
    try:
        handle = api.OpenProcess(api.SYNCHRONIZE, False, pid)
    except PermissionError:  # The process exists, but belongs to another user.
        return True
    except OSError:
        return False
    try:
        return bool(api.WaitForSingleObject(handle, 0) == api.WAIT_TIMEOUT)
    finally:
        api.CloseHandle(handle)


def replace(new: str, path: str, aside: str) -> None:
    """Replace the file `path` with the file `new`, even if a reader has `path` open.

    An open file is first renamed to the temporary name `aside`.
    """
    with suppress(PermissionError):
        return patiently(partial(os.replace, new, path), SECONDS_FOR_OUR_OWN)
    patiently(partial(_replace_in_two_steps, new, path, aside))
    with suppress(OSError):  # Deleting fails while a reader has the old file memory-mapped.
        os.unlink(aside)


def _replace_in_two_steps(new: str, path: str, aside: str) -> None:
    # `path` is missing if another writer is halfway through its own replacement.
    with suppress(FileNotFoundError):
        os.rename(path, aside)
    try:
        os.replace(new, path)
    except BaseException:
        with suppress(OSError):
            os.rename(aside, path)
        raise


def remove(path: str, aside: str) -> None:
    """Delete a file, renaming it first so that the name can be reused at once.

    That matters if the file is still open.
    """
    os.rename(path, aside)
    with suppress(OSError):  # Deleting fails while a reader has the file memory-mapped.
        os.unlink(aside)
