"""`SaveQueue`: the background saves to one target, in order, and the failures among them.

Ctrl-C can strike between any two bytecodes, so nothing here holds a lock: each change is one
operation on a list or a set, and whoever waits has a `SimpleQueue` of its own to be woken through.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING

from .._base.signals import deferring, interruptible

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .future import SaveFuture

MOST_PENDING = 2
"""How many snapshots may wait to be written. Each is as large as its tree's arrays."""


class PendingSave:
    """One background save, from before its snapshot until its file has been written.

    Attributes:
        target: Its queue's.
        snapshot_thread: The thread that is taking the snapshot; `None` once that is done.
        work: Holds the function that writes. Whoever pops it must also `_leave`: the writer's
            thread, or the caller's if it is interrupted first.
    """

    def __init__(self, target: object) -> None:
        self.target = target
        self.snapshot_thread: int | None = threading.get_ident()
        self.work: list[Callable[[], object] | None] = [None]


_holding_memory: list[PendingSave] = []  # In the order of their calls.
_writing: list[PendingSave] = []  # Those whose snapshots are done, in that order.
_waiters: set[SimpleQueue[None]] = set()
unseen_failures: list["SaveFuture"] = []
"""The failed saves whose errors nobody has been given."""


class SaveQueue:
    """Runs saves in the background, one after another, and lets no failure pass unseen.

    `save_async` is built on it, and so can a plugin's own background save be. A failure that nobody
    takes from its future, or from `raise_failure`, is logged and makes the exit status nonzero.

    Args:
        target: What the saves write to. Queues with equal targets are one queue.
    """

    def __init__(self, target: object) -> None:
        self._target = target

    @interruptible
    def submit(self, name: str, snapshot: Callable[[], Callable[[], object]]) -> "Future[None]":
        """Call `snapshot` now, and call the function that it returns in the background.

        While two snapshots are pending in the process, this waits first. An error of `snapshot` is
        raised here. `name` says what is being saved, for the log.
        """
        pending = PendingSave(self._target)
        try:
            _holding_memory.append(pending)
            # A signal handler cannot wait for the snapshot that it has interrupted.
            thread = threading.get_ident()
            ahead = {s for s in _ahead_of(pending, _holding_memory) if s.snapshot_thread != thread}
            _wait_until(lambda: len(ahead.intersection(_holding_memory[:])) < MOST_PENDING)
            pending.work[0] = snapshot()
            return _start(pending, name)
        except BaseException:
            with suppress(IndexError):
                pending.work.pop()
                _leave(pending)
            raise

    def finish(self) -> None:
        """Wait for the saves that have been submitted, then `raise_failure`."""
        self.wait()
        self.raise_failure()

    def wait(self) -> None:
        """Wait for the saves that have been submitted, whether they succeed or not."""
        _wait_for({pending for pending in _writing[:] if pending.target == self._target})

    def raise_failure(self) -> None:
        """Raise the error of a finished save, unless someone has been given it before."""
        own = (future for future in unseen_failures[:] if future.target == self._target)
        errors = [error for future in own if (error := future.claim()) is not None]
        for later in errors[1:]:
            errors[0].add_note(f"A later background save failed too: {later}")
        if errors:
            raise errors[0]


def wait_for_all() -> None:
    """Wait for the saves of every queue."""
    _wait_for(set(_writing[:]))


@deferring
def _start(pending: PendingSave, name: str) -> "SaveFuture":
    from . import lifetime  # Their imports are slow, and most programs never need them.
    from .future import SaveFuture

    future, handled_before = SaveFuture(pending.target, name), sys.exception()

    def write() -> None:
        try:
            work = pending.work.pop()
        except IndexError:
            return
        try:
            assert work is not None
            _wait_for({s for s in _ahead_of(pending, _writing) if s.target == pending.target})
            work()
        except BaseException as error:
            future.note_failure(error, handled_before)
        finally:
            del work  # Frees the snapshot before another may be taken.
            _leave(pending)
        future.settle()

    pending.snapshot_thread = None
    _writing.append(pending)
    lifetime.start(write)
    return future


def _ahead_of(pending: PendingSave, saves: list[PendingSave]) -> list[PendingSave]:
    saves = saves[:]
    return saves[: saves.index(pending)]


def _leave(pending: PendingSave) -> None:
    for saves in (_writing, _holding_memory):
        with suppress(ValueError):
            saves.remove(pending)
    for waiter in _waiters.copy():
        waiter.put(None)


def _wait_for(saves: set[PendingSave]) -> None:
    if saves:
        _wait_until(lambda: saves.isdisjoint(_writing[:]))


def _wait_until(condition: Callable[[], bool]) -> None:
    waiter: SimpleQueue[None] = SimpleQueue()
    try:
        _waiters.add(waiter)
        while not condition():
            waiter.get()
    finally:
        _waiters.discard(waiter)


if sys.platform != "win32":  # A child has none of its parent's writers, nor their failures.
    for inherited in (_holding_memory, _writing, unseen_failures):
        os.register_at_fork(after_in_child=inherited.clear)
