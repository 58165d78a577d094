"""What differs between NumPy 1.26 and NumPy 2."""

from collections.abc import Callable
from typing import Any

import numpy as np

IS_NUMPY_1 = np.__version__.startswith("1.")

byte_bounds: Callable[[Any], tuple[int, int]] = (
    vars(np)["byte_bounds"] if IS_NUMPY_1 else np.lib.array_utils.byte_bounds
)


def is_string_dtype(dtype: Any) -> bool:
    """Tell whether this is NumPy 2's dtype for strings of any length."""
    return not IS_NUMPY_1 and isinstance(dtype, np.dtypes.StringDType)


def scalar_name(cls: type) -> str:
    """Return the name that a scalar class has in NumPy 2, and so in files."""
    return "bool" if cls is np.bool_ else cls.__name__
