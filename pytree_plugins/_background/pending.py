"""The background saves of this process that have not finished, and how to wait for them.

Ctrl-C can strike between any two bytecodes, so nothing here holds a lock: each change is one
operation on a list or a set, and each waiting thread is woken through a `SimpleQueue` of its own.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Protocol

MOST_PENDING = 2
"""How many snapshots may wait to be written. Each is as large as its tree's arrays."""


class Failure(Protocol):
    """A background save that has failed. `SaveFuture` implements this, and is slow to import."""

    target: object

    def claim(self) -> BaseException | None:
        """Return the background save's error the first time, and `None` on later calls."""

    def log(self) -> None:
        """Log the background save's error, unless it was already logged or raised to the user."""


class PendingSave:
    """One background save, from before its snapshot until its file has been written.

    Attributes:
        target: What the save writes to. Saves with equal targets run in order.
        thread: The thread that is working on the save: first the caller's, which takes the
            snapshot, and then the writer's. It is `None` between the two.
        work: Holds the function that writes. Whoever pops that function must also call `leave`:
            the writer's thread, or the caller's if it is interrupted first.
    """

    def __init__(self, target: object) -> None:
        self.target = target
        self.thread: int | None = threading.get_ident()
        self.work: list[Callable[[], object] | None] = [None]

    def wait_for_memory(self) -> None:
        """Wait until fewer than `MOST_PENDING` earlier saves hold a copy of their arrays."""
        _holding_memory.append(self)
        # Saves on this same thread are not counted: a signal handler that waited for the save that
        # it has interrupted would hang.
        ahead = {save for save in self._ahead_in(_holding_memory) if save.thread != self.thread}
        _wait_until(lambda: len(ahead.intersection(_holding_memory[:])) < MOST_PENDING)

    def join_writers(self) -> None:
        """Add this background save to the list of saves that other code can wait for.

        This is called once the save has copied its tree.
        """
        self.thread = None
        _writing.append(self)

    def wait_for_turn(self) -> None:
        """On the writer's thread, wait for the earlier saves to the same target."""
        self.thread = threading.get_ident()
        _wait_for({save for save in self._ahead_in(_writing) if save.target == self.target})

    def leave(self) -> None:
        """End this save, whether it succeeded or not, and wake the threads that wait."""
        for saves in (_writing, _holding_memory):
            with suppress(ValueError):
                saves.remove(self)
        for waiter in _waiters.copy():
            waiter.put(None)

    def _ahead_in(self, saves: list["PendingSave"]) -> list["PendingSave"]:
        saves = saves[:]
        return saves[: saves.index(self)]


# Saves that hold a snapshot or are about to take one, in the order in which they were called.
_holding_memory: list[PendingSave] = []
# Saves whose snapshots are complete, in the order in which the snapshots were completed.
_writing: list[PendingSave] = []
_waiters: set[SimpleQueue[None]] = set()
unseen_failures: list[Failure] = []
"""The failed saves whose errors nobody has been given."""


def wait_for_target(target: object) -> None:
    """Wait for the background saves that are writing to one file or directory."""
    saves = {save for save in _writing[:] if save.target == target}
    # Do not wait if this call comes from a `progress=` callback, since the save would then wait for
    # itself.
    if all(save.thread != threading.get_ident() for save in saves):
        _wait_for(saves)


def wait_for_all() -> None:
    """Wait for all background saves that are writing, to any file or directory."""
    _wait_for(set(_writing[:]))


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


# A forked child has none of its parent's writer threads, so it forgets their saves and failures.
if sys.platform != "win32":
    for inherited in (_holding_memory, _writing, unseen_failures):
        os.register_at_fork(after_in_child=inherited.clear)
