"""Train an FSDP2 model on CPUs, and resume it on the same or a different number of ranks.

run="torchrun --standalone --local-addr 127.0.0.1"
$run --nproc-per-node 2 docs/examples/fsdp_resume.py checkpoint   # trains, saves halfway
$run --nproc-per-node 2 docs/examples/fsdp_resume.py checkpoint   # resumes: the same losses
$run --nproc-per-node 3 docs/examples/fsdp_resume.py checkpoint   # resumes: the same state
"""

import hashlib
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

import pytree_plugins as pt
from pytree_plugins_torch import distributed

SAVE_AT, STEPS = 3, 6


def build():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(10, 37), nn.GELU(), nn.Linear(37, 1))
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    return model, torch.optim.AdamW(model.parameters(), lr=1e-2)


def train(model, optimizer, step):
    seed = step * dist.get_world_size() + dist.get_rank()
    batch = torch.randn(16, 10, generator=torch.Generator().manual_seed(seed))
    loss = (model(batch) - batch.sum(1, keepdim=True)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def state_of(model, optimizer, step):
    # Unlike `optimizer.state_dict()`, this creates a fresh optimizer's state, to load into.
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "step": step}


def digest(state):
    """Hash the unsharded state, to compare runs on different numbers of ranks."""
    whole = pt.tree_map(lambda v: v.full_tensor() if isinstance(v, DTensor) else v, state)
    exact = pt.tree_map(lambda v: v.tolist() if isinstance(v, torch.Tensor) else v, whole)
    return hashlib.sha256(repr(exact).encode()).hexdigest()[:16]


def main(directory):
    model, optimizer = build()
    if (directory / "index.pytree").exists():
        state = state_of(model, optimizer, step=None)
        distributed.load(state, directory)
        set_state_dict(
            model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        step = state["step"]
    else:
        for step in range(SAVE_AT):
            train(model, optimizer, step)
        step = SAVE_AT
        distributed.save(state_of(model, optimizer, step), directory)
    found = digest(state_of(model, optimizer, step))
    losses = [train(model, optimizer, later) for later in range(step, STEPS)]
    if dist.get_rank() == 0:
        print(f"state at step {step}: {found}")
        print(f"losses on {dist.get_world_size()} ranks: {losses}")
    return found, losses


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main(Path(sys.argv[1]))
    dist.destroy_process_group()
