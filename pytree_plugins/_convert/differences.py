"""How far apart two arrays are, for the `diff` command."""

from typing import Any

from .._base.array import Array
from .._base.errors import PytreeError
from .._trees.lazy import LazyArray, source_of
from .._trees.nodes import Walker
from .._trees.numbers import chunks, widened
from .._types.registry import Registry
from .flattening import array_in


def _unread(leaf: Any) -> Array | None:
    """Return `leaf` as an `Array` without reading any array data.

    The result is `None` if `leaf` is not a dense array.
    """
    if isinstance(leaf, Array):
        return leaf
    lazy = array_in(leaf, Walker(Registry(discover=False)))
    return source_of(lazy).array(Walker(None)) if type(lazy) is LazyArray else None


def largest_difference(left: Any, right: Any) -> str:
    """Format the largest difference between two numeric arrays, to append to a message.

    The result is empty unless both arrays are numeric and have the same shape.
    """
    arrays = [array for array in map(_unread, (left, right)) if array is not None]
    if len(arrays) < 2 or arrays[0].shape != arrays[1].shape or not arrays[0].nbytes:
        return ""
    try:
        import numpy as np

        largest: Any = 0
        with np.errstate(all="ignore"):
            for x, y in chunks(*arrays):
                kinds = {x.dtype.kind, y.dtype.kind}
                if kinds & set("SUmM") or x.dtype.names or y.dtype.names:
                    return ""
                exact = kinds <= set("iu") and x.dtype == y.dtype
                # Subtract integers exactly, because converting to floats could make large ones
                # equal.
                if exact:
                    gaps = np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64)
                else:
                    x, y = widened(x), widened(y)
                    gaps = np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.abs(x - y))
                largest = np.maximum(gaps.dtype.type(largest), gaps.max())
    except ImportError:
        return " (install NumPy to see by how much)"
    # The arrays have a dtype that NumPy lacks, or that is not numeric.
    except (PytreeError, TypeError, ValueError):
        return ""
    return f"; largest difference {largest if exact else format(largest, '.6g')}"
