"""What pandas' values come back as."""

import re
from datetime import datetime

import numpy as np
import pytest

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from support import ROOT, run_python

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

from golden.of_pandas import check, columns, examples, indexes  # noqa: E402
from pytree_plugins_pandas import TYPES  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error")


def results():
    """What everyday operations return."""
    frame = pd.DataFrame({"k": ["a", None, "a"], "j": [1, 2, 3], "v": [1.0, 2.0, 3.0]})
    days = pd.date_range("2021-03-20", periods=30, freq="B", tz="Europe/Paris")
    return {
        "grouped by a null": frame.groupby(["k", "j"], dropna=False).v.sum(),
        "transposed": frame.T,
        "pivoted": frame.pivot(index="j", columns="k", values=["v"]),
        "reversed": frame[::-1],
        "no rows": frame[:0],
        "nothing": pd.DataFrame(),
        "dtypes": frame.dtypes,
        "dummies": pd.get_dummies(frame.k, sparse=True),
        "in Arrow": frame.convert_dtypes(dtype_backend="pyarrow"),
        "every third day": days[::3],
        "days backwards": days[::-1],
        "bytes": pd.Series(np.array([b"a", b"bc"])),
        "big-endian": pd.Series(np.arange(3, dtype=">i4")),
        "broadcast": pd.Series(np.broadcast_to(1.0, 3), copy=False),
        "lists": pd.Series([[1], [2]]),
        "sparse objects": pd.Series(pd.arrays.SparseArray(["a", None, datetime(2020, 1, 1)])),
        "no columns": pd.DataFrame(index=pd.RangeIndex(10)),
        "narrow intervals": pd.IntervalIndex.from_breaks(np.arange(3, dtype="i4")),
        "no intervals": pd.IntervalIndex([]),
        "latest": pd.Timestamp.max,
    }


VALUES = {
    **examples(),
    **results(),
    **{f"series of {name}": series for name, series in columns().items()},
    **{f"index of {name}": pd.Index(s, dtype=s.dtype) for name, s in columns().items()},
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_comes_back_exactly_and_gives_the_same_bytes(name):
    data = pt.dumps(VALUES[name])
    loaded = pt.loads(data)
    check(loaded, VALUES[name])
    assert pt.tree_diff(loaded, VALUES[name]) == []
    assert pt.dumps(loaded) == data


@pytest.mark.parametrize("name", indexes())
def test_any_index_can_label_rows_and_columns(name):
    index = indexes()[name]
    data = pt.dumps(pd.DataFrame(np.eye(3), index, index))
    loaded = pt.loads(data)
    check(loaded.axes, [index, index])
    assert (loaded.to_numpy() == np.eye(3)).all()
    assert pt.dumps(loaded) == data


def test_the_kit():
    check_plugin(TYPES, examples(), same=check)
    assert all(declaration.fallback for declaration in TYPES)


def test_bytes_do_not_depend_on_the_layout_or_on_what_a_mask_hides():
    grid = np.arange(6.0).reshape(3, 2)
    by_rows, by_columns = (pd.DataFrame(grid.copy(order), copy=False) for order in "CF")
    assert pt.dumps(by_rows) == pt.dumps(by_columns)
    for dtype in ("Int64", "int64[pyarrow]"):
        computed, given = pd.Series([1, None], dtype=dtype) + 1, pd.Series([2, None], dtype=dtype)
        assert pt.dumps(computed) == pt.dumps(given)


def test_a_nan_stays_apart_from_a_missing_value():
    loaded = pt.loads(pt.dumps(columns()["Float64"]))
    assert loaded.isna().tolist() == [False, True, False] and np.isnan(loaded[0])


def test_zones_of_pytz():
    pytz = pytest.importorskip("pytz")
    for zone in (pytz.utc, pytz.timezone("Asia/Tokyo"), pytz.FixedOffset(-90)):
        stamp = pd.Timestamp("2020-01-01", tz=zone)
        check(pt.loads(pt.dumps(stamp)), stamp)


def test_attributes_come_back_but_cached_accessors_do_not():
    series = pd.Series(["a"])
    series.source = series.str.upper()[0]
    assert pt.loads(pt.dumps(series)).source == "A"


def test_the_page_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pandas.md").read_text(), re.DOTALL)
    run_python("\n".join(blocks), cwd=tmp_path)
    assert (tmp_path / "run.pytree").exists()


def test_pyarrow_is_not_needed():
    code = """
        sys.modules["pyarrow"] = None
        import pandas as pd
        frame = pd.DataFrame({"a": [1, 2], "b": ["x", None]})
        pd.testing.assert_frame_equal(pt.loads(pt.dumps(frame)), frame)
    """
    run_python(code)
