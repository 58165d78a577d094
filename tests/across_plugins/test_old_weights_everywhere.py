"""Casts, loads in place and slices, in every framework."""

import io
import itertools

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import paddle
import pytest
import torch

import pytree_plugins as pt
from support import assert_same, load_into, rt

VALUES = np.array([[0.5, -1.5, 2], [3, 0, 0.25]])
FLOATS = ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
CLASSES = {"numpy": np.ndarray, "torch": torch.Tensor, "paddle": paddle.Tensor, "jax": jnp.ndarray}


def make(framework, dtype, values=VALUES):
    return rt(values.astype(getattr(ml_dtypes, dtype, dtype)), arrays=framework)


def assert_holds(array, framework, dtype, values=VALUES):
    assert isinstance(array, CLASSES[framework])
    assert_same(rt(array, arrays="numpy"), make("numpy", dtype, values))


@pytest.mark.parametrize("framework", CLASSES)
def test_a_cast_to_a_template(framework):
    for saver, old, new in itertools.product({"torch", framework}, FLOATS, FLOATS):
        loaded = rt(make(saver, old), like=make(framework, new, 0 * VALUES), cast=True)
        assert_holds(loaded, framework, new)


@pytest.mark.parametrize("framework", ["numpy", "torch", "paddle"])
def test_a_cast_in_place(framework):
    for saver, old, new in itertools.product({"jax", framework}, FLOATS, FLOATS):
        target = make(framework, new, 0 * VALUES)
        alias = target[:] if framework == "numpy" else target.detach()
        assert load_into([target], [make(saver, old)], cast=True)[0] is target
        assert_holds(alias, framework, new)


@pytest.mark.parametrize("framework", ["numpy", "torch", "paddle"])
def test_views_are_filled_from_views(framework):
    whole = make(framework, "float32", np.zeros((3, 4)))
    saved = make(framework, "float32")
    load_into([whole[:, :2], whole[:2, 2:].T], [saved.T, saved[:, 1:]])
    expected = np.hstack([VALUES.T, np.vstack([VALUES[:, 1:].T, [0, 0]])])
    assert_holds(whole, framework, "float32", expected)


@pytest.mark.parametrize("framework", CLASSES)
def test_a_slice_comes_in_the_saved_framework_or_the_one_asked_for(framework):
    data = pt.dumps({"t": make(framework, "bfloat16")})
    for asked in (None, "numpy"):
        with pt.Reader(io.BytesIO(data), arrays=asked) as file:
            part = file.array("t")[-1, ::-2]
        assert_holds(part, asked or framework, "bfloat16", VALUES[-1, ::-2])


def test_jax_arrays_cannot_be_filled():
    with pytest.raises(pt.StructureError, match=r"\[0\].*like="):
        load_into([jnp.zeros(2)], [jnp.ones(2)])


def test_a_paddle_layer_is_filled_and_trains_on():
    old, new = paddle.nn.Linear(3, 2), paddle.nn.Linear(3, 2)
    load_into(new.state_dict(), old.state_dict())
    assert_same(new.weight.numpy(), old.weight.numpy())
    new(paddle.ones([1, 3])).sum().backward()
    assert new.weight.grad.numpy().tolist() == [[1, 1]] * 3


@pytest.mark.parametrize(
    ("library", "dtype"),
    [
        ("torch", "float16"),
        ("torch", "float8_e4m3fn"),
        ("jax.numpy", "float16"),
        ("paddle", "float16"),
    ],
)
def test_a_value_that_does_not_fit_is_never_cast(library, dtype):
    module = pytest.importorskip(library)
    template = module.zeros([2], dtype=getattr(module, dtype))
    with pytest.raises(pt.StructureError, match=r"1000000.* does not fit"):
        pt.loads(pt.dumps(np.array([1, 1e6], "float32")), like=template, cast=True)
    fits = pt.loads(pt.dumps(np.array([449, np.nan], "float32")), like=template, cast=True)
    assert float(fits[0]) in (448, 449)
