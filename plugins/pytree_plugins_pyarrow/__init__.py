"""Arrow's tables, record batches, arrays, schemas and types."""

import pyarrow

import pytree_plugins as pt

pt.require_version(pyarrow, "19.0")  # Before the modules that rely on it.

from . import _values

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [*_values.TYPES]
"""The plugin's declarations."""
