"""Checks that need four devices. `test_jax_sharding.py` runs them in a process of their own."""

import gc
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding

import pytree_plugins as pt
from support import rt

GRID = np.arange(64, dtype=np.float32).reshape(8, 8)


def sharding(*spec, kind=AxisType.Auto):
    mesh = Mesh(np.array(jax.devices()[::-1]).reshape(2, 2), ("x", "y"), (kind, kind))
    return NamedSharding(mesh, jax.P(*spec))


def check_a_sharded_array_saves_whole():
    for spec in [("x", "y"), (None, "x"), ()]:
        array = jax.device_put(GRID, sharding(*spec))
        assert pt.dumps(array) == pt.dumps(jnp.asarray(GRID))
        assert (rt(array) + array).tolist() == (2 * GRID).tolist()


def check_it_loads_onto_the_sharding_that_is_asked_for():
    data = pt.dumps(jax.device_put(GRID, sharding("x", "y")))
    for wanted in (sharding(None, ("x", "y")), sharding("y", kind=AxisType.Explicit)):
        for options in (
            {"like": jax.device_put(np.zeros_like(GRID), wanted)},
            {"like": jax.ShapeDtypeStruct((8, 8), jnp.float32, sharding=wanted)},
            {"device": wanted},
        ):
            loaded = pt.loads(data, **options)
            assert loaded.sharding == wanted
            for shard in loaded.addressable_shards:
                assert shard.data.tolist() == GRID[shard.index].tolist()


def check_a_sharding_that_does_not_divide_the_array_is_an_error():
    with pytest.raises(pt.PytreeError, match=r"\['w'\]"):
        rt({"w": jnp.ones(3)}, device=sharding("x"))


def check_keys_and_weak_types_are_sharded_too():
    for kind in (AxisType.Auto, AxisType.Explicit):
        wanted = sharding("x", kind=kind)
        tree = jax.device_put([jax.random.split(jax.random.key(0), 4), jnp.full(4, 1.0)], wanted)
        keys, weak = rt(tree, like=tree)
        assert keys.sharding.is_equivalent_to(wanted, 1) and (keys == tree[0]).all()
        assert weak.sharding.is_equivalent_to(wanted, 1) and weak.weak_type


def check_everything_works_within_a_mesh():
    wanted = sharding("x", None, kind=AxisType.Explicit)
    apart = jax.device_put([jnp.asarray(1.0), jax.random.key(0)], jax.devices()[1])
    with jax.set_mesh(wanted.mesh):
        template = jax.eval_shape(lambda: jnp.zeros((8, 8), out_sharding=wanted.spec))
        assert rt(GRID, like=template).sharding == wanted
        assert rt(template) == template
        assert [array.device for array in rt(apart)] == [jax.devices()[1]] * 2


def check_single_devices():
    first, second, third, _ = jax.devices()
    array = jax.device_put(GRID, second)
    assert rt(array).device == second and rt(array).committed
    assert rt(array, device=third).device == rt(array, device="cpu:2").device == third
    with jax.default_device(third):
        template = jnp.zeros((8, 8))
    loaded = rt(array, like=template)
    assert loaded.device == third and not loaded.committed
    assert rt(array, like=jax.device_put(GRID, first)).committed


def check_a_save_leaves_no_host_copy_behind():
    array = jax.device_put(np.ones((2048, 2048), np.float32), sharding("x", "y"))
    tracemalloc.start()
    pt.dumps(array)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < array.nbytes / 4


def check_a_struct_keeps_its_sharding():
    for wanted in (sharding("y", "x"), jax.device_put(0, jax.devices()[3]).sharding):
        struct = jax.ShapeDtypeStruct((8, 8), jnp.float32, sharding=wanted)
        assert rt(struct).sharding == wanted


def check_a_variables_annotation_follows_the_template():
    nnx = pytest.importorskip("flax.nnx")

    def state(*spec):
        init = nnx.with_partitioning(nnx.initializers.ones, spec) if spec else nnx.initializers.ones
        return nnx.state(nnx.Linear(4, 4, rngs=nnx.Rngs(0), kernel_init=init))

    with jax.set_mesh(sharding().mesh):
        for saved, wanted in [(("x", None), (None, "y")), ((), ("x", "y")), (("x", "y"), ())]:
            data, template = pt.dumps(state(*saved)), state(*wanted)
            loaded = pt.loads(data, like=template)
            assert jax.tree.structure(loaded) == jax.tree.structure(template)
            assert loaded["kernel"][...].sharding == template["kernel"][...].sharding
            assert jax.tree.structure(pt.loads(data)) == jax.tree.structure(state(*saved))


CHECKS = {name: check for name, check in globals().items() if name.startswith("check_")}
