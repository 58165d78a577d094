"""Dense tensors and parameters: bits, flags, names, sharing, and other frameworks."""

import ctypes
import gc
import itertools

import numpy as np
import pytest

import pytree_plugins as pt
from support import rt

paddle = pytest.importorskip("paddle")

DTYPES = [
    *["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
    *["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"],
    *["complex64", "complex128"],
]


def noise(name, count):
    """Return a tensor of arbitrary bits, NaNs with payloads among them, and those bits."""
    dtype = getattr(paddle, name)
    size = paddle.zeros([16], "uint8").view(dtype).element_size()
    raw = np.random.default_rng(0).integers(0, 2 if name == "bool" else 256, count * size, "u1")
    return paddle.to_tensor(raw).view(dtype), raw.tobytes()


def bits(tensor):
    assert tensor.is_contiguous()
    return ctypes.string_at(tensor.data_ptr(), int(tensor.size) * tensor.element_size())


def assert_same_tensor(a, b):
    assert type(a) is type(b)
    for name in ("dtype", "shape", "place", "stop_gradient", "persistable"):
        assert getattr(a, name) == getattr(b, name), name
    assert a.numpy().tobytes() == b.numpy().tobytes()


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_keeps_its_bits_under_its_neutral_name(name):
    tensor, raw = noise(name, 600)
    loaded = rt(tensor)
    assert (type(loaded), loaded.dtype, loaded.shape) == (paddle.Tensor, tensor.dtype, [600])
    assert bits(loaded) == raw
    neutral = rt(tensor, arrays="numpy")
    assert (neutral.dtype.name, neutral.tobytes()) == (name, raw)
    converted = rt(neutral, arrays="paddle")
    assert (type(converted), converted.dtype, bits(converted)) == (paddle.Tensor, tensor.dtype, raw)


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (2, 0, 3), (1,) * 9, (2, 3)], ids=str)
def test_every_dtype_in_every_kind_of_shape(name, shape):
    flat = rt(noise(name, 6)[0], arrays="numpy")
    source = flat[: int(np.prod(shape))].reshape(shape).T
    tensor = rt(rt(source, arrays="paddle"))
    assert (tensor.dtype, tuple(tensor.shape)) == (getattr(paddle, name), source.shape)
    assert rt(tensor, arrays="numpy").tobytes() == source.tobytes()


