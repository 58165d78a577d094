"""`cast=`, `skip_mismatch=`, and `rename=` as a function."""

from collections import OrderedDict

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import Point
from support import assert_same, rt

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905


def extremes(dtype):
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.array({"b": [0, 1], "f": [1 / 3, -2.5], "c": [1 / 3 + 1j, 2]}[dtype.kind], dtype)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_a_cast_is_between_floats_or_loses_nothing(source):
    saved = extremes(source)
    for target in DTYPES:
        converted = saved.astype(target)
        like = [np.zeros(2, target)]
        if converted.tolist() == saved.tolist() or source.kind == target.kind in "fc":
            assert_same(rt([saved], like=like, cast=True), [converted])
        else:
            with pytest.raises(pt.StructureError, match=r"\[0\].*would lose values"):
                rt([saved], like=like, cast=True)


def test_a_cast_says_why_it_leaves_another_byte_order_alone():
    with pytest.raises(pt.StructureError, match="only for little-endian numbers"):
        rt([np.ones(2, ">f4")], like=[np.zeros(2)], cast=True)


def test_a_cast_keeps_ties_and_reads_views_right():
    whole = np.arange(6.0).reshape(2, 3)
    saved = [whole, whole, whole[:], whole.T[::-1]]
    like = [pt.ArraySpec(array.shape, "float32") for array in saved]
    loaded = rt(saved, like=like, cast=True)
    assert_same(loaded, [array.astype("f4") for array in saved])
    assert loaded[0] is loaded[1]
    assert np.shares_memory(loaded[0], loaded[2])


def test_skip_mismatch_keeps_the_templates_array_and_only_for_a_shape():
    saved, head = {"body": np.ones(2), "head": np.ones(9)}, np.zeros(3)
    with pytest.warns(UserWarning, match=r"\['head'\] \(float64\[9\] against float64\[3\]\)"):
        loaded = rt(saved, like={"body": np.zeros(2), "head": head}, skip_mismatch=True)
    assert_same(loaded, {"body": np.ones(2), "head": head})
    with pytest.raises(pt.StructureError, match=r"\['body'\].*float32"):
        rt(saved, like={"body": np.zeros(2, "f4"), "head": head}, skip_mismatch=True)


@pytest.mark.parametrize("option", ["cast", "skip_mismatch"])
def test_they_need_a_template(option):
    with pytest.raises(ValueError, match="like="):
        rt([], **{option: True})


@pytest.mark.parametrize(
    ("saved", "rename", "expected"),
    [
        (
            OrderedDict({"_orig_mod.b": 1, "a": 2, "_orig_mod.c": 3}),
            lambda path: (path[0].removeprefix("_orig_mod."),),
            OrderedDict(b=1, a=2, c=3),
        ),
        ({"m": {"a": 1, "b": [2, 3]}}, lambda path: path[1:], {"a": 1, "b": [2, 3]}),
        ({"a.b": 1, "a.c": 2}, lambda path: tuple(path[0].split(".")), {"a": {"b": 1, "c": 2}}),
        ({"a": {"b": 1}, "c": 2}, lambda path: (".".join(path),), {"c": 2, "a.b": 1}),
        ({"a": 1, "b": 2}, lambda path: {"a": "b", "b": "a"}[path[0]], {"b": 1, "a": 2}),
        ({"p": Point(1, (2,)), "e": {}}, lambda path: path, {"p": Point(1, (2,)), "e": {}}),
        ({"w": {"value": 1}, "x": 2}, lambda path: path[:1], {"w": 1, "x": 2}),
        (
            {"c": [1, (2,)], "p": Point(3, 4)},
            lambda path: ".".join(map(str, path)),
            {"c.0": 1, "c.1.0": 2, "p.x": 3, "p.y": 4},
        ),
        ({"a": {"b": 1}}, lambda path: (key.upper() for key in path), {"A": {"B": 1}}),
        ({"p": Point(1, (2,))}, lambda path: ("q", *path[1:]), {"q": Point(1, (2,))}),
    ],
)
def test_rename_as_a_function(saved, rename, expected):
    assert_same(rt(saved, rename=rename), expected)


def test_the_function_gets_plain_keys_below_select():
    paths = []
    rt({"m": {1: [Point(0, 0)]}}, select="m", rename=lambda path: paths.append(path) or path)
    assert paths == [(1, 0, "x"), (1, 0, "y")]


@pytest.mark.parametrize(
    "rename",
    [lambda path: ("same",), lambda path: ("a", *path[1:]) if path == ("b",) else ("a", 1)],
)
def test_a_function_that_would_lose_a_value(rename):
    with pytest.raises(pt.StructureError, match="rename"):
        rt({"a": 1, "b": 2}, rename=rename)
