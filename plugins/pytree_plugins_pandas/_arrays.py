"""The extension arrays of pandas, but for those of dates and durations."""

import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import pytree_plugins as pt

from ._declaring import leaf, refusal
from ._internals import make_sparse, sparse_positions
from ._memory import apart, check_held, vector

_MASKED_KINDS = {
    pd.arrays.IntegerArray: "iu",
    pd.arrays.FloatingArray: "f",
    pd.arrays.BooleanArray: "b",
}


def _encode_masked(array: Any) -> tuple[Any, ...]:
    dtype = array.dtype.numpy_dtype
    return apart(array.to_numpy(dtype, na_value=dtype.type(0))), apart(array.isna())


def _decode_masked(cls: type, payload: Any) -> Any:
    values, mask = pt.expect(payload, tuple[object, object])
    values, mask = vector(values, _MASKED_KINDS[cls]), vector(mask, "b")
    fits = len(values) == len(mask) and values.dtype.isnative
    return cls(values, pt.expect(mask, fits, "a mask does not fit its values"))


def _checked_codes(codes: Any, dtype: Any) -> Any:
    count = len(pt.expect(dtype.categories, pd.Index))
    fits = not len(codes) or -1 <= codes.min() <= codes.max() < count
    return pt.expect(codes, bool(fits), "a code lies outside its categories")


def _encode_categorical(array: Any) -> tuple[Any, ...]:
    return apart(_checked_codes(array.codes, array.dtype)), copy.copy(array.dtype)


def _decode_categorical(payload: Any) -> Any:
    codes, dtype = pt.expect(payload, tuple[object, pd.CategoricalDtype])
    return pd.Categorical.from_codes(_checked_codes(vector(codes, "i"), dtype), dtype=dtype)


def _encode_intervals(array: Any) -> tuple[Any, ...]:
    return array.left.view(), array.right.view(), array.closed


def _decode_intervals(payload: Any) -> Any:
    left, right, closed = pt.expect(payload, tuple[pd.Index, pd.Index, str])
    check_held(left)
    check_held(right)
    return pd.arrays.IntervalArray.from_arrays(left, right, closed)


def _encode_strings(array: Any) -> tuple[Any, ...]:
    strings = array.to_numpy(object, na_value=None).tolist()
    return strings, copy.copy(array.dtype)


def _decode_strings(payload: Any) -> Any:
    strings, dtype = pt.expect(payload, tuple[object, pd.StringDtype])
    fits = all(issubclass(cls, str | None) for cls in set(map(type, pt.expect(strings, list))))
    pt.expect(strings, fits, "an array of strings holds something else")
    return pd.array(np.array(strings, object), dtype, copy=False)


def _chunks_of(array: Any) -> Any:
    import pyarrow  # pandas works without it.

    chunks = array.__arrow_array__()
    return pyarrow.chunked_array(chunks.chunks, chunks.type)  # A new one, which no column shares.


def _checked_chunks(chunks: Any) -> Any:
    import pyarrow

    return pt.expect(chunks, pyarrow.ChunkedArray)


def _decode_arrow_strings(payload: Any) -> Any:
    chunks, dtype = pt.expect(payload, tuple[object, pd.StringDtype])
    fits = str(_checked_chunks(chunks).type) in ("string", "large_string")
    pt.expect(chunks, fits and dtype.storage == "pyarrow", "these are not Arrow's strings")
    if dtype.na_value is pd.NA:
        return pd.arrays.ArrowStringArray(chunks)
    return pd.arrays.ArrowStringArray(chunks, dtype=dtype)  # pandas 2.2 has no such argument.


def _check_sparse(values: Any, positions: Any, length: int, kind: str, dtype: Any) -> None:
    fits = kind in ("integer", "block") and 0 <= length < 2**31
    pt.expect(kind, fits, "a sparse array's kind or length is out of range")
    fits = len(values) == len(positions) and values.dtype == dtype.subtype
    pt.expect(values, fits, "a sparse array's values do not fit its positions or its dtype")
    bounded = np.concatenate([[-1], positions, [length]])  # Native code follows them unchecked.
    fits = bool((bounded[:-1] < bounded[1:]).all())
    pt.expect(positions, fits, "a sparse array's positions are out of order, or out of range")


def _encode_sparse(array: Any) -> tuple[Any, ...]:
    values, positions = array.sp_values, sparse_positions(array)
    layout = len(array), array.kind, copy.copy(array.dtype)
    _check_sparse(values, positions, *layout)
    return apart(values), apart(positions), *layout


def _decode_sparse(payload: Any) -> Any:
    shape = tuple[object, object, int, str, pd.SparseDtype]
    values, positions, *layout = pt.expect(payload, shape)
    values, positions = vector(values), vector(positions, "i")
    _check_sparse(values, positions, *layout)
    return make_sparse(values, positions, *layout)


TYPES: list[pt.Declaration] = [
    *(leaf(cls, _encode_masked, partial(_decode_masked, cls)) for cls in _MASKED_KINDS),
    leaf(pd.Categorical, _encode_categorical, _decode_categorical),
    leaf(pd.arrays.IntervalArray, _encode_intervals, _decode_intervals),
    leaf(pd.arrays.SparseArray, _encode_sparse, _decode_sparse),
    leaf(pd.arrays.StringArray, _encode_strings, _decode_strings),
    leaf(
        pd.arrays.ArrowStringArray,
        lambda array: (_chunks_of(array), copy.copy(array.dtype)),
        _decode_arrow_strings,
    ),
    leaf(
        pd.arrays.ArrowExtensionArray,
        _chunks_of,
        lambda chunks: pd.arrays.ArrowExtensionArray(_checked_chunks(chunks)),
    ),
    leaf(
        pd.arrays.NumpyExtensionArray,
        lambda array: apart(np.asarray(array)),
        lambda values: pd.arrays.NumpyExtensionArray(vector(values)),
    ),
    refusal(
        pd.api.extensions.ExtensionArray,
        "its dtype is not one of pandas' own; convert it with astype, "
        "or declare the array's class with pt.register",
    ),
]
