"""A value of each of pandas' classes."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from dateutil import tz
from dateutil.relativedelta import FR

from support import assert_same

PARIS = ZoneInfo("Europe/Paris")
NULLABLE = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]


def stamps(unit, zone=None):
    naive = np.array(["2021-10-31T00:30", "NaT", "2021-10-31T01:30"], f"M8[{unit}]")
    index = pd.DatetimeIndex(naive)
    return index if zone is None else index.tz_localize("UTC").tz_convert(zone)


def columns():
    """Return three values of each dtype."""
    objects = {
        "objects": [Decimal("1.10"), (1, "a"), None],
        "object strings": ["a", "b", "c"],
        "object dates": [datetime(2020, 1, 1), pd.Timestamp("2020-01-02").as_unit("s"), pd.NaT],
    }
    arrays = {
        **{name: np.array([0, 1, 2], name) for name in ("?", "i1", "u8", "f4", "c16")},
        "f8": np.array([-0.0, np.nan, np.inf]),
        **{name: pd.array([1, None, 0], name) for name in (*NULLABLE, "Float32", "boolean")},
        "Float64": pd.arrays.FloatingArray(np.array([np.nan, 1, 2]), np.array([0, 1, 0], bool)),
        "categories": pd.Categorical(["b", None, "a"], pd.Index([*"cba"], object), ordered=True),
        "bins": pd.cut([1.0, 5.0, 9.0], [0.0, 2.0, 8.0]),
        "dates": stamps("ms"),
        "zoned": stamps("ns", PARIS),
        "durations": np.array([1, "NaT", -3], "m8[s]"),
        "periods": pd.PeriodIndex(["2020Q1", None, "1500Q3"], freq="Q-MAR"),
        "intervals": pd.arrays.IntervalArray.from_breaks([0, 1, 2, 5], closed="both"),
        "spans": pd.arrays.IntervalArray.from_arrays(stamps("us", UTC), stamps("us", UTC)),
        "sparse": pd.arrays.SparseArray([np.nan, 1.5, np.nan]),
        "sparse blocks": pd.arrays.SparseArray([1, 2, 7], fill_value=7, kind="block"),
        "python strings": pd.array(["é\ud800", None, ""], "string[python]"),
        "arrow strings": pd.array(["é", None, ""], "string[pyarrow]"),
        "arrow lists": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
    }
    if not pd.__version__.startswith("2.2."):
        for storage in ("python", "pyarrow"):
            arrays[f"{storage} str"] = pd.array(["a", None, ""], pd.StringDtype(storage, np.nan))
    return {
        **{name: pd.Series(array) for name, array in arrays.items()},
        **{name: pd.Series(items, dtype=object) for name, items in objects.items()},
    }


def offsets():
    classes = {getattr(pd.offsets, name) for name in pd.offsets.__all__}
    classes -= {pd.offsets.BaseOffset, pd.offsets.Tick}
    calendar = np.busdaycalendar("1100100", ["2020-01-06"])
    return {
        **{cls.__name__: cls(n=-2) for cls in sorted(classes, key=lambda cls: cls.__name__)},
        "relative": pd.DateOffset(2, True, months=1, day=3, nanoseconds=5, weekday=FR(-1)),
        "holidays": pd.offsets.CDay(weekmask="Mon Sat", holidays=[date(2020, 1, 4)]),
        "calendar": pd.offsets.CBMonthEnd(calendar=calendar),
        "shifts": pd.offsets.BusinessHour(start=[time(8), time(14)], end=[time(12), time(18)]),
        "late": pd.offsets.BDay(offset=timedelta(hours=2)),
        "fiscal": pd.offsets.FY5253Quarter(1, False, 3, 8, 4, "last"),
    }


def indexes():
    workdays = pd.offsets.CDay(holidays=["2020-01-02"])
    levels = [pd.Index([2.0, np.nan, 9.0]), stamps("s", UTC)[:1], pd.RangeIndex(3)]
    codes = [[1, 0, -1], [0, 0, 0], [2, 1, 0]]
    return {
        "range": pd.RangeIndex(9, 0, -3, name=("a", 1)),
        "tuples": pd.Index([(1, 2), (3, 4), (5, 6)], tupleize_cols=False),
        "hours": pd.date_range("2021-10-31", periods=3, freq="2h", tz=PARIS, unit="s", name="t"),
        "workdays": pd.date_range("2020-01-01", periods=3, freq=workdays, unit="ns"),
        "no freq": pd.DatetimeIndex(np.array([0, 1, 2], "M8[s]")),
        "minutes": pd.timedelta_range(0, periods=3, freq="min", unit="ms"),
        "months": pd.period_range("2020-01", periods=3, freq="2M", name=0),
        "categorical": pd.CategoricalIndex([3, 1, 3], [3, 2, 1], name="c"),
        "breaks": pd.IntervalIndex.from_breaks([0.0, 1.0, 2.0, 3.0], closed="left"),
        "nullable": pd.Index([1, None, 1], dtype="Int8"),
        "levels": pd.MultiIndex(levels, codes, names=["a", None, 3], verify_integrity=False),
    }


def scalars():
    zones = [None, PARIS, timezone(timedelta(hours=-3)), tz.tzutc(), tz.tzoffset("x", 60)]
    return [
        *(stamps("s", zone)[2] for zone in [*zones, tz.gettz("Europe/Paris")]),
        pd.Timestamp("2020-01-01 00:00:00.000000001"),
        pd.Timestamp(datetime(2020, 1, 1, fold=1)),
        pd.Timedelta(np.timedelta64(-5, "ms")),
        pd.Period("2020-01-06", "W-TUE"),
        pd.Interval(0, 1.5, "neither"),
        pd.NA,
        pd.NaT,
    ]


def examples():
    labelled = pd.DataFrame(np.arange(9.0).reshape(3, 3), indexes()["hours"], [1, 1, None])
    labelled.attrs = {"units": ["m", "s"]}
    strict = pd.Series([1, 2], pd.Index(["a", "b"], object), name=("x", 1))
    return {
        "frame": pd.DataFrame(columns()),
        "labelled": labelled,
        "empty": pd.DataFrame(index=pd.RangeIndex(3)),
        "series": strict.set_flags(allows_duplicate_labels=False),
        "wrapped": pd.arrays.NumpyExtensionArray(np.arange(3.0)),
        "dtypes": [series.dtype for series in columns().values()],
        "open dtypes": [pd.CategoricalDtype(), pd.IntervalDtype()],
        "scalars": scalars(),
        **indexes(),
        **offsets(),
    }


def check(loaded, example):
    assert type(loaded) is type(example)
    strictest = {"check_exact": True, "check_index_type": True, "check_freq": True}
    if isinstance(example, list):
        for pair in zip(loaded, example, strict=True):
            check(*pair)
    elif isinstance(example, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, example, check_column_type=True, **strictest)
        check([*loaded.axes, *loaded.dtypes], [*example.axes, *example.dtypes])
        assert_same(loaded.attrs, example.attrs)
    elif isinstance(example, pd.Series):
        pd.testing.assert_series_equal(loaded, example, **strictest)
        check([loaded.index, loaded.dtype], [example.index, example.dtype])
        assert getattr(loaded.array, "kind", None) == getattr(example.array, "kind", None)
        assert_same(loaded.attrs, example.attrs)
    elif isinstance(example, pd.MultiIndex):
        check(list(loaded.levels), list(example.levels))
        assert_same(list(map(np.array, loaded.codes)), list(map(np.array, example.codes)))
        assert (loaded.names, loaded.sortorder) == (example.names, example.sortorder)
    elif isinstance(example, pd.Index):
        pd.testing.assert_index_equal(loaded, example, exact=True, check_exact=True)
        assert getattr(loaded, "freq", None) == getattr(example, "freq", None)
    elif isinstance(example, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(loaded, example, check_exact=True)
    else:
        assert loaded is example or loaded == example
        assert repr(loaded) == repr(example)
        for name in ("unit", "fold", "tz", "storage"):
            assert getattr(loaded, name, None) == getattr(example, name, None)
