"""Exact, safe and fast checkpoints for trees of Python objects, extended by plugins."""

import lazy_loader

from . import _binaries  # noqa: F401 (It must run before anything compiled is imported.)
from ._base.signals import deferring

# `__init__.pyi` lists the names. Each is imported on first use, so a program pays only for those.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = deferring(_import_name)  # A signal handler must not find a module half imported.
