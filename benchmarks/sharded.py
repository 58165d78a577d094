"""Sharded checkpoints: JAX on two processes against orbax, and the index of a million shards."""

import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import trees
from timing import OURS, Result, Target, race

import pytree_plugins as pt


def sharded(folder, rounds):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, __file__, folder, address, str(max(rounds // 2, 1))]
    processes = [subprocess.Popen([*command, rank], stdout=sys.stderr) for rank in "01"]
    if [process.wait() for process in processes] != [0, 0]:
        raise RuntimeError("a JAX process failed")
    for verb, seconds in json.loads((folder / "seconds.json").read_text()).items():
        yield Result(f"{verb} 498 MB on two JAX processes", seconds, [Target("orbax", 1.0)])

    def array(key):
        shards = (pt.Shard(f"shard-{n}", key, (n * 256, 0), (256, 1024)) for n in range(1000))
        return pt.ShardedArray("float32", (256_000, 1024), tuple(shards))

    pt.save({f"w{key}": array(key) for key in range(1000)}, index := folder / "index.pytree")
    reading = {OURS: pt.ShardedDirectory(folder).index}
    result = race("read the index of a million shards", reading, [], 3)
    yield result._replace(sizes={OURS: index.stat().st_size})


def one_process(folder, address, rounds, rank):
    import jax

    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    import orbax.checkpoint
    from jax.experimental.multihost_utils import sync_global_devices

    from pytree_plugins_jax import distributed

    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("x",))

    def spread(array):
        spec = jax.P("x") if len(array) % 4 == 0 else jax.P(None, "x")
        return jax.make_array_from_callback(
            array.shape, jax.NamedSharding(mesh, spec), array.__getitem__
        )

    state = {name: spread(array) for name, array in trees.gpt2_arrays().items()}
    checkpointer = orbax.checkpoint.StandardCheckpointer()
    calls = {
        "save": {
            OURS: lambda path: distributed.save(state, path),
            "orbax": lambda path: (
                checkpointer.save(path, state),
                checkpointer.wait_until_finished(),
            ),
        },
        "load": {
            OURS: lambda path: distributed.load(path, like=state),
            "orbax": lambda path: checkpointer.restore(path, state),
        },
    }
    seconds = {verb: {who: [] for who in rivals} for verb, rivals in calls.items()}
    for number in range(rounds + 1):
        for who in (OURS, "orbax")[:: 1 if number % 2 else -1]:
            for verb, rivals in calls.items():
                sync_global_devices("start")
                started = time.perf_counter()
                jax.block_until_ready(rivals[who](folder / who))
                sync_global_devices("end")
                seconds[verb][who] += [time.perf_counter() - started] if number else []
            if rank == 0:
                shutil.rmtree(folder / who)
    if rank == 0:
        (folder / "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    one_process(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
