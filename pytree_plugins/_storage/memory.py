"""Memory for array bytes, and a second thread to fill it."""

import errno
import mmap
import threading
from collections.abc import Callable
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


def side_by_side(here: Callable[[], None], there: Callable[[], None]) -> None:
    """Run `here` on this thread and `there` on another, and wait for both.

    An executor would refuse work while the interpreter exits, which is when last saves happen.
    """
    failures: list[BaseException] = []

    def guarded() -> None:
        try:
            there()
        except BaseException as error:
            failures.append(error)

    thread = threading.Thread(target=guarded, name="pytree-plugins")
    try:
        thread.start()
    except RuntimeError:  # No threads are to be had, such as during exit.
        here()
        there()
        return
    try:
        here()
    finally:
        thread.join()
    if failures:
        raise failures.pop()
