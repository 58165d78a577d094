import mmap
import re
import tracemalloc
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pytree_plugins as pt
from pytree_plugins_jax import TYPES
from support import rt, run_python

DTYPES = [
    *("bool", "int8", "uint16", "int32", "uint32", "float16", "float32", "complex64", "bfloat16"),
    *("float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "int4", "uint4", "int2", "float4_e2m1fn"),
]


def assert_same_array(a, b):
    assert (type(a), a.dtype, a.shape, a.weak_type) == (type(b), b.dtype, b.shape, b.weak_type)
    assert np.asarray(a).tobytes() == np.asarray(b).tobytes()


def forged(name, array):
    """Return a file that holds `array` under one of the plugin's names."""

    class Forged:
        pass

    registry = pt.Registry(discover=False)
    registry.register(
        pt.ArrayType(
            Forged,
            serialized_type_name=name,
            framework="jax",
            to_array=lambda _: array,
            from_array=lambda *_: None,
        )
    )
    return pt.dumps({"x": Forged()}, registry=registry)


def bits_of(dtype):
    name = np.dtype(dtype).name
    return 1 if name == "bool" else int(re.search(r"\d+", name)[0])


@pytest.mark.parametrize("name", DTYPES)
def test_every_bit_pattern_comes_back(name):
    dtype = jnp.dtype(name)
    bits = 1 if name == "bool" else min(bits_of(dtype), 8)
    raw = np.random.default_rng(0).integers(0, 1 << bits, 4096 * dtype.itemsize, np.uint8)
    array = jax.device_put(raw.view(dtype).reshape(64, 64))
    assert_same_array(rt(array), array)
    as_numpy = rt(array, arrays="numpy")
    assert (as_numpy.dtype, as_numpy.tobytes()) == (dtype, raw.tobytes())
    assert_same_array(rt(as_numpy, arrays="jax"), array)


@pytest.mark.parametrize("shape", [(), (0,), (6, 0), (1, 1, 3)])
def test_shapes(shape):
    array = jax.device_put(np.full(shape, 7, np.float32))
    assert_same_array(rt(array), array)


def test_weak_types_stay_weak():
    signalling_nan = np.array(0x7FA00001, np.uint32).view(np.float32)
    weak = [jnp.asarray(1.0), jnp.asarray(3), jnp.asarray(1j), jnp.full((2, 3), -0.0)]
    for array, loaded in zip(weak, rt(weak), strict=True):
        assert loaded.weak_type and not loaded.committed
        assert_same_array(loaded, array)
    assert (rt(jnp.asarray(1.0)) * jnp.ones(2, jnp.bfloat16)).dtype == jnp.bfloat16
    assert not rt(jnp.float32(1)).weak_type
    stored = pt.Array("float32", (), signalling_nan.tobytes(), info={"weak_type": True})
    assert np.asarray(pt.loads(forged("jax.Array", stored))["x"]).tobytes() == stored.data


def test_a_weak_float32_is_not_widened_under_x64():
    data = pt.dumps(jnp.asarray(1.5))
    with jax.enable_x64(True):
        loaded = pt.loads(data)
    assert (loaded.dtype, loaded.weak_type) == (jnp.float32, True)


@pytest.mark.parametrize("name", ["int64", "uint64", "float64", "complex128"])
def test_wide_arrays_need_x64(name):
    with jax.enable_x64(True):
        array = jnp.asarray(np.array([2**40], name))
        data = pt.dumps({"n": array})
        assert_same_array(pt.loads(data)["n"], array)
    with pytest.raises(pt.UnknownTypeError, match=rf"\['n'\].*{name}.*jax_enable_x64"):
        pt.loads(data)
    with pytest.raises(pt.UnknownTypeError, match="x64"):
        rt(np.array([2**40], name), arrays="jax")
    assert pt.loads(data, arrays="numpy")["n"][0] == 2**40


def test_numpy_layouts_convert():
    grid = np.arange(6, dtype=np.int32).reshape(2, 3)
    tree = [grid.T, grid[:, ::-1], np.array([1, 2], ">i4"), np.broadcast_to(np.int8(3), (2, 2))]
    for array, loaded in zip(tree, rt(tree, arrays="jax"), strict=True):
        assert isinstance(loaded, jax.Array) and loaded.tolist() == array.tolist()


@pytest.mark.parametrize("array", [np.array(["a"]), np.zeros(1, "M8[s]"), np.zeros(1, "i4,i4")])
def test_a_dtype_that_jax_lacks_is_an_error(array):
    with pytest.raises(pt.UnknownTypeError, match=r"\[0\].*no dtype"):
        rt([array], arrays="jax")


def test_one_array_reached_twice_is_stored_once():
    array = jnp.ones(10_000)
    data = pt.dumps([array, array])
    first, second = pt.loads(data)
    assert first is second and len(data) < 1.5 * array.nbytes


def test_a_save_does_not_copy(tmp_path):
    array = jax.device_put(np.ones(8 << 20, np.float32))
    pt.save(array[:1], tmp_path / "warm")
    tracemalloc.start()
    try:
        pt.save(array, tmp_path / "a", fsync=False)
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shared", [None, {}])
def test_a_load_adopts_only_memory_that_is_its_own(shared):
    memory = memoryview(mmap.mmap(-1, 4096))
    loaded = TYPES[0].from_array(pt.Array("uint8", (4096,), memory, shared=shared), None)
    adopted = loaded.unsafe_buffer_pointer() == np.asarray(memory).ctypes.data
    assert adopted == (shared is None)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[:]], ids=["same", "view"])
