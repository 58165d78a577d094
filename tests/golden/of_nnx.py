"""An nnx variable, whose context has its sharding annotations as a leaf."""

import jax.numpy as jnp
from flax import nnx


def examples():
    return {"variable": nnx.Param(jnp.ones(2), out_sharding=("rows",), eager_sharding=False)}


def check(loaded, example):
    assert type(loaded) is type(example) and loaded.get_metadata() == example.get_metadata()
    assert loaded[...].tolist() == example[...].tolist()
