"""How long `distributed.save_async` stops two gloo ranks, beside one copy of their shards."""

import json
import subprocess
import sys
import time
from pathlib import Path

import trees
from timing import OURS, Result, Target

_COPY = "one copy"


def pause(folder, rounds):
    command = [sys.executable, __file__, folder, str(rounds)]
    processes = [subprocess.Popen([*command, rank], stdout=sys.stderr) for rank in "01"]
    if [process.wait() for process in processes] != [0, 0]:
        raise RuntimeError("a rank failed")
    seconds = json.loads((folder / "seconds.json").read_text())
    work = "the pause of save_async, 498 MB on two torch ranks"
    yield Result(work, {who: times[1:] for who, times in seconds.items()}, [Target(_COPY, 1.5)])
    yield Result(
        "that of its first call", {w: t[:1] for w, t in seconds.items()}, [Target(_COPY, 1.5)]
    )


def one_rank(folder, rounds, rank):
    import torch
    import torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Shard, distribute_tensor

    from pytree_plugins_torch import distributed

    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "store").as_uri(), None, 2, rank)
    mesh = init_device_mesh("cpu", (2,))
    state = {
        name: distribute_tensor(torch.from_numpy(array), mesh, [Shard(0)])
        for name, array in trees.gpt2_arrays().items()
    }
    calls = {
        _COPY: lambda: [tensor.to_local().clone() for tensor in state.values()],
        OURS: lambda: distributed.save_async(state, folder / "state"),
    }
    seconds = {who: [] for who in calls}
    for _ in range(rounds + 1):
        for who, call in calls.items():
            dist.barrier()
            started = time.perf_counter()
            result = call()
            # Training goes on only when the slower rank does.
            slowest = torch.tensor(time.perf_counter() - started)
            dist.all_reduce(slowest, dist.ReduceOp.MAX)
            seconds[who].append(slowest.item())
            result = result.result() if who == OURS else None
    if rank == 0:
        (folder / "seconds.json").write_text(json.dumps(seconds))
    dist.destroy_process_group()


if __name__ == "__main__":
    one_rank(Path(sys.argv[1]), *map(int, sys.argv[2:]))
