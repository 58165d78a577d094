"""Under torchrun: train a step with FSDP2, and save it with DCP and, gathered, with torch."""

import sys

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import ranks

rank, folder = ranks.join(), sys.argv[1]
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Linear(7, 1))  # Uneven shards.
fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
optimizer = torch.optim.AdamW(model.parameters())
model(torch.full((3, 5), rank + 1.0)).sum().backward()
optimizer.step()
names = ("model", "optimizer")
dcp.save(
    dict(zip(names, get_state_dict(model, optimizer), strict=True)), checkpoint_id=f"{folder}/dcp"
)
whole = get_state_dict(model, optimizer, options=StateDictOptions(full_state_dict=True))
if rank == 0:
    torch.save(dict(zip(names, whole, strict=True)), f"{folder}/gathered.pt")
torch.distributed.destroy_process_group()
