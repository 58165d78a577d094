"""What one tiny save costs in a run that has 10,000 steps, beside listing the run's directory."""

import os
import statistics
import time

import pytree_plugins as pt

STEPS = 10_000
CASES = {
    "No `keep=`": {},
    "No `keep=`, incremental": {"incremental": True},
    '`keep=3, keep_every=1, best="loss"`': {"keep": 3, "keep_every": 1, "best": "loss"},
    '`keep=3, keep_every=2, best="loss"`': {"keep": 3, "keep_every": 2, "best": "loss"},
}


def _milliseconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def _fill(run, options):
    """Make the steps as hard links to one, all at even numbers, so that each policy keeps them."""
    checkpoints = pt.Checkpoints(run, fsync=False, **options)
    checkpoints.save(0, 0, metadata={"loss": 1.0})
    for step in range(2, 2 * STEPS, 2):
        if options.get("incremental"):
            (folder := run / f"step-{step:08d}").mkdir()
            os.link(run / "step-00000000/index.pytree", folder / "index.pytree")
        else:
            os.link(run / "step-00000000.pytree", run / f"step-{step:08d}.pytree")


def table(folder):
    yield "| Policy | `os.listdir`, ms | Median save, ms | Slowest of the first 20, ms |"
    yield "|---|--:|--:|--:|"
    for number, (name, options) in enumerate(CASES.items()):
        _fill(run := folder / str(number), options)
        checkpoints, saves, listings = pt.Checkpoints(run, fsync=False), [], []
        for step in range(2 * STEPS + 1, 2 * STEPS + 21):
            # The first of these is the best, so a save must search the milestones for a better one.
            saves.append(_milliseconds(checkpoints.save, step, 0, metadata={"loss": step * 1e-6}))
            listings.append(_milliseconds(os.listdir, run))
        median = statistics.median
        yield f"| {name} | {median(listings):.1f} | {median(saves):.0f} | {max(saves):.0f} |"
