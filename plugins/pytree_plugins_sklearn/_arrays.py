"""Check the arrays and integers that a file has for native code."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

import pytree_plugins as pt


def checked_array(array: Any, name: str, dtype: Any, shape: Sequence[int | None]) -> Any:
    """Return a contiguous array, if this one has the dtype and shape. `None` is any size."""
    fits = (
        type(array) is np.ndarray  # A masked array could hide an index from its check.
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(map(_is_size, shape, array.shape))
    )
    if not fits:  # The name of a dtype takes longer than all the checks.
        sizes = ", ".join("any" if size is None else str(size) for size in shape)
        pt.expect(array, False, f"its {name} must be a NumPy array of {np.dtype(dtype)}[{sizes}]")
    if array.flags.c_contiguous and array.flags.aligned:
        return array
    steps = zip(array.shape, array.strides, strict=True)
    span = array.itemsize + sum((size - 1) * abs(stride) for size, stride in steps)
    is_held = not array.size or array.nbytes <= span  # Or a few bytes could ask for a vast copy.
    return pt.expect(array, is_held, f"its {name} must not be broadcast").copy()


def _is_size(wanted: int | None, size: int) -> bool:
    return wanted is None or wanted == size


def checked_int(number: Any, name: str, lowest: int, highest: int) -> int:
    """Return an integer that lies between two others, or is one of them."""
    fits = type(number) is int and lowest <= number <= highest
    pt.expect(number, fits, f"its {name} must be an integer from {lowest} to {highest}")
    return int(number)


def any_of(values: Any) -> bool:
    """Do as `values.any()`, in a fifth of its time for the short arrays of a small tree."""
    return bool(np.count_nonzero(values))


def are_below(indices: Any, size: int) -> bool:
    """Tell whether each index is that of one of `size` items."""
    return not any_of((indices < 0) | (indices >= size))


@cache
def _fields_of(dtype: Any) -> list[tuple[str, Any]]:
    """List a dtype's fields. Each has NumPy's usual dtype of its size, whatever its C type."""
    return [(name, np.dtype(dtype[name].str)) for name in dtype.names]


def columns_of(nodes: Any) -> dict[str, Any]:
    """Split a tree's nodes by field, which leaves out the uninitialized bytes between fields."""
    return {name: nodes[name].astype(dtype) for name, dtype in _fields_of(nodes.dtype)}


def checked_columns(columns: Any, dtype: Any) -> dict[str, Any]:
    """Return such columns, if they are those of a dtype. There is at least a root."""
    are_known = pt.expect(columns, dict).keys() == set(dtype.names)
    pt.expect(columns, are_known, "its nodes have other fields than this scikit-learn's")
    first = dtype.names[0]
    count = len(checked_array(columns[first], first, dtype[first], [None]))
    pt.expect(count, count > 0, "it has no nodes")
    return {name: checked_array(columns[name], name, dtype[name], [count]) for name in dtype.names}


def joined(columns: dict[str, Any], dtype: Any) -> Any:
    """Join checked columns again."""
    nodes = np.zeros(len(columns[dtype.names[0]]), dtype)
    for name, column in columns.items():
        nodes[name] = column
    return nodes


def nodes_from(columns: Any, dtype: Any) -> Any:
    """Check columns from a file, and join them."""
    return joined(checked_columns(columns, dtype), dtype)
