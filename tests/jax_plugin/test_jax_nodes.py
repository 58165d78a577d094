import collections
import dataclasses
import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from flax.core import FrozenDict
from jax import tree_util

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from pytree_plugins_jax import TYPES
from support import rt

# Several tests define two versions of a class, which cannot both be found by name.
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be found under its name")


def paths(tree):
    return [pt.keystr(path) for path, _ in pt.tree_flatten_with_path(tree)[0]]


@tree_util.register_pytree_node_class
class Unkeyed:
    def __init__(self, a, b, tag):
        self.a, self.b, self.tag = a, b, tag

    def tree_flatten(self):
        return (self.a, self.b), self.tag

    @classmethod
    def tree_unflatten(cls, tag, children):
        return cls(*children, tag)


@flax.struct.dataclass
class Scaled:
    value: Any
    unit: Any = flax.struct.field(pytree_node=False, default="m")


class Plain(NamedTuple):
    x: Any
    label: str


class Labelled(NamedTuple):
    x: Any
    label: str


tree_util.register_pytree_node(Labelled, lambda v: ([v.x], v.label), lambda s, c: Labelled(*c, s))


@tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Config:
    width: int
    activation: Any = None


@tree_util.register_static
class Name(str):
    pass


@tree_util.register_static
class Mode(enum.Enum):
    TRAIN = 1


class Table(Mapping):
    def __init__(self, items):
        self.data = dict(items)

    def __getitem__(self, key):
        return self.data[key]

    def __iter__(self):
        return iter(self.data)

    def __len__(self):
        return len(self.data)


class Wrapped(Table):
    pass


