"""`pt.mapping` and `pt.sequence` of other libraries' containers are exact, or fail the save."""

import math
from collections import OrderedDict

import polars
import pyrsistent
import pytest
from sortedcontainers import SortedDict
from werkzeug.datastructures import MultiDict

import pytree_plugins as pt


def rt(value, registry):
    return pt.loads(pt.dumps(value, registry=registry), registry=registry)


def declared(declare, cls, **options):
    registry = pt.Registry()
    registry.register(declare(cls, serialized_type_name="demo.Container", **options))
    return registry


@pytest.mark.parametrize(
    ("declare", "value"),
    [
        (pt.sequence, polars.Series("name", [1, 2])),
        (pt.sequence, polars.Series([1, 2], dtype=polars.Int8)),
        (pt.mapping, MultiDict([("a", 1), ("a", 2)])),
    ],
)
def test_a_value_that_holds_more_than_its_items_fails_the_save(declare, value):
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \['x'\].*more than its items show"):
        pt.dumps({"x": value}, registry=declared(declare, type(value)))


def test_every_value_is_tested_and_not_only_the_first():
    registry = declared(pt.mapping, MultiDict)
    whole, lossy = MultiDict({"a": 1}), MultiDict([("a", 1), ("a", 2)])
    assert rt(whole, registry=registry).getlist("a") == [1]
    assert [pt.keystr(each.path) for each in pt.check([whole, lossy], registry=registry)] == ["[1]"]


def test_a_sorted_dict_is_its_items_in_whatever_order_they_were_added():
    registry = declared(pt.mapping, SortedDict)
    loaded = rt(SortedDict({3: "a", -1: [2], -2: None}), registry)
    assert type(loaded) is SortedDict and [*loaded.items()] == [(-2, None), (-1, [2]), (3, "a")]
    with pytest.raises(pt.PytreeError):  # The sorting key is no item, so it would be lost.
        pt.dumps(SortedDict(abs, {-3: 1, 2: 2}), registry=registry)


def test_a_hash_table_that_has_grown_and_shrunk_is_just_its_items():
    registry = declared(pt.mapping, pyrsistent.PMap, build=pyrsistent.pmap, unordered=True)
    value = pyrsistent.pmap()
    for number in range(200):
        value = value.set(str(number), number)
    for number in range(190):
        value = value.remove(str(number))
    hash(value)
    loaded = rt(value, registry=registry)
    assert type(loaded) is pyrsistent.PMap
    assert loaded == value
    assert pt.tree_map(lambda x: -x, value, registry=registry)["195"] == -195


class OnlyItems:
    def __init__(self, items):
        self._items = dict(items)

    def items(self):
        return self._items.items()


def test_a_mapping_needs_only_items_and_may_hold_nan():
    loaded = rt(OnlyItems({"a": math.nan, "b": 1}), registry=declared(pt.mapping, OnlyItems))
    assert list(loaded._items) == ["a", "b"]
    assert math.isnan(loaded._items["a"])


def doubling(base):
    """Return an instance of a subclass of `base` that doubles what is assigned to it."""

    class Doubling(base):
        def __setitem__(self, key, value):
            super().__setitem__(key, 2 * value)

    value = Doubling()
    value["a"] = 1
    return value


def test_an_overridden_setitem_fails_the_save_only_if_the_constructor_calls_it():
    value = doubling(dict)
    assert rt(value, declared(pt.mapping, type(value))) == {"a": 2}
    value = doubling(OrderedDict)
    with pytest.raises(pt.PluginError, match="from its items gives"):
        pt.dumps(value, registry=declared(pt.mapping, type(value)))
