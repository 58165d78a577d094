"""`export_tree`, checked with the loader of each format."""

import collections
import datetime
import errno
import os

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import pytree_plugins as pt
from corpus import Point
from ordinary import Plain
from pytree_plugins._cli.main import main
from support import assert_same

ARRAYS = {"w": np.arange(6, dtype="f4").reshape(2, 3)}
LOADERS = {
    "safetensors": safetensors.numpy.load_file,
    "npz": lambda path: dict(np.load(path)),
    "pt": lambda path: pt.tree_map(np.asarray, torch.load(path, weights_only=True)),
    "pytree": pt.load,
}


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "pt"])
@pytest.mark.parametrize("stored_as", ["float_data", "array", "raw_data"])
def test_the_weights_of_a_live_onnx_model_are_exported(tmp_path, stored_as, suffix):
    import onnx_ir

    model = onnx_ir.from_onnx_text(
        '<ir_version: 10, opset_import: ["" : 20]> shift (float[2] x) => (float[2] y) '
        "<float[2] bias = {0.25, 0.5}> { y = Add(x, bias) }"
    )
    if stored_as != "float_data":
        model = pt.tree_map(lambda value: value.const_value.numpy(), model)
    if stored_as == "raw_data":
        model = onnx_ir.from_proto(onnx_ir.to_proto(model))
    pt.export_tree(model, target := tmp_path / f"model.{suffix}")
    with pt.open_tree(target) as tree:
        assert [leaf[...].tolist() for leaf in pt.tree_leaves(tree)] == [[0.25, 0.5]]


@pytest.mark.parametrize("suffix", LOADERS)
def test_live_and_lazy_arrays_with_a_cast_and_progress(tmp_path, suffix):
    lazy, seen = pt.LazyArray((2,), "float64", lambda: np.ones(2)), []
    tree = {"live": ARRAYS["w"].T, "lazy": lazy, "ints": np.arange(2, dtype=">i4")}
    target = tmp_path / "new" / f"x.{suffix}"
    pt.export_tree(tree, target, dtype="float16", progress=lambda *counts: seen.append(counts))
    loaded = LOADERS[suffix](target)
    assert_same(loaded["live"], ARRAYS["w"].T.astype("f2"))
    assert_same(loaded["lazy"], np.ones(2, "f2"))
    assert loaded["ints"].tolist() == [0, 1]
    assert lazy.dtype == "float64" and seen[-1][0] == seen[-1][1] > 0


@pytest.mark.parametrize("suffix", ["safetensors", "npz"])
def test_a_live_tree_gives_what_its_saved_file_would(tmp_path, path, suffix):
    import jax.numpy as jnp
    import onnx_ir

    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    model[1].weight = model[0].weight
    tree = {"m": model.state_dict(keep_vars=True), "p": Point(jnp.ones(2), "text")}
    tree |= {"view": model[0].bias.detach()[1:], "onnx": onnx_ir.tensor(ARRAYS["w"])}
    tree["object"] = Plain(x=np.ones(1))
    pt.save(tree, path, trust=Plain)
    saved, live = (tmp_path / f"{name}.{suffix}" for name in ("saved", "live"))
    for part in (tree, {key: value for key, value in tree.items() if key != "object"}):
        pt.save(part, path, trust=Plain)
        assert pt.export_tree(part, live, trust=Plain) == pt.convert(path, saved)
        assert_same(LOADERS[suffix](live), LOADERS[suffix](saved))
        assert {"m.1.weight", "p.x", "view", "onnx"} <= LOADERS[suffix](live).keys()


@pytest.mark.parametrize("suffix", LOADERS)
def test_a_module_is_never_dropped_with_its_weights(tmp_path, suffix):
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['model'\].*state_dict"):
        pt.export_tree({"model": torch.nn.Linear(1, 1), **ARRAYS}, tmp_path / f"x.{suffix}")


@pytest.mark.parametrize("suffix", LOADERS)
def test_a_failure_halfway_names_the_array_and_keeps_the_target(tmp_path, suffix):
    (target := tmp_path / f"x.{suffix}").write_text("old")
    tree = {"a": np.ones(1 << 20), "b": pt.LazyArray((99_999,), "float64", lambda: 1 / 0)}
    with pytest.raises(pt.PluginError, match=r"\['b'\].*ZeroDivisionError"):
        pt.export_tree(tree, target)
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("format", ["safetensors", "npz", "torch"])
def test_a_full_disk_is_reported_as_such(format):
    with pytest.raises(OSError) as caught:
        pt.export_tree({"w": np.ones(1 << 20)}, "/dev/full", format=format)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("name", ["x.csv", "x.gguf", "x.bin", "x", "x.pkl"])
