"""Spare the cyclic garbage collector from searching a document while it is being parsed."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[None] = []


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector, if it runs, for a block that makes no cycles and runs no user's code.

    Allocations trigger it, so it would visit a large document's containers several times over.
    """
    if not gc.isenabled():
        yield
        return
    try:
        _pauses.append(None)
        gc.disable()
        yield
    finally:
        gc.enable()
        del _pauses[-1:]


def _resume_in_child() -> None:
    if _pauses:  # The thread that would have ended the pause does not exist here.
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
