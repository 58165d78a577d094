"""What a plugin's author gets wrong is found, and is blamed on the right value."""

import dataclasses

import pytest

import pytree_plugins as pt
from distributions import install_plugin
from pytree_plugins.testing import check_plugin
from support import run_python


@dataclasses.dataclass
class Box:
    value: int


def box(**options):
    options = {"encode": lambda box: box.value, "decode": Box} | options
    return pt.LeafType(Box, serialized_type_name="demo.Box", **options)


def registry_of(*declarations):
    registry = pt.Registry(discover=False)
    registry.register(*declarations)
    return registry


class Route(list):
    pass


def test_the_kit_needs_an_example_of_every_type():
    plugin = [box(), pt.sequence(Route, serialized_type_name="demo.Route")]
    with pytest.raises(AssertionError, match=r"no example holds a value of demo\.Route"):
        check_plugin(plugin, [Box(1)], installed=False)
    check_plugin(plugin, [Route([Box(1)])], installed=False)


@pytest.mark.parametrize(
    "wrong",
    [
        {"encode_many": lambda boxes: [0] * len(boxes)},
        {"decode_many": lambda values: [Box(0) for _ in values]},
    ],
)
def test_the_kit_runs_the_batch_functions(wrong):
    with pytest.raises(AssertionError, match="a list of many values"):
        check_plugin([box(**wrong)], [Box(3)], installed=False)


def test_a_batch_that_fails_is_blamed_on_the_value_that_caused_it():
    def encode(box):
        if box.value == 70:
            raise pt.UnsupportedTypeError("70 is refused")
        return box.value

    registry = registry_of(box(encode=encode, encode_many=lambda boxes: list(map(encode, boxes))))
    problems = pt.check([Box(n) for n in range(100)], registry=registry)
    assert [pt.keystr(problem.path) for problem in problems] == ["[70]"]


def test_a_fallback_record_yields_to_another_declaration():
    registry = registry_of(box())
    registry.register(pt.record(Box, serialized_type_name="demo.Old", fallback=True))
    assert pt.tree_leaves(Box(1), registry=registry) == [Box(1)]


def test_a_renamed_package_loads_the_type_names_that_it_kept(tmp_path, path):
    install_plugin(tmp_path, "renamed", type_name="former.Thing")
    start = "import sys, pytree_plugins as pt\n"
    run_python(
        start + "import renamed; pt.save(renamed.Thing(3), sys.argv[1])", path, path=[tmp_path]
    )
    run_python(start + "assert pt.load(sys.argv[1]).value == 3", path, path=[tmp_path])
