"""JAX's arrays, keys and small values, and each way of registering a node with it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict
from jax import tree_util

DTYPES = [
    *("bool", "int8", "uint16", "int32", "uint32", "float16", "float32", "complex64", "bfloat16"),
    *("float8_e4m3fn", "float8_e5m2", "int4", "uint4", "float4_e2m1fn"),
]


@tree_util.register_pytree_node_class
class Unkeyed:
    def __init__(self, items, tag):
        self.items, self.tag = items, tag

    def tree_flatten(self):
        return self.items, self.tag

    @classmethod
    def tree_unflatten(cls, tag, children):
        return cls(list(children), tag)


@tree_util.register_dataclass
@dataclasses.dataclass
class Scaled:
    value: object
    unit: str = dataclasses.field(metadata={"static": True})


@tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Static:
    width: int


def _key(impl, *shape):
    size = 2 if impl == "threefry2x32" else 4
    data = np.arange(np.prod([*shape, size]), dtype="u4").reshape(*shape, size)
    return jax.random.wrap_key_data(data, impl=impl)


def examples():
    found = {
        "weak": [jnp.asarray(1.5), jnp.asarray(3)],
        "empty": jax.device_put(np.zeros((6, 0), "f4")),
        "structs": [
            jax.ShapeDtypeStruct((2, 3), jnp.bfloat16),
            jax.ShapeDtypeStruct((), jnp.float32, weak_type=True),
            jax.ShapeDtypeStruct((2,), _key("rbg").dtype),
        ],
        "specs": [jax.P(), jax.P("x", None, ("y", "z"), jax.P.UNCONSTRAINED)],
        "unreduced spec": jax.P(unreduced={"x"}),
        "unkeyed node": Unkeyed([1, [2]], ("t", 3)),
        "dataclass node": Scaled(jnp.asarray(2.5), "km"),
        "static node": Static(3),
        "mapping node": FrozenDict({"z": {"y": 1}, "a": 3}),
    }
    for impl in ("threefry2x32", "rbg", "unsafe_rbg"):
        found[impl] = [_key(impl), _key(impl, 3)]
    for name in DTYPES:
        scalar_type = getattr(jnp, "bool_" if name == "bool" else name)
        found[name] = [jax.device_put(np.arange(6).reshape(2, 3).astype(scalar_type)), scalar_type]
    return found


def _observe(leaf):
    if not isinstance(leaf, jax.Array):
        return type(leaf), leaf
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        draws = jax.random.bits(leaf[-1] if leaf.ndim else leaf, (4,))
        return leaf.dtype, jax.random.key_data(leaf).tolist(), draws.tolist()
    return type(leaf), leaf.dtype, leaf.shape, leaf.weak_type, np.asarray(leaf).tobytes()


def check(loaded, example):
    assert jax.tree.structure(loaded) == jax.tree.structure(example)
    for ours, theirs in zip(jax.tree.leaves(loaded), jax.tree.leaves(example), strict=True):
        assert _observe(ours) == _observe(theirs)
    if isinstance(example, FrozenDict):  # JAX sorts its keys.
        assert list(loaded) == list(example)