def test_writing_to_a_tied_numpy_array_leaves_the_jax_array(tmp_path, mapped, view):
    weights = np.ones(1 << 16, np.float32)
    pt.save([weights, view(weights)], tmp_path / "a")
    mutable, frozen = pt.load(tmp_path / "a", like=[weights, jnp.asarray(weights)], mmap=mapped)
    mutable[:] = 5
    assert np.asarray(frozen).max() == 1


def test_a_loaded_array_owes_nothing_to_its_source_and_can_be_donated():
    data = bytearray(pt.dumps(jnp.ones(1 << 16)))
    loaded = pt.loads(data)
    data[:] = bytes(len(data))
    assert np.asarray(jax.jit(lambda x: x + 1, donate_argnums=0)(loaded)).min() == 2


def test_an_absent_device_gives_the_cpu_and_a_warning():
    data = forged("jax.Array", pt.Array("uint8", (2,), b"ab", device="cuda:7"))
    with pytest.warns(UserWarning, match="cuda:7.*CPU"):
        loaded = pt.loads(data)["x"]
    assert loaded.device.platform == "cpu" and loaded.tolist() == [97, 98]
    with pytest.raises(pt.StructureError, match="no device 'cuda:7'"):
        pt.loads(data, device="cuda:7")


@pytest.mark.filterwarnings("error")
def test_choosing_a_device_needs_no_warning():
    data = forged("jax.Array", pt.Array("uint8", (2,), b"ab", device="cuda:7"))
    for options in ({"device": "cpu"}, {"like": {"x": jnp.zeros(2, jnp.uint8)}}):
        assert pt.loads(data, **options)["x"].tolist() == [97, 98]


def test_a_tracer_is_refused():
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['w'\].*outside jax.jit"):
        jax.jit(lambda x: pt.dumps({"w": x}, omit=callable))(1.0)


def test_concrete_arrays_are_saved_and_loaded_during_a_trace():
    tree, loaded = [jnp.asarray(2.0), jax.random.key(1)], []
    jax.jit(lambda: loaded.extend(rt(tree)))()
    assert pt.tree_diff(loaded, tree) == []


@pytest.mark.parametrize("make", [lambda: jnp.ones(2), lambda: jax.random.key(1)])
def test_a_deleted_array_is_refused_but_serves_as_a_template(make):
    array = make()
    data = pt.dumps({"w": array})
    array.delete()
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['w'\].*deleted"):
        pt.dumps({"w": array})
    assert (pt.loads(data, like={"w": array})["w"] == make()).all()


def test_donation_after_save_async_does_not_reach_the_file(tmp_path):
    array = jnp.ones(1 << 16)
    future = pt.save_async(array, tmp_path / "a")
    jax.jit(lambda x: x + 1, donate_argnums=0)(array).block_until_ready()
    future.result()
    assert np.asarray(pt.load(tmp_path / "a")).max() == 1


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg", "unsafe_rbg"])
def test_keys_draw_the_same_numbers(impl):
    key = jax.random.key(7, impl=impl)
    keys = jax.random.split(key, (2, 3))
    loaded, batch = rt((key, keys))
    assert (loaded.dtype, batch.shape, loaded.committed) == (key.dtype, (2, 3), False)
    assert_same_array(jax.random.bits(loaded, 4), jax.random.bits(key, 4))
    assert_same_array(jax.random.key_data(batch), jax.random.key_data(keys))
    assert rt(keys, arrays="numpy").tolist() == jax.random.key_data(keys).tolist()
    assert rt(key, arrays="jax").dtype == key.dtype
    assert rt(keys, like=jax.eval_shape(lambda: keys)).dtype == key.dtype
    with pytest.raises(pt.StructureError, match="like="):
        rt(keys, like=key)


def test_a_legacy_key_stays_an_array():
    assert_same_array(rt(jax.random.PRNGKey(7)), jax.random.PRNGKey(7))


