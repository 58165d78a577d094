"""Warnings that point at the user's line, however deep in the library they arise."""

import sys
import warnings
from types import FrameType

# `contextlib` lies between the user's `with` statement and a function such as `open_tree`.
_PASSED_OVER = ("pytree_plugins.", "contextlib")


def warn(message: str) -> None:
    """Issue a `UserWarning` that points at the user's line of code, outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_PASSED_OVER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
