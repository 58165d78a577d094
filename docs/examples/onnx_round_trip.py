"""Save a real ONNX model, load it again, and check that nothing changed.

Needs `pip install '.[onnx]' onnxruntime huggingface_hub` in a clone, and downloads 90 MB.
"""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime
from huggingface_hub import hf_hub_download

import pytree_plugins as pt


@contextmanager
def timed(label):
    start = time.perf_counter()
    yield
    print(f"{label}: {time.perf_counter() - start:.2f} s")


def serialized(model):
    return ir.to_proto(model).SerializeToString()


def embed(model):
    ids = np.array([[101, 7592, 2088, 102]])
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    session = onnxruntime.InferenceSession(serialized(model), providers=["CPUExecutionProvider"])
    return session.run(None, feed)[0]


def average(a, b):
    if not a.dtype.is_floating_point():  # The position ids.
        return a
    return (a.const_value.numpy() + b.const_value.numpy()) / 2


def main():
    model = ir.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    print(f"{len(model.graph)} nodes, {len(model.graph.initializers)} initializers")

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "minilm.pytree")
        with timed("save"):
            pt.save(model, path)
        with timed("load"):
            loaded = pt.load(path)
        print(f"{path.stat().st_size:,} bytes")

    assert serialized(loaded) == serialized(model)
    assert embed(loaded).tobytes() == embed(model).tobytes()
    print("to_proto is byte-identical, and onnxruntime gives the same output")

    with timed("average two models"):
        mean = pt.tree_map(average, model, loaded)
    assert embed(mean).tobytes() == embed(model).tobytes()


if __name__ == "__main__":
    main()
