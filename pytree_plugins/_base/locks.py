"""Locks and cached properties that cannot hang a forked child or a signal handler.

A child inherits each lock as it was, but not the thread that held it. And a signal handler runs on
a thread that may itself hold the lock.
"""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Lock:
    """A reentrant lock, which is free in a forked child."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _LOCKS.add(self)

    @property
    def held(self) -> "threading.RLock":
        """The underlying `RLock`, for a `with` statement.

        `RLock` is written in C, so a Ctrl-C cannot strike between acquiring it and entering the
        block.
        """
        return self._lock


_LOCKS: "weakref.WeakSet[Lock]" = weakref.WeakSet()


def _renew_locks() -> None:
    for lock in _LOCKS:
        lock._lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)


class cached_property(Generic[T]):
    """A `functools.cached_property` without the lock that Python 3.11 shares among instances."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
