"""Keeps the saves to one target in the order in which they were asked for.

Ctrl-C can strike between any two steps, so nothing here holds a lock: each change is one operation
on a list or a set, and whoever waits has a queue of its own.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

MOST_PENDING = 2
"""How many snapshots may wait to be written. Each is as large as its tree's arrays."""


class Turn:
    """A background save's place in line."""

    def __init__(self, target: object) -> None:
        self.target = target
        self.snapshotter: int | None = threading.get_ident()  # Until a writer takes over.


class Line:
    """The background saves that have not finished, oldest first."""

    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._waiting: set[SimpleQueue[None]] = set()
        if hasattr(os, "register_at_fork"):  # A child has none of its parent's writers.
            os.register_at_fork(after_in_child=self._turns.clear)

    def join(self, turn: Turn) -> None:
        """Get in line, and wait until there is room for another snapshot."""
        self._turns.append(turn)
        ahead = _awaitable(self._ahead_of(turn))
        self._wait_until(lambda: len(ahead.intersection(self._turns[:])) < MOST_PENDING)

    def leave(self, turn: Turn) -> None:
        """Get out of line, if still in it."""
        with suppress(ValueError):
            self._turns.remove(turn)
        for queue in self._waiting.copy():
            queue.put(None)

    def wait_for_turn(self, turn: Turn) -> None:
        """Wait for the saves to the same target that are ahead."""
        self._wait_out({other for other in self._ahead_of(turn) if other.target == turn.target})

    def wait_for(self, target: object) -> None:
        """Wait for the saves to `target` that are in line now."""
        self._wait_out({turn for turn in _awaitable(self._turns[:]) if turn.target == target})

    def wait_for_all(self) -> None:
        """Wait for all the saves that are in line now."""
        self._wait_out(_awaitable(self._turns[:]))

    def _ahead_of(self, turn: Turn) -> list[Turn]:
        turns = self._turns[:]
        return turns[: turns.index(turn)]

    def _wait_out(self, turns: set[Turn]) -> None:
        self._wait_until(lambda: turns.isdisjoint(self._turns[:]))

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        queue: SimpleQueue[None] = SimpleQueue()
        try:
            self._waiting.add(queue)
            while not condition():
                queue.get()
        finally:
            self._waiting.discard(queue)


def _awaitable(turns: list[Turn]) -> set[Turn]:
    # A signal handler that saves has interrupted its own thread's snapshot, if there is one.
    return {turn for turn in turns if turn.snapshotter != threading.get_ident()}


LINE = Line()
