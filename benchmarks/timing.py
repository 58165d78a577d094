"""Time rivals fairly on a noisy machine."""

import gc
import random
import statistics
import time
from typing import NamedTuple

OURS = "pytree-plugins"


class Target(NamedTuple):
    """Our time should be at most `ratio` times the rival's."""

    rival: str
    ratio: float
    required: bool = True


class Result(NamedTuple):
    work: str
    seconds: dict[str, list[float]]
    targets: list[Target]
    sizes: dict[str, float] | None = None

    def ratio(self, rival, summary=statistics.median):
        return summary(self.seconds[OURS]) / summary(self.seconds[rival])


def race(work, rivals, targets, rounds, between=lambda: None, *, warm_up=True):
    """Run each rival once a round, in a shuffled order, after one round that is not counted."""
    gc.collect()
    gc.freeze()  # Or each full collection would walk whatever the frameworks have imported.
    seconds = {name: [] for name in rivals}
    order, shuffler = list(rivals), random.Random(0)
    for _ in range(rounds + warm_up):
        shuffler.shuffle(order)
        for name in order:
            between()
            gc.collect()
            started = time.perf_counter()
            result = rivals[name]()
            seconds[name].append(time.perf_counter() - started)
            del result  # Freeing it is not part of the work.
    gc.unfreeze()
    return Result(work, {name: times[warm_up:] for name, times in seconds.items()}, targets)
