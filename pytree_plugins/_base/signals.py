"""Make saves and loads safe for a program's own signal handlers, such as one for preemption.

Python runs a handler on the main thread, between any two bytecodes. That causes two problems:

- An exception that the handler raises can land in an `except Exception`, ours or a library's, and
  be swallowed or reported as a fault of the tree.
- A handler that saves can find a module half imported, or a directory half changed.

So for the length of a call, each handler that the program has installed is wrapped. Python's own
handler for Ctrl-C is left alone: it runs no code, and `KeyboardInterrupt` is no `Exception`.
"""

import _signal  # type: ignore[import-not-found]
import os
import sys
import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# `signal.getsignal` converts each answer to an enum, which would double the time of a small save.
_SIGNALS = sorted(_signal.valid_signals())
_SIGACTION_BYTES = 512  # A buffer of this size holds a `struct sigaction` on any system.


class _Interrupt(BaseException):
    """Carries a signal handler's exception out of a library call, past every `except Exception`."""


class _Call:
    """The outermost call into the library on the main thread.

    Attributes:
        error: The exception that a signal handler has raised during the call.
        postponed: The handlers that wait for a `deferring` function to end; `None` outside one.
    """

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.postponed: list[Callable[[], object]] | None = None

    def handle(self, handler: Callable[..., object], number: int, frame: Any) -> None:
        # The save or load that wrapped this handler has returned, so just call the program's
        # handler.
        if _current is not self:
            handler(number, frame)
        elif self.postponed is not None:
            self.postponed.append(partial(self.handle, handler, number, frame))
        else:
            try:
                handler(number, frame)
            # The handler was itself interrupted by a second signal, whose exception is already
            # recorded.
            except _Interrupt:
                raise
            except BaseException as error:
                self.error = error
                raise _Interrupt from None


_current: _Call | None = None


def interruptible(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that an exception from a signal handler reaches its caller as is."""

    @wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> T:
        if _current is None and _is_main_thread() and (handlers := _programs_handlers()):
            return _with_wrapped(handlers, partial(function, *arguments, **options))
        return function(*arguments, **options)

    return wrapper


def deferring(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that the program's signal handlers wait until it has returned.

    Use this where a handler that saves must not enter the function a second time.

    An exception from a handler reaches the function's caller unchanged, as with `interruptible`.
    """

    @wraps(function)
    def wrapper(*arguments: P.args, **options: P.kwargs) -> T:
        call = _current
        if call is None or call.postponed is not None or not _is_main_thread():
            return function(*arguments, **options)
        postponed: list[Callable[[], object]] = []
        try:
            call.postponed = postponed
            return function(*arguments, **options)
        finally:
            call.postponed = None
            for handler in postponed:
                handler()

    return interruptible(wrapper)


def holding_back_ctrl_c(function: Callable[[], object]) -> None:
    """Call a short function that must not stop halfway. A Ctrl-C during it is raised afterwards."""
    usual = _signal.default_int_handler
    if not _is_main_thread() or _signal.getsignal(_signal.SIGINT) is not usual:
        function()
        return
    pressed: list[object] = []
    try:
        _set_python_handler(_signal.SIGINT, lambda number, frame: pressed.append(number))
        function()
    finally:
        _set_python_handler(_signal.SIGINT, usual)
        if pressed:
            raise KeyboardInterrupt


def check_signals() -> None:
    """Let pending signal handlers, and other threads, run. A long compiled loop must call this.

    The interpreter does that whenever it enters a function, so this module is never compiled.
    """


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _programs_handlers() -> dict[int, Any]:
    handlers = list(map(_signal.getsignal, _SIGNALS))
    if sum(map(callable, handlers)) == handlers.count(_signal.default_int_handler):
        return {}
    return {
        number: handler
        for number, handler in zip(_SIGNALS, handlers, strict=True)
        if callable(handler) and handler is not _signal.default_int_handler
    }


def _with_wrapped(handlers: dict[int, Any], function: Callable[[], T]) -> T:
    global _current
    call = _Call()
    late: list[Callable[[], object]] = []
    wrappers = {number: partial(call.handle, handler) for number, handler in handlers.items()}
    try:
        try:
            _current = call
            for number, wrapper in wrappers.items():
                _set_python_handler(number, wrapper)
            result = function()
        finally:
            # Postpone handlers while they are unwrapped: one that raised now would leave a wrapper
            # installed.
            call.postponed = late
            try:
                for number, wrapper in wrappers.items():
                    # If the wrapper is gone, a handler has installed a new handler, which must
                    # stay.
                    if _signal.getsignal(number) is wrapper:
                        _set_python_handler(number, handlers[number])
            finally:
                _current = None
            for postponed in late:
                postponed()
    except BaseException:
        if call.error is None:
            raise
    # Re-raise a signal handler's exception, even if a finalizer or a bare `except` swallowed it.
    if call.error is not None:
        raise call.error
    return result


def _set_python_handler(number: int, handler: Callable[..., object]) -> None:
    """Call `signal.signal`, but keep the OS's signal flags and any handler that C code has set."""
    if sys.platform == "win32":
        _signal.signal(number, handler)
        return
    # Imported late, because it is slow to import and most programs install no handler.
    import ctypes

    sigaction = ctypes.pythonapi.sigaction
    saved = ctypes.create_string_buffer(_SIGACTION_BYTES)
    sigaction(number, None, saved)
    try:
        _signal.signal(number, handler)
    finally:
        sigaction(number, saved, None)


def _forget_call() -> None:
    global _current
    _current = None


# If another thread forks during a library call, the child never finishes that call.
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_call)
