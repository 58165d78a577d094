"""The tree toolkit gives what JAX, optree and torch give, on generated trees."""

import operator
from collections import OrderedDict

import jax
import optree
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils import _pytree

import pytree_plugins as pt
from corpus import Point
from support import assert_same


def containers(inner):
    # JAX and optree sort a dict's keys and see no leaf in `None`, so neither is put to the test.
    lists = st.lists(inner, max_size=3)
    dicts = st.dictionaries(st.text("ab'", max_size=2), inner, max_size=3)
    return st.one_of(
        lists,
        lists.map(tuple),
        dicts.map(lambda each: dict(sorted(each.items()))),
        dicts.map(OrderedDict),
        st.builds(Point, inner, inner),
    )


TREES = st.recursive(st.integers(-1, 3) | st.text("xy", max_size=1), containers, max_leaves=12)
WITH_LEAVES = TREES.filter(jax.tree.leaves)


def nested(outer, inner):
    return jax.tree.map(lambda a: jax.tree.map(lambda b: f"{a}{b}", inner), outer)


@given(TREES)
def test_reduce_all_and_any(tree):
    def join(text, leaf):
        return f"{text},{leaf}"

    assert pt.tree_reduce(join, tree, "") == jax.tree.reduce(join, tree, "")
    assert pt.tree_reduce(join, tree, None) == optree.tree_reduce(join, tree, None)
    if jax.tree.leaves(tree):
        assert pt.tree_reduce(join, tree) == jax.tree.reduce(join, tree)
    else:
        with pytest.raises(TypeError, match="no initial value"):
            pt.tree_reduce(join, tree)
    assert pt.tree_all(tree) is jax.tree.all(tree) is optree.tree_all(tree)
    assert pt.tree_any(tree) is optree.tree_any(tree)
    assert pt.tree_all(operator.not_, tree) is _pytree.tree_all(operator.not_, tree)
    assert pt.tree_any(operator.not_, tree) is _pytree.tree_any(operator.not_, tree)


@given(TREES, st.sampled_from([int, (str, float), int | bytes, operator.not_]))
def test_map_only(tree, which):
    assert_same(pt.tree_map_only(which, repr, tree), _pytree.tree_map_only(which, repr, tree))


@given(TREES, st.booleans(), st.sampled_from(["", "/"]))
def test_paths_and_their_text(tree, simple, separator):
    style = {"simple": simple, "separator": separator}
    ours = pt.tree_leaves_with_path(tree)
    assert [(pt.keystr(path, **style), leaf) for path, leaf in ours] == [
        (jax.tree_util.keystr(path, **style), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]
    assert [(pt.keystr(path), leaf) for path, leaf in ours] == [
        (_pytree.keystr(path), leaf) for path, leaf in _pytree.tree_leaves_with_path(tree)
    ]


@given(WITH_LEAVES, WITH_LEAVES)
def test_transpose(outer, inner):
    tree = nested(outer, inner)
    ours = pt.tree_transpose(pt.tree_structure(outer), pt.tree_structure(inner), tree)
    assert_same(ours, pt.tree_transpose(pt.tree_structure(outer), None, tree))
    assert_same(ours, jax.tree.transpose(jax.tree.structure(outer), None, tree))
    assert ours == optree.tree_transpose(*map(optree.tree_structure, (outer, inner)), tree)


@pytest.mark.parametrize(
    "structure", [jax.tree.structure, optree.tree_structure, _pytree.tree_structure]
)
@given(TREES, TREES)
def test_the_methods_of_a_spec(structure, tree, other):
    ours, theirs = pt.tree_structure(tree), structure(tree)

    def numbered(spec):
        return spec.unflatten(list(range(spec.num_leaves)))

    assert numbered(ours) == numbered(theirs)
    assert list(map(numbered, ours.children())) == list(map(numbered, theirs.children()))
    deeper = nested(tree, other)
    assert_same(ours.flatten_up_to(deeper), list(theirs.flatten_up_to(deeper)))


@given(TREES, TREES)
def test_flatten_up_to_refuses_what_jax_refuses(tree, other):
    other, tree = jax.tree.map(str, other), jax.tree.map(str, tree)
    try:
        expected = jax.tree.structure(tree).flatten_up_to(other)
    except ValueError:
        # JAX wants an OrderedDict's keys in the same order; we match them by key.
        if "OrderedDict" not in repr(tree):
            with pytest.raises(pt.StructureError):
                pt.tree_structure(tree).flatten_up_to(other)
    else:
        assert_same(pt.tree_structure(tree).flatten_up_to(other), expected)
