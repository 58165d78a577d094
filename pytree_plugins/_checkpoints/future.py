"""The future of a background save, whose failure never passes in silence."""

import logging
import threading
import traceback
import weakref
from concurrent.futures import Future

_GRACE_SECONDS = 5.0


class SaveFuture(Future[None]):
    """Logs its error unless someone asks for it within a few seconds, and before it is dropped."""

    def __init__(self, target: str) -> None:
        super().__init__()
        self._target = target
        self._report: weakref.finalize[..., SaveFuture] | None = None
        self.set_running_or_notify_cancel()

    def fail(self, error: BaseException) -> None:
        """End with an error."""
        traceback.clear_frames(error.__traceback__)  # They hold the snapshot.
        text = "".join(traceback.format_exception(error))
        # A finalizer runs once: when the future is collected, at exit, or when it is called.
        self._report = weakref.finalize(self, _log, self._target, text)
        timer = threading.Timer(_GRACE_SECONDS, self._report)
        timer.daemon = True
        if threading.main_thread().is_alive():
            timer.start()
        else:
            self._report()
        self.set_exception(error)

    def result(self, timeout: float | None = None) -> None:
        """Wait for the save, and raise its error if it failed."""
        self.exception(timeout)
        super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Wait for the save, and return its error if it failed."""
        error = super().exception(timeout)
        if self._report is not None:
            self._report.detach()
        return error


def _log(target: str, error: str) -> None:
    logging.getLogger("pytree_plugins").error(
        "the background save to %s failed, and nobody asked for its result:\n%s", target, error
    )
