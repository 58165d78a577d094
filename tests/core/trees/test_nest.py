"""`nest` beside the real `paddle.utils`."""

from collections import OrderedDict, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pytree_plugins as pt
from corpus import Config, Point
from pytree_plugins import nest
from support import assert_same


@pytest.fixture(scope="module")
def theirs():
    paddle = pytest.importorskip("paddle")

    return paddle.utils


def containers(inner):
    lists = st.lists(inner, max_size=3)
    dicts = st.dictionaries(st.sampled_from("cab"), inner)
    return (
        lists | lists.map(tuple) | dicts | dicts.map(OrderedDict) | st.builds(Point, inner, inner)
    )


NESTS = st.recursive(st.none() | st.integers(0, 9) | st.just("text"), containers, max_leaves=8)
SMALL = st.recursive(st.none() | st.just(1), containers, max_leaves=2)


@given(NESTS)
@pytest.mark.slow
def test_agrees_with_paddle(theirs, tree):
    assert nest.is_sequence(tree) == theirs.is_sequence(tree)
    assert_same(nest.flatten(tree), theirs.flatten(tree))
    numbers = list(range(len(nest.flatten(tree))))
    assert_same(nest.pack_sequence_as(tree, numbers), theirs.pack_sequence_as(tree, numbers))
    assert_same(nest.copy_mutable_vars(tree), theirs.copy_mutable_vars(tree))
    padded = [module.padding_to_same_structure(tree, [None], "pad") for module in (nest, theirs)]
    assert_same(*padded)

    def mapped(module):
        calls = []  # Their order is part of the result.
        return module.map_structure(
            lambda *a: calls.append(a) or str(len(calls)), tree, tree
        ), calls

    assert_same(mapped(nest), mapped(theirs))


def accepts(module, *arguments):
    try:
        module.assert_same_structure(*arguments)
    except (TypeError, ValueError):
        return False
    return True


@given(SMALL, SMALL, st.sampled_from([None, lambda value: value is None]))
def test_the_same_structures_pass_as_in_paddle(theirs, a, b, skip_if):
    for other in (b, a, nest.map_structure(lambda _: b, a)):
        assert accepts(nest, a, other, True, skip_if) == accepts(theirs, a, other, True, skip_if)


def test_check_types(theirs):
    for module in (nest, theirs):
        module.assert_same_structure([1, {"a": 2}], (1, OrderedDict(a=2)), check_types=False)
        with pytest.raises(TypeError):
            module.assert_same_structure([1], (1,))
        with pytest.raises(ValueError):
            module.pack_sequence_as([1, 2], [1])
        with pytest.raises(TypeError):
            module.flatten({1: 1, "a": 2})


def test_where_it_differs_on_purpose(theirs):
    assert theirs.map_structure(max, {"a": 1}, {"b": 2}) == {"a": 2}
    with pytest.raises(pt.StructureError, match=r"at \[0\]: .*\['a'\].*\['b'\]"):
        nest.map_structure(max, [{"a": 1}], [{"b": 2}])
    assert (theirs.flatten(b"ab"), nest.flatten(b"ab")) == ([97, 98], [b"ab"])
    assert nest.flatten(Config(1, [2])) == [1, 2]
    assert nest.copy_mutable_vars(defaultdict(list, a=1)).default_factory is list
