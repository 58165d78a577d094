"""A large frame of pandas, against pickle."""

import os
import pickle

import numpy as np
import pandas as pd
from timing import OURS, Target, race

import pytree_plugins as pt


def frames(folder, rounds):
    random, rows = np.random.default_rng(0), 1_000_000
    floats = {f"float {n}": random.random(rows) for n in range(10)}
    integers = {f"int {n}": random.integers(1 << 40, size=rows) for n in range(10)}
    frame = pd.DataFrame(floats | integers)
    ours, theirs = folder / "frame.pytree", folder / "frame.pickle"

    def write_pickle():
        with open(theirs, "wb") as file:
            pickle.dump(frame, file, protocol=5)

    def read_pickle():
        with open(theirs, "rb") as file:
            return pickle.load(file)

    def clear():
        """Every save makes a new file, and none waits for the dirty pages of another."""
        ours.unlink(missing_ok=True)
        theirs.unlink(missing_ok=True)
        os.sync()

    targets = [Target("pickle", 1.5)]
    saves = {OURS: lambda: pt.save(frame, ours, fsync=False), "pickle": write_pickle}
    yield race("save a frame of 1,000,000 by 20", saves, targets, rounds, clear)
    for save in saves.values():
        save()
    os.sync()
    loads = {OURS: lambda: pt.load(ours), "pickle": read_pickle}
    yield race("load a frame of 1,000,000 by 20", loads, targets, rounds)
    clear()
