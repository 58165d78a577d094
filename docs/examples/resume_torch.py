"""Fine-tune distilgpt2, save halfway, and continue in a new process with identical losses.

Run `python docs/examples/resume_torch.py`. It needs torch, transformers and NumPy, downloads the
model (350 MB), and writes a checkpoint of 1 GB to a temporary directory.
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import pytree_plugins as pt

MODEL = "distilbert/distilgpt2"
SAVE_AT, STEPS = 3, 6
SENTENCES = [
    "The ferry leaves the harbour at seven, unless the fog has not yet lifted from the bay.",
    "She planted beans along the fence, and by July they had climbed over into the next garden.",
    "A good map shows less than the land does, and that is exactly why anyone can use it.",
    "The night train stopped twice for snow, so we reached the coast in time for lunch.",
]


class Run:
    def __init__(self, model):
        self.tokens = AutoTokenizer.from_pretrained(MODEL)(SENTENCES)["input_ids"]
        self.model = model.train()
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
        self.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, STEPS)

    def step(self):
        # All three RNGs matter: Python's for sentences, NumPy's for offsets, torch's for dropout.
        start = np.random.randint(4)
        batch = torch.tensor([ids[start : start + 12] for ids in random.sample(self.tokens, 2)])
        loss = self.model(batch, labels=batch).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.scheduler.step()
        return loss.item()

    def save(self, path, step):
        state = {
            "step": step,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "random": (random.getstate(), np.random.get_state(), torch.get_rng_state()),
        }
        pt.save(state, path)

    def load(self, path):
        state = pt.load(path)
        weights = state["model"]
        assert weights["lm_head.weight"].is_set_to(weights["transformer.wte.weight"])  # Still tied.
        self.model.load_state_dict(weights)
        self.optimizer.load_state_dict(state["optimizer"])
        self.scheduler.load_state_dict(state["scheduler"])
        random.setstate(state["random"][0])
        np.random.set_state(state["random"][1])
        torch.set_rng_state(state["random"][2])
        return state["step"]


def resume(folder):
    # The weights start out random, so the whole state must come from the file.
    run = Run(AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(MODEL)))
    step = run.load(folder / "state.pytree")
    pt.save([run.step() for _ in range(step, STEPS)], folder / "losses.pytree")


def main(folder):
    run = Run(AutoModelForCausalLM.from_pretrained(MODEL))
    for _ in range(SAVE_AT):
        run.step()
    run.save(folder / "state.pytree", SAVE_AT)
    print(f"saved {(folder / 'state.pytree').stat().st_size / 1e6:.0f} MB at step {SAVE_AT}")
    losses = [run.step() for _ in range(SAVE_AT, STEPS)]
    del run
    subprocess.run([sys.executable, __file__, folder], check=True)
    resumed = pt.load(folder / "losses.pytree")
    print("uninterrupted:", losses)
    print("resumed:      ", resumed)
    if resumed != losses:
        sys.exit("the losses differ")
    print("the losses are bit-identical")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        resume(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary))
