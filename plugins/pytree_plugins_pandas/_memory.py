"""The NumPy arrays within pandas' values: each is saved apart, and loaded without a copy."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import pytree_plugins as pt
import pytree_plugins_numpy

from ._attributes import view_of

_MOST_IMPLIED = 1 << 22


class Values(np.ndarray[Any, Any]):
    """An array that is saved with no regard to what it overlaps, and loaded as a plain one.

    Frames share memory until one of them is written to. If a file kept that overlap, the loaded
    frames would not know of it, and a write to one would change the others.
    """


def apart(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view of an array, which will be loaded into memory of its own."""
    _check_kind(array, "biufcmMSO")
    return array.view(np.ndarray if array.dtype.kind == "O" else Values)


def _check_kind(array: NDArray[Any], kinds: str) -> None:
    fits = array.dtype.kind in kinds and array.itemsize > 0
    pt.expect(array, fits, f"an array has the dtype {array.dtype}, which has no place here")
    pt.expect(array, array.ndim == 1, f"an array has {array.ndim} axes, where one is expected")


def vector(array: Any, kinds: str = "biufcmMSO") -> NDArray[Any]:
    """Check a loaded array: one axis, a dtype of these kinds, and bytes for each element."""
    if type(array) is Values:  # A template has supplied its own.
        array = np.array(array)
    pt.expect(array, type(array) is np.ndarray, "expected a NumPy array")
    _check_kind(array, kinds)
    pt.expect(array, array.flags.c_contiguous, "an array's elements repeat or have gaps")
    checked: NDArray[Any] = array if array.flags.aligned and array.flags.writeable else array.copy()
    return checked


def values_of(owner: Any) -> Any:
    """Return what a series or an index holds, as a new NumPy or pandas array."""
    if isinstance(owner.dtype, np.dtype) and owner.dtype.kind not in "mM":
        return apart(owner.to_numpy())
    return view_of(owner.array)


def checked_values(values: Any) -> Any:
    """Check what `values_of` returned, once it has been loaded."""
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    return vector(values)


def check_held(index: Any, uses: int = 0) -> None:
    """Refuse a vast index that takes no room, such as a range, before pandas spells it out."""
    fits = len(index) <= uses + _MOST_IMPLIED or len(index) <= 8 * index.nbytes
    pt.expect(index, fits, "an index has millions of labels that are implied but not stored")


def _to_array(values: Values) -> pt.Array | None:
    plain = np.asarray(values)
    array = pytree_plugins_numpy.to_array(plain)
    if array is None:
        return None
    return pt.Array(
        array.dtype,
        array.shape,
        lambda: np.ascontiguousarray(plain).view(np.uint8),
        itemsize=plain.itemsize,
        info=array.info,
        fields=array.fields,
    )


TYPES: list[pt.Declaration] = [
    pt.ArrayType(
        Values,
        serialized_type_name="pandas.values",
        framework="pandas",
        to_array=_to_array,
        from_array=pytree_plugins_numpy.from_array,
        cast=pytree_plugins_numpy.cast,
        fallback=True,
    )
]
