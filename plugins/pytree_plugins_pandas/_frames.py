"""Frames and series. Their columns are children; labels, attrs and flags are the context."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

import pytree_plugins as pt

from ._attributes import attributes_of, set_attributes, view_of
from ._memory import checked_values, values_of

# Up to here, columns stay in the memory that they were read or mapped into. Beyond, they are
# joined by dtype, since pandas is slow with many separate columns, and warns at a hundred.
_MOST_SEPARATE_COLUMNS = 32
_LABELS = (str, int, bool, float, pd.Timestamp)
_CONTEXT = {
    "index": pd.Index,
    "attrs": dict,
    "allows_duplicate_labels": bool,
    "attributes": dict[str, object],
}


def _check_flags(owner: Any, allows_duplicates: bool) -> None:
    fits = allows_duplicates or all(axis.is_unique for axis in owner.axes)
    pt.expect(owner, fits, "labels repeat, though flags.allows_duplicate_labels is false")


def _context_of(owner: Any) -> dict[str, Any]:
    _check_flags(owner, owner.flags.allows_duplicate_labels)
    return {
        "index": view_of(owner.index),
        "attrs": dict(owner.attrs),
        "allows_duplicate_labels": owner.flags.allows_duplicate_labels,
        "attributes": attributes_of(owner),
    }


def _finished(owner: Any, context: dict[str, Any]) -> Any:
    owner.index = context["index"]
    owner.attrs = context["attrs"]
    _check_flags(owner, context["allows_duplicate_labels"])
    owner.flags.allows_duplicate_labels = context["allows_duplicate_labels"]
    set_attributes(owner, context["attributes"])
    return owner


def _column(child: Any, index: Any) -> Any:
    is_ours = isinstance(child, np.ndarray | pd.api.extensions.ExtensionArray)
    if not is_ours and hasattr(child, "__dlpack__"):
        child = np.from_dlpack(child)  # `arrays=` has converted it, but pandas holds only NumPy's.
    column = checked_values(child)
    pt.expect(column, len(column) == len(index), "a column is not as long as its index")
    return column


def _series(column: Any) -> Any:
    # The dtype keeps pandas from looking for strings and dates among objects.
    return pd.Series(column, dtype=column.dtype, copy=False)


def _flatten_series(series: Any) -> tuple[list[tuple[Any, Any]], Any]:
    context = {"name": series.name, **_context_of(series)}
    return [(pt.GetAttrKey("values"), values_of(series))], context


def _unflatten_series(children: list[Any], context: Any) -> Any:
    pt.expect(context, _CONTEXT)
    pt.expect(children, len(children) == 1, "a series has one array of values")
    series = _series(_column(children[0], context["index"]))
    series.name = context.get("name")
    return _finished(series, context)


def _is_key(label: Any) -> bool:
    if type(label) is tuple:
        return all(map(_is_key, label))
    return type(label) in _LABELS and label == label


def _keys_of(columns: Any) -> list[Any]:
    """Return the labels, if they can all tell their columns apart; or else the positions."""
    labels = columns.tolist()
    if all(map(_is_key, labels)) and len(set(labels)) == len(labels):
        return list(map(pt.MappingKey, labels))
    return list(map(pt.SequenceKey, range(len(labels))))


def _flatten_frame(frame: Any) -> tuple[list[tuple[Any, Any]], Any]:
    bare = frame.copy(deep=False)
    bare.attrs = {}  # Or each column would get a deep copy of them.
    bare.columns = range(frame.shape[1])  # pandas 2 looks each up, which some labels defeat.
    columns = [values_of(series) for _, series in bare.items()]
    context = {"columns": view_of(frame.columns), **_context_of(frame)}
    return list(zip(_keys_of(frame.columns), columns, strict=True)), context


def _labels(keys: list[Any], stored: Any) -> Any:
    """Return the stored labels, unless `rename=` or a template has changed the keys."""
    if len(keys) == len(stored) and keys == _keys_of(stored):
        return stored
    if not all(type(key) is pt.MappingKey for key in keys):
        raise pt.StructureError("this frame's columns go by position, and do not fit its labels")
    labels = [key.key for key in keys]
    if isinstance(stored, pd.MultiIndex):
        return pd.MultiIndex.from_tuples(labels, names=stored.names)
    return pd.Index(labels, name=stored.name, tupleize_cols=False)


def _check_apart(arrays: list[Any]) -> None:
    """Refuse columns that overlap, as a copy of each could take any amount of memory."""
    spans = sorted((array.ctypes.data, array.nbytes) for array in arrays if array.nbytes)
    fits = all(start + size <= after for (start, size), (after, _) in pairwise(spans))
    pt.expect(arrays, fits, "the columns of a frame overlap")


def _unflatten_frame(pairs: list[tuple[Any, Any]], context: Any) -> Any:
    pt.expect(context, {"columns": pd.Index, **_CONTEXT})
    index = context["index"]
    labels = _labels([key for key, _ in pairs], context["columns"])
    columns = [_column(child, index) for _, child in pairs]
    joinable = [column for column in columns if isinstance(column.dtype, np.dtype)]
    is_wide = len(joinable) > _MOST_SEPARATE_COLUMNS
    if is_wide:
        _check_apart(list(map(np.asarray, joinable)))
    frame = pd.DataFrame(
        {n: _series(c) if c.dtype == object else c for n, c in enumerate(columns)},
        index=pd.RangeIndex(len(index)),
        copy=is_wide,
    )
    frame.columns = labels
    return _finished(frame, context)


TYPES: list[pt.Declaration] = [
    pt.NodeType(
        pd.DataFrame,
        serialized_type_name="pandas.DataFrame",
        flatten_with_keys=_flatten_frame,
        unflatten_with_keys=_unflatten_frame,
        opaque=True,
        fallback=True,
    ),
    pt.NodeType(
        pd.Series,
        serialized_type_name="pandas.Series",
        flatten_with_keys=_flatten_series,
        unflatten=_unflatten_series,
        opaque=True,
        fallback=True,
    ),
]
