"""Runs are invisible: a tree behaves as it does with single entries."""

import collections
import contextlib
import dataclasses
import datetime
import inspect
import io
import pickle
import sys
import threading
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forge
import ordinary
import pytree_plugins as pt
from corpus import TREES, Attrs, Config, Frozen, Level, Point, with_attributes
from graphs import assert_same_graph
from ordinary import TRUST, Branch, Plain
from pytree_plugins._document import packing
from support import Stream, assert_same, flipped, rt

MANY = 600


@contextlib.contextmanager
def runs_from(count):
    with mock.patch.multiple(packing, RUN_FROM_ROWS=count, RUN_FROM_CELLS=count):
        yield


def both_encodings(tree, **options):
    with runs_from(sys.maxsize):
        singly = pt.dumps(tree, **options)
    with runs_from(1):
        return singly, pt.dumps(tree, **options)


def has_runs(data):
    return "columns" in forge.marker(data)[2]


def outline(data):
    fields = ("path", "type_name", "dtype", "shape", "nbytes")
    return [[repr(getattr(i, f)) for f in fields] for i in pt.inspect(io.BytesIO(data)).items]


@pytest.mark.parametrize("name", TREES)
def test_the_corpus(name):
    singly, in_runs = both_encodings(tree := [TREES[name], {"again": (TREES[name],)}])
    assert_same(pt.loads(in_runs), tree)
    assert_same(pt.loads(in_runs, like=...), tree)
    assert [row[:4] for row in outline(in_runs)][:2] == [row[:4] for row in outline(singly)][:2]


@pytest.mark.parametrize("examples", [ordinary.objects, ordinary.cycles])
def test_objects_and_cycles(examples):
    tree = [examples() for _ in range(3)]
    _, in_runs = both_encodings(tree, trust=TRUST)
    assert has_runs(in_runs)
    assert_same_graph(pt.loads(in_runs, trust=TRUST), tree)
    kept = pt.dumps(pt.loads(in_runs, unknown="keep"))
    assert_same_graph(pt.loads(kept, trust=TRUST), tree)


@dataclasses.dataclass
class Row:
    a: object
    b: object


MAKERS = [
    Row,
    Point,
    lambda a, b: (a, b),
    lambda a, b: [a, b],
    lambda a, b: {"a": a, "b": b},
    lambda a, b: {1: a, (2,): b},
    lambda a, b: Plain(a=a, b=b),
    lambda a, b: ordinary.TupleState(x=a, y=b),
    lambda a, b: collections.deque([a, b]),
    lambda a, b: with_attributes(collections.OrderedDict(a=a), b=b),
    lambda a, b: with_attributes(Row(a, 0), b=b),
]
LEAVES = [
    lambda n: n,
    lambda n: f"text {n % 2}",
    lambda n: None if n % 2 else [n],
    lambda n: np.full(2, n, "f4"),
    lambda n: np.int16(n),
    lambda n: datetime.date(2000 + n, 1, 1),
    lambda n: {n},
]
ODD = [
    lambda: 2**70,
    lambda: "\udc80",
    lambda: b"x" * 5000,
    lambda: float("nan"),
    lambda: (True, -0.0),
    lambda: np.arange(6)[::2],
    lambda: np.float32("nan"),
    lambda: Level.HIGH,
    lambda: Point,
    lambda: Plain(b=1, a=2),
    lambda: ordinary.double,
    lambda: {"plain": [[1], {}]},
]


