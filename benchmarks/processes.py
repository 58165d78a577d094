"""Loads in processes of their own, as a script that resumes makes them."""

import gc
import json
import os
import random
import subprocess
import sys
import time

from timing import OURS, Result, Target

_LATER_LOADS = 5


def measure(who, path):
    """Return the seconds of a first load, with its imports, and of the later ones."""
    import torch

    def load():
        gc.collect()  # Or the load might pay for the full collection that torch's import is due.
        started = time.perf_counter()
        if who == OURS:
            import pytree_plugins

            tensors = pytree_plugins.load(path)
        else:
            tensors = torch.load(path)
        return time.perf_counter() - started, len(tensors)

    return [load()[0] for _ in range(1 + _LATER_LOADS)]


def environment():
    """With bytecode cached, as it is once a package is installed."""
    return {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


def loads(paths, rounds):
    """Race `paths`, which has a file for us and one for torch."""
    times, order, shuffler = {who: [] for who in paths}, list(paths), random.Random(0)
    for _ in range(rounds + 1):
        shuffler.shuffle(order)
        for who in order:
            command = [sys.executable, __file__, who, paths[who]]
            times[who].append(json.loads(subprocess.check_output(command, env=environment())))
    first = {who: [run[0] for run in runs[1:]] for who, runs in times.items()}
    later = {who: [s for run in runs[1:] for s in run[1:]] for who, runs in times.items()}
    yield Result(
        "a process's first load of 498 MB",
        first,
        [Target("torch", 0.9), Target("torch", 0.6, required=False)],
    )
    yield Result("its later loads", later, [Target("torch", 1.0)])


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
