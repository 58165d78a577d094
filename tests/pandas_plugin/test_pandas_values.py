"""What pandas' values come back as."""

import pickle
import random
import re
import warnings
from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest

import pytree_plugins as pt
from across_plugins.leaky_tables import pandas_view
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


@pytest.mark.parametrize("cls", [pd.DataFrame, pd.Series])
def test_underscore_attributes_come_back_but_pandas_own_are_not_stored(cls):
    value = cls({0: [1]} if cls is pd.DataFrame else [1])
    data = pt.dumps(value)
    assert repr(value) and value.plot and value[0] is not None
    assert pt.dumps(value) == pt.dumps(pickle.loads(pickle.dumps(value))) == data
    value._source = "run 7"
    loaded = pt.loads(pt.dumps(value))
    assert loaded._source == "run 7" and pt.tree_diff(loaded, pt.loads(data))


def test_a_frame_can_have_a_name_of_its_own():
    frame = pd.DataFrame({"a": [1]})
    frame._name = "scores"
    assert pt.loads(pt.dumps(frame))._name == "scores"


@pytest.mark.parametrize("name", ["mean", "_cache", "_metadata", "__doc__"])
def test_an_attribute_with_one_of_pandas_names_is_refused(name):
    frame = pd.DataFrame({"a": [1]})
    setattr(frame, name, ["mine"])
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\[0\].*'{name}'.*attrs"):
        pt.dumps([frame])


@pytest.mark.parametrize("name", ["source", "_source"])
def test_an_attribute_of_any_other_value_is_refused(name):
    frame, series = pd.DataFrame({"a": [1]}), pd.Series([1], dtype="Int8")
    others = [pd.Index([1]), pd.Categorical([1]), pd.Timestamp(0), pd.CategoricalDtype([1])]
    pairs = [(frame, frame.index), (series, series.array), *zip(others, others, strict=True)]
    for value, part in pairs:
        setattr(part, name, "run 7")
        with pytest.raises(pt.UnsupportedTypeError, match=rf"\[0\].*'{name}'.*beside"):
            pt.dumps([value])


@pytest.mark.parametrize("name", VALUES)
def test_what_pandas_caches_is_not_taken_for_an_attribute(name):
    value = pickle.loads(pickle.dumps(VALUES[name]))
    parts = [value, value.index, value.array] if isinstance(value, pd.Series) else [value]
    with warnings.catch_warnings(action="ignore"):
        for part in parts:
            for attribute in dir(type(part)):
                with suppress(Exception):
                    getattr(part, attribute)
    pt.dumps(value)


@pytest.mark.parametrize("seed", range(0, 300, 100))
def test_nothing_beside_a_view_or_under_a_mask_is_stored(seed):
    for rng in map(random.Random, range(seed, seed + 100)):
        assert b"SECRET!!" not in pt.dumps(pandas_view(rng, b"SECRET!!"))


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
