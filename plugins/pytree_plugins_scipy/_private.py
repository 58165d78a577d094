"""All that the plugin knows of SciPy's private attributes.

The constructors narrow index dtypes and refuse some dtypes of data, and `resize` allocates by the
shape. So a load makes the smallest value of a class, and then puts the checked parts in place.
"""

from typing import Any

CACHES = frozenset({"_has_sorted_indices", "_has_canonical_format"})
"""What SciPy works out again when it is absent. Native code relies on it, so no file may say."""

PARSER_SOURCE = "_parse_arg_template"
"""The attribute of a distribution whose text its `__setstate__` passes to `exec`."""


def set_shape(value: Any, shape: tuple[int, ...]) -> None:
    """Change the shape, and nothing else."""
    value._shape = shape


def set_entries(dok: Any, entries: dict[Any, Any]) -> None:
    """Fill a DOK. Assigning would drop explicit zeros, and `update` raises before SciPy 1.17."""
    dok._dict = entries
