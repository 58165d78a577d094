"""What the comparisons with other libraries leave out: errors, options and constants."""

import copy
import pickle
from dataclasses import dataclass

import pytest

import pytree_plugins as pt
from corpus import TREES
from support import assert_same, rt


@dataclass(frozen=True)
class Setting:
    width: int


@pytest.fixture
def constants():
    registry = pt.Registry()
    registry.register(pt.Constants(claims=lambda cls: cls is Setting))
    return registry


@pytest.mark.parametrize("name", TREES)
def test_a_spec_and_its_children_cover_the_tree(name):
    leaves, spec = pt.tree_flatten([TREES[name], 0])
    assert_same(spec.unflatten(iter(leaves)), [TREES[name], 0])
    assert spec.children() == [pt.tree_structure(TREES[name]), pt.tree_structure(0)]
    assert_same(spec.flatten_up_to([TREES[name], 0]), leaves)


def test_transposing_matches_by_key_and_names_the_path_of_a_mismatch():
    outer = pt.tree_structure([0, 0])
    assert pt.tree_transpose(outer, None, [{"a": 1, "b": 2}, {"b": 4, "a": 3}]) == {
        "a": [1, 3],
        "b": [2, 4],
    }
    for second in ({"b": 2}, {"a": [2]}):
        with pytest.raises(pt.StructureError) as caught:
            pt.tree_transpose(outer, None, [{"a": 1}, second])
        assert pt.keystr(caught.value.path) == "[1]['a']"


def test_transposing_no_trees():
    outer = pt.tree_structure([])
    assert pt.tree_transpose(outer, pt.tree_structure({"a": 0}), []) == {"a": []}
    with pytest.raises(pt.StructureError, match="inner structure is needed"):
        pt.tree_transpose(outer, None, [])


def test_is_leaf_reaches_each_function():
    tree, options = [(0,), (0, 0)], {"is_leaf": lambda value: type(value) is tuple}
    assert pt.tree_reduce(lambda a, b: a + b, tree, **options) == (0, 0, 0)
    assert pt.tree_all(tree, **options) and pt.tree_any(tree, **options)
    assert pt.tree_map_only(tuple, len, tree, **options) == [1, 2]
    assert [leaf for _, leaf in pt.tree_leaves_with_path(tree, **options)] == tree
    rows = [{"a": each} for each in tree]
    assert pt.tree_transpose(pt.tree_structure([0, 0]), None, rows, **options) == {"a": tree}


@pytest.mark.parametrize(
    "call",
    [
        lambda: pt.tree_all([1], bool),
        lambda: pt.tree_any(),
        lambda: pt.tree_map_only("int", str, [1]),
        lambda: pt.tree_transpose([0], None, [[1]]),
    ],
)
def test_wrong_arguments(call):
    with pytest.raises(TypeError, match="expected a"):
        call()


def test_a_constant_has_no_leaves_and_is_part_of_the_structure(constants):
    tree = [Setting(3), 1]
    leaves, spec = pt.tree_flatten(tree, registry=constants)
    assert leaves == [1]
    assert pt.tree_map(str, tree, registry=constants) == [Setting(3), "1"]
    assert spec == pt.tree_structure([Setting(3), 2], registry=constants)
    assert spec != pt.tree_structure([Setting(4), 1], registry=constants)
    with pytest.raises(pt.StructureError, match=r"Setting\(width=4\)"):
        pt.tree_map(max, tree, [Setting(4), 1], registry=constants)
    for again in (rt(spec), copy.deepcopy(spec), pickle.loads(pickle.dumps(spec))):
        assert again == spec and again.unflatten([5]) == [Setting(3), 5]


def test_a_constant_is_saved_as_before_and_yields_to_a_declaration(constants):
    assert pt.dumps(Setting(3), registry=constants) == pt.dumps(Setting(3))
    constants.register(pt.record(Setting, serialized_type_name="tests.Setting"))
    assert pt.tree_leaves(Setting(3), registry=constants) == [3]
