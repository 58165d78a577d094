"""`select=`, `rename=`, `like=`, `mmap=` and `progress=`."""

import copy
from collections import OrderedDict, deque

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import Config, Level, Point, with_attributes
from support import Counting, assert_same, is_mapped, rt

STATE = {
    "optimizer": {"state": {0: Point(np.ones(2), [1, {"a": 2}]), "0": None}},
    (1, 2): Config(0.5, [3]),
    Level.LOW: deque([4, 5]),
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (("optimizer", "state", 0), STATE["optimizer"]["state"][0]),
        (["optimizer", "state", "0"], None),
        (("optimizer", "state", 0, "y", -1, "a"), 2),
        ("optimizer", STATE["optimizer"]),
        (((1, 2), pt.GetAttrKey("layers")), [3]),
        (((1, 2), "depth"), 1),
        ((Level.LOW, 1), 5),
    ],
)
def test_select(path, expected):
    assert_same(rt(STATE, select=path), expected)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (
            ("optimizer", "state", 1),
            r"at \['optimizer'\]\['state'\]: .*no key 1; the keys are 0, '0'",
        ),
        ((Level.LOW, 2), "has 2 items"),
        (("optimizer", "state", 0, "x", 0), r"a leaf: float64\[2\]"),
    ],
)
def test_a_wrong_key_lists_the_right_ones(path, message):
    with pytest.raises(pt.StructureError, match=message):
        rt(STATE, select=path)


def test_select_and_inspect_read_only_what_they_need():
    data = pt.dumps({name: np.full(1_000_000, n) for n, name in enumerate("abc")})
    assert pt.load(source := Counting(data), select=("b",))[0] == 1
    assert 8_000_000 < source.count < 8_010_000
    pt.inspect(source := Counting(data))
    assert source.count < 1000


@pytest.mark.parametrize(
    ("rename", "expected"),
    [
        ({"a": "z"}, {"z": {"x": 1}, "b": 2}),
        ({("a",): ("b",), ("b",): ("a",)}, {"b": {"x": 1}, "a": 2}),
        ({("a", "x"): ("c", "d", "e")}, {"b": 2, "c": {"d": {"e": 1}}}),
        ({("a", "x"): ("n", "y"), "a": "n"}, {"n": {"y": 1}, "b": 2}),
        ({"b": "a", "a": (("t", 1),)}, {("t", 1): {"x": 1}, "a": 2}),
        ({"b": ("a", "y")}, {"a": {"x": 1, "y": 2}}),
        ({"a": "n", ("a", "x"): ("n", "y")}, {"n": {"y": 1}, "b": 2}),
    ],
)
def test_rename(rename, expected):
    assert_same(rt({"a": {"x": 1}, "b": 2}, rename=rename), expected)
    assert_same(rt({"a": {"x": 1}, "b": 2}, rename=rename, like=expected), expected)


def test_rename_in_nodes_and_under_select():
    def state(**items):
        return with_attributes(OrderedDict(items), _metadata=1)

    assert_same(rt({"m": state(a=1, b=2)}, select="m", rename={"a": "c"}), state(c=1, b=2))
    assert rt(Point(1, 2), rename={"x": "y", "y": "x"}) == Point(2, 1)
    shared = {"k": 1}
    assert rt([shared, shared], rename={(0, "k"): (0, "j")}) == [{"j": 1}, {"k": 1}]


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"c": "d"}, "no key 'c'"),
        ({"a": "b"}, "two values"),
        ({("a", 0): "z"}, "gap"),
        ({"a": ("b", 1)}, "leaf"),
    ],
)
def test_a_rename_that_would_lose_something(rename, message):
    with pytest.raises(pt.StructureError, match=message):
        rt({"a": [1, 2], "b": 3}, rename=rename)


def test_like_reports_every_mismatch_at_once():
    stored = {"l": [1, 2], "w": np.ones((2, 3)), "d": np.ones(1), "t": (1,), "n": 1, "extra": 0}
    like = {"l": [0, 0, 0], "w": np.ones((3, 2)), "d": np.ones(1, "f4"), "t": [1], "n": np.ones(2)}
    with pytest.raises(pt.StructureError) as caught:
        rt(stored, like=like)
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "['l'][2] is in the template, but not in the file",
        "['w']: the file has float64[2, 3], the template float64[3, 2]",
        "['d']: the file has float64[1], the template float32[1]",
        "['t']: the file has tuple, the template list",
        "['n']: the file has 1, the template float64[2]",
        "['extra'] is in the file, but not in the template",
    ]


def test_like_goes_by_key_and_leaves_the_template_alone():
    stored = {"b": np.ones(2), "a": Point(np.array(3), 4), "c": np.float32(1), "any": [{1}]}
    like = {"a": Point(0, np.array(0.0)), "any": ..., "b": np.zeros(2), "c": np.array(0)}
    before = copy.deepcopy(like)
    assert_same(rt(stored, like=like), stored)
    assert_same(like, before)


