"""The future of a background save, whose failure never passes in silence."""

import logging
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress

from .pending import unseen_failures

_GRACE_SECONDS = 5.0


class SaveFuture(Future[None]):
    """Stays among the `unseen_failures` from its failure until someone asks for its error.

    The next save may be hours away, so an error that nobody asks for at once is also logged.
    """

    def __init__(self, target: object, name: str) -> None:
        super().__init__()
        self.target, self._name = target, name
        self._error: BaseException | None = None
        self._unlogged: list[str] = []  # A list, as `pop` lets only one thread have the text.
        self.set_running_or_notify_cancel()

    def note_failure(self, error: BaseException, handled_before: BaseException | None) -> None:
        """Record an error, for `settle`. `handled_before` is the caller's own, if it had one."""
        self._unlogged.append("".join(traceback.format_exception(error)))
        _swap_frames_for_text(error, handled_before)
        self._error = error
        unseen_failures.append(self)
        timer = threading.Timer(_GRACE_SECONDS, self.log)
        timer.daemon = True
        with suppress(RuntimeError):  # The interpreter is exiting, and the failure is logged then.
            timer.start()

    def settle(self) -> None:
        """End the future, and run its callbacks."""
        if self._error is None:
            self.set_result(None)
        else:
            self.set_exception(self._error)

    def claim(self) -> BaseException | None:
        """Return the error, unless someone has asked for it before. It is not logged after this."""
        try:
            unseen_failures.remove(self)
        except ValueError:
            return None
        self._unlogged.clear()
        return self._error

    def log(self) -> None:
        """Log the error, unless it has been logged or claimed."""
        with suppress(IndexError):
            logging.getLogger("pytree_plugins").error(
                "the background save to %s failed, and nobody asked for its result:\n%s",
                self._name,
                self._unlogged.pop(),
            )

    def result(self, timeout: float | None = None) -> None:
        """Wait for the save, and raise its error if it failed."""
        self.exception(timeout)
        super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the save, and return its error if it failed."""
        error = super().exception(timeout)
        self.claim()
        return error


def _swap_frames_for_text(error: BaseException, stop: BaseException | None) -> None:
    """Drop the tracebacks of an error and its causes, as their frames hold the snapshot."""
    chain = [error]
    for link in chain:
        if link.__traceback__ is not None:
            frames = "".join(traceback.format_tb(link.__traceback__))
            link.add_note(f"In the background save:\n{frames.rstrip()}")
            link.__traceback__ = None
        for earlier in (link.__cause__, link.__context__):
            if earlier is not None and earlier is not stop and earlier not in chain:
                chain.append(earlier)
