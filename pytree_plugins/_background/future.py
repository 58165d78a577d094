"""The future of a background save, whose failure never passes in silence."""

import logging
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress

from .pending import unseen_failures

_GRACE_SECONDS = 5.0


class SaveFuture(Future[None]):
    """A future that is listed in `unseen_failures` until someone asks for its error.

    The next save may be hours away, so an error that nobody asks for at once is also logged.
    """

    def __init__(self, target: object, name: str) -> None:
        super().__init__()
        self.target, self._name = target, name
        self._error: BaseException | None = None
        # Holds the error's text until it is logged. `list.pop` is atomic, so only one thread can
        # take the text and log it.
        self._unlogged: list[str] = []
        self.set_running_or_notify_cancel()

    def note_failure(self, error: BaseException, handled_before: BaseException | None) -> None:
        """Record why a background save failed, without yet marking its future as done.

        `settle` later sets the error on the future.

        `handled_before` is the exception that the caller was handling when it started the save, if
        any. That exception belongs to the caller, so its traceback is left alone.
        """
        self._unlogged.append("".join(traceback.format_exception(error)))
        _swap_frames_for_text(error, handled_before)
        self._error = error
        unseen_failures.append(self)
        timer = threading.Timer(_GRACE_SECONDS, self.log)
        timer.daemon = True
        # No timer can start while the interpreter exits. The exit hook logs the failure instead.
        with suppress(RuntimeError):
            timer.start()

    def settle(self) -> None:
        """Complete the future with its result or error.

        Completing the future runs its callbacks.
        """
        if self._error is None:
            self.set_result(None)
        else:
            self.set_exception(self._error)

    def claim(self) -> BaseException | None:
        """Return the background save's error the first time, and `None` on later calls.

        An error that has been claimed is not logged.
        """
        try:
            unseen_failures.remove(self)
        except ValueError:
            return None
        self._unlogged.clear()
        return self._error

    def log(self) -> None:
        """Log the background save's error, unless it was already logged or raised to the user."""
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
    """Replace each traceback in an exception chain with a plain-text note.

    A traceback's frames would keep the save's snapshot of the arrays in memory. The chain is
    followed only as far as `stop`, which is left unchanged.
    """
    chain = [error]
    for link in chain:
        if link.__traceback__ is not None:
            frames = "".join(traceback.format_tb(link.__traceback__))
            link.add_note(f"In the background save:\n{frames.rstrip()}")
            link.__traceback__ = None
        for earlier in (link.__cause__, link.__context__):
            if earlier is not None and earlier is not stop and earlier not in chain:
                chain.append(earlier)
