"""Time and memory at one size and at ten times that, each in a process of its own."""

import gc
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import trees

import pytree_plugins as pt

TREES = {
    "498 MB": trees.gpt2_arrays,
    "20,000 arrays": trees.small_arrays,
    "100,000 dicts": trees.records,
    "100,000 dataclasses": trees.dataclass_rows,
    "a replay buffer": trees.replay_buffer,
    "an irregular tree": trees.irregular,
}


def resident(field):
    return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) / 1024


def measure(verb, name, scale, path):
    """Return the seconds, and the MiB by which the peak exceeds the tree."""
    pt.loads(pt.dumps(trees.small_arrays()["block0"]))  # Loads the plugins.
    tree = TREES[name](scale) if verb == "save" else None
    if verb == "save":  # As in the races: a new file, and no dirty pages of an earlier one.
        Path(path).unlink(missing_ok=True)
    os.sync()
    gc.collect()
    gc.freeze()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, started = resident("VmRSS:"), time.perf_counter()
    result = pt.save(tree, path, fsync=False) if verb == "save" else pt.load(path)
    seconds, peak = time.perf_counter() - started, resident("VmHWM:")
    if verb == "load":
        # Freed memory may stay resident, so measure the tree by building it again elsewhere.
        del result
        before += in_a_process("build", name, scale, path)
    return seconds, peak - before


def tree_size(name, scale):
    before, tree = resident("VmRSS:"), TREES[name](scale)
    return resident("VmRSS:") - before if tree else 0


def in_a_process(*arguments):
    return json.loads(subprocess.check_output([sys.executable, __file__, *map(str, arguments)]))


def table(folder):
    yield "| Work | Time | At ten times the size | Memory beyond the tree | At ten times the size |"
    yield "|---|--:|--:|--:|--:|"
    for name in TREES:
        for verb in ("save", "load"):
            (time_1, memory_1), (time_10, memory_10) = (
                min(in_a_process(verb, name, scale, folder / str(scale)) for _ in range(2))
                for scale in (1, 10)
            )
            yield (
                f"| {verb} {name} | {time_1 * 1000:,.0f} ms | {time_10 / time_1:.1f}x "
                f"| {max(memory_1, 0):,.0f} MiB | {max(memory_10, 0):,.0f} MiB |"
            )


if __name__ == "__main__":
    verb, name, scale, path = sys.argv[1:]
    scale = int(scale)
    print(
        json.dumps(tree_size(name, scale) if verb == "build" else measure(verb, name, scale, path))
    )
