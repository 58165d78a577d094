"""Fine-tune distilgpt2, kill the run, roll it back, and resume it with identical losses.

Run `python docs/examples/resume_torch.py`. It needs torch, transformers and NumPy, downloads the
model (350 MB), and writes 5 GB of checkpoints to a temporary directory.
"""

import os
import random
import subprocess
import sys
import tempfile

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import pytree_plugins as pt

MODEL = "distilbert/distilgpt2"
STEPS, SAVE_EVERY, BACK_TO = 8, 2, 2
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

    def state(self):
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "random": (random.getstate(), np.random.get_state(), torch.get_rng_state()),
        }

    def restore(self, state):
        weights = state["model"]
        assert weights["lm_head.weight"].is_set_to(weights["transformer.wte.weight"])  # Still tied.
        self.model.load_state_dict(weights)
        self.optimizer.load_state_dict(state["optimizer"])
        self.scheduler.load_state_dict(state["scheduler"])
        random.setstate(state["random"][0])
        np.random.set_state(state["random"][1])
        torch.set_rng_state(state["random"][2])


def train(run, checkpoints, first, *, is_killed=False):
    for step in range(first, STEPS + 1):
        print(step, repr(loss := run.step()), flush=True)
        if step % SAVE_EVERY == 0:
            # The first run dies as its last save begins to write.
            die = (lambda *_: os._exit(9)) if is_killed and step == STEPS else None
            checkpoints.save_async(step, run.state(), metadata={"loss": loss}, progress=die)
    checkpoints.wait()


def start(folder):
    run = Run(AutoModelForCausalLM.from_pretrained(MODEL))
    train(run, pt.Checkpoints(folder, keep=3), 1, is_killed=True)


def roll_back(folder):
    # The weights start out random, so the whole state must come from the file.
    run = Run(AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(MODEL)))
    checkpoints = pt.Checkpoints(folder)
    run.restore(checkpoints.load(BACK_TO))
    train(run, checkpoints, checkpoints.loaded_step + 1)


def losses_of(job, folder, status):
    process = subprocess.run([sys.executable, __file__, job, folder], stdout=subprocess.PIPE)
    assert process.returncode == status
    print(f"after {job}:", sorted(name for name in os.listdir(folder) if name[0] != "."))
    return process.stdout.decode().splitlines()


def main(folder):
    first, second = losses_of("start", folder, 9), losses_of("roll_back", folder, 0)
    print("first run:", first)
    print("resumed:  ", second)
    if second != first[BACK_TO:]:
        sys.exit("the losses differ")
    print("the losses are bit-identical")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"start": start, "roll_back": roll_back}[sys.argv[1]](sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(temporary)
