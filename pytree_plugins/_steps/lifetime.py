"""Start a background save's thread, and have the interpreter wait for it.

This holds every use of the private parts of `threading`.
"""

import _thread
import threading
from collections.abc import Callable

from .._save.turns import LINE

_exiting = False


def start(save: Callable[[], None]) -> None:
    """Run a save on a new thread; or on this one, if nothing would wait for that."""

    def launch() -> None:
        try:
            threading.Thread(target=save, name="pytree-plugins-save", daemon=False).start()
        except RuntimeError:  # No thread is to be had.
            save()

    if _exiting:
        return save()
    try:
        # Ctrl-C within `Thread.start` can leave the thread stuck for good. This call is one step.
        _thread.start_new_thread(launch, ())
    except RuntimeError:
        save()


def _finish_saves() -> None:
    global _exiting
    _exiting = True
    LINE.wait_for_all()


try:
    # Object stores need executors, which shut down before the interpreter joins its threads and
    # before `atexit`. These hooks run in reverse, so theirs has to be registered first.
    import concurrent.futures.thread  # noqa: F401

    threading._register_atexit(_finish_saves)  # type: ignore[attr-defined]
except RuntimeError:  # Too late.
    _exiting = True
