"""SciPy's sparse arrays and matrices, in all formats."""

import scipy

import pytree_plugins as pt

pt.require_version(scipy, "1.13")  # Before the modules that rely on it.

from . import _sparse

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [*_sparse.TYPES]
"""The plugin's declarations."""
