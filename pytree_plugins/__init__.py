"""Exact, safe and fast checkpoints for trees of Python objects, extended by plugins."""

from . import _binaries  # noqa: F401 (It must run before anything compiled is imported.)
from ._base.lazy_names import lazy_names as _lazy_names

__version__ = "0.3.0"

# `__init__.pyi` lists the names. Each is imported on first use, so a program pays only for those.
__getattr__, __dir__, __all__ = _lazy_names(__name__)
