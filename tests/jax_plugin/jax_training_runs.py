"""Small training runs, for a test and for the new process that resumes them."""

import hashlib

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from flax.core import FrozenDict
from flax.training.train_state import TrainState

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(8, 3)
TX = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(0.1, 9)))


def noisy_loss(outputs, key):
    return jnp.mean((outputs - jax.random.normal(key, outputs.shape)) ** 2)


def start_optax(seed):
    params = FrozenDict(w=jnp.full((3, 2), seed + 0.5, jnp.bfloat16), b=jnp.zeros(2))
    return params, TX.init(params), jax.random.key(seed)


@jax.jit
def step_optax(run):
    params, moments, key = run
    key, noise = jax.random.split(key)
    grads = jax.grad(lambda p: noisy_loss(X @ p["w"] + p["b"], noise))(params)
    updates, moments = TX.update(grads, moments, params)
    return optax.apply_updates(params, updates), moments, key


def start_linen(seed):
    model, key = nn.Dense(2), jax.random.key(seed)
    return TrainState.create(apply_fn=model.apply, params=model.init(key, X), tx=TX), key


@jax.jit
def step_linen(run):
    state, key = run
    noise = jax.random.fold_in(key, state.step)
    grads = jax.grad(lambda p: noisy_loss(state.apply_fn(p, X), noise))(state.params)
    return state.apply_gradients(grads=grads), key


def start_equinox(seed):
    model = eqx.nn.MLP(3, 2, 2, 1, key=jax.random.key(seed))
    return model, TX.init(eqx.filter(model, eqx.is_array)), jax.random.key(seed)


@eqx.filter_jit
def step_equinox(run):
    model, moments, key = run
    key, noise = jax.random.split(key)
    grads = eqx.filter_grad(lambda m: noisy_loss(jax.vmap(m)(X), noise))(model)
    updates, moments = TX.update(grads, moments, eqx.filter(model, eqx.is_array))
    return eqx.apply_updates(model, updates), moments, key


def nnx_objects(seed):
    rngs = nnx.Rngs(seed)
    model = nnx.Sequential(nnx.Linear(3, 2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))
    return model, nnx.Optimizer(model, TX, wrt=nnx.Param)


def start_nnx(seed):
    return nnx.state(nnx_objects(seed))


@jax.jit
def step_nnx(state):
    model, optimizer = nnx_objects(99)
    nnx.update((model, optimizer), state)
    optimizer.update(model, nnx.grad(lambda m: jnp.mean((m(X) - 1) ** 2))(model))
    return nnx.state((model, optimizer))


# For each run: how to start it, one step, and whether loading needs a template.
RUNS = {
    "optax": (start_optax, step_optax, False),
    "nnx": (start_nnx, step_nnx, False),
    "linen": (start_linen, step_linen, True),
    "equinox": (start_equinox, step_equinox, True),
}


def train(name, run):
    for _ in range(3):
        run = RUNS[name][1](run)
    return run


def digest(run):
    arrays = [leaf for leaf in jax.tree.leaves(run) if isinstance(leaf, jax.Array)]
    plain = [jax.random.key_data(a) if "key" in str(a.dtype) else a for a in arrays]
    return hashlib.sha256(b"".join(np.asarray(a).tobytes() for a in plain)).hexdigest()
