"""Start the thread of a background save, and handle the interpreter's exit.

At exit the interpreter waits for unfinished saves, and its exit status is nonzero if a save has
failed unnoticed.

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
    """Run a save on a new thread, or on the calling thread if the interpreter is exiting."""

    def launch() -> None:
        try:
            threading.Thread(target=save, name="pytree-plugins-save", daemon=False).start()
        except RuntimeError:  # The system cannot start another thread, so save on this one.
            save()

    if _exiting:
        save()
        return _fail_exit_if_unseen()
    try:
        # A Ctrl-C inside `Thread.start` can leave the new thread stuck forever. So `launch` starts
        # it from a low-level thread, which takes one uninterruptible call to create.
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
    # A `multiprocessing` worker would report success, so exit here with a failure status.
    if _is_forked_worker():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(1)
    if not isinstance(sys.stderr, _FailingAtExit):
        sys.stderr = _FailingAtExit(sys.stderr)


def _is_forked_worker() -> bool:
    module = sys.modules.get("multiprocessing")
    return bool(module and module.parent_process() and module.get_start_method() != "spawn")


class _FailingAtExit:
    """Wraps `sys.stderr`, so that the process exits with status 120 after a failed save.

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
    # Saves to object stores need thread pools, which shut down before the interpreter joins its
    # threads and before `atexit` runs. Exit hooks run in reverse order, so import the pools' module
    # first: our hook then waits for the saves while the pools still work.
    import concurrent.futures.thread  # noqa: F401

    threading._register_atexit(_finish_saves)  # type: ignore[attr-defined]
except RuntimeError:  # The interpreter is already exiting, and accepts no more exit hooks.
    _exiting = True
