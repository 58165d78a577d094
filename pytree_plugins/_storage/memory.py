"""Memory for array bytes."""

import errno
import mmap
import os
import sys
from contextlib import suppress

_MAPPED_FROM = 64 << 10
_MAP_FIXED = 0x10  # On Linux, macOS and the BSDs.


def allocate(size: int) -> memoryview:
    """Return writable, zeroed memory. Large memory costs nothing until it is touched."""
    if size < _MAPPED_FROM:
        return memoryview(bytearray(size))
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", errno.ENOMEM) != errno.ENOMEM:
            raise
        raise MemoryError(f"cannot allocate {size:,} bytes") from error
    # Page faults are most of the cost of a load, and huge pages need 512 times fewer.
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)


def map_file(descriptor: int, start: int, size: int) -> memoryview:
    """Map a part of a file copy-on-write, without holding a descriptor for each mapping."""
    if sys.version_info >= (3, 13):
        options = {"access": mmap.ACCESS_COPY, "offset": start, "trackfd": False}
        return memoryview(mmap.mmap(descriptor, size, **options))
    import ctypes

    # Python would keep a duplicate of the descriptor. So it maps no file, and owns the addresses,
    # and the file is then put in their place.
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    call = ctypes.CDLL(None, use_errno=True).mmap
    call.restype = ctypes.c_void_p
    call.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
    if call(address, size, access, flags, descriptor, start) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return memoryview(memory)