def test_a_description_stands_for_an_array():
    array = np.ones((5, 3), "f4")
    for dtype in ("float32", np.float32, array.dtype, None):
        assert_same(rt(array, like=pt.ArraySpec((-1, 3), dtype)), array)
    for spec in (pt.ArraySpec((-1,), "float32"), pt.ArraySpec((5, -1), "int32")):
        with pytest.raises(pt.StructureError, match=r"file has float32\[5, 3\]"):
            rt(array, like=spec)


def test_not_strict_keeps_drops_and_warns():
    stored = {
        "m": OrderedDict(a=1, old=print),
        "l": [1, 2, 3],
        "q": deque([1], 5),
        "c": Config(1, []),
    }
    like = {"m": OrderedDict(new=[5], a=0), "l": [0], "q": deque([0, 7], 5), "c": Config(0, [8])}
    with pytest.warns(
        UserWarning, match=r"Missing.*\['m'\]\['new'\].*\[1\].*Extra.*\['old'\].*\[2\]"
    ):
        result = pt.loads(pt.dumps(stored, omit=callable), like=like, strict=False)
    expected = {"m": OrderedDict(a=1, new=[5]), "l": [1], "q": deque([1, 7], 5)}
    assert_same(result, expected | {"c": with_attributes(Config(1, [8]), depth=0)})
    with pytest.raises(pt.StructureError, match=r"float64\[2\]"):
        rt([np.ones(2)], like=[np.ones(3)], strict=False)


def test_sharing_survives_a_template_that_has_none():
    array = np.ones(4)
    inner = [array]
    a, b, c, d = rt(
        [inner, inner, array, array[1:]], like=[[np.ones(4)], [np.ones(4)], ..., np.ones(3)]
    )
    assert a is b
    assert np.shares_memory(a[0], c)
    assert np.shares_memory(c, d)


def test_arrays_converts_the_tree_but_not_what_a_plugin_keeps():
    neutral = pt.Array("int16", (2,), b"\1\0\2\0")
    array, payload = rt([neutral, slice(pt.Array("uint8", (1,), b"a"))], arrays="numpy")
    assert_same(array, np.array([1, 2], "i2"))
    assert bytes(payload.stop.contiguous()) == b"a"
    with pytest.raises(pt.UnknownTypeError, match="framework 'nonesuch'"):
        rt(1, arrays="nonesuch")


def test_mmap_is_copy_on_write_and_survives_saving_over_its_file(path):
    pt.save({"w": np.arange(100_000)}, path)
    mapped = pt.load(path, mmap=True)
    assert is_mapped(mapped["w"]) and not is_mapped(pt.load(path)["w"])
    mapped["w"][0] = -1
    assert pt.load(path)["w"][0] == 0
    pt.save(mapped, path)
    assert_same(pt.load(path), mapped)
    assert mapped["w"].sum() == sum(range(100_000)) - 1


@pytest.mark.parametrize("tree", [None, [np.zeros(2_000_000), np.zeros(3)]])
def test_progress_rises_to_the_total(tree, path):
    for operation in (
        lambda report: pt.save(tree, path, progress=report),
        lambda report: pt.load(path, progress=report),
        lambda report: pt.verify(path, progress=report),
    ):
        calls = []
        operation(lambda *call, calls=calls: calls.append(call))
        assert calls == sorted(calls)
        assert {total for _, total in calls} == {calls[-1][0]}
        assert tree is None or (len(calls) > 1 and calls[-1][0] > 16_000_000)


def test_a_rename_out_of_a_parent_that_moves():
    moves = {"a": "z", ("a", "b"): ("a", "c")}
    assert rt({"a": {"b": 1, "k": 2}}, rename=moves) == {"z": {"k": 2}, "a": {"c": 1}}


def test_select_among_keys_that_compare_oddly():
    assert rt({np.float32(1): 0, (1, 2): 1}, select=((1, 2),)) == 1


def test_select_reads_only_the_blocks_of_a_view():
    flat = np.arange(2_000_000)
    data = bytearray(pt.dumps({"flat": flat, "head": flat[:10]}))
    data[-999] ^= 1
    assert_same(pt.load(source := Counting(data), select="head"), flat[:10])
    assert source.count < 2_200_000


@pytest.mark.parametrize(
    ("stored", "template"),
    [
        (np.zeros(2, [("x", "i8")]), np.zeros(2, [("a", "f8")])),
        (np.ma.zeros(5), np.ma.zeros(5, "i1")),
        (np.array(["a"] * 5, object), np.array(["a"], object)),
        (np.zeros(2, "M8[s]"), np.zeros(2, "M8[D]")),
    ],
)
def test_like_checks_every_kind_of_array(stored, template):
    assert_same(rt([stored], like=[stored]), [stored])
    for wrong in (stored, "text"):
        with pytest.raises(pt.StructureError, match=r"\[0\]: the file has"):
            rt([wrong], like=[template])
    if not stored.dtype.names:
        assert_same(rt(stored, like=pt.ArraySpec(stored.shape, stored.dtype)), stored)


def test_a_template_does_not_split_what_is_one_object():
    array, inner = np.ones(2), {"w": 1, "x": 2}
    with pytest.warns(UserWarning, match="dropped"):
        a, b, c, d = rt(
            [array, array, inner, inner], like=[array, ..., {"w": 0}, {"w": 0}], strict=False
        )
    assert (a is b, c is d) == (True, True)