def test_another_suffix_needs_a_format(tmp_path, path, name):
    pt.save(ARRAYS, path)
    with pytest.raises(pt.FormatError, match="format="):
        pt.convert(path, tmp_path / name)
    assert list(tmp_path.iterdir()) == [path]
    assert main(["convert", str(path), str(tmp_path / name), "--to", "torch"]) == 0
    assert_same(LOADERS["pt"](tmp_path / name), ARRAYS)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.npz", {"format": "safetensors"}, "must be in the npz format"),
        ("x", {"format": "gguf"}, "takes one of"),
        ("x.pt", {"max_shard_size": 1}, "only safetensors"),
        ("x.safetensors", {"max_shard_size": "lots"}, "number of bytes"),
        ("x.safetensors", {"max_shard_size": 0}, "number of bytes"),
        ("x.safetensors", {"metadata": {"x": "y" * 100_000_000}}, "reads at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_would_give_a_wrong_file(tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        pt.export_tree(ARRAYS, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("save", [pt.save, pt.save_async])
@pytest.mark.parametrize("name", ["model.safetensors", "x.NPZ"])
def test_a_save_refuses_the_names_of_other_formats(tmp_path, save, name):
    with pytest.raises(pt.FormatError, match="export_tree"):
        save(ARRAYS, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_packed_float4_goes_both_ways(tmp_path, path):
    raw = torch.arange(6, dtype=torch.uint8).reshape(3, 2)
    tree = {"w": raw.view(torch.float4_e2m1fn_x2)}
    safetensors.torch.save_file(tree, theirs := tmp_path / "theirs.safetensors", {"format": "pt"})
    pt.convert(theirs, path)
    assert torch.equal(pt.load(path)["w"].view(torch.uint8), raw)
    pt.convert(path, ours := tmp_path / "ours.safetensors")
    assert ours.read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("through_a_file", [False, True])
def test_a_torch_checkpoint_goes_back_to_torch_whole(tmp_path, path, through_a_file):
    model = torch.nn.Sequential(*[torch.nn.Linear(2, 2) for _ in range(2)], torch.nn.BatchNorm1d(2))
    model[1].weight = model[0].weight
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.rand(3, 2)).sum().backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "p": model[0].bias}
    state["small"] = [{1, 2}, b"x", 1j, torch.Size([2]), torch.int8, collections.Counter("aab")]
    state["sparse"] = torch.eye(2).to_sparse()
    pt.save(state, path)
    target = tmp_path / "x.pth"
    assert (pt.convert(path, target) if through_a_file else pt.export_tree(state, target)) == []
    assert pt.tree_diff(loaded := torch.load(target, weights_only=True), state) == []
    assert loaded["model"]["0.weight"].data_ptr() == loaded["model"]["1.weight"].data_ptr()


def test_a_pt_export_holds_only_what_weights_only_reads(tmp_path):
    (tagged := torch.ones(1)).tag = Plain()
    refused = [datetime.date.min, b"", 1 << 3000, frozenset(), print, {datetime.date.min}]
    tree = {"p": Point(np.ones(1, ml_dtypes.bfloat16), np.int8(3)), "tagged": tagged}
    tree |= {"refused": [*refused, 5], "date": refused[0], np.int64(1): collections.deque([1])}
    notes = "\n".join(pt.export_tree(tree, tmp_path / "x.pt", metadata={"a": "b"}))
    loaded = torch.load(tmp_path / "x.pt", weights_only=True)
    assert_same(loaded.pop("p"), {"x": torch.ones(1, dtype=torch.bfloat16), "y": 3})
    assert_same(loaded.pop("tagged"), torch.ones(1))
    assert loaded == {"refused": [*[None] * len(refused), 5], 1: [1]}
    for place in (
        "['p'].x",
        "['tagged']",
        "['refused'][2]",
        "['date']",
        "[np.int64(1)]",
        "metadata",
    ):
        assert place in notes


def test_a_pt_export_of_a_slice_holds_only_its_elements(tmp_path):
    pt.export_tree({"row": torch.ones(1000, 1000)[0]}, tmp_path / "x.pt")
    assert (tmp_path / "x.pt").stat().st_size < 10_000
