"""Exact, safe and fast checkpoints for trees of Python objects, extended by plugins."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported on first use, so a program pays only for those.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
