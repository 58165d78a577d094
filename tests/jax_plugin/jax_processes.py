"""Start JAX processes on loopback. As a script, it is one of them, and runs a scenario below."""

import os
import socket
import subprocess
import sys
import warnings
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start(count, *command):
    port, environment = free_port(), {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    return [
        subprocess.Popen(
            [
                sys.executable,
                *map(str, command),
                f"--processes={count}",
                f"--rank={rank}",
                f"--port={port}",
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=environment,
        )
        for rank in range(count)
    ]


def finish(processes):
    try:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(outputs)
    return outputs[0]


def run(count, scenario, folder):
    return finish(start(count, __file__, scenario, folder))


def put(array, *spec, mesh=None):
    sharding = jax.NamedSharding(mesh or LINE, jax.P(*spec))
    return jax.make_array_from_callback(
        array.shape, sharding, lambda index: np.asarray(array)[index]
    )


def state(flip=False):
    """The same values on any number of processes; with `flip`, sharded in another way."""
    rows = (None, "x") if flip else ("x",)
    params = {"w": put(GRID, *rows), "half": put(GRID.astype(jnp.bfloat16), *rows)}
    keys = jax.random.key_data(jax.random.split(jax.random.key(1), 12))
    weak = jax.jit(lambda: jnp.full(12, 0.5), out_shardings=put(np.zeros(12), "x").sharding)()
    assert weak.weak_type
    linear = nnx.state(nnx.Linear(12, 12, rngs=nnx.Rngs(0)))
    return {
        "train": TrainState.create(apply_fn=jnp.dot, params=params, tx=ADAM),
        "nnx": jax.tree.map(lambda array: put(array, "x"), linear),
        "tied": params["w"],
        "replicated": [put(GRID + n) for n in range(4)],
        "keys": jax.random.wrap_key_data(put(keys, "x")),
        "key": jax.random.key(2),
        "weak": weak,
        "empty": put(np.zeros((0, 12), "f4"), None, "x"),
        7: (np.arange(3), {"a"}),
    }


def assert_like(loaded, expected):
    assert jax.tree.structure(loaded["train"]) == jax.tree.structure(expected["train"])
    for ours, theirs in zip(pt.tree_leaves(loaded), pt.tree_leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        if isinstance(ours, jax.Array):
            assert (jax.typeof(ours), ours.sharding) == (jax.typeof(theirs), theirs.sharding)
            assert not pt.tree_diff(
                *([s.data for s in x.addressable_shards] for x in (ours, theirs))
            )
        else:
            assert not pt.tree_diff(ours, theirs)


def saves(folder):
    tree = state()
    distributed.save(tree, folder / "state", metadata={"rank": RANK})
    assert_like(loaded := distributed.load(folder / "state", like=tree), tree)
    assert loaded["tied"] is loaded["train"].params["w"]
    index = pt.ShardedDirectory(folder / "state").index(unknown="keep")
    assert len({array.shards[0].file for array in index["replicated"]}) == 2
    assert [len(index[key].shards) for key in ("tied", "keys", "empty")] == [4, 4, 0]

    array = put(GRID, "x")
    future = distributed.save_async({"w": array}, folder / "background", compress=True)
    jax.jit(lambda x: x + 1, donate_argnums=0)(array).block_until_ready()
    future.result()
    assert (pt.load(folder / "background")["w"] == GRID).all()

    # Plain calls, with no coordination.
    plain = pt.dumps({"w": put(GRID), "key": jax.random.wrap_key_data(put(np.uint32([0, 3])))})
    loaded = pt.loads(plain, like={"w": put(GRID * 0, "x"), "key": ...})
    assert all((s.data == GRID[s.index]).all() for s in loaded["w"].addressable_shards)
    assert not loaded["w"].is_fully_addressable
    assert loaded["key"] == jax.random.key(3)
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['w'\].*distributed\.save"):
        pt.dumps({"w": loaded["w"]})


def reshards(folder):
    assert_like(distributed.load(folder / "state", like=state(flip=True)), state(flip=True))
    square = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, -1), ("a", "b"))
    like = put(GRID.astype("f2"), "b", "a", mesh=square)
    loaded = distributed.load(folder / "state", select="tied", like=like, cast=True)
    assert loaded.dtype == "float16"
    assert all((s.data == GRID[s.index]).all() for s in loaded.addressable_shards)


def shard_file(folder, rank):
    (file,) = folder.glob(f"shard-{rank:05d}-*")
    return file


def barrier():
    multihost_utils.sync_global_devices("test")


def fails(folder):
    good = {"w": put(GRID, "x")}
    distributed.save(good, folder)
    for odd, error, message in [
        (open(os.devnull) if RANK else 1, pt.UnsupportedTypeError, r"\['odd'\]"),  # noqa: SIM115
        (RANK, pt.StructureError, r"0 and 1 disagree.*\['odd'\]"),
        (jnp.array(RANK), pt.StructureError, r"0 and 1 disagree.*\['odd'\]"),
    ]:
        with pytest.raises(error, match=message):
            distributed.save({"w": put(GRID + 1, "x"), "odd": odd}, folder)
        with pytest.raises(error, match=message):
            distributed.save_async({"odd": odd}, folder).result()
    with pytest.raises(OSError):
        distributed.save(good, folder / "index.pytree" if RANK else folder)
    with pytest.raises(pt.StructureError, match=r"\['w'\]"):
        distributed.load(folder, like={"w": put(GRID[:4] if RANK else GRID, "x")})
    assert (pt.load(folder)["w"] == GRID).all()

    # Each process needs only the file with its own rows.
    barrier()
    if RANK == 0:
        shard_file(folder, 1).unlink()
        assert pt.load(folder, like=good)["w"].addressable_data(0)[0, 1] == 1
    barrier()
    with pytest.raises(pt.CorruptFileError, match="missing"):
        distributed.load(folder, like=good)

    if RANK == 0:
        with pytest.raises(TimeoutError, match="process 1 did not answer"):
            distributed.save(good, folder, timeout=0.5)
    barrier()


def steps(folder):
    checkpoints = distributed.Checkpoints(folder, keep=2, keep_every=3, best="loss")
    with pytest.raises(FileNotFoundError):
        checkpoints.load()
    for step in range(1, 8):
        save = checkpoints.save_async if step % 2 else checkpoints.save
        save(step, {"w": put(GRID + step, "x")}, metadata={"loss": put(np.float32(abs(step - 2)))})
    assert (checkpoints.steps(), checkpoints.best_step()) == ([2, 3, 6, 7], 2)
    if RANK == 0:
        file = shard_file(Path(checkpoints.path(7)), 1)
        file.write_bytes(flipped(file.read_bytes(), -30))
    barrier()
    with warnings.catch_warnings(record=True, action="always") as caught:
        loaded = checkpoints.load(like={"w": put(GRID, "x")})["w"]
    assert any("step 7 is damaged" in str(warning.message) for warning in caught)
    assert checkpoints.loaded_step == 6
    assert all((s.data == GRID[s.index] + 6).all() for s in loaded.addressable_shards)


def dies(folder):
    distributed.save({"w": put(GRID, "x")}, folder)
    if RANK == 1:
        pt.ShardedDirectory.write_shards = lambda *_: os._exit(0)
    with pytest.raises(TimeoutError):
        distributed.save({"w": put(GRID + 1, "x")}, folder, timeout=2)
    os._exit(0)  # JAX's own shutdown would wait for the other.


def for_torch(folder):
    distributed.save(
        {"model": {"weight": put(GRID, None, "x"), "bias": jnp.arange(12.0)}, "step": 3}, folder
    )


def from_torch(folder):
    like = {"model": {"weight": put(GRID, None, "x"), "bias": put(GRID[0])}, "step": 0}
    loaded = distributed.load(folder, like=like)
    weight = loaded["model"]["weight"]
    assert (loaded["step"], weight.sharding) == (4, like["model"]["weight"].sharding)
    assert all((s.data == -GRID[s.index]).all() for s in weight.addressable_shards)
    assert "torch" not in sys.modules


if __name__ == "__main__":
    import jax
    import jax.numpy as jnp
    import numpy as np
    import optax
    import pytest
    from flax import nnx
    from flax.training.train_state import TrainState
    from jax.experimental import multihost_utils

    import pytree_plugins as pt
    from pytree_plugins_jax import distributed
    from support import flipped

    COUNT, RANK, PORT = (int(argument.partition("=")[2]) for argument in sys.argv[3:])
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        coordinator_address=f"127.0.0.1:{PORT}",
        coordinator_bind_address=f"127.0.0.1:{PORT}",
        num_processes=COUNT,
        process_id=RANK,
        cluster_detection_method="deactivate",
    )
    LINE = jax.sharding.Mesh(np.array(jax.devices()), ("x",))
    GRID, ADAM = np.arange(144, dtype="f4").reshape(12, 12), optax.adam(0.1)
    globals()[sys.argv[1]](Path(sys.argv[2]))
