"""What is raced against what, and the ratios that should hold."""

import io
import math
import os
import pickle
import shutil
import subprocess
import sys
from functools import partial

import flax.serialization
import jax
import numpy as np
import optree
import orbax.checkpoint
import processes
import safetensors.torch
import torch
import torch.utils._pytree as torch_pytree
import trees
from background import pause
from compressed import compression
from frames import frames
from sharded import sharded
from small_nodes import small_nodes
from timing import OURS, Target, race

import pytree_plugins as pt


def large_files(folder, rounds):
    arrays = trees.gpt2_arrays()
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    checkpointer = orbax.checkpoint.PyTreeCheckpointer()

    def write(path, chunks, fsync=False):
        with open(path, "wb") as file:
            for chunk in chunks:
                file.write(chunk)
            if fsync:
                file.flush()
                os.fsync(file.fileno())

    def write_pickle(path):
        with open(path, "wb") as file:
            pickle.dump(arrays, file, protocol=5)

    def clear():
        """Every save makes a new file, and none waits for the dirty pages of another."""
        shutil.rmtree(folder)
        folder.mkdir()
        os.sync()

    writers = {
        OURS: lambda path: pt.save(tensors, path, fsync=False),
        "plain write": lambda path: write(path, arrays.values()),
        "safetensors": lambda path: safetensors.torch.save_file(tensors, path),
        "torch": lambda path: torch.save(tensors, path),
        "pickle": write_pickle,
        "flax": lambda path: write(path, [flax.serialization.msgpack_serialize(arrays)]),
        "orbax": lambda path: checkpointer.save(path, arrays),
    }
    saves = {name: partial(writer, folder / name) for name, writer in writers.items()}
    targets = [Target("safetensors", 1.1), Target("plain write", 1.05, required=False)]
    yield race("save 498 MB", saves, targets, rounds, clear)
    synced = {
        OURS: lambda: pt.save(tensors, folder / OURS),
        "plain write": lambda: write(folder / "plain", arrays.values(), fsync=True),
    }
    yield race("save 498 MB, with fsync", synced, [Target("plain write", 1.1)], rounds, clear)

    pending = []

    def finish():
        while pending:
            pending.pop().result()
        clear()

    pauses = {
        OURS: lambda: pending.append(pt.save_async(tensors, folder / OURS, fsync=False)),
        "one copy": lambda: [array.copy() for array in arrays.values()],
    }
    yield race("the pause in save_async", pauses, [Target("one copy", 1.3)], rounds, finish)
    finish()
    for save in saves.values():
        save()
    os.sync()
    yield from _loads(folder, checkpointer, rounds)
    yield from processes.loads({who: folder / who for who in (OURS, "torch")}, rounds)
    clear()


def _loads(folder, checkpointer, rounds):
    def touched(tensors):
        """Read a number from every page, so that a lazy load has done its work."""
        return tensors, [tensor.view(-1).numpy()[::1024].sum() for tensor in tensors.values()]

    def read_pickle():
        with open(folder / "pickle", "rb") as file:
            return pickle.load(file)

    loads = {
        OURS: lambda: touched(pt.load(folder / OURS)),
        "plain read": lambda: np.fromfile(folder / "plain write", "u1"),
        "safetensors (maps)": lambda: touched(safetensors.torch.load_file(folder / "safetensors")),
        "torch": lambda: touched(torch.load(folder / "torch")),
        "pickle": read_pickle,
        "flax": lambda: flax.serialization.msgpack_restore((folder / "flax").read_bytes()),
        "orbax": lambda: checkpointer.restore(folder / "orbax"),
    }
    targets = [Target("torch", 1.0), Target("torch", 0.6, required=False)]
    yield race("load 498 MB, verified", loads, targets, rounds)
    maps = {
        OURS: lambda: pt.load(folder / OURS, mmap=True, verify=False),
        "torch": lambda: torch.load(folder / "torch", mmap=True),
        "safetensors": lambda: safetensors.torch.load_file(folder / "safetensors"),
    }
    targets = [Target("torch", 1.0), Target("safetensors", 1.0, required=False)]
    yield race("map 498 MB, unverified", maps, targets, rounds * 3)
    touching = {name: lambda load=load: touched(load()) for name, load in maps.items()}
    yield race("map 498 MB, touch every page", touching, targets, rounds * 3)


def parts(folder, rounds):
    tensors = {f"layers.{n}.weight": torch.randn(60, 64) for n in range(1200)}
    pt.save(tensors, folder / OURS)
    safetensors.torch.save_file(tensors, folder / "safetensors")

    def ours():
        with pt.Reader(folder / OURS) as file:
            return [file.load(name) for name in tensors]

    def theirs():
        with safetensors.safe_open(folder / "safetensors", "pt") as file:
            return [file.get_tensor(name) for name in tensors]

    rivals = {OURS: ours, "safe_open": theirs}
    yield race("1,200 tensors, one at a time", rivals, [Target("safe_open", 3.0)], rounds * 3)


def options(folder, rounds):
    """What an option costs where a file also holds many records."""
    tree = {"rows": trees.dataclass_rows()[:40_000], "step": 7, "w": np.ones(4)}
    data = pt.dumps(tree)
    for name, option, limit in [
        ("select= of a scalar", {"select": "step"}, 0.7),
        ("like= with ... for them", {"like": {**tree, "rows": ...}}, 1.5),
        ("like= with each of them", {"like": tree}, 1.5),
        ("arrays=", {"arrays": "torch"}, 1.5),
    ]:
        rivals = {OURS: partial(pt.loads, data, **option), "a whole load": partial(pt.loads, data)}
        yield race(
            f"{name} beside 40,000 records", rivals, [Target("a whole load", limit)], rounds * 3
        )
    state = pt.loads(data)
    rivals = {
        OURS: lambda: pt.load_into(state, io.BytesIO(data)),
        "a whole load": partial(pt.loads, data),
    }
    yield race("load_into each of them", rivals, [Target("a whole load", 15)], rounds)
    for name, tree in [("20,000 arrays", trees.small_arrays()), ("100,000 dicts", trees.records())]:
        load = partial(pt.loads, pt.dumps(tree))
        rivals = {OURS: partial(load, like=tree), "a whole load": load}
        yield race(f"like= with each of {name}", rivals, [Target("a whole load", math.inf)], rounds)


def tree_operations(folder, rounds):
    tree = trees.small_arrays()
    libraries = {OURS: pt, "optree": optree, "jax": jax.tree_util, "torch": torch_pytree}
    targets = [Target("optree", 1.0), Target("torch", 0.4), Target("jax", 1.0, required=False)]
    for name, arguments in [("tree_flatten", [tree]), ("tree_map", [lambda leaf: leaf, tree])]:
        rivals = {who: partial(getattr(lib, name), *arguments) for who, lib in libraries.items()}
        yield race(f"{name} 20,000 arrays", rivals, targets, rounds * 5)


def imports(folder, rounds):
    def process(modules):
        command = [sys.executable, "-c", f"import {modules}"]
        return lambda: subprocess.run(command, check=True, env=processes.environment())

    rivals = {
        OURS: process("pytree_plugins"),
        "with every public name used": process("pytree_plugins; from pytree_plugins import *"),
        "its dependencies": process("msgpack, xxhash, typing_extensions, lazy_loader, dataclasses"),
    }
    yield race("a process that imports it", rivals, [Target("its dependencies", 1.5)], rounds * 5)


GROUPS = {
    group.__name__: group
    for group in (
        large_files,
        parts,
        options,
        small_nodes,
        frames,
        compression,
        sharded,
        pause,
        tree_operations,
        imports,
    )
}
