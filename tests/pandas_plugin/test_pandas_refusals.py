"""What cannot be saved, and files that no save wrote."""

import numpy as np
import pytest

import pytree_plugins as pt

pd = pytest.importorskip("pandas")

VAST = pd.RangeIndex(10**11)


class Money(pd.api.extensions.ExtensionDtype):
    name, type = "money", int


class MoneyArray(pd.api.extensions.ExtensionArray):
    dtype = Money()

    def __init__(self, cents):
        self.cents = cents

    def __len__(self):
        return len(self.cents)

    def __getitem__(self, where):
        return MoneyArray(self.cents[where]) if type(where) is slice else self.cents[where]


@pytest.mark.parametrize("base", [pd.DataFrame, pd.Series])
def test_a_subclass_is_refused(base):
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \[0\]: cannot save .*Mine"):
        pt.dumps([type("Mine", (base,), {})([1])])


def test_another_packages_dtype_is_refused_until_it_is_declared():
    frame = pd.DataFrame({"price": MoneyArray([5, 6])}, copy=False)
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \['price'\].*astype"):
        pt.dumps(frame)
    registry = pt.Registry()
    registry.register(
        pt.LeafType(
            MoneyArray, serialized_type_name="t.Money", encode=lambda a: a.cents, decode=MoneyArray
        )
    )
    loaded = pt.loads(pt.dumps(frame, registry=registry), registry=registry)
    assert loaded["price"].array.cents == [5, 6]


def test_an_object_in_a_column_is_refused_with_the_columns_path():
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \['hook'\]"):
        pt.dumps(pd.DataFrame({"hook": [lambda: 0]}))


def test_an_index_that_breaks_its_freq_is_refused_and_left_alone():
    index = pd.date_range("2020-01-01", periods=3)
    index.asi8.setflags(write=True)
    index.asi8[1] += 1
    with pytest.raises(pt.UnsupportedTypeError, match="set its freq to None"):
        pt.dumps(index)
    assert index.freq == "D"


def test_labels_that_break_their_flag_are_refused():
    series = pd.Series([1, 2]).set_flags(allows_duplicate_labels=False)
    series.index = [0, 0]
    with pytest.raises(pt.UnsupportedTypeError, match="labels repeat"):
        pt.dumps(series)


def opened(value):
    """Return a value as a placeholder, whose parts can be changed."""
    registry = pt.Registry(exclude=["pandas"])
    return pt.loads(pt.dumps(value), unknown="keep", arrays="numpy", registry=registry)


LEVELS = pd.MultiIndex.from_arrays([[1, 2]])
SPARSE = pd.arrays.SparseArray([0, 1, 2])
DAYS = pd.date_range("2020-01-01", periods=2)


@pytest.mark.parametrize(
    ("value", "position", "part", "problem"),
    [
        (LEVELS, 1, [np.array([0, 2])], "outside its level"),
        (LEVELS, 1, [np.array([0, -2])], "outside its level"),
        (LEVELS, 0, [pd.Index([1, 1])], "repeats a label"),
        (LEVELS, 0, [VAST], "implied"),
        (pd.CategoricalDtype([1]), 0, VAST, "implied"),
        (pd.Categorical([1]), 0, np.array([1]), "outside its categories"),
        (pd.arrays.IntervalArray.from_breaks([0, 1]), 0, VAST, "implied"),
        (SPARSE, 1, np.array([1, 3]), "out of range"),
        (SPARSE, 1, np.array([-1, 2]), "out of range"),
        (SPARSE, 1, np.array([2, 1]), "out of order"),
        (SPARSE, 1, np.array([1]), "do not fit"),
        (pd.array([1, None]), 1, np.array([True]), "mask does not fit"),
        (pd.Index([1]), 0, np.broadcast_to(1, 10**11), "repeat"),
        (pd.Index([1]), 0, pd.Categorical([1]), "another class"),
        (pd.array(["a"], "string[python]"), 0, [1], "something else"),
        (DAYS, 2, pd.offsets.Hour(), "own freq"),
        (DAYS, 1, ("dateutil", "/etc/localtime"), "no valid name"),
        (DAYS, 1, ("dateutil", "../UTC"), "no valid name"),
    ],
)
def test_a_bad_payload(value, position, part, problem):
    stored = opened(value)
    stored.context = (*stored.context[:position], part, *stored.context[position + 1 :])
    with pytest.raises(pt.PytreeError, match=problem):
        pt.loads(pt.dumps(stored))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"index": VAST}, "not as long"),
        ({"attributes": {"_mgr": 0}}, "own names"),
        ({"attrs": range(10**11)}, "expected"),
    ],
)
def test_a_bad_context(change, problem):
    stored = opened(pd.DataFrame({"a": [1]}))
    stored.context |= change
    with pytest.raises(pt.CorruptFileError, match=problem):
        pt.loads(pt.dumps(stored))


def test_one_array_cannot_be_copied_into_many_columns():
    stored = opened(pd.DataFrame(np.zeros((2, 50))))
    stored.children = [stored.children[0]] * 50
    with pytest.raises(pt.CorruptFileError, match="overlap"):
        pt.loads(pt.dumps(stored))
