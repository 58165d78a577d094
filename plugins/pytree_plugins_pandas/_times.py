"""Dates, durations and periods, as scalars, arrays and indexes. Instants are stored in UTC."""

from typing import Any

import numpy as np
import pandas as pd

import pytree_plugins as pt

from ._declaring import leaf
from ._memory import apart, vector
from ._zones import describe_zone, make_zone

_UNITS = ("s", "ms", "us", "ns")


def _unit(unit: str) -> Any:
    return pt.expect(unit, unit in _UNITS, "pandas has no such unit of time")


def _in_zone(naive: Any, zone: Any) -> Any:
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(make_zone(zone))


def _encode_timestamp(stamp: Any) -> tuple[Any, ...]:
    return int(stamp.asm8.view("i8")), stamp.unit, describe_zone(stamp.tz), stamp.fold


def _decode_timestamp(payload: Any) -> Any:
    ticks, unit, zone, fold = pt.expect(payload, tuple[int, str, object, int])
    stamp = _in_zone(pd.Timestamp(np.datetime64(ticks, _unit(unit))), zone)
    if stamp.fold == fold:
        return stamp
    folded = stamp.replace(fold=fold)
    return folded if folded.asm8 == stamp.asm8 else stamp


def _decode_timedelta(payload: Any) -> Any:
    ticks, unit = pt.expect(payload, tuple[int, str])
    return pd.Timedelta(np.timedelta64(ticks, _unit(unit)))


def _decode_period(payload: Any) -> Any:
    ordinal, freq = pt.expect(payload, tuple[int, pd.offsets.BaseOffset])
    return pd.Period(ordinal=ordinal, freq=freq)


def _decode_periods(payload: Any) -> Any:
    ordinals, freq = pt.expect(payload, tuple[object, pd.offsets.BaseOffset])
    return pd.arrays.PeriodArray(vector(ordinals, "i"), dtype=pd.PeriodDtype(freq))


def _encode_index(index: Any) -> tuple[Any, ...]:
    zone = getattr(index, "tz", None)
    values = (index if zone is None else index.tz_convert(None)).to_numpy()
    if (freq := index.freq) is not None:
        _with_freq(index, freq)  # Refuses what a load would.
    return apart(values), describe_zone(zone), freq, index.name


def _decode_index(payload: Any) -> Any:
    shape = tuple[object, object, pd.offsets.BaseOffset | None, object]
    values, zone, freq, name = pt.expect(payload, shape)
    values = vector(values, "mM" if zone is None else "M")
    fits = values.dtype.isnative and np.datetime_data(values.dtype) in [(u, 1) for u in _UNITS]
    pt.expect(values, fits, "pandas has no such unit of time")
    index = _in_zone(pd.Index(values, copy=False, name=name, tupleize_cols=False), zone)
    return index if freq is None else _with_freq(index, freq)


def _with_freq(index: Any, freq: Any) -> Any:
    """Return an index with a frequency, which pandas checks against all of its labels."""
    # From an index that already has it, pandas would take the frequency on trust.
    checked = type(index)(index, freq=None, name=index.name)
    try:
        checked.freq = freq
    except (ValueError, OverflowError):
        pt.expect(freq, False, "an index does not follow its own freq; set its freq to None")
    return checked


def _encode_array(array: Any) -> tuple[Any, ...]:
    return _encode_index(pd.Index(array, copy=False))[:3]


def _decode_array(payload: Any) -> Any:
    index = _decode_index((*pt.expect(payload, tuple[object, object, object]), None))
    return pd.array(index, copy=False)


TYPES: list[pt.Declaration] = [
    leaf(pd.Timestamp, _encode_timestamp, _decode_timestamp),
    leaf(pd.Timedelta, lambda delta: (int(delta.asm8.view("i8")), delta.unit), _decode_timedelta),
    leaf(pd.Period, lambda period: (period.ordinal, period.freq), _decode_period),
    leaf(pd.DatetimeIndex, _encode_index, _decode_index),
    leaf(pd.TimedeltaIndex, _encode_index, _decode_index),
    leaf(pd.arrays.DatetimeArray, _encode_array, _decode_array),
    leaf(pd.arrays.TimedeltaArray, _encode_array, _decode_array),
    leaf(
        pd.arrays.PeriodArray, lambda array: (apart(array.asi8), array.freq.copy()), _decode_periods
    ),
]
