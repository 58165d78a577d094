"""Every way of loading goes by a type's present form, and costs what it would without upgrades."""

import dataclasses
import io

import numpy as np
import pytest

import pytree_plugins as pt
from support import assert_same, is_mapped


@dataclasses.dataclass
class Layer:
    weights: object


def family(**options):
    registry = pt.Registry()
    claims = {"claims": lambda cls: cls is Layer, "before": "dataclasses.dataclass"}
    registry.register(
        pt.Family(serialized_type_name="t.layers", declare=pt.record, **claims, **options)
    )
    return registry


def test_an_upgrade_of_a_family_of_records_takes_the_fields():
    data = pt.dumps(Layer(1), registry=family())
    upgrades = {1: lambda fields: {"weights": fields["weights"] + 1}}
    assert pt.loads(data, registry=family(version=2, upgrades=upgrades)) == Layer(2)


@pytest.mark.parametrize(
    "options",
    [
        {"select": ("l", "weights")},
        {"like": {"l": Layer(pt.ArraySpec((-1,)))}},
        {"rename": {"l": "m"}},
    ],
)
def test_an_outdated_node_is_mapped_like_any_other(options, path):
    pt.save({"l": Layer(np.arange(500_000))}, path, registry=family())
    registry = family(version=2, upgrades={1: lambda fields: fields})
    (array,) = pt.tree_leaves(pt.load(path, mmap=True, registry=registry, **options))
    assert_same(array, np.arange(500_000))
    assert is_mapped(array)


def test_a_reader_goes_by_todays_keys():
    data = pt.dumps({"l": Layer(np.arange(4))}, registry=family())
    registry = family(version=2, upgrades={1: lambda old: {"weights": {"w": old["weights"] * 2}}})
    with pt.Reader(io.BytesIO(data), registry=registry) as file:
        assert file.keys(("l", "weights")) == ["w"]
        assert_same(file.array(("l", "weights", "w"))[1:], np.array([2, 4, 6]))
    state = {"l": Layer({"w": (array := np.zeros(4, int))})}
    pt.load_into(state, io.BytesIO(data), registry=registry)
    assert array.tolist() == [0, 2, 4, 6]


def test_an_upgrade_gets_real_arrays_in_a_lazy_load():
    data = pt.dumps([Layer(np.arange(4)), np.ones(2)], registry=family())
    registry = family(version=2, upgrades={1: lambda old: {"weights": old["weights"] * 2}})
    with pt.Reader(io.BytesIO(data), registry=registry) as file:
        layer, other = file.load(lazy=True)
    assert (layer.weights.tolist(), type(other)) == ([0, 2, 4, 6], pt.LazyArray)
