"""A training run continues in a new process, with no template."""

import numpy as np
import torch

import pytree_plugins as pt
from support import assert_same, run_python

RUN = """
import random
import numpy as np
import torch
from torch import nn

embedding, head = nn.Embedding(300, 64), nn.Linear(64, 300)
head.weight = embedding.weight
model = nn.Sequential(embedding, nn.BatchNorm1d(64), nn.Dropout(0.2), head)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5])
parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}

def step():
    tokens = torch.tensor(np.random.randint(299, size=random.randrange(8, 32)))
    loss = nn.functional.cross_entropy(model(tokens), tokens + 1)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    scheduler.step()
    return loss.item().hex()

if sys.argv[2] == "first":
    for _ in range(3):
        step()
    state = {name: part.state_dict() for name, part in parts.items()}
    state["random"] = random.getstate(), np.random.get_state(), torch.get_rng_state()
    pt.save(state, sys.argv[1])
else:
    state = pt.load(sys.argv[1])
    assert state["model"]["0.weight"].is_set_to(state["model"]["3.weight"])
    for name, part in parts.items():
        part.load_state_dict(state[name])
    random.setstate(state["random"][0])
    np.random.set_state(state["random"][1])
    torch.set_rng_state(state["random"][2])
print(*(step() for _ in range(5)))
"""


def test_the_losses_are_bit_identical(path):
    uninterrupted = run_python(RUN, path, "first").stdout.split()
    assert len(set(uninterrupted)) == 5
    assert run_python(RUN, path, "again").stdout.split() == uninterrupted


def test_torch_is_imported_only_when_a_file_needs_it(path):
    pt.save({"w": torch.arange(3.0)}, path)
    code = """
        array = pt.load(sys.argv[1], arrays="numpy")["w"]
        assert "torch" not in sys.modules
        pt.save([array, pt.load(sys.argv[1])["w"]], sys.argv[1])
        assert "torch.distributed.checkpoint" not in sys.modules
    """
    run_python(code, path)
    assert_same(pt.load(path), [np.arange(3, dtype="f4"), torch.arange(3.0)])