@settings(max_examples=400)
@given(st.data())
@pytest.mark.slow
def test_one_odd_shared_or_cyclic_element_anywhere(data):
    outer, inner = (data.draw(st.sampled_from(MAKERS)) for _ in range(2))
    leaf, count = data.draw(st.sampled_from(LEAVES)), data.draw(st.integers(2, 20))
    holes = [[leaf(n)] for n in range(count)]
    middles = [inner(leaf(n), hole) for n, hole in enumerate(holes)]
    tree = [outer(middle, leaf(n)) for n, middle in enumerate(middles)]
    others = st.sampled_from([tree, *tree, *middles, *holes, *(hole[0] for hole in holes)])
    for _ in range(data.draw(st.integers(1, 2))):
        element = data.draw(others | st.sampled_from(ODD).map(lambda make: make()))
        data.draw(st.sampled_from([tree, *holes])).append(element)
    singly, in_runs = both_encodings(tree, trust=TRUST)
    expected = pt.loads(singly, trust=TRUST)
    assert_same_graph(pt.loads(in_runs, trust=TRUST), expected)
    assert_same_graph(pt.loads(in_runs, trust=TRUST, like=...), expected)
    assert_same_graph(pt.loads(in_runs, trust=TRUST, select=1), expected[1])
    assert {repr(row[:2]) for row in outline(in_runs)} >= {repr(r[:2]) for r in outline(singly)[:2]}
    assert len(forge.split(in_runs)[0]["arrays"][0]) == len(forge.split(singly)[0]["arrays"][0])


def test_a_few_values_are_single_entries_and_many_are_a_run():
    assert not has_runs(pt.dumps([Point(n, np.ones(2)) for n in range(5)]))
    assert len(forge.split(pt.dumps([Point(n, [n]) for n in range(MANY)]))[0]["entries"]) == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Row(n, f"label {n % 700}"),
        lambda n: Point(n / 3, None if n % 2 else Point(n, -n)),
        lambda n: Frozen(n),
        lambda n: Attrs(n, [n]),
        lambda n: Plain(x=n, y=str(n)),
        lambda n: (n, str(n)),
        lambda n: np.float32(n),
        lambda n: {"w": np.full((2, 2), n), "b": np.full(2, n, "f4")},
    ],
)
@pytest.mark.slow
def test_files_are_smaller_than_pickles(make):
    tree = [make(n) for n in range(20_000)]
    data = pt.dumps(tree, trust=Plain)
    assert_same_graph(pt.loads(data, trust=Plain)[::100], tree[::100])
    assert len(data) <= len(pickle.dumps(tree, 5))


def test_the_outline_parts_templates_and_renames():
    tree = {"rows": [Row(np.full(2, n), Point(n, (n,))) for n in range(MANY)]}
    singly, in_runs = both_encodings(tree)
    assert outline(in_runs) == outline(singly)
    assert_same(pt.loads(in_runs, select=("rows", -1, "b")), tree["rows"][-1].b)
    assert_same(
        pt.loads(in_runs, like={"new": tree["rows"]}, rename={"rows": "new"})["new"], tree["rows"]
    )
    assert_same(pt.load(Stream(in_runs)), tree)
    tree["rows"][77].a = np.ones(3)
    with pytest.raises(pt.StructureError, match=r"\['rows'\]\[77\]\.a"):
        pt.loads(in_runs, like=tree)


def test_each_load_from_a_reader_gives_new_values():
    data = pt.dumps([{"plain": [1]}, *(Row(n, 0) for n in range(MANY))])
    with pt.Reader(io.BytesIO(data)) as file:
        file.load()[0]["plain"].append(2)
        assert file.load()[0] == file.load(0) == {"plain": [1]}


def test_a_save_names_each_problem_in_order():
    tree = [Row(n, [n]) for n in range(MANY)]
    tree[300].b.append(threading.Lock())
    tree[400].a = lambda: 0
    assert [pt.keystr(error.path) for error in pt.check(tree)] == ["[300].b[1]", "[400].a"]


def test_a_warning_has_its_path():
    local = dataclasses.make_dataclass("Local", ["x"])
    tree = [Row(n, {"key": [n]}) for n in range(MANY)]
    tree[300].b["key"].append(with_attributes(Row(0, 0), extra=local(1)))
    with pytest.warns(UserWarning, match=r"at \[300\]\.b\['key'\]\[1\]\.extra: .*Local"):
        assert has_runs(pt.dumps(tree))


class Box:
    def __init__(self, item):
        self.item = item