tree_util.register_pytree_node(
    Table,
    lambda t: ([t[key] for key in sorted(t)], sorted(t)),
    lambda keys, children: Table(zip(keys, children, strict=True)),
)
tree_util.register_pytree_with_keys(
    Wrapped,
    lambda t: ([(tree_util.DictKey(key), t[key]) for key in t], (tuple(t), "v1")),
    lambda aux, children: Wrapped(zip(aux[0], children, strict=True)),
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Unkeyed(1, [2], ("t", 3)), ["[0]", "[1][0]"]),
        (Scaled({"b": 1, "a": None}, "km"), [".value['b']", ".value['a']"]),
        (Plain(1, "p"), [".x", ".label"]),
        (Labelled(1, "p"), ["[0]"]),
        (Config(3), []),
        (Mode.TRAIN, [""]),
        (Table({"z": 1, "a": 2}), ["['z']", "['a']"]),
        (Wrapped({"z": 1, "a": 2}), ["['z']", "['a']"]),
        (FrozenDict({"z": {"y": 1, "b": 2}, "a": 3}), ["['z']['y']", "['z']['b']", "['a']"]),
        (nnx.State({"z": {1: 1, 0: 2}, "a": 3}), ["['z'][1]", "['z'][0]", "['a']"]),
        (FrozenDict(), []),
        (optax.EmptyState(), []),
        (collections.OrderedDict(z=1, a=2), ["['z']", "['a']"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_nodes_come_back_and_have_natural_paths(value, expected):
    assert paths(value) == expected
    for copy in (rt(value), pt.tree_map(lambda a, b: b, value, rt(value))):
        assert type(copy) is type(value) and paths(copy) == expected
        assert jax.tree.flatten(copy) == jax.tree.flatten(value)


def test_a_plain_namedtuple_needs_no_jax():
    without_jax = pt.Registry(exclude=["jax"])
    assert rt(Plain(1, "p"), registry=without_jax) == Plain(1, "p")
    with pytest.raises(pt.UnknownTypeError, match="Labelled"):
        rt(Labelled(1, "p"), registry=without_jax)


def test_an_unregistered_subclass_is_refused():
    class Mine(FrozenDict):
        pass

    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\].*Mine"):
        pt.dumps([Mine(a=1)])


@pytest.mark.parametrize("keys", [("k", "k"), (object(), object())], ids=["equal", "foreign"])
def test_unusable_keys_become_positions(keys):
    class Odd(list):
        pass

    tree_util.register_pytree_with_keys(
        Odd, lambda v: (list(zip(keys, v, strict=True)), None), lambda _, c: Odd(c)
    )
    assert paths(Odd([1, 2])) == ["[0]", "[1]"]
    assert rt(Odd([1, 2]), types=[Odd]) == [1, 2]


@pytest.mark.parametrize("cls", [FrozenDict, nnx.State, Table])
def test_mappings_match_by_key(cls):
    first, second = cls({"z": 1, "a": 2}), cls({"a": 20, "z": 10})
    assert list(pt.tree_map(int.__add__, first, second).items()) == [("z", 11), ("a", 22)]
    assert list(rt(first, like=second).items()) == [("z", 1), ("a", 2)]
    assert dict(rt(first, rename={("z",): ("y",)})) == {"y": 1, "a": 2}
    with pytest.warns(UserWarning, match="Missing"):
        assert dict(rt(first, like=cls({"a": 0, "n": 5}), strict=False)) == {"a": 2, "n": 5}
    with pytest.raises(pt.StructureError, match=r"\['z'\]"):
        pt.tree_map(int.__add__, first, cls({"a": 1, "y": 2}))


def test_keys_held_in_other_auxiliary_data_cannot_be_renamed():
    with pytest.raises(pt.StructureError, match="cannot be renamed"):
        rt(Wrapped({"z": 1}), rename={("z",): ("y",)})


def test_static_parts_must_match_in_a_map():
    with pytest.raises(pt.StructureError, match=r"'m'.*'km'"):
        pt.tree_map(max, Scaled(1), Scaled(1, "km"))


@pytest.mark.parametrize(
    ("make", "parts"),
    [
        (lambda n, f: Scaled(n, f), lambda v: (v.value, v.unit)),
        (lambda n, f: Unkeyed(0, 0, (n, f)), lambda v: v.tag),
        (lambda n, f: Config(n, f), lambda v: (v.width, v.activation)),
        (lambda n, f: tree_util.Partial(f, n), lambda v: (v.args[0], v.func)),
    ],
)
def test_a_template_supplies_only_the_code(make, parts):
    data = pt.dumps(make(1, abs))
    assert parts(pt.loads(data, like=make(2, abs))) == (1, abs)
    with pytest.raises(pt.StructureError, match="round"):
        pt.loads(data, like=make(2, round))
    with pytest.raises(pt.UnknownTypeError, match=r"abs.*like="):
        pt.loads(data)


def test_a_static_object_that_is_no_record_takes_trust_or_an_equal_template():
    assert rt([Name("a")], like=[Name("a")]) == rt([Name("a")], trust=Name) == ["a"]
    with pytest.raises(pt.StructureError, match="'a' against 'b'"):
        rt([Name("a")], like=[Name("b")])
    assert pt.tree_map(max, [Name("a")], [Name("a")]) == ["a"]
    with pytest.raises(pt.UnknownTypeError, match="trust="):
        rt([Name("a")])


def registered_dataclass(*fields, **defaults):
    """Make a version of one class. Fields whose names start with "s" are static."""
    specs = [
        (name, int, dataclasses.field(default=default, metadata={"static": name[0] == "s"}))
        for name, default in (dict.fromkeys(fields, dataclasses.MISSING) | defaults).items()
    ]
    return tree_util.register_dataclass(dataclasses.make_dataclass("Versioned", specs))


def equinox_module(*fields):
    static = {name: eqx.field(static=True) for name in fields if name[0] == "s"}
    namespace = {"__annotations__": dict.fromkeys(fields, int), "__module__": __name__, **static}
    return type(eqx.Module)("Versioned", (eqx.Module,), namespace)


@pytest.mark.parametrize("version", [registered_dataclass, equinox_module])
def test_fields_land_on_their_names(version):
    data = pt.dumps(version("a", "b", "s")(1, 2, 3))
    assert vars(pt.loads(data, types=[version("s", "b", "a")])) == {"a": 1, "b": 2, "s": 3}
    with pytest.raises(pt.StructureError, match="'b'"):
        pt.loads(data, types=[version("a", "s")])
    with pytest.raises(pt.StructureError, match="'s'"):
        pt.loads(data, types=[version("a", "b")])
    with pytest.raises(pt.PytreeError, match="Versioned"):
        pt.loads(data, types=[version("a", "b", "s", "c")])


def test_a_registered_dataclass_may_reorder_static_fields_and_gain_defaults():
    data = pt.dumps(registered_dataclass("a", "s1", "s2")(1, 2, 3))
    loaded = pt.loads(data, types=[registered_dataclass("s2", "s1", "a", b=4, s3=5)])
    assert vars(loaded) == {"a": 1, "s1": 2, "s2": 3, "b": 4, "s3": 5}


def test_static_fields_that_go_by_position_are_never_swapped():
    data = pt.dumps(equinox_module("a", "s1", "s2")(1, 2, 3))
    with pytest.raises(pt.StructureError, match="by position"):
        pt.loads(data, types=[equinox_module("a", "s2", "s1")])


def test_register_dataclass_on_an_ordinary_class():
    class Point:
        def __init__(self, x, unit):
            self.x, self.unit = x, unit

    tree_util.register_dataclass(Point, ["x"], ["unit"])
    assert vars(rt(Point(1, "m"), types=[Point])) == {"x": 1, "unit": "m"}


@pytest.mark.parametrize("value", [Scaled(1), Labelled(1, "a"), FrozenDict(a=1), nnx.Param(1)])
@pytest.mark.parametrize("context", [None, 5, {}, {"aux": 5}, {"aux_of_keys": "set"}, {1: 2}])
def test_an_invalid_node_is_an_error(value, context):
    def declare(cls, **named):
        return pt.NodeType(cls, flatten_with_keys=lambda _: ([], context), unflatten=max, **named)

    forger = pt.Registry(discover=False)
    forger.register(pt.Family(serialized_type_name="jax.node", claims=bool, declare=declare))
    with pytest.raises(pt.PytreeError):
        pt.loads(pt.dumps(value, registry=forger))


def test_nnx_variables_keep_their_metadata():
    state = nnx.State({"w": nnx.Param(jnp.ones(2), note="x", axes=jax.P("a"))})
    loaded = rt(state)
    assert paths(state) == ["['w'].value"] and type(loaded["w"]) is nnx.Param
    assert (loaded["w"].note, loaded["w"].axes) == ("x", jax.P("a"))


def test_a_whole_nnx_module_loads_with_a_template():
    def model(seed):
        rngs = nnx.Rngs(seed)
        return nnx.Sequential(nnx.Linear(2, 8, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))

    saved = model(0)
    loaded = rt(saved, like=model(1))
    assert loaded(jnp.ones(2)).tolist() == saved(jnp.ones(2)).tolist()


def test_the_plugin_passes_the_kit():
    params = FrozenDict({"w": jnp.ones((2, 2), jnp.bfloat16), "b": jnp.asarray(1.0)})
    check_plugin(
        TYPES,
        [
            params,
            optax.adam(0.1).init(params),
            nnx.State({"w": nnx.Param(jnp.ones(2))}),
            eqx.nn.Linear(2, 2, key=jax.random.key(0)),
            jax.random.key(7),
            [jnp.float32, jax.ShapeDtypeStruct((2,), np.int8), jax.P("x")],
            [Scaled(1), Labelled(1, "a"), Config(3), Unkeyed(1, 2, "t"), Wrapped({"a": 1})],
        ],
    )
