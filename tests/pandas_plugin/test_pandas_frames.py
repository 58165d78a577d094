"""Frames with the options of a load, and beside a program's own declarations."""

import io

import numpy as np
import pytest

import pytree_plugins as pt

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

from golden.of_pandas import check, columns  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")


@pytest.fixture
def frame():
    days = pd.date_range("2020-01-01", periods=2)
    return pd.DataFrame({"a": [1.5, 2.5], "b": [1, 2], "s": ["x", "y"], "t": days}, index=[7, 8])


def test_columns_are_arrays_with_paths(frame):
    data = pt.dumps({"df": frame})
    assert "a: float64[2]" in str(pt.inspect(io.BytesIO(data)))
    column = pt.loads(data, select=("df", "a"))
    assert type(column) is np.ndarray and column.tolist() == [1.5, 2.5]
    with pt.Reader(io.BytesIO(data)) as file:
        assert file.array(("df", "b"))[1:].tolist() == [2]
    without = pt.Registry(exclude=["pandas"])
    assert pt.loads(data, select=("df", "b"), arrays="numpy", registry=without).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("labels", "key"),
    [([5, 0], 0), ([("a", 1), ("a", 2)], ("a", 2)), (["a", "a"], 1), ([np.nan, 0.0], 1)],
)
def test_a_column_goes_by_its_label_or_else_its_position(labels, key):
    data = pt.dumps(pd.DataFrame([[1, 2]], columns=pd.Index(labels)))
    assert pt.loads(data, select=(key,)).tolist() == [2]


def test_tree_operations_see_a_leaf_and_a_diff_names_the_column(frame):
    assert pt.tree_leaves([frame])[0] is frame
    assert [pt.keystr(d.path) for d in pt.tree_diff(frame, frame.assign(a=0.0))] == ["['a']"]
    assert pt.tree_diff(frame, frame.rename_axis("n"))


@pytest.mark.parametrize("mmap", [False, True])
def test_a_write_to_one_loaded_frame_reaches_nothing_else(mmap, tmp_path):
    frame = pd.DataFrame(columns()).drop(columns=["sparse", "sparse blocks", "arrow lists"])
    pt.save([frame, frame.copy(deep=False), frame["f8"]], tmp_path / "f")
    first, second, series = pt.load(tmp_path / "f", mmap=mmap)
    for position in range(frame.shape[1]):
        first.iloc[0, position] = first.iloc[2, position]
    assert (first.loc[0, "f8"], first.loc[0, "Int8"]) == (np.inf, 0)
    check([second, series, pt.load(tmp_path / "f")[0]], [frame, frame["f8"], frame])


def test_a_wide_frame_is_not_fragmented():
    frame = pd.DataFrame(np.arange(30_000.0).reshape(3, -1)).astype({1: "i4", 2: object})
    loaded = pt.loads(pt.dumps(frame))
    assert loaded.equals(frame)
    loaded["new"] = 1  # This is where pandas would warn.


def test_a_template(frame):
    data = pt.dumps(frame)
    check(pt.loads(data, like=frame.assign(a=0.0)), frame)
    narrow = frame.astype({"a": "f4"})
    check(pt.loads(data, like=narrow, cast=True), narrow)
    with pytest.raises(pt.StructureError, match=r"\['a'\]: the file has float64\[2\]"):
        pt.loads(data, like=frame[:1])


def test_a_template_with_other_columns(frame):
    template = pd.DataFrame({"b": [0, 0], "z": [5, 6]})
    with pytest.warns(UserWarning, match="kept from the template"):
        loaded = pt.loads(pt.dumps(frame), like=template, strict=False)
    check(loaded, frame[["b"]].assign(z=[5, 6]))
    assert not np.shares_memory(loaded["z"], template["z"])


def test_renaming_a_column(frame):
    check(pt.loads(pt.dumps(frame), rename={"a": "q"}), frame.rename(columns={"a": "q"}))


def test_load_into_replaces_a_frame_and_leaves_its_views_alone(frame):
    old = frame.assign(a=0.0)
    state = pt.load_into({"df": old.copy(deep=False)}, io.BytesIO(pt.dumps({"df": frame})))
    check(state["df"], frame)
    assert old["a"].tolist() == [0, 0]


@pytest.mark.slow
def test_another_framework_gets_only_what_is_selected(frame):
    torch = pytest.importorskip("torch")
    data = pt.dumps(frame)
    check(pt.loads(data, arrays="torch"), frame)
    assert torch.equal(pt.loads(data, select="b", arrays="torch"), torch.tensor([1, 2]))


def test_a_programs_own_declaration_and_omit_come_first(frame):
    registry = pt.Registry()
    name = "pandas.DataFrame"
    registry.register(pt.LeafType(pd.DataFrame, serialized_type_name=name, encode=len, decode=str))
    assert pt.loads(pt.dumps(frame, registry=registry), registry=registry) == "2"
    data = pt.dumps([frame], omit=lambda value: isinstance(value, pd.DataFrame))
    assert pt.loads(data, unknown="keep")[0].kind == "omitted"
