"""Threads for copying, hashing, compressing and reading.

`ThreadPoolExecutor` is not used, because it refuses work while the interpreter exits, and a
program's last save may run then.
"""

import _thread
import os
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

Work = TypeVar("Work")
Result = TypeVar("Result")

_STOP = object()


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Helper(Generic[Work, Result]):
    """A worker thread that calls `work` on each job in order. Use it in a `with` block.

    With `threaded=False`, or if no thread can be started, `take` does the work itself.
    """

    def __init__(self, work: Callable[[Work], Result], *, threaded: bool = True) -> None:
        self._work, self._threaded = work, threaded
        self._jobs: SimpleQueue[Any] = SimpleQueue()
        self._outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self.pending = 0

    def __enter__(self) -> Self:
        if self._threaded:
            # Ctrl-C can skip `__exit__`. So when this object is freed, the weak reference posts
            # itself to the queue, which stops the thread.
            freed = weakref.ref(self, self._jobs.put)
            try:
                # `Thread.start` waits on a condition, and Ctrl-C within that wait can hang it.
                _thread.start_new_thread(_serve, (self._work, self._jobs, self._outcomes, freed))
            except RuntimeError:
                self._threaded = False
        return self

    def __exit__(self, *exception: object) -> None:
        self._jobs.put(_STOP)
        while self._threaded and self._outcomes.get()[0] is not _STOP:
            # Wait for the thread, which may be using memory or a file that the caller is about to
            # free.
            pass

    @property
    def has_result(self) -> bool:
        """Whether a finished job's result is waiting, so that `take` would not block."""
        return not self._outcomes.empty()

    def give(self, job: Work) -> None:
        """Queue a job for the worker thread. `take` returns the results in the same order."""
        self._jobs.put(job)
        self.pending += 1

    def take(self) -> Result:
        """Wait for the oldest job, and return its result or raise its error."""
        self.pending -= 1
        if not self._threaded:
            return self._work(self._jobs.get())
        result, error = self._outcomes.get()
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]


def _serve(
    work: Callable[[Any], Any], jobs: SimpleQueue[Any], outcomes: SimpleQueue[Any], freed: object
) -> None:
    while (job := jobs.get()) is not _STOP and job is not freed:
        try:
            outcomes.put((work(job), None))
        except BaseException as error:
            outcomes.put((None, error))
    outcomes.put((_STOP, None))
