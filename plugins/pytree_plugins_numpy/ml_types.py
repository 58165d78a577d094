"""The scalars and dtypes of ml_dtypes. Arrays of them are the NumPy plugin's own."""

import ml_dtypes
import numpy as np

import pytree_plugins as pt

from ._scalars import dtype_type, scalar_type

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    declaration
    for name, cls in sorted(vars(ml_dtypes).items())
    if isinstance(cls, type) and issubclass(cls, np.generic) and name == cls.__name__
    for declaration in (
        scalar_type(cls, f"ml_dtypes.{name}"),
        dtype_type(type(np.dtype(cls)), f"ml_dtypes.dtypes.{name}"),
    )
]
"""The plugin's declarations."""
