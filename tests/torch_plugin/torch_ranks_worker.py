"""What each rank does under torchrun: the scenarios named on the command line, in order.

Each one's result is saved for the tests in `test_torch_ranks.py` to judge.
"""

import os
import runpy
import signal
import sys
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

import pytree_plugins as pt
import ranks
from pytree_plugins_torch import distributed

FOLDER, LAUNCH, SCENARIOS = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "fsdp_resume.py"


def spread(tensor, *placements):
    shape = (RANKS,) if len(placements) == 1 else (2, RANKS // 2)
    return distribute_tensor(tensor, init_device_mesh("cpu", shape), placements)


def whole(state):
    return pt.tree_map(lambda v: v.full_tensor() if isinstance(v, DTensor) else v, state)


def failure(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


def train():
    return runpy.run_path(str(EXAMPLE))["main"](FOLDER / "fsdp")


def save_grid():
    state = pt.load(FOLDER / "grid.pytree")
    state |= {name: spread(state[name], Shard(0)) for name in ("uneven", "one row")}
    state["replicated"] = spread(state["replicated"], Replicate())
    distributed.save(state, FOLDER / "grid")


def load_grid():
    state = pt.tree_map(lambda value: value * 0, pt.load(FOLDER / "grid.pytree"))
    across = (Shard(1), Shard(0)) if RANKS == 4 else (Shard(1),)
    state |= {name: spread(state[name], *across) for name in ("uneven", "one row", "replicated")}
    distributed.load(state, FOLDER / "grid")
    return whole(state)


def own_values():
    """Each rank has entries that the others lack, as the stages of a pipeline do."""

    def state(scale):
        stage = torch.nn.ModuleDict({f"layer{RANK}": torch.nn.BatchNorm1d(1)}).state_dict()
        mine = {RANK: (scale * (RANK + 1), torch.full((2,), scale * (RANK + 1)))}
        return {"model": stage, "loader": mine, "buffer": torch.tensor(scale * (RANK + 7))}

    distributed.save(state(10), FOLDER / "own")
    distributed.load(given := state(0), FOLDER / "own")
    shared_only = {**state(0), "loader": {0: (0, torch.zeros(2, dtype=torch.int64))}}
    return given, failure(distributed.load, shared_only, FOLDER / "own")


def random_states():
    """Plain tensors that differ between ranks, beside large tied ones that do not."""
    torch.manual_seed(RANK)
    tied = torch.ones(1 << 19)
    state = {"rng": torch.get_rng_state(), "in": tied, "out": tied.detach()}
    distributed.save(state, FOLDER / "rng")
    state = {"rng": torch.get_rng_state() * 0, "in": torch.zeros(1 << 19)}
    with warnings.catch_warnings(record=True) as caught:
        distributed.load(state := {**state, "out": state["in"]}, FOLDER / "rng")
    torch.set_rng_state(state["rng"])
    return torch.initial_seed(), [str(warning.message) for warning in caught]


def random_states_of_others():
    torch.manual_seed(RANK)
    state = {"rng": torch.get_rng_state(), "in": torch.zeros(1 << 19), "out": torch.zeros(1 << 19)}
    refusal = failure(distributed.load, state, FOLDER / "rng")
    assert not state["in"].any()
    with warnings.catch_warnings(record=True) as caught:
        distributed.load(state, FOLDER / "rng", strict=False)
    torch.set_rng_state(state["rng"])
    kept = torch.initial_seed(), state["in"][0].item()
    return refusal, kept, [str(warning.message) for warning in caught]


def bad_saves():
    partial = DTensor.from_local(torch.ones(2), init_device_mesh("cpu", (RANKS,)), [Partial()])
    states = {
        "values": {"at": [{"step": RANK}]},
        "shapes": {"w": torch.ones(RANK + 1)},
        "one rank": {"hook": print if RANK else None},
        "partial": {"w": partial},
    }
    failures = {name: failure(distributed.save, s, FOLDER / "bad") for name, s in states.items()}
    return failures | {"one file": failure(pt.dumps, {"w": spread(torch.ones(2), Shard(0))})}


def save_async():
    state = {"w": spread(torch.arange(5.0), Shard(0)), "seen": {1: [2]}}
    future = dcp.async_save(
        state,
        storage_writer=distributed.PytreeWriter(FOLDER / "async"),
        planner=distributed.PytreeSavePlanner(),
        process_group=dist.new_group(),
    )
    state["w"].to_local().zero_()
    state["seen"][1].clear()
    future.result()


def save_large():
    distributed.save({"w": spread(torch.arange(4 << 20).int(), Shard(0))}, FOLDER / "large")


def load_large():
    state = {"w": spread(torch.zeros(4 << 20).int(), Shard(0))}
    reader, failed = distributed.PytreeReader(FOLDER / "large"), {}
    try:
        dcp.load(state, storage_reader=reader, planner=distributed.PytreeLoadPlanner())
    except dcp.CheckpointException as error:
        failed = {rank: str(cause) for rank, (cause, _) in error.failures.items()}
    return failed, state["w"].to_local()[-1].item()


class DyingWriter(distributed.PytreeWriter):
    def write_data(self, plan, planner):
        if RANK == 1:  # Once rank 0's new file is there, beside the two committed ones.
            while len(list((FOLDER / "killed").glob("shard-*.pytree"))) < 3:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().write_data(plan, planner)


def numbered_steps():
    checkpoints = distributed.Checkpoints(FOLDER / "steps", keep=2, keep_every=3, best="loss")
    for step in range(1, 8):
        state = {"w": spread(torch.full((4,), step), Shard(0))}
        checkpoints.save(step, state, metadata={"loss": abs(step - 2)})
    if RANK == 0:
        (file,) = Path(checkpoints.path(7)).glob("shard-00001-*")
        file.write_bytes(b"")
    dist.barrier()
    checkpoints.load(state)
    return checkpoints.steps(), checkpoints.best_step(), checkpoints.loaded_step, whole(state)


def with_jax():
    model = fully_shard(torch.nn.Linear(12, 12), mesh=init_device_mesh("cpu", (RANKS,)))
    distributed.load(state := {"model": dict(model.state_dict()), "step": 0}, FOLDER / "by-jax")
    loaded = whole({"model": dict(model.state_dict()), "step": state["step"]})
    state["model"]["weight"].neg_()
    distributed.save({**state, "step": 4}, FOLDER / "by-torch")
    return loaded, "jax" in sys.modules


def die_in_a_save():
    distributed.save({"w": spread(torch.ones(4), Shard(0)), "step": 1}, FOLDER / "killed")
    dcp.save(
        {"w": spread(torch.zeros(4), Shard(0)), "step": 2},
        storage_writer=DyingWriter(FOLDER / "killed"),
        planner=distributed.PytreeSavePlanner(),
    )


if __name__ == "__main__":
    ranks.join()
    for scenario in SCENARIOS:
        pt.save(globals()[scenario](), FOLDER / f"{LAUNCH}-{scenario}-{RANK}.pytree")
    dist.barrier()
    dist.destroy_process_group()
