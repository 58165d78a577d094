"""Size and time of compressed files: distilgpt2's weights, which it downloads, and image frames."""

import tempfile
from functools import partial

import huggingface_hub
import joblib
import ml_dtypes
import numpy as np
import orbax.checkpoint
import safetensors.numpy
import torch
import trees
import zipnn
import zstandard
from timing import OURS, Target, race

import pytree_plugins as pt

_ZSTD = "zstd, level 1, one thread"


def _weights():
    path = huggingface_hub.hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    # The file also has attention masks, which are no weights, and shrink to nothing.
    return {
        k: v for k, v in safetensors.numpy.load_file(path).items() if not k.endswith(".attn.bias")
    }


def _codecs(arrays):
    """Return a function to save with, and one to load with, for each library."""
    checkpointer = orbax.checkpoint.PyTreeCheckpointer()
    flat = np.concatenate([array.reshape(-1) for array in arrays.values()])

    def save_npz(path):
        with open(path, "wb") as file:
            np.savez_compressed(file, **arrays)

    codecs = {
        OURS: (partial(pt.save, arrays, compress=True, fsync=False), pt.load),
        _ZSTD: (
            lambda path: path.write_bytes(zstandard.compress(flat.view("u1"), 1)),
            lambda path: zstandard.decompress(path.read_bytes()),
        ),
        "orbax": (lambda path: checkpointer.save(path, arrays), checkpointer.restore),
    }
    if flat.dtype != "uint8":
        tensor = torch.from_numpy(flat.view("u1")).view(getattr(torch, flat.dtype.name))
        codec = zipnn.ZipNN(input_format="torch", threads=2)
        codecs["ZipNN"] = (
            # It overwrites its input.
            lambda path: path.write_bytes(codec.compress(tensor.clone())),
            lambda path: codec.decompress(path.read_bytes()),
        )
    slow = {
        "joblib": (partial(joblib.dump, arrays, compress=3), joblib.load),
        "savez_compressed": (save_npz, lambda path: dict(np.load(path))),
    }
    return codecs, slow


def _size(path):
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def compression(folder, rounds):
    weights = _weights()
    for name, arrays in {
        "float32 weights": weights,
        "bfloat16 weights": {
            key: array.astype(ml_dtypes.bfloat16) for key, array in weights.items()
        },
        "frames": {"frames": trees.frames()},
    }.items():
        quick, slow = _codecs(arrays)
        sizes = {"uncompressed": sum(array.nbytes for array in arrays.values())}
        results = {}
        # zlib takes many seconds, so it gets one run.
        for codecs, count, warm_up in ((quick, max(rounds // 2, 1), True), (slow, 1, False)):
            saves = {who: partial(save, folder / who) for who, (save, _) in codecs.items()}
            loads = {who: partial(load, folder / who) for who, (_, load) in codecs.items()}
            saves = {who: partial(_anew, folder / who, save) for who, save in saves.items()}
            for verb, rivals in (("save", saves), ("load", loads)):
                result = race(
                    f"{verb} {name}, compressed",
                    rivals,
                    [Target(_ZSTD, 1.0)],
                    count,
                    warm_up=warm_up,
                )
                results.setdefault(verb, result).seconds.update(result.seconds)
            sizes |= {who: _size(folder / who) for who in codecs}
        yield results["save"]._replace(sizes=sizes)
        yield results["load"]


def _anew(path, save):
    """Set the last file aside, as orbax will not overwrite. Deleting it is not part of the work."""
    if path.exists():
        path.rename(tempfile.mkdtemp(dir=path.parent) + "/old")
    return save()
