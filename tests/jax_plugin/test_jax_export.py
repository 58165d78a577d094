import collections
import dataclasses

import jax
import jax.numpy as jnp
import pytest

import pytree_plugins as pt
import pytree_plugins_stdlib
from pytree_plugins_jax import export_nodes


class Interval:
    def __init__(self, lo, hi, units):
        self.lo, self.hi, self.units = lo, hi, units


class Bag(dict):
    pass


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: object

    def __post_init__(self):
        object.__setattr__(self, "notes", ["made"])


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    x: object


Pair = collections.namedtuple("Pair", "a b")


def declare_interval(lo="lo"):
    return pt.NodeType(
        Interval,
        serialized_type_name="geo.Interval",
        flatten_with_keys=lambda i: (
            [(pt.GetAttrKey(lo), i.lo), (pt.SequenceKey(1), i.hi)],
            i.units,
        ),
        unflatten=lambda children, units: Interval(*children, units),
    )


PLUGIN = [
    declare_interval(),
    pt.NodeType(
        Bag,
        serialized_type_name="geo.Bag",
        flatten_with_keys=lambda bag: ([(pt.MappingKey(k), v) for k, v in bag.items()], None),
        unflatten_with_keys=lambda pairs, _: Bag((key.key, child) for key, child in pairs),
        attributes=vars,
    ),
    *(pt.record(c, serialized_type_name=f"geo.{c.__name__}") for c in (Frozen, Slotted, Pair)),
    pt.LeafType(complex, serialized_type_name="geo.Leaf", encode=str, decode=complex),
]


@pytest.fixture(autouse=True)
def exported():
    export_nodes(PLUGIN)


def paths(tree):
    return [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]


def test_keys_reach_jax():
    tree = Bag(z=Interval(1, 2, "m"), a=Slotted(Pair(3, 4)))
    assert paths(tree) == ["['z'].lo", "['z'][1]", "['a'].x.a", "['a'].x.b"]


def test_a_declared_type_passes_through_jit_and_grad():
    interval = Interval(jnp.float32(1), jnp.float32(3), {"length": ["m"]})
    doubled = jax.jit(lambda i: Interval(2 * i.lo, 2 * i.hi, i.units))(interval)
    assert (type(doubled), doubled.hi, doubled.units) == (Interval, 6, {"length": ["m"]})
    slope = jax.grad(lambda i: (i.hi - i.lo) ** 2)(interval)
    assert (type(slope), slope.lo, slope.hi) == (Interval, -4, 4)


def test_jit_traces_again_exactly_when_the_context_changes():
    traces = []
    function = jax.jit(lambda i: traces.append(repr(i.units)) or i)
    units = [1]
    function(Interval(0.0, 1.0, units)).units.append("mine")
    assert function(Interval(2.0, 3.0, [1])).units == [1]
    units.append(2)
    function(Interval(0.0, 1.0, units))
    function(Interval(0.0, 1.0, [1.0]))
    assert traces == ["[1]", "[1, 2]", "[1.0]"]


def test_attributes_are_carried():
    identity = jax.jit(lambda tree: tree)
    for note in ("first", "second"):
        bag = Bag(z=1.0, a=Frozen(2.0))
        bag.note = note
        result = identity(bag)
        assert (list(result), result.note, result["a"].notes) == (["z", "a"], note, ["made"])


def test_exporting_again_replaces_the_declaration():
    export_nodes(declare_interval("low"), PLUGIN[1])
    assert paths(Interval(1, 2, None)) == [".low", "[1]"]


def test_what_jax_knows_already_is_left_alone():
    ordered = [d for d in pytree_plugins_stdlib.TYPES if "OrderedDict" in repr(d)]
    before = jax.tree.structure(collections.OrderedDict(a=1))
    export_nodes(ordered)
    assert ordered and jax.tree.structure(collections.OrderedDict(a=1)) == before


def test_exporting_does_not_change_how_types_are_saved():
    with_jax, without = pt.Registry(), pt.Registry(exclude=["jax"])
    tree = [Frozen(1), Pair(1, 2)]
    assert pt.dumps(tree, registry=with_jax) == pt.dumps(tree, registry=without)
    with pytest.raises(pt.UnsupportedTypeError, match="no plugin declares it"):
        pt.dumps(Interval(1, 2, "m"), registry=with_jax)
    with_jax.register(PLUGIN[0])
    assert b"geo.Interval" in pt.dumps(Interval(1, 2, "m"), registry=with_jax)


def test_a_wrong_argument_exports_nothing():
    @dataclasses.dataclass
    class Late:
        x: int

    with pytest.raises(TypeError, match="takes declarations"):
        export_nodes(pt.record(Late, serialized_type_name="geo.Late"), Interval)
    late = object.__new__(Late)
    assert jax.tree.leaves(late)[0] is late
