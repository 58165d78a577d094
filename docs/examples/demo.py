"""Train a small model, save it halfway, and finish the training in a new process."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pytree_plugins as pt
from pytree_plugins_immutable import freeze


class Layer(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


def start():
    config = freeze({"sizes": [1, 32, 1], "rate": 0.02, "momentum": 0.9, "batch": 64})
    rng = np.random.default_rng(0)
    sizes = config["sizes"]
    layers = [
        Layer(rng.normal(size=(sizes[n], sizes[n + 1])) / sizes[n] ** 0.5, np.zeros(sizes[n + 1]))
        for n in range(2)
    ]
    velocity = pt.tree_map(np.zeros_like, layers)
    return {"config": config, "layers": layers, "velocity": velocity, "rng": rng, "step": 0}


def train(state, steps):
    """Fit a sine wave, and return the last loss."""
    config = state["config"]
    for _ in range(steps):
        first, second = state["layers"]
        x = state["rng"].uniform(-3, 3, (config["batch"], 1))
        hidden = np.tanh(x @ first.weight + first.bias)
        error = hidden @ second.weight + second.bias - np.sin(x)
        back = error @ second.weight.T * (1 - hidden**2)
        sums = [Layer(x.T @ back, back.sum(0)), Layer(hidden.T @ error, error.sum(0))]
        velocity = pt.Leafwise(state["velocity"]) * config["momentum"] + pt.Leafwise(sums) / len(x)
        state["layers"] = (state["layers"] - velocity * config["rate"]).tree
        state["velocity"] = velocity.tree
        state["step"] += 1
    return float(np.mean(error**2))


def main():
    state = start()
    print(f"step   1: loss {train(state, 1):.6f}")
    loss = train(state, 299)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state.pytree")
        pt.save(state, path, metadata={"loss": loss})
        print(f"step 300: loss {loss:.6f}, saved as:\n\n{pt.inspect(path)}\n")
        resumed = float(subprocess.check_output([sys.executable, __file__, path]))
    uninterrupted = train(state, 300)
    print(f"step 600: loss {uninterrupted!r} in this process")
    print(f"step 600: loss {resumed!r} in a new one, from the file alone")
    sys.exit(0 if resumed == uninterrupted else "the losses differ")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(train(pt.load(sys.argv[1]), 300))
    else:
        main()
