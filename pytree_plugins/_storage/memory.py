"""Allocate memory for arrays' bytes, and map files into memory."""

import errno
import mmap
import os
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any

_MAPPED_FROM = 64 << 10
_HUGE_PAGE_BYTES = 2 << 20
# A huge page that takes longer than this to arrive is slower than its 512 small pages would be.
_SECONDS_FOR_SMALL_PAGES = 0.001
_SECONDS_BETWEEN_TRIALS = 0.05
# A private mapping keeps a forked child's writes from its parent. Windows has no fork, and would
# count such memory twice.
_PRIVATE = mmap.ACCESS_WRITE if sys.platform == "win32" else mmap.ACCESS_COPY
# Windows' error codes for running out of memory, of resources, or of paging file.
_WINDOWS_OUT_OF_MEMORY = (8, 14, 1450, 1455)
_MAP_FIXED = 0x10  # This flag has the same value on Linux, macOS and the BSDs.
# Without this, Linux reserves memory for a copy of every page, and so refuses a very large file.
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0
# Added in Linux 5.14. An older kernel returns an error for it, which is harmless.
_MADV_POPULATE_WRITE = 23


def allocate(size: int) -> memoryview:
    """Return writable, zeroed memory. A large allocation uses no RAM until it is written."""
    if size < _MAPPED_FROM:
        return memoryview(bytearray(size))
    try:
        memory = mmap.mmap(-1, size, access=_PRIVATE)
    except (OSError, OverflowError) as error:
        _raise_if_out_of_memory(error, size)
        raise
    if size >= 2 * _HUGE_PAGE_BYTES:
        with suppress(AttributeError, OSError):  # Only Linux has `MADV_HUGEPAGE`.
            _HUGE_PAGES.ask_for(memory)
    return memoryview(memory)


def populate(part: memoryview) -> None:
    """Ask Linux to fault in the pages of `part` at once, just before `part` is filled.

    One call costs less than a fault for each page.
    """
    if sys.platform == "linux" and isinstance(part.obj, mmap.mmap) and len(part) >= _MAPPED_FROM:
        import ctypes

        address, madvise = ctypes.addressof(ctypes.c_char.from_buffer(part)), _madvise()
        lead, started = address % mmap.PAGESIZE, time.monotonic()
        madvise(address - lead, lead + len(part), _MADV_POPULATE_WRITE)
        _HUGE_PAGES.note_time(part.obj, started)


@cache
def _madvise() -> Any:
    """Return libc's `madvise`, which releases the GIL, unlike the method `mmap.madvise`."""
    import ctypes

    call = ctypes.CDLL(None).madvise
    call.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return call


def _raise_if_out_of_memory(error: Exception, size: int) -> None:
    is_windows_code = getattr(error, "winerror", None) in _WINDOWS_OUT_OF_MEMORY
    if is_windows_code or getattr(error, "errno", errno.ENOMEM) == errno.ENOMEM:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error


class _HugePages:
    """Asks Linux for huge pages, for as long as they arrive quickly.

    Page faults are most of the cost of filling new memory, and huge pages need 512 times fewer.
    Without them, the pause in `save_async` is five times as long. But one huge page can take far
    longer than all its small pages, if the kernel must compact memory first, or a virtual machine
    must fetch the memory back from its host. Always asking for them made a process's first load
    three to five times slower. So each request is timed, and a slow one ends their use for a while.
    """

    def __init__(self) -> None:
        self._slow_until = 0.0

    def ask_for(self, memory: mmap.mmap) -> None:
        """Ask Linux to back new memory with huge pages, unless they have been slow lately."""
        if (started := time.monotonic()) < self._slow_until:
            return
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[_HUGE_PAGE_BYTES] = 0
        self.note_time(memory, started)

    def note_time(self, memory: mmap.mmap, started: float) -> None:
        """Stop using huge pages for a while if a huge page was too slow to allocate.

        `started` is the time at which that page of `memory` was requested.
        """
        if started >= self._slow_until and time.monotonic() - started > _SECONDS_FOR_SMALL_PAGES:
            self._slow_until = started + _SECONDS_BETWEEN_TRIALS
            with suppress(AttributeError, OSError):
                memory.madvise(mmap.MADV_NOHUGEPAGE)


_HUGE_PAGES = _HugePages()


def map_file(descriptor: int, start: int, size: int) -> memoryview:
    """Map a part of a file copy-on-write, without holding a descriptor for each mapping."""
    if sys.platform == "win32":
        try:
            return memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY, offset=start))
        # Windows reserves memory for a whole copy-on-write mapping, so this may run out of memory.
        except OSError as error:
            _raise_if_out_of_memory(error, size)
            raise
    flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", _MAP_NORESERVE)
    if sys.version_info >= (3, 13):
        return memoryview(mmap.mmap(descriptor, size, flags, offset=start, trackfd=False))
    import ctypes

    # Before 3.13, Python's `mmap` keeps a duplicate of the descriptor. So make an anonymous
    # mapping, and then map the file over it with libc.
    memory = mmap.mmap(-1, size + _HUGE_PAGE_BYTES, flags)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    # Align the address with the file offset, so that each huge page of the file takes a single page
    # fault.
    skipped = (start - address) % _HUGE_PAGE_BYTES
    address += skipped
    call = ctypes.CDLL(None, use_errno=True).mmap
    call.restype = ctypes.c_void_p
    call.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    access = mmap.PROT_READ | mmap.PROT_WRITE
    if call(address, size, access, flags | _MAP_FIXED, descriptor, start) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return memoryview(memory)[skipped : skipped + size]