def registry_with_box(unflatten=lambda children, _: Box(*children), **options):
    registry = pt.Registry()
    registry.register(
        pt.NodeType(
            Box,
            serialized_type_name="t.Box",
            flatten_with_keys=lambda box: ([(pt.GetAttrKey("item"), box.item)], "context"),
            unflatten=unflatten,
            **options,
        )
    )
    return registry


def test_a_third_partys_node_with_its_errors_and_upgrades():
    data = pt.dumps({"boxes": [Box(n) for n in range(MANY)]}, registry=registry_with_box())
    assert has_runs(data)
    assert len(data) < 8 * MANY
    later = registry_with_box(version=2, upgrades={1: lambda p, c: ([(k, -v) for k, v in p], c)})
    assert pt.loads(data, registry=later)["boxes"][7].item == -7
    for fail in (lambda: 1 / 0, lambda: next(iter(()))):
        broken = registry_with_box(lambda children, _, f=fail: children == [345] and f())
        with pytest.raises(pt.PluginError, match=r"at \['boxes'\]\[345\]: could not rebuild"):
            pt.loads(data, registry=broken)
    with pytest.raises(pt.UnknownTypeError, match=r"t\.Box at \['boxes'\]\[0\]"):
        pt.loads(data)


def test_a_record_that_has_changed():
    with warnings.catch_warnings(action="ignore"):
        data = pt.dumps(
            [dataclasses.make_dataclass("C", ["a", "b"])(1, 2)] * 2 + [Row(0, 0)] * MANY
        )
    gained = dataclasses.make_dataclass("C", ["b", "a", ("c", int, 3)])
    assert pt.loads(data, types=[gained])[0] == gained(2, 1, 3)
    with pytest.raises(pt.StructureError, match=r"at \[0\]: .*no longer has the stored field 'b'"):
        pt.loads(data, types=[dataclasses.make_dataclass("C", ["a"])])


def test_an_odd_record_among_thousands():
    tree = [Config(n, []) for n in range(3000)] + [Row(n, n) for n in range(3000)]
    del tree[5000].a
    tree[4000].extra = 1
    assert_same_graph(rt(tree), tree)


def test_arrays_keep_their_overlaps_and_damage_has_its_paths():
    tree = [np.full(4, n, "f4") for n in range(2100)] + [np.array(n) for n in range(2100)]
    tree.append(tree[100][1:])
    loaded = pt.loads(data := pt.dumps(tree))
    assert_same(loaded, tree)
    loaded[-1][0] = -1
    assert (loaded[100].tolist(), loaded[101].tolist()) == ([100, -1, 100, 100], [101] * 4)
    with pytest.raises(pt.CorruptFileError, match=r"damaged at \[0\], \[1\]"):
        pt.loads(flipped(data, -100))


def test_equal_tuples_give_the_same_bytes_however_they_are_shared():
    one = (1, ("a", 2.5))
    assert pt.dumps([one] * MANY) == pt.dumps([(1, ("a", n * 0 + 2.5)) for n in range(MANY)])
    alike = [(1,), (1.0,), (True,), (0.0,), (-0.0,)] * MANY
    assert_same(rt(alike), alike)
    assert len(rt({(float("nan"), 1): n for n in range(MANY)})) == MANY


def test_an_objects_dict_that_is_elsewhere_in_the_tree():
    objects = [Plain(x=n) for n in range(MANY)]
    objects[5].__dict__ = vars(objects[6])
    tree = [objects, vars(objects[400])]
    assert_same_graph(pt.loads(pt.dumps(tree, trust=Plain), trust=Plain), tree)


def test_rows_that_point_at_their_holder():
    root = Branch()
    root.children += [Branch(root) for _ in range(MANY)]
    data = pt.dumps(root)
    assert {"columns", "cycles"} <= set(forge.marker(data)[2])
    assert_same_graph(pt.loads(data), root)


