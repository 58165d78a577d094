"""The extension dtypes, and the scalars that have nothing to do with time."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

import pytree_plugins as pt

from ._declaring import leaf, refusal
from ._memory import check_held
from ._zones import describe_zone, make_zone

_NULLABLE = [
    *(getattr(pd, f"{sign}Int{bits}Dtype") for sign in ("", "U") for bits in (8, 16, 32, 64)),
    *(pd.Float32Dtype, pd.Float64Dtype, pd.BooleanDtype),
]
_FILL = int | float | complex | np.generic
_END: Any = int | float | np.integer | np.floating | pd.Timestamp | pd.Timedelta


def _constant(value: Any) -> pt.LeafType:
    return leaf(type(value), lambda _: None, lambda payload: pt.expect(payload, None) or value)


def _checked_categories(payload: Any) -> Any:
    categories, _ = pt.expect(payload, tuple[pd.Index | None, bool | None])
    if categories is not None:
        check_held(categories)
    return payload


def _decode_string(payload: Any) -> Any:
    storage, uses_nan = pt.expect(payload, tuple[str, bool])
    if not uses_nan:
        return pd.StringDtype(storage)
    if pd.__version__.startswith("2.2."):
        raise pt.UnknownTypeError("the dtype 'str' needs pandas 2.3 or later; upgrade pandas")
    return pd.StringDtype(storage, na_value=np.nan)


def _encode_string(dtype: Any) -> tuple[str, bool]:
    return dtype.storage, dtype.na_value is not pd.NA and dtype.storage != "pyarrow_numpy"


def _decode_zoned(payload: Any) -> Any:
    unit, zone = pt.expect(payload, tuple[str, object])
    return pd.DatetimeTZDtype(unit, make_zone(zone))


def _checked_interval_dtype(payload: Any) -> Any:
    subtype = np.dtype | pd.api.extensions.ExtensionDtype | None
    return pt.expect(payload, tuple[subtype, str | None])  # type: ignore[valid-type]


def _checked_sparse(payload: Any) -> Any:
    subtype, fill = pt.expect(payload, tuple[np.dtype, object])
    # pandas would turn a `Decimal` of a few digits into an integer of millions.
    fits = subtype.kind == "O" or not isinstance(fill, Number) or isinstance(fill, _FILL)
    return pt.expect(payload, fits, "a sparse dtype's fill value is not a plain number")


def _decode_arrow(type_: Any) -> Any:
    import pyarrow  # pandas works without it.

    return pd.ArrowDtype(pt.expect(type_, pyarrow.DataType))


def _checked_interval(payload: Any) -> Any:
    return pt.expect(payload, tuple[_END, _END, str])


TYPES: list[pt.Declaration] = [
    *(_constant(value) for value in (pd.NA, pd.NaT, *(cls() for cls in _NULLABLE))),
    leaf(
        pd.CategoricalDtype,
        lambda dtype: _checked_categories((dtype.categories, dtype.ordered)),
        lambda payload: pd.CategoricalDtype(*_checked_categories(payload)),
    ),
    leaf(pd.StringDtype, _encode_string, _decode_string),
    leaf(pd.DatetimeTZDtype, lambda dtype: (dtype.unit, describe_zone(dtype.tz)), _decode_zoned),
    leaf(
        pd.PeriodDtype,
        lambda dtype: dtype.freq,
        lambda freq: pd.PeriodDtype(pt.expect(freq, pd.offsets.BaseOffset)),
    ),
    leaf(
        pd.IntervalDtype,
        lambda dtype: _checked_interval_dtype((dtype.subtype, dtype.closed)),
        lambda payload: pd.IntervalDtype(*_checked_interval_dtype(payload)),
    ),
    leaf(
        pd.SparseDtype,
        lambda dtype: _checked_sparse((dtype.subtype, dtype.fill_value)),
        lambda payload: pd.SparseDtype(*_checked_sparse(payload)),
    ),
    leaf(pd.ArrowDtype, lambda dtype: dtype.pyarrow_dtype, _decode_arrow),
    leaf(
        pd.Interval,
        lambda interval: _checked_interval((interval.left, interval.right, interval.closed)),
        lambda payload: pd.Interval(*_checked_interval(payload)),
    ),
    refusal(
        pd.api.extensions.ExtensionDtype,
        "it is not one of pandas' own dtypes; save its name, or declare it with pt.register",
    ),
]
