"""Start a background save's thread; have the interpreter wait for it, and fail if it has failed.

This holds every use of the private parts of `threading`.
"""

import _thread
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from .pending import unseen_failures, wait_for_all

_exiting = False


def start(save: Callable[[], None]) -> None:
    """Run a save on a new thread; or on this one, if nothing would wait for that."""

    def launch() -> None:
        try:
            threading.Thread(target=save, name="pytree-plugins-save", daemon=False).start()
        except RuntimeError:  # No thread is to be had.
            save()

    if _exiting:
        save()
        return _fail_exit_if_unseen()
    try:
        # Ctrl-C within `Thread.start` can leave the thread stuck for good. This call is one step.
        _thread.start_new_thread(launch, ())
    except RuntimeError:
        save()


def _finish_saves() -> None:
    global _exiting
    _exiting = True
    wait_for_all()
    _fail_exit_if_unseen()


def _fail_exit_if_unseen() -> None:
    if not unseen_failures:
        return
    for future in unseen_failures[:]:
        future.log()
    if _is_forked_worker():  # It ends with `os._exit` next, so there is no cleanup to cut short.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(1)
    if not isinstance(sys.stderr, _FailingAtExit):
        sys.stderr = _FailingAtExit(sys.stderr)


def _is_forked_worker() -> bool:
    module = sys.modules.get("multiprocessing")
    return bool(module and module.parent_process() and module.get_start_method() != "spawn")


class _FailingAtExit:
    """Stands for `sys.stderr`, to make the exit status 120.

    An exit handler cannot set the status, and `os._exit` would skip the program's other handlers
    and leave its files unflushed. But as `sys.exit` documents, a failure of the interpreter's last
    flush of a standard stream changes the status.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if sys.is_finalizing() and unseen_failures:
            raise OSError("a background save has failed")


try:
    # Object stores need executors, which shut down before the interpreter joins its threads and
    # before `atexit`. These hooks run in reverse, so theirs has to be registered first.
    import concurrent.futures.thread  # noqa: F401

    threading._register_atexit(_finish_saves)  # type: ignore[attr-defined]
except RuntimeError:  # Too late.
    _exiting = True
