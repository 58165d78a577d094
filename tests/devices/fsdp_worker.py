"""Under torchrun: train with FSDP2 past a background save, and again from that save."""

import os
import sys

import torch
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import pytree_plugins as pt
import ranks
from pytree_plugins_torch import distributed

folder, device = sys.argv[1:]
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
rank = ranks.join("nccl" if device == "cuda" else "gloo")
mesh = init_device_mesh(device, (torch.distributed.get_world_size(),))


def start(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(8, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1))
    model = fully_shard(model.to(device), mesh=mesh)
    return model, torch.optim.AdamW(model.parameters(), lr=0.1)


def train(model, optimizer):
    losses = []
    for step in range(3):
        loss = model(torch.full((4, 8), rank + step / 4, device=device)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def state_of(parts):
    return dict(zip(("model", "optimizer"), get_state_dict(*parts), strict=True))


checkpoints, first, second = distributed.Checkpoints(f"{folder}/steps"), start(0), start(1)
train(*first)
checkpoints.save(2, state_of(first))
checkpoints.save_async(3, state_of(first))
uninterrupted = train(*first)
checkpoints.load(state := state_of(second))
set_state_dict(*second, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
assert checkpoints.loaded_step == 3
pt.save((uninterrupted, train(*second)), f"{folder}/losses-{rank}.pytree")
torch.distributed.destroy_process_group()