def test_limits_are_those_of_single_entries():
    tree = [{tuple(range(300)), *range(n % 50)} if n == 49 else {n} for n in range(MANY)]
    limits = pt.Limits(max_nodes=5000)
    assert pt.loads(pt.dumps(tree), limits=limits) == tree
    assert pt.loads(pt.dumps(tree, limits=limits), limits=limits) == tree
    for too_low in (pt.Limits(max_nodes=1000), pt.Limits(max_depth=0)):
        with pytest.raises(pt.LimitError):
            pt.dumps(tree, limits=too_low)
        with pytest.raises(pt.LimitError):
            pt.loads(pt.dumps(tree), limits=too_low)


@pytest.mark.parametrize(
    "run",
    [
        [2, 10**7, [], None, None, "i", None, None, None],
        [2, 10**7, [[]], [0], None, "i", None, None, None],
        [2, 2, [[1]], None, None, "i", None, None, None],
        [2, 2, [[1, 2]], [3, -1], None, "i", None, None, None],
        [2, 1, [{"steps": [0]}], None, None, "i", None, None, None],
        [2, 1, [{"steps": [-1]}], None, None, "i", None, None, None],
        [2, 1, [{"steps": [2**64 - 1]}], None, None, "i", None, None, None],
        [2, 2**64 - 1, [[1]], None, None, "i", None, None, None],
        [2, 1, [[1]], [2**64 - 1], None, "i", None, None, None],
        [2, 1, [{"scalars": ["a"], "picks": [-1]}], None, None, "i", None, None, None],
        [2, 1, [[[0]]], None, None, "i", None, None, None],
        [4, 1, [[1]], None, None, "i", None, None, None],
        [6, 10**7, [], None, None, "i", 0, None, None],
        [7, 1, [[1]], None, None, "i", None, None, None],
    ],
)
def test_an_invalid_run(run):
    with pytest.raises(pt.CorruptFileError):
        pt.inspect(io.BytesIO(forge.forged([[15, *run]])))


@pytest.mark.parametrize("first", [ordinary.memoized, ordinary.Memo(None)])
def test_a_callable_object_that_goes_by_a_name_does_so_in_a_run(first):
    tree = [[first, ordinary.memoized, (n,)] for n in range(MANY)]
    data = pt.dumps(tree, trust=TRUST, omit=inspect.isfunction)
    assert has_runs(data) and pt.loads(data, trust=TRUST)[-1][1] is ordinary.memoized


@pytest.mark.parametrize("others", [0, MANY])
def test_such_an_object_is_refused_as_a_record(others):
    registry = pt.Registry()
    registry.register(pt.record(ordinary.Memo, serialized_type_name="tests.Memo"))
    tree = [*(ordinary.Memo(n) for n in range(others)), ordinary.memoized]
    with pytest.raises(pt.UnsupportedTypeError, match=rf"at \[{others}\].*goes by a name"):
        pt.dumps(tree, registry=registry, omit=inspect.isfunction)


@pytest.mark.parametrize("value", ["héllo", b"ab", (1, 2), 2**70])
def test_sharing_by_chance_does_not_decide_when_runs_begin(value):
    def tree(make):
        return [{"id": (n,), "words": (*(make() for _ in range(60)),)} for n in range(100)]

    assert pt.dumps(tree(lambda: value)) == pt.dumps(
        tree(lambda: pickle.loads(pickle.dumps(value)))
    )


def test_a_plugins_error_about_many_arrays_has_a_path():
    def to_array(value):
        raise RuntimeError("no memory here")

    registry = pt.Registry()
    registry.register(
        pt.ArrayType(
            Plain,
            serialized_type_name="tests.Plain",
            framework="tests",
            to_array=to_array,
            from_array=lambda array, device: Plain(),
            locate_many=lambda values: ([0] * len(values), list(range(len(values)))),
        )
    )
    with pytest.raises(pt.PluginError, match=r"at \[0\]\[0\].*no memory here"):
        pt.dumps([[Plain()] for _ in range(MANY)], registry=registry)
