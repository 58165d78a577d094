"""`tree_diff(rtol=, atol=)`, and the command's flags."""

from collections import deque
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pytree_plugins as pt
from corpus import Point
from support import command

TOLERANCES = st.sampled_from([0, 1e-8, 0.01, 2])
FLOATS = st.floats(-1e100, 1e100) | st.sampled_from([np.nan, np.inf, -np.inf])


@given(FLOATS, FLOATS | st.floats(0.98, 1.02).map(lambda ratio: [ratio]), TOLERANCES, TOLERANCES)
def test_it_is_numpys_rule(a, b, rtol, atol):
    b, atol = a * b[0] if type(b) is list else b, atol or 1e-300
    expected = np.isclose(a, b, rtol, atol, equal_nan=True)
    for form in (float, complex, np.float64, lambda x: np.array([1.0, x])):
        assert (pt.tree_diff([form(a)], [form(b)], rtol=rtol, atol=atol) == []) == expected


@pytest.mark.parametrize("dtype", ["f2", ">f4", "g", "c8", "G", ml_dtypes.bfloat16])
def test_every_float_dtype_in_any_layout(dtype):
    a = np.array([[1, 2], [3, 4]]).astype(dtype)
    b = np.array([[1, 2], [3, 4.25]]).astype(dtype, order="F")
    for left, right in [(a, b), (a[::-1], b[::-1]), (a[1, 1], b[1, 1])]:
        assert pt.tree_diff(left, right, atol=0.3) == []
        assert len(pt.tree_diff(left, right, atol=0.2)) == 1


def test_a_difference_past_the_first_chunk_is_seen():
    a, b = np.zeros((2, 3 << 20), "f4")
    b[-1] = 1
    assert [pt.keystr(d.path) for d in pt.tree_diff([a], [b], atol=0.5)] == ["[0]"]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, 2),
        (1, 1.0),
        (True, False),
        (Decimal(1), Decimal(2)),
        (np.array([1]), np.array([2])),
        (np.ones(1, "f4"), np.ones(1, "f8")),
        (np.ones(1), np.ones(2)),
        ({1.0: 0}, {1.5: 0}),
        (deque(maxlen=1), deque(maxlen=2)),
    ],
)
def test_all_else_stays_exact(a, b):
    assert pt.tree_diff(Point(a, 1.0), Point(b, 1.5), atol=10)
    assert not pt.tree_diff(Point(a, 1.0), Point(a, 1.5), atol=10)


@pytest.mark.parametrize("tolerance", [-1, float("nan")])
def test_a_wrong_tolerance(tolerance):
    with pytest.raises(ValueError, match="0 or more"):
        pt.tree_diff(1.0, 1.0, rtol=tolerance)


def test_the_command(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    pt.save({"w": np.array([100.0]), "loss": 0.5}, a)
    pt.save({"w": np.array([101.0]), "loss": 0.6}, b)
    assert command("diff", a, b, "--rtol", 0.02, status=1).stdout == "['loss']: 0.5 against 0.6\n"
    assert command("diff", a, b, "--rtol", 0.02, "--atol", 0.1).stdout == ""
    assert "0 or more" in command("diff", a, b, "--atol", "nan", status=2).stderr