def test_a_custom_prng_is_refused():
    from jax.extend import random

    base = random.threefry_prng_impl
    functions = {name: getattr(base, name) for name in ("seed", "split", "random_bits", "fold_in")}
    impl = random.define_prng_impl(key_shape=(2,), name="mine", tag="mine", **functions)
    with pytest.raises(pt.UnsupportedTypeError, match="key_data"):
        pt.dumps(jax.random.key(0, impl=impl))


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "info", "error"),
    [
        ("jax.Array", "float32", (2,), {"weak_type": "yes"}, pt.CorruptFileError),
        ("jax.Array", "object", (2,), None, pt.UnknownTypeError),
        ("jax.random.key", "uint32", (2,), None, pt.CorruptFileError),
        ("jax.random.key", "uint32", (2,), {"impl": "other"}, pt.UnknownTypeError),
        ("jax.random.key", "uint32", (2,), {"impl": "rbg"}, pt.CorruptFileError),
        ("jax.random.key", "uint32", (), {"impl": "threefry2x32"}, pt.CorruptFileError),
        ("jax.random.key", "float32", (2,), {"impl": "threefry2x32"}, pt.CorruptFileError),
    ],
)
def test_an_invalid_array_is_an_error(name, dtype, shape, info, error):
    with pytest.raises(error, match=r"\['x'\]"):
        pt.loads(forged(name, pt.Array(dtype, shape, bytes(8), itemsize=4, info=info)))


def test_scalar_types_are_values():
    types = [jnp.float32, jnp.bfloat16, jnp.int64, jnp.bool_, jnp.int4]
    assert all(a is b for a, b in zip(rt(types), types, strict=True))


def test_shape_dtype_structs_are_saved():
    structs = jax.eval_shape(
        lambda: (jnp.ones((2, 3), jnp.bfloat16), jnp.asarray(1.0), jax.random.key(0, impl="rbg"))
    )
    assert rt(structs) == structs and rt(structs)[1].weak_type
    with pytest.raises(pt.UnsupportedTypeError, match="is_ref"):
        pt.dumps(jax.ShapeDtypeStruct((), jnp.int32, is_ref=True))


def test_partition_specs_are_saved():
    specs = [jax.P(), jax.P("x", None, ("y", "z"), jax.P.UNCONSTRAINED), jax.P(unreduced={"x"})]
    assert rt(specs) == specs


def test_a_shape_dtype_struct_is_a_template():
    stored = {"w": np.ones((2, 3), np.float32)}
    loaded = rt(stored, like={"w": jax.ShapeDtypeStruct((2, 3), jnp.float32)})
    assert isinstance(loaded["w"], jax.Array)
    with pytest.raises(pt.StructureError, match=r"\['w'\].*float32\[2, 3\].*bfloat16\[2, 3\]"):
        rt(stored, like={"w": jax.ShapeDtypeStruct((2, 3), jnp.bfloat16)})


def test_a_new_process_imports_jax_only_if_it_needs_it(tmp_path):
    pt.save([jnp.ones(2, jnp.bfloat16), jax.random.key(7)], tmp_path / "a")
    run_python(
        """
        array, key = pt.load(sys.argv[1], arrays="numpy")
        assert (array.dtype.name, key.tolist()) == ("bfloat16", [0, 7])
        assert "jax" not in sys.modules
        array, key = pt.load(sys.argv[1])
        assert isinstance(array, sys.modules["jax"].Array) and str(key.dtype) == "key<fry>"
        """,
        tmp_path / "a",
    )


def test_the_kind_of_an_unreduced_spec():
    sums = jax.P("x", unreduced={"y"})
    bare = pt.loads(pt.dumps(sums), unknown="keep", registry=pt.Registry(discover=False))
    bare.context += ("max",)
    if hasattr(jax.sharding, "UnreducedKind"):
        maxima = sums.update(unreduced_kind=jax.sharding.UnreducedKind.max)
        assert pt.loads(pt.dumps([sums, maxima, bare])) == [sums, maxima, maxima] != [sums] * 3
    else:
        with pytest.raises(pt.UnknownTypeError, match="upgrade JAX"):
            pt.loads(pt.dumps(bare))


@pytest.mark.parametrize("make", [lambda: jnp.ones(2), lambda: jax.random.key(1)])
def test_instance_attributes_are_kept_and_caches_are_not(make):
    used, tagged = make(), make()
    repr(used), used.addressable_shards, used.global_shards, used.is_fully_addressable
    assert pt.dumps(used) == pt.dumps(make())
    tagged.unit, tagged._step = "m", 3
    loaded = rt(tagged)
    assert (loaded.unit, loaded._step) == ("m", 3)


@pytest.mark.parametrize(
    ("platform", "kind", "is_copy"),
    [("gpu", "device", True), ("gpu", "pinned_host", False), ("cpu", "device", False)],
)
def test_only_a_devices_own_memory_is_copied_by_reading_it(platform, kind, is_copy):
    from pytree_plugins_jax._arrays import is_in_host_memory

    sharding = SimpleNamespace(device_set=[SimpleNamespace(platform=platform)], memory_kind=kind)
    assert is_in_host_memory(sharding) is not is_copy
