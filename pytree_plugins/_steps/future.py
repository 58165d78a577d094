"""The future of a background save, whose failure never passes in silence."""

import logging
import threading
import traceback
import weakref
from concurrent.futures import Future

_GRACE_SECONDS = 5.0


class SaveFuture(Future[None]):
    """Logs its error unless someone asks for it within a few seconds, and before it is dropped.

    Attributes:
        unclaimed: The error, from the moment of the failure until someone asks for it.
    """

    def __init__(self, target: str) -> None:
        super().__init__()
        self._target = target
        self._error: BaseException | None = None
        self._report: weakref.finalize[..., SaveFuture] | None = None
        self.unclaimed: BaseException | None = None
        self.set_running_or_notify_cancel()

    def note_failure(self, error: BaseException, handled_before: BaseException | None) -> None:
        """Record an error, for `settle`. `handled_before` is the caller's own, if it had one."""
        text = "".join(traceback.format_exception(error))
        _swap_frames_for_text(error, handled_before)
        self._error = self.unclaimed = error
        # A finalizer runs once: when the future is collected, at exit, or when it is called.
        self._report = weakref.finalize(self, _log, self._target, text)
        timer = threading.Timer(_GRACE_SECONDS, self._report)
        timer.daemon = True
        try:
            if not threading.main_thread().is_alive():
                raise RuntimeError("finalizers may have had their turn at exit")
            timer.start()
        except RuntimeError:
            self._report()

    def settle(self) -> None:
        """End the future, and run its callbacks."""
        if self._error is None:
            self.set_result(None)
        else:
            self.set_exception(self._error)

    def claim(self) -> BaseException | None:
        """Return the error, unless someone has asked for it before. It is not logged after this."""
        error, self.unclaimed = self.unclaimed, None
        if self._report is not None:
            self._report.detach()
        return error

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


def _log(target: str, error: str) -> None:
    logging.getLogger("pytree_plugins").error(
        "the background save to %s failed, and nobody asked for its result:\n%s", target, error
    )
