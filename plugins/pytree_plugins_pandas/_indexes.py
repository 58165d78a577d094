"""Indexes, but for those of dates and durations."""

from typing import Any

import numpy as np
import pandas as pd

import pytree_plugins as pt

from ._declaring import leaf
from ._memory import apart, check_held, checked_values, values_of, vector


def _encode_flat(index: Any) -> tuple[Any, ...]:
    check_held(index)
    return values_of(index), index.name


def _decode_flat(payload: Any) -> Any:
    values, name = pt.expect(payload, tuple[object, object])
    values = checked_values(values)
    check_held(values)
    return pd.Index(values, dtype=values.dtype, copy=False, name=name, tupleize_cols=False)


def _decode_range(payload: Any) -> Any:
    start, stop, step, name = pt.expect(payload, tuple[int, int, int, object])
    return pd.RangeIndex(start, stop, step, name=name)


def _check_levels(levels: list[Any], codes: list[Any], names: list[Any]) -> None:
    """Check what pandas would, if its own check did not rewrite the codes of a null in a level."""
    fits = len(levels) == len(codes) == len(names) and len(set(map(len, codes))) == 1
    pt.expect(codes, fits, "the levels, codes and names of an index do not fit each other")
    for level, positions in zip(levels, codes, strict=True):
        check_held(level, len(positions))
        fits = not len(positions) or -1 <= positions.min() <= positions.max() < len(level)
        pt.expect(positions, bool(fits), "a code of an index lies outside its level")
        pt.expect(level, bool(level.is_unique), "a level of an index repeats a label")


def _encode_multi(index: Any) -> tuple[Any, ...]:
    levels, names = [level.rename(None) for level in index.levels], list(index.names)
    codes = list(map(np.asarray, index.codes))
    _check_levels(levels, codes, names)
    return levels, list(map(apart, codes)), names, index.sortorder


def _decode_multi(payload: Any) -> Any:
    shape = tuple[list[pd.Index], list[object], list[object], int | None]
    levels, codes, names, sortorder = pt.expect(payload, shape)
    codes = [vector(positions, "i") for positions in codes]
    _check_levels(levels, codes, names)
    return pd.MultiIndex(levels, codes, sortorder, names, verify_integrity=False)


TYPES: list[pt.Declaration] = [
    *(
        leaf(cls, _encode_flat, _decode_flat)
        for cls in (pd.Index, pd.CategoricalIndex, pd.IntervalIndex, pd.PeriodIndex)
    ),
    leaf(pd.RangeIndex, lambda i: (i.start, i.stop, i.step, i.name), _decode_range),
    leaf(pd.MultiIndex, _encode_multi, _decode_multi),
]
