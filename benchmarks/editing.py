"""Peak memory and time of editing large models; disk and time of a LoRA run's steps."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import safetensors.torch
import torch
from processes import environment
from scaling import resident
from timing import OURS

import pytree_plugins as pt

_SHAPE = (4096, 4096)  # 67 MB of float32.
_ARRAYS = 30
_FILES = {
    OURS: (lambda tree, path: pt.save(tree, path, fsync=False), None),
    "safetensors": (safetensors.torch.save_file, safetensors.torch.load_file),
    "torch": (torch.save, torch.load),
}


def average(who, first, second, target):
    """Return the seconds, and the MB by which the peak exceeds the process's size before."""
    save, load = _FILES[who]
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, started = resident("VmRSS:"), time.perf_counter()
    if who == OURS:
        with pt.Reader(first) as a, pt.Reader(second) as b:
            models = a.load(lazy=True), b.load(lazy=True)
            save(pt.tree_map(lambda x, y: x.map(lambda p, q: (p + q) / 2, y), *models), target)
    else:
        a, b = load(first), load(second)
        save({name: (a[name] + b[name]) / 2 for name in a}, target)
    return time.perf_counter() - started, (resident("VmHWM:") - before) * 2**20 / 1e6


def edit_folder(who, source, target):
    """Add one to every weight of a sharded safetensors folder. Return what `average` does."""
    Path("/proc/self/clear_refs").write_text("5")
    before, started = resident("VmRSS:"), time.perf_counter()
    library, _, fsync = who.partition(", ")
    if library == OURS:
        with pt.open_tree(source, arrays="torch") as weights:
            edited = {name: lazy.map(torch.add, 1) for name, lazy in weights.items()}
            options = {"max_shard_size": "512MiB", "fsync": bool(fsync)}
            pt.export_tree(edited, f"{target}/model.safetensors", **options)
    else:
        os.mkdir(target)
        for shard in sorted(Path(source).glob("*.safetensors")):
            edited = {name: w + 1 for name, w in safetensors.torch.load_file(shard).items()}
            safetensors.torch.save_file(edited, path := f"{target}/{shard.name}")
            if fsync:
                with open(path, "rb") as file:
                    os.fsync(file.fileno())
    return time.perf_counter() - started, (resident("VmHWM:") - before) * 2**20 / 1e6


def folder_table(folder):
    yield "| Editing a safetensors folder of 2 GB | Seconds | Peak memory, MB |\n|---|--:|--:|"
    source, target = folder / "source", folder / "target"
    model = {f"w{n}": torch.rand(_SHAPE) for n in range(_ARRAYS)}
    pt.export_tree(model, source / "model.safetensors", max_shard_size="512MiB")
    del model
    runs = {who + fsync: [] for fsync in (", fsync", "") for who in (OURS, "safetensors")}
    for _ in range(5):
        for who, results in runs.items():
            results.append(_in_a_process(edit_folder, who, source, target))
            shutil.rmtree(target)
    for who, results in runs.items():
        seconds, peaks = zip(*results, strict=True)
        times = f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"
        yield f"| {who} | {times} | {max(peaks):,.0f} |"


def _in_a_process(function, *arguments):
    os.sync()
    command = [sys.executable, __file__, function.__name__, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=environment()))


def _row(label, *arguments):
    runs = [_in_a_process(average, *arguments) for _ in range(2)]
    seconds, peaks = zip(*runs, strict=True)
    return f"| {label} | {min(seconds):.1f} to {max(seconds):.1f} | {max(peaks):,.0f} |"


def _averages(folder):
    yield "| Averaging two models | Seconds | Peak memory, MB |\n|---|--:|--:|"
    paths = [folder / name for name in ("a", "b", "mean")]
    model = {f"w{n}": torch.rand(_SHAPE) for n in range(_ARRAYS)}
    for who, (save, _) in _FILES.items():
        for path in paths[:2]:
            save(model, path)
        yield _row(f"{who}, 2 GB", who, *paths)
        for path in paths:
            path.unlink()
    # To spare the disk, these are a few arrays many times over, and the result is thrown away.
    pt.save({n: model[f"w{n % 3}"].view(_SHAPE) for n in range(10 * _ARRAYS)}, paths[0])
    yield _row(f"{OURS}, 20 GB, written to /dev/null", OURS, paths[0], paths[0], os.devnull)


def _disk(folder):
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({file.st_ino: file.st_size for file in files}.values()) / 1e6


def _lora_steps(folder):
    import peft
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    model = peft.get_peft_model(model, peft.LoraConfig(fan_in_fan_out=True))
    optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)
    runs = {
        (incremental, fsync): folder / f"{incremental}-{fsync}"
        for fsync in (True, False)
        for incremental in (False, True)
    }
    seconds, disk = {key: [] for key in runs}, {key: [] for key in runs}
    for step in range(9):
        tokens = torch.randint(50_000, (1, 16))
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        for (incremental, fsync), path in runs.items():
            checkpoints = pt.Checkpoints(path, keep=None, incremental=incremental, fsync=fsync)
            os.sync()
            started = time.perf_counter()
            checkpoints.save(step, state)
            seconds[incremental, fsync].append((time.perf_counter() - started) * 1000)
            disk[incremental, fsync].append(_disk(path))
    yield "| LoRA steps | MB after 1 / 2 / 3 steps | First save, ms | Later saves, ms |"
    yield "|---|--:|--:|--:|"
    for key, (first, *later) in seconds.items():
        sizes = " / ".join(f"{size:.1f}" for size in disk[key][:3])
        times = f"{statistics.median(later):.0f} ({min(later):.0f} to {max(later):.0f})"
        yield f"| incremental={key[0]}, fsync={key[1]} | {sizes} | {first:.0f} | {times} |"


def table(folder):
    yield from _averages(folder)
    yield ""
    yield from _lora_steps(folder)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
