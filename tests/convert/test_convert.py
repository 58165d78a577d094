"""`convert`, with files that each format's own library wrote or reads."""

import contextlib
import io
import json
from collections import OrderedDict

import ml_dtypes
import msgpack
import numpy as np
import pytest
import safetensors.numpy

import pytree_plugins as pt
from corpus import Point
from pytree_plugins._cli.main import main
from support import assert_same, command

ARRAYS = {"b.weight": np.arange(6, dtype="f4").reshape(2, 3), "scalar": np.array(True)}


@pytest.fixture
def convert(tmp_path, capsys):
    """Convert `source`, whose name tells nothing; return the target and the output."""

    def run(target="out.pytree", source="source", status=0):
        assert main(["convert", str(tmp_path / source), str(tmp_path / target)]) == status
        return tmp_path / target, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("extra", [{}, {"half": np.ones(3, ml_dtypes.bfloat16)}])
def test_from_safetensors(tmp_path, convert, extra):
    safetensors.numpy.save_file(ARRAYS | extra, tmp_path / "source", metadata={"format": "np"})
    target, _ = convert()
    assert_same(sorted(pt.load(target).items()), sorted((ARRAYS | extra).items()))
    assert pt.inspect(target).metadata == {"format": "np"}


@pytest.mark.parametrize("source", ["model.safetensors.index.json", "."])
def test_from_sharded_safetensors(tmp_path, convert, source):
    weight_map = {name: f"{name}.safetensors" for name in ARRAYS}
    for name, file in weight_map.items():
        safetensors.numpy.save_file({name: ARRAYS[name]}, tmp_path / file)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": weight_map}))
    assert_same(pt.load(convert(source=source)[0]), ARRAYS)
    index.write_text(json.dumps({"weight_map": {"scalar": "../scalar.safetensors"}}))
    assert "outside its directory" in convert(source=source, status=2)[1]


def test_from_npz(tmp_path, convert):
    with open(tmp_path / "source", "wb") as file:
        np.savez_compressed(file, **ARRAYS)
    assert_same(pt.load(convert()[0]), ARRAYS)
    with open(tmp_path / "source", "wb") as file:
        np.savez(file, objects=np.array([None]))
    assert_same(pt.load(convert()[0]), {"objects": np.array([None])})


def test_from_torch_with_weights_only(tmp_path, convert):
    import safetensors.torch
    import torch

    state = {"model": torch.nn.BatchNorm1d(2).bfloat16().state_dict(), "step": {1: (2,)}}
    torch.save(state, tmp_path / "source")
    assert_same(pt.load(convert()[0]), state)
    flat = safetensors.torch.load_file(convert("out.safetensors")[0])
    assert_same(flat["model.weight"], state["model"]["weight"])
    with safetensors.safe_open(tmp_path / "out.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt"}


def test_a_safetensors_header_whose_size_spells_a_zip_file(tmp_path, convert):
    arrays = {"w": np.ones(1)}
    size = int.from_bytes(safetensors.numpy.save(arrays, {"pad": ""})[:8], "little")
    data = safetensors.numpy.save(arrays, {"pad": "x" * (19_280 - size)})
    assert data.startswith(b"PK")
    (tmp_path / "source").write_bytes(data)
    assert_same(pt.load(convert()[0]), arrays)


def test_from_flax_and_plain_msgpack(tmp_path, convert):
    from flax import serialization

    state = {"params": {"half": np.ones(2, ml_dtypes.bfloat16)}, "step": np.int32(3), "z": 1j}
    (tmp_path / "source").write_bytes(serialization.msgpack_serialize(state))
    assert_same(pt.load(convert()[0]), state)
    (tmp_path / "source").write_bytes(msgpack.packb({1: [b"a", None]}))
    assert_same(pt.load(convert()[0]), {1: [b"a", None]})
    (tmp_path / "source").write_bytes(msgpack.packb([msgpack.ExtType(9, b"")]))
    assert "extension type 9" in convert(status=2)[1]


@pytest.mark.parametrize(
    ("suffix", "read"), [("safetensors", safetensors.numpy.load_file), ("npz", np.load)]
)
def test_to_flat_formats_saying_what_is_lost(tmp_path, convert, suffix, read):
    weights = np.arange(6.0).reshape(2, 3)
    tree = {"m": OrderedDict(w=weights, t=weights.T), "file": np.array(1), "p": Point(3, "x")}
    pt.save(tree, tmp_path / "source", metadata={"step": 1})
    target, output = convert(f"out.{suffix}")
    expected = {"file": np.array(1), "m.t": weights.T, "m.w": weights}
    assert_same(dict(sorted(read(target).items())), expected)
    for loss in ("arrays: ['p'].x, ['p'].y", "copies now: ['m']['t']", "containers", "metadata"):
        assert loss in output
    pt.save(ARRAYS, tmp_path / "source")
    assert "not kept" not in convert(f"out.{suffix}")[1]


@pytest.mark.parametrize(
    ("tree", "target", "message"),
    [
        ({"a": {"b": np.ones(1)}, "a.b": np.ones(1)}, "out.npz", "would both be 'a.b'"),
        ({"__metadata__": np.ones(1)}, "out.safetensors", "keeps the name"),
        ({"s": np.array(["text"])}, "out.safetensors", "cannot hold the dtype of 's'"),
        ({"h": np.ones(1, ml_dtypes.bfloat16)}, "out.npz", "cannot hold the dtype of 'h'"),
    ],
)
def test_what_would_be_wrong_is_refused_and_the_target_kept(
    tmp_path, convert, tree, target, message
):
    pt.save(tree, tmp_path / "source")
    (tmp_path / target).write_text("old")
    path, output = convert(target, status=2)
    assert (message in output, path.read_text()) == (True, "old")
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("names", [("a\0x", "a\0y"), ("b", "b.npy")])
def test_names_that_npz_would_confuse(tmp_path, names):
    pt.save({name: np.array(n) for n, name in enumerate(names)}, tmp_path / "source")
    with pytest.raises(pt.FormatError, match="cannot tell the name"):
        pt.convert(tmp_path / "source", tmp_path / "out.npz")


def test_a_tensors_attributes_are_listed_as_lost(tmp_path):
    tensor = pytest.importorskip("torch").ones(2)
    tensor.tag = 1
    pt.save({"t": tensor}, tmp_path / "source")
    (loss,) = pt.convert(tmp_path / "source", tmp_path / "out.safetensors")
    assert "all but the values" in loss and "['t']" in loss


def test_a_file_object_is_not_taken_for_a_name(tmp_path):
    pt.save(1, tmp_path / "source")
    with contextlib.chdir(tmp_path), pytest.raises(TypeError, match="BytesIO"):
        pt.convert("source", io.BytesIO())
    assert [file.name for file in tmp_path.iterdir()] == ["source"]


def test_a_pipe_is_refused_with_the_cause(tmp_path):
    process = command("convert", "/dev/stdin", tmp_path / "o.pytree", input="x" * 600, status=2)
    assert "copy it to a file first" in process.stderr


def test_what_else_a_directory_holds_is_listed(tmp_path, convert):
    safetensors.numpy.save_file(ARRAYS, tmp_path / "model.safetensors")
    (tmp_path / "optimizer.pt").touch()
    assert (
        "not converted, as only the weights of a directory are: optimizer.pt"
        in convert(source=".")[1]
    )
