"""Keeps the saves to one target in the order in which they were asked for."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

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
        self._reset()
        if hasattr(os, "register_at_fork"):  # A child has none of its parent's writers.
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._turns: list[Turn] = []

    def _awaitable(self) -> list[Turn]:
        # A signal handler that saves has interrupted its own thread's snapshot, if there is one.
        return [turn for turn in self._turns if turn.snapshotter != threading.get_ident()]

    def join(self, target: object) -> Turn:
        """Get in line, once it has room."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._awaitable()) < MOST_PENDING)
            self._turns.append(turn := Turn(target))
        return turn

    def leave(self, turn: Turn) -> None:
        """Get out of line."""
        with self._changed:
            self._turns.remove(turn)
            self._changed.notify_all()

    def wait_for(self, target: object, until: Turn | None = None) -> None:
        """Wait for the saves to `target` that are in line now, or that are ahead of `until`."""
        with self._changed:
            turns = self._awaitable() if until is None else self._turns[: self._turns.index(until)]
            ahead = {turn for turn in turns if turn.target == target}
            self._changed.wait_for(lambda: ahead.isdisjoint(self._turns))

    @contextmanager
    def taking(self, turn: Turn) -> Iterator[None]:
        """Run a block when its turn has come, then get out of line."""
        try:
            turn.snapshotter = None
            self.wait_for(turn.target, turn)
            yield
        finally:
            self.leave(turn)


LINE = Line()
