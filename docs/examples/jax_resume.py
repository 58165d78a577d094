"""Train a sharded model on several processes, and resume on any number of them.

Start one process for each rank. On one machine, where each process gets two CPU devices:

    python jax_resume.py run --processes 2 --rank 0 &
    python jax_resume.py run --processes 2 --rank 1

Kill them at any time, and start them again.
"""

import argparse
import hashlib

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState
from jax.experimental.multihost_utils import process_allgather

from pytree_plugins_jax import distributed

parser = argparse.ArgumentParser()
parser.add_argument("directory")
parser.add_argument("--processes", type=int, default=1)
parser.add_argument("--rank", type=int, default=0)
parser.add_argument("--port", type=int, default=29517)
parser.add_argument("--steps", type=int, default=40)
options = parser.parse_args()

jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    coordinator_address=f"127.0.0.1:{options.port}",
    coordinator_bind_address=f"127.0.0.1:{options.port}",
    num_processes=options.processes,
    process_id=options.rank,
    cluster_detection_method="deactivate",
)
mesh = jax.sharding.Mesh(np.array(jax.devices()), ("model",))
optimizer = optax.adam(1e-2)


def predict(params, inputs):
    return jnp.tanh(inputs @ params["hidden"].T) @ params["output"]


def initial():
    first, second, rest = jax.random.split(jax.random.key(0), 3)
    params = {
        "hidden": jax.random.normal(first, (48, 8)),
        "output": jax.random.normal(second, (48,)) / 8,
    }
    return {"train": TrainState.create(apply_fn=predict, params=params, tx=optimizer), "key": rest}


def train(state):
    key, batch = jax.random.split(state["key"])
    inputs = jax.random.normal(batch, (32, 8))
    loss, grads = jax.value_and_grad(
        lambda params: jnp.mean((predict(params, inputs) - jnp.sin(inputs[:, 0])) ** 2)
    )(state["train"].params)
    return {"train": state["train"].apply_gradients(grads=grads), "key": key}, loss


def digest(state):
    """Hash the unsharded state, to compare runs on different numbers of processes."""
    arrays = [*jax.tree.leaves(state["train"]), jax.random.key_data(state["key"])]
    data = b"".join(process_allgather(array, tiled=True).tobytes() for array in arrays)
    return hashlib.sha256(data).hexdigest()[:16]


def report(line):
    if options.rank == 0:
        print(line, flush=True)


# Arrays are split along their first axis, and scalars are replicated.
shardings = jax.tree.map(
    lambda array: jax.NamedSharding(mesh, jax.P("model") if array.ndim else jax.P()),
    jax.eval_shape(initial),
)
state = jax.jit(initial, out_shardings=shardings)()
step_once = jax.jit(train, out_shardings=(shardings, jax.NamedSharding(mesh, jax.P())))

checkpoints = distributed.Checkpoints(options.directory, keep=2, keep_every=20)
if checkpoints.steps():
    state = checkpoints.load(like=state)
    report(f"resumed {checkpoints.loaded_step}: state {digest(state)}")

for step in range((checkpoints.loaded_step or 0) + 1, options.steps + 1):
    state, loss = step_once(state)
    report(f"step {step}: loss {float(loss)!r}")
    if step % 10 == 0:
        checkpoints.save_async(step, state, metadata={"loss": loss})
        report(f"saving {step}: state {digest(state)}")
checkpoints.wait()
