import copy
import operator
import pickle
from collections import OrderedDict, deque

import numpy as np
import pytest
from hypothesis import given

import pytree_plugins as pt
from corpus import GENERATED, TREES, Config, Point, with_attributes
from support import assert_same, rt


@pytest.mark.parametrize("name", TREES)
def test_flatten_unflatten_and_a_saved_spec(name):
    tree = TREES[name]
    pairs, spec = pt.tree_flatten_with_path(tree)
    leaves = [leaf for _, leaf in pairs]
    assert len({path for path, _ in pairs}) == spec.num_leaves == len(pt.tree_leaves(tree))
    assert_same(pt.tree_unflatten(leaves, spec), tree)
    saved = rt(spec)
    assert (saved, hash(saved)) == (spec, hash(pt.tree_structure(tree)))
    assert_same(pt.tree_unflatten(leaves, saved), tree)


@pytest.mark.slow
@given(GENERATED)
def test_mapping_a_tree_with_its_copy(tree):
    assert_same(pt.tree_map(lambda _, b: b, tree, rt(tree)), tree)


def test_paths_and_printing():
    tree = {"layers": [Point(None, ())], 3: ((1,), deque([2], 5))}
    pairs, spec = pt.tree_flatten_with_path(tree)
    assert [(pt.keystr(path), leaf) for path, leaf in pairs] == [
        ("['layers'][0].x", None),
        ("[3][0][0]", 1),
        ("[3][1][0]", 2),
    ]
    assert repr(spec) == "TreeSpec({'layers': [Point(x=*, y=())], 3: ((*,), deque<5>(*))})"
    assert rt(spec.paths()) == [path for path, _ in pairs]


def test_specs_differ_by_type_key_order_and_context():
    trees = [[0], (0,), [0, 0], [[0]], {1: 0}, {True: 0}, {1: 0, 2: 0}, {2: 0, 1: 0}, deque([0]), 0]
    assert len({pt.tree_structure(tree) for tree in [*trees, deque([0], 4), *trees]}) == 11


def test_is_leaf_and_a_wrong_number_of_leaves():
    leaves, spec = pt.tree_flatten([(1, 2), [3]], is_leaf=lambda value: type(value) is tuple)
    assert leaves == [(1, 2), 3]
    with pytest.raises(pt.StructureError, match="2 leaves, but 3"):
        pt.tree_unflatten([1, 2, 3], spec)


def test_trees_are_matched_by_key_and_keep_the_first_ones_attributes():
    first = with_attributes(OrderedDict(a=1, b={"x": 2, "y": 3}), _metadata={"v": 1})
    total = pt.tree_map(operator.add, first, OrderedDict(b={"y": 30, "x": 20}, a=10))
    assert_same(total, with_attributes(OrderedDict(a=11, b={"x": 22, "y": 33}), _metadata={"v": 1}))
    labelled = pt.tree_map_with_path(lambda path, a, b: (pt.keystr(path), a + b), [1], [2])
    assert labelled == [("[0]", 3)]


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1, 2], [1, 2, 3], r"\['k'\]\[2\]: only the other.*\[0\], \[1\], and .*\[2\]"),
        ({"a": 1}, {"b": 1}, r"\['k'\]\['a'\]: only the first.*\['a'\].*\['b'\]"),
        ([1], (1,), r"\['k'\]: the first tree has a list, the other a tuple"),
        ([1], [[1]], r"\['k'\]\[0\]: the first tree has a leaf, the other a list"),
        ([[1]], [1], r"\['k'\]\[0\]: the first tree has a list, the other a int"),
        (deque([1], 2), deque([1], 3), r"\['k'\]: .*context 2.* 3"),
    ],
)
def test_a_mismatch_names_the_path_and_both_sides(a, b, message):
    with pytest.raises(pt.StructureError, match=message):
        pt.tree_map(pytest.fail, {"k": a}, {"k": b})


def test_is_leaf_lets_a_leaf_stand_against_a_subtree():
    result = pt.tree_map(lambda a, b: a or b, [None, 1], [[2], 3], is_leaf=lambda v: v is None)
    assert result == [[2], 1]


