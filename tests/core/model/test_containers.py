"""`pt.mapping` and `pt.sequence`."""

import collections
import collections.abc

import numpy as np
import pytest

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from support import assert_same, run_python


class Scores(dict):
    pass


class Route(list):
    pass


class Wrapped(collections.UserDict):
    pass


class Spread(tuple):
    def __new__(cls, *items):
        return super().__new__(cls, items)


class Table(collections.abc.Mapping):
    """Iterates in the order of its keys' hashes, which varies between processes."""

    __slots__ = ("_items",)

    def __init__(self, items):
        self._items = {key: items[key] for key in set(items)}

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


def declared(*declarations):
    registry = pt.Registry()
    registry.register(*declarations)
    return {"registry": registry}


def types():
    return [
        pt.mapping(Scores, serialized_type_name="tests.Scores", empty=Scores),
        pt.sequence(Route, serialized_type_name="tests.Route", empty=Route),
        pt.mapping(Wrapped, serialized_type_name="tests.Wrapped"),
        pt.sequence(Spread, serialized_type_name="tests.Spread", build=lambda c: Spread(*c)),
        pt.mapping(Table, serialized_type_name="tests.Table", unordered=True),
    ]


OPTIONS = declared(*types())


def again(tree):
    return pt.loads(pt.dumps(tree, **OPTIONS), **OPTIONS)


def test_the_kit_passes():
    examples = [
        Scores(b=1, a=Route([2])),
        Wrapped({(1, 2): 3}),
        Spread(1, 2),
        Table({"a": 1, 2: 3}),
    ]
    check_plugin(types(), [*examples, Scores(), Route()], installed=False)


@pytest.mark.parametrize("count", [1, 1000])
def test_exact_alone_and_in_columns(count):
    tree = [[Scores(b=n, a=Route([n])), Wrapped(w=np.full(2, n)), Spread(n)] for n in range(count)]
    assert_same(again(tree), tree)
    tables = [Table({"a": n, 2: -n, None: 0}) for n in range(count)]
    assert again(tables) == tables


def test_public_attributes_are_carried_but_not_those_that_hold_the_items():
    wrapped = Wrapped(a=1)
    wrapped.note = "kept"
    assert vars(again(wrapped)) == {"data": {"a": 1}, "note": "kept"}
    assert vars(pt.tree_map(str, wrapped, **OPTIONS)) == {"data": {"a": "1"}, "note": "kept"}


def test_private_attributes_are_carried_unless_the_declaration_says_otherwise():
    route = Route([1])
    route._length = 7
    assert vars(again(route)) == {"_length": 7}
    options = declared(pt.sequence(Route, serialized_type_name="tests.Route", attributes=None))
    assert vars(pt.loads(pt.dumps(route, **options), **options)) == {}


def test_a_build_that_keeps_only_so_many_items():
    short = pt.sequence(Route, serialized_type_name="tests.Route", build=lambda c: Route(c[:2]))
    with pytest.raises(pt.PluginError, match=r"at \[2\]"):
        pt.dumps([Route(), Route("ab"), Route("abc")], **declared(short))


def test_cycles():
    scores, route = Scores(), Route()
    scores["self"] = scores
    route.append(route)
    scores, route = again([scores, route])
    assert (type(scores), type(route)) == (Scores, Route)
    assert scores["self"] is scores and route[0] is route


def test_a_wrong_build_fails_the_save_and_names_the_path():
    options = declared(pt.sequence(Spread, serialized_type_name="tests.Spread"))
    for spread in (Spread(1, 2), Spread(1), Spread()):
        with pytest.raises(pt.PluginError, match=r"at \['x'\].*build="):
            pt.dumps({"x": spread}, **options)


def test_a_class_with_more_than_its_items_needs_a_build():
    class Window(collections.deque):
        pass

    with pytest.raises(pt.PluginError, match="maxlen"):
        pt.sequence(Window, serialized_type_name="tests.Window")


def test_a_class_of_the_wrong_kind():
    with pytest.raises(pt.PluginError, match="items"):
        pt.mapping(Route, serialized_type_name="tests.Route")
    with pytest.raises(pt.PluginError, match="mapping"):
        pt.sequence(Scores, serialized_type_name="tests.Scores")


def test_the_order_of_an_unordered_mapping_means_nothing():
    first, second = Table({0: "a", 8: "b"}), Table({8: "b", 0: "a"})
    assert list(first) != list(second)
    assert pt.dumps(first, **OPTIONS) == pt.dumps(second, **OPTIONS)
    assert pt.tree_flatten(first, **OPTIONS) == pt.tree_flatten(second, **OPTIONS)
    assert pt.tree_diff(first, second, **OPTIONS) == []
    assert pt.loads(pt.dumps(first, **OPTIONS), like=second, **OPTIONS) == first


@pytest.mark.slow
def test_every_process_gives_the_same_bytes_and_leaves():
    code = """
        import runpy
        names = runpy.run_path(sys.argv[1])
        table = names["Table"]({key: key for key in [*"abcdefgh", ("t", 1), frozenset("xy"), 2]})
        leaves = pt.tree_leaves(table, **names["OPTIONS"])
        print(pt.dumps(table, **names["OPTIONS"]), [type(leaf) is str and leaf for leaf in leaves])
    """
    outputs = {run_python(code, __file__, env={"PYTHONHASHSEED": seed}).stdout for seed in "123"}
    assert len(outputs) == 1
