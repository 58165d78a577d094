"""What each rank does for `test_torch_background.py`. Each scenario's result is saved."""

import gc
import resource
import signal
import sys
import threading
import time
import weakref
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Shard

import pytree_plugins as pt
import ranks
from pytree_plugins_torch import distributed

FOLDER, RANK = Path(sys.argv[1]), ranks.join()
MESH = init_device_mesh("cpu", (dist.get_world_size(),))


def state_of(value):
    tied = torch.full((3,), float(value))
    shard = DTensor.from_local(torch.full((5000,), value + RANK / 2), MESH, [Shard(0)])
    return {"w": shard, "in": tied, "out": tied, "own": torch.tensor(RANK), "seen": [value]}


def failure(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


@contextmanager
def held_back():
    """Keep a background save from planning and from writing until the block ends."""
    gate, real = threading.Event(), distributed.PytreeSavePlanner.create_local_plan
    distributed.PytreeSavePlanner.create_local_plan = lambda self: gate.wait() and real(self)
    try:
        yield
    finally:
        gate.set()


@contextmanager
def full_disk_on(rank):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if rank == RANK:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def snapshot():
    state, metadata = state_of(1), {"losses": [0.5]}
    with held_back():
        future = distributed.save_async(state, FOLDER / "snapshot", metadata=metadata)
        for tensor in (state["w"].to_local(), state["in"], state["own"]):
            tensor.fill_(-1)
        state["seen"].clear(), metadata["losses"].clear()
        was_done, alive = future.done(), weakref.ref(state.pop("w"))
    future.result()
    gc.collect()
    return was_done, alive() is None


def training_goes_on():
    """The ranks' collectives and their saves interleave differently on each rank."""
    sums = []
    for step in range(20):
        distributed.save_async(state_of(step), FOLDER / "busy", fsync=False)
        for _ in range(10):
            time.sleep(0.001 * RANK)
            dist.all_reduce(total := torch.tensor(step))
            sums.append(total.item())
    distributed.load(state := state_of(0), FOLDER / "busy")
    return sums, state["seen"]


def refusals():
    partial = DTensor.from_local(torch.ones(2), MESH, [Partial()])
    states = [{"hook": print if RANK else None}, {"w": partial}]
    at_once = [failure(distributed.save_async, state, FOLDER / "bad") for state in states]
    return [*at_once, failure(distributed.save_async({"step": RANK}, FOLDER / "bad").result)]


def failures():
    checkpoints, seen = distributed.Checkpoints(FOLDER / "failing"), {}
    checkpoints.save_async(1, state_of(1)).result()
    with full_disk_on(1):
        seen["future"] = failure(checkpoints.save_async(2, state_of(2)).result)
        future = checkpoints.save_async(3, state_of(3))
        if RANK == 1:
            future.exception()  # Rank 0 never asks, and yet the next call must fail on both.
        seen["next call"] = failure(checkpoints.save_async, 4, state_of(4))
    checkpoints.save_async(5, state_of(5))
    return seen, checkpoints.steps()


def numbered_steps():
    checkpoints = distributed.Checkpoints(FOLDER / "steps", keep=1, best="loss")
    for step in range(1, 5):
        checkpoints.save_async(step, state_of(step), metadata={"loss": abs(step - 2)})
    if RANK == 1:
        checkpoints.report(4, {"accuracy": 1})
    kept = checkpoints.steps()
    checkpoints.load(state := state_of(0), 2)
    checkpoints.save_async(3, state_of(30))  # A rollback.
    checkpoints.wait()
    return kept, state["seen"], checkpoints.steps()


def a_signal_handler_saves():
    checkpoints = distributed.Checkpoints(FOLDER / "signal")
    signal.signal(signal.SIGUSR1, lambda *_: checkpoints.save(2, state_of(2)))
    checkpoints.save_async(1, state_of(1))
    signal.raise_signal(signal.SIGUSR1)
    return checkpoints.steps()


def subgroup():
    """Ranks 1 and 2 save without rank 0, and rank 1 is in more groups than rank 2."""
    dist.new_group([0, 1])
    group = dist.new_group([1, 2])
    if RANK:
        state = {"own": torch.tensor(RANK)}
        distributed.save_async(state, FOLDER / "subgroup", process_group=group).result()


def exit_without_waiting():
    with held_back():
        distributed.save_async(state_of(7), FOLDER / "last")
        dist.destroy_process_group()


for scenario in sys.argv[2:]:
    pt.save(globals()[scenario](), FOLDER / f"{scenario}-{RANK}.pytree")