def test_an_error_of_the_function_is_annotated_with_the_path():
    with pytest.raises(ZeroDivisionError) as caught:
        pt.tree_map(lambda x: 1 / x, {"a": [1, 0]})
    assert caught.value.__notes__ == ["while mapping the leaf at ['a'][1]"]


def test_stop_iteration_from_the_function_is_not_swallowed():
    with pytest.raises(StopIteration):
        pt.tree_map(next, [iter([1]), iter([])])


def test_broadcast():
    tree = {"b": [0, (0, 0)], "a": Point(0, {})}
    assert_same(
        pt.tree_broadcast({"a": 1, "b": [2, 3]}, tree), {"b": [2, (3, 3)], "a": Point(1, {})}
    )
    assert pt.tree_broadcast(7, [0, [0]]) == [7, [7]]
    with pytest.raises(pt.StructureError, match=r"\['b'\]\[1\]"):
        pt.tree_broadcast({"a": 1, "b": [2]}, tree)


def test_diff_lists_every_difference():
    shared = np.zeros(2)
    a = {"same": float("nan"), "w": shared, "v": shared, "gone": 1, "c": Config(1, [1])}
    b = {"same": float("nan"), "w": shared + 1, "v": shared[:1], "c": Config(1, [1, 2])}
    assert list(map(str, pt.tree_diff(a, b))) == [
        "['w']: the values of float64[2] differ",
        "['v']: float64[2] against float64[1]",
        "['gone']: only in the first tree",
        "['c'].layers[1]: only in the second tree",
        "['c'].depth: 1 against 2",
    ]


def test_depth_does_not_overflow_the_stack():
    tree = 1
    for _ in range(5000):
        tree = [tree]
    assert len(pt.tree_diff(tree, pt.tree_map(operator.neg, tree))[0].path) == 5000


BINARY = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
]


@pytest.mark.parametrize("name", BINARY)
def test_leafwise_binary_operators(name):
    apply, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    a, b = {"x": 7, "y": (5,)}, {"y": (2,), "x": 3}
    expected = {"x": apply(7, 3), "y": (apply(5, 2),)}
    assert apply(pt.Leafwise(a), pt.Leafwise(b)).tree == apply(pt.Leafwise(a), b).tree == expected
    assert apply(pt.Leafwise(a), 2).tree == {"x": apply(7, 2), "y": (apply(5, 2),)}
    assert apply(2, pt.Leafwise(a)).tree == {"x": apply(2, 7), "y": (apply(2, 5),)}
    assert in_place(pt.Leafwise(a), b).tree == expected
    assert a == {"x": 7, "y": (5,)}


def test_leafwise_unary_matmul_and_arrays_on_the_left():
    wrapped = pt.Leafwise([-3])
    assert [f(wrapped).tree for f in (operator.neg, operator.pos, abs, operator.invert)] == [
        [3],
        [-3],
        [3],
        [2],
    ]
    assert (np.ones(2) @ pt.Leafwise([np.ones(2)])).tree == [2]
    assert (np.float32(2) * wrapped).tree == [-6]


def test_leafwise_in_place_changes_each_mutable_leaf_once():
    weights = np.ones(2)
    total = pt.Leafwise({"w": weights, "tied": weights, "n": 1})
    total += 1
    assert total.tree["w"] is weights
    assert (weights.tolist(), total.tree["n"]) == ([2, 2], 2)


@pytest.mark.parametrize("name", TREES)
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_spec_can_be_copied_and_pickled(name, clone):
    leaves, spec = pt.tree_flatten(TREES[name])
    assert clone(spec) == spec
    assert_same(pt.tree_unflatten(leaves, clone(spec)), TREES[name])


def test_a_spec_of_another_registry_is_copied_but_not_unpickled_as_something_else():
    registry = pt.Registry()
    registry.register(pt.record(Point, serialized_type_name="geo.Point"))
    spec = pt.tree_structure(Point(1, 2), registry=registry)
    assert pt.tree_unflatten([3, 4], copy.deepcopy(spec)) == Point(3, 4)
    with pytest.raises(pt.UnknownTypeError, match=r"geo\.Point"):
        pickle.loads(pickle.dumps(spec))
