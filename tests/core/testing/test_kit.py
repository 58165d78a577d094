"""Each check of `check_plugin` catches a plugin with that fault."""

import itertools
import re
from array import array

import pytest

import pytree_plugins as pt
from distributions import install_plugin
from pytree_plugins.testing import check_plugin
from support import run_python


class Pair:
    def __init__(self, a, b, note=None):
        self.a, self.b, self.note = a, b, note


def plugin(keys=lambda: "ab", context=lambda pair: pair.note, **options):
    def flatten(pair):
        return list(zip(map(pt.GetAttrKey, keys()), (pair.a, pair.b), strict=True)), context(pair)

    options = {
        "serialized_type_name": "kit.Pair",
        "unflatten": lambda children, note: Pair(*children, note),
    } | options
    return [pt.NodeType(Pair, flatten_with_keys=flatten, **options)]


EXAMPLES = {"pair": Pair(1, [2], "note")}
COUNTER = itertools.count()


def test_a_sound_plugin_passes_and_nothing_stays_registered():
    check_plugin(plugin(), EXAMPLES, installed=False)
    assert pt.tree_leaves(EXAMPLES) == [EXAMPLES["pair"]]


@pytest.mark.parametrize(
    ("faulty", "complaint"),
    [
        (plugin(keys=lambda: "aa"), "not unique"),
        (plugin(keys=lambda: ["a", f"b{next(COUNTER)}"]), "keys that change"),
        (plugin(context=lambda pair: None), r"\.note was 'note', and is None"),
        (plugin(unflatten=lambda c, note: Pair(*c[::-1], note)), "not come back exactly"),
        (plugin(unflatten=lambda c, note: 1 / 0), "does not unflatten"),
        (
            plugin(context=lambda p: (p.note, len), unflatten=lambda c, n: Pair(*c, n[0])),
            "cannot be saved.*<in ",
        ),
        (plugin() * 2, "declared twice"),
        ([pt.record(pt.Limits, serialized_type_name="kit.Other")], "no example holds"),
    ],
)
def test_a_fault_is_caught(faulty, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_plugin(faulty, EXAMPLES, installed=False)


@pytest.mark.parametrize(
    ("encode", "complaint"),
    [
        (lambda p: (p.a, p.b), "saved and loaded, does not come back"),
        (lambda p: (p.a, p.b, next(COUNTER)), "different bytes"),
    ],
)
def test_a_faulty_leaf_is_caught(encode, complaint):
    leaf = pt.LeafType(
        Pair, serialized_type_name="kit.Pair", encode=encode, decode=lambda p: Pair(*p)
    )
    with pytest.raises(AssertionError, match=complaint):
        check_plugin([leaf], EXAMPLES, installed=False)


def test_same_replaces_the_default_comparison():
    check_plugin(
        plugin(context=lambda _: None), EXAMPLES, same=lambda a, b: a.a == b.a, installed=False
    )
    with pytest.raises(AssertionError, match="same= says no"):
        check_plugin(plugin(), EXAMPLES, same=lambda a, b: False, installed=False)


def test_files_of_earlier_releases(tmp_path):
    options = {"released": tmp_path, "installed": False}
    with pytest.raises(AssertionError, match=r"no \.pytree file"):
        check_plugin(plugin(), EXAMPLES, **options)
    registry = pt.Registry()
    registry.register(*plugin())
    pt.save(EXAMPLES, tmp_path / "1.0.pytree", registry=registry)
    check_plugin(plugin(serialized_type_name="kit.New", aliases=["kit.Pair"]), EXAMPLES, **options)
    with pytest.raises(AssertionError, match=r"1\.0\.pytree no longer loads"):
        check_plugin(plugin(serialized_type_name="kit.New"), EXAMPLES, **options)
    wrong = plugin(version=2, upgrades={1: lambda pairs, note: (pairs[::-1], note)})
    with pytest.raises(AssertionError, match=r"of 1\.0\.pytree does not come back"):
        check_plugin(wrong, EXAMPLES, **options)


CHECK = """
import geo.pytree
from pytree_plugins.testing import check_plugin
check_plugin(geo.pytree.TYPES, [geo.Thing(1)])
"""


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({}, ""),
        ({"group": "pytree-plugins"}, "no installed entry point leads"),
        ({"type_name": "other.Thing"}, "does not cover the name 'other.Thing'"),
        ({"options": "aliases=['old.Thing']"}, "does not cover the name 'old.Thing'"),
        ({"entry": "shapes", "type_name": "shapes.Thing"}, "not an imported package"),
        ({"before": "import sys; assert sys.argv[-1] == '-c'"}, "in a new process"),
    ],
)
@pytest.mark.slow
def test_the_installed_entry_point(tmp_path, fault, complaint):
    process = run_python(CHECK, path=[install_plugin(tmp_path, **fault)], check=False)
    assert (process.returncode != 0, complaint in process.stderr) == (bool(fault), True)


class Table(dict):
    pass


class Stack(list):
    pass


@pytest.mark.parametrize(
    ("example", "whole", "lossy"),
    [
        (re.compile("a", re.I), lambda p: (p.pattern, p.flags), lambda p: (p.pattern,)),
        (Table(a=1), lambda table: (dict(table),), lambda table: ()),
        (Stack([1, 2]), lambda stack: (list(stack),), lambda stack: (stack[:1],)),
        (array("i", [1]), lambda a: (a.typecode, list(a)), lambda a: ("q", list(a))),
    ],
)
def test_what_a_built_in_class_holds_is_compared_too(example, whole, lossy):
    def check(encode):
        make = re.compile if isinstance(example, re.Pattern) else type(example)
        leaf = pt.LeafType(
            type(example), serialized_type_name="kit.It", encode=encode, decode=lambda p: make(*p)
        )
        check_plugin([leaf], [example], installed=False)

    check(whole)
    with pytest.raises(AssertionError, match="does not come back exactly"):
        check(lossy)