VIEWS = {
    "transposed": lambda t: t.T,
    "row": lambda t: t[2],
    "column": lambda t: t[:, 1],
    "stepped": lambda t: t[::2, 1::2],
    "reversed": lambda t: t[::-1],
    "element": lambda t: t[1, 2],
    "broadcast": lambda t: t.as_strided([5, 3], [0, 1], 8),
    "other dtype": lambda t: t.view(paddle.int16),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_alone_and_with_their_base(view):
    base = paddle.arange(24, dtype="float32").reshape([4, 6])
    assert_same_tensor(rt(view(base)), view(base))
    whole, part = rt([base, view(base)])
    assert_same_tensor(part, view(base))
    whole.add_(paddle.ones_like(whole))
    assert_same_tensor(part, view(base + 1))


def test_tied_tensors_are_stored_once_and_stay_tied():
    weight = paddle.create_parameter([100_000], "float32")
    data = pt.dumps({"a": weight, "same": weight, "tied": weight.detach()})
    assert len(data) < 410_000
    loaded = pt.loads(data)
    assert loaded["a"] is loaded["same"] and loaded["a"] is not loaded["tied"]
    loaded["tied"][3] = 7
    assert loaded["a"][3].item() == 7


def test_a_lone_slice_stores_only_its_elements():
    large = paddle.zeros([1000, 1000])
    assert len(pt.dumps(large[0, :3])) < 1000
    assert len(pt.dumps(large[:3, 0])) < 1000


def test_loaded_tensors_own_their_memory_and_do_not_share_it_by_accident(tmp_path):
    path = tmp_path / "t.pytree"
    pt.save([paddle.full([n], n, "float32") for n in (1, 3, 500_000)], path)
    saved = path.read_bytes()
    for mmap in (False, True):
        tensors = pt.load(path, mmap=mmap)
        gc.collect()
        tensors[0].zero_()
        tensors[2][0] = 0
        assert [t[-1].item() for t in tensors] == [0, 3, 500_000]
    assert path.read_bytes() == saved


def test_a_background_save_keeps_the_values_of_its_call(tmp_path):
    tensor = paddle.ones([500_000])
    future = pt.save_async(tensor, tmp_path / "t.pytree")
    tensor.zero_()
    future.result()
    assert pt.load(tmp_path / "t.pytree").min().item() == 1


@pytest.mark.parametrize(("stop", "persistable"), list(itertools.product([True, False], repeat=2)))
@pytest.mark.parametrize("make", [paddle.clone, paddle.nn.Parameter])
def test_flags_names_and_attributes(make, stop, persistable):
    tensor = make(paddle.arange(6.0).reshape([2, 3]).T)
    tensor.stop_gradient, tensor.persistable, tensor.name = stop, persistable, "mine"
    tensor.tags = {"layer": (1, 2)}
    loaded = rt(tensor)
    assert_same_tensor(loaded, tensor)
    assert (loaded.name, vars(loaded)) == ("mine", vars(tensor))


def test_temporary_names_are_kept_only_where_an_optimizer_could_use_them():
    a, b = paddle.to_tensor([1.0]), paddle.ones([1])
    assert a.name != b.name and pt.dumps(a) == pt.dumps(b) and not pt.tree_diff(a, b)
    first, second = rt([a, b])
    assert first.name and first.name != second.name
    a.stop_gradient = False
    assert rt(a).name == a.name


def test_a_parameter_keeps_its_settings_and_trains():
    attr = paddle.ParamAttr(
        learning_rate=0.5, regularizer=paddle.regularizer.L2Decay(0.25), need_clip=False
    )
    original = paddle.create_parameter([3], "float32", attr=attr)
    loaded = rt(original)
    assert loaded.trainable and loaded.is_leaf and not loaded.need_clip
    for parameter in (original, loaded):
        (parameter**2).sum().backward()
        paddle.optimizer.SGD(0.1, parameters=[parameter]).step()
    assert_same_tensor(loaded, original)
    assert rt(original).grad is None
    original.trainable = False
    assert not rt(original).trainable


def test_a_load_does_not_change_the_names_of_later_parameters():
    data = pt.dumps(paddle.nn.Parameter(paddle.ones([1])))
    with paddle.utils.unique_name.guard():
        expected = paddle.nn.Parameter(paddle.ones([1])).name
    with paddle.utils.unique_name.guard():
        pt.loads(data)
        assert paddle.nn.Parameter(paddle.ones([1])).name == expected


def test_lazy_parameters_are_templates_until_they_are_initialized():
    with paddle.LazyGuard():
        lazy = paddle.nn.Linear(2, 3)
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['weight'\].*initialize"):
        pt.dumps(lazy.state_dict())
    real = paddle.nn.Linear(2, 3).state_dict()
    assert_same_tensor(rt(real, like=lazy.state_dict())["weight"], real["weight"])
    with pytest.raises(pt.StructureError, match=r"float32\[2, 4\]"):
        rt(paddle.nn.Linear(2, 4).state_dict(), like=lazy.state_dict())
    lazy.weight.initialize()
    assert_same_tensor(rt(lazy.weight), lazy.weight)


def test_a_template_converts_other_arrays():
    loaded = rt({"w": np.arange(3.0)}, like={"w": paddle.zeros([3], "float64")})
    assert_same_tensor(loaded["w"], paddle.arange(3, dtype="float64"))


def test_numpy_layouts_that_paddle_cannot_view_are_copied():
    raw = np.arange(64, dtype="u1")
    odd = [np.ndarray((3,), "i4", raw, 1), np.ndarray((3,), "i4", raw, 0, (5,))]
    loaded = rt([raw, *odd], arrays="paddle")
    assert [t.tolist() for t in loaded[1:]] == [a.tolist() for a in odd]


@pytest.mark.parametrize(
    ("array", "complaint"),
    [(np.zeros(2, "M8[s]"), "no dtype"), (np.ones(2, ">i4"), "no dtype"), (np.ones([1] * 10), "9")],
)
def test_arrays_that_paddle_cannot_hold(array, complaint):
    with pytest.raises(pt.UnknownTypeError, match=rf"\['a'\].*{complaint}"):
        rt({"a": array}, arrays="paddle")


def test_devices():
    from_gpu = pt.Array("float32", (1,), np.float32([2]), device="cuda:99")
    with pytest.warns(UserWarning, match="cuda:99.*CPU"):
        assert rt(from_gpu, arrays="paddle").item() == 2
    for device in ("cpu", paddle.CPUPlace()):
        assert rt(from_gpu, arrays="paddle", device=device).place.is_cpu_place()
    with pytest.raises(pt.PytreeError, match="no device 'gpu:99'"):
        rt(paddle.ones([1]), device="gpu:99")
