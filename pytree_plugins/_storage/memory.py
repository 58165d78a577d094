"""Memory for array bytes."""

import errno
import mmap
from contextlib import suppress

_MAPPED_FROM = 64 << 10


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
