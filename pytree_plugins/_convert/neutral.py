"""Trees loaded with no plugin at all: placeholders around lazy arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._base.array import Array
from .._base.errors import PytreeError
from .._base.placeholder import Placeholder
from .._load.reader import Reader
from .._storage.locations import Location
from .._trees.lazy import LazyArray, source_of
from .._trees.nodes import Walker
from .._trees.numbers import chunks, widened
from .._types.registry import Registry
from .contents import Contents


@contextmanager
def opened(source: Location, **options: Any) -> Iterator[Contents]:
    """Open a file, whichever plugins wrote it, without importing any, unless given a registry."""
    options.setdefault("registry", Registry(discover=False))
    with Reader(source, unknown="keep", **options) as file:
        yield Contents(file.load(lazy=True), file.metadata, is_neutral=True)


def lazy_array_in(leaf: Any) -> LazyArray | None:
    """Return the array that a leaf is, or the only one that it wraps, as an ONNX weight does."""
    arrays, seen = [], set()
    pending = [leaf] if isinstance(leaf, LazyArray | Placeholder) else []
    for value in pending:
        if id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, LazyArray):
                arrays.append(value)
            elif isinstance(value, Placeholder):
                pending.append(value.context)
            elif type(value) in (list, tuple):
                pending += value
    return arrays[0] if len(arrays) == 1 else None


def array_in(leaf: Any) -> Array | None:
    """Return that array as an `Array`, whose bytes have not been read."""
    if isinstance(leaf, Array):
        return leaf
    lazy = lazy_array_in(leaf)
    return None if lazy is None else source_of(lazy).array(Walker(None))


def largest_difference(left: Any, right: Any) -> str:
    """Return a remark on how far two arrays' numbers are apart; empty if that has no meaning."""
    arrays = [array for array in map(array_in, (left, right)) if array is not None]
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
                if exact:  # Floats would round large integers together.
                    gaps = np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64)
                else:
                    x, y = widened(x), widened(y)
                    gaps = np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.abs(x - y))
                largest = np.maximum(gaps.dtype.type(largest), gaps.max())
    except ImportError:
        return " (install NumPy to see by how much)"
    except (PytreeError, TypeError, ValueError):  # A dtype that NumPy lacks, or not of numbers.
        return ""
    return f"; largest difference {largest if exact else format(largest, '.6g')}"
