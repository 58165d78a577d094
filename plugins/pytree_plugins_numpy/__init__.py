"""NumPy's arrays, scalars, dtypes and random generators."""

import numpy

import pytree_plugins as pt

pt.require_version(numpy, "1.26")  # Before the modules that rely on it.

from . import _arrays, _random, _scalars
from ._allowlist import ALLOWLIST
from ._arrays import cast, from_array, to_array

__all__ = ["TYPES", "cast", "from_array", "to_array"]

TYPES: list[pt.Declaration] = [*_arrays.TYPES, *_scalars.TYPES, *_random.TYPES, ALLOWLIST]
"""The plugin's declarations."""
