"""Warnings that point at the user's line."""

import sys
import warnings
from types import FrameType

_LIBRARIES = ("pytree_plugins", "torch.")


def warn(message: str) -> None:
    """Warn from the first caller outside the libraries, so that Python shows it once."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
