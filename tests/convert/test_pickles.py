"""Converting pickles, joblib files, torch files and `.npy`, without running their code."""

import argparse
import gzip
import io
import os
import pathlib
import pickle
import struct
import tarfile
import zipfile

import joblib
import numpy as np
import pytest
import scipy.sparse
import torch

import pytree_plugins as pt
from corpus import TREES, Point
from ordinary import Plain
from pytree_plugins._cli.main import main
from support import assert_same

# The others hold classes of the tests' own, or what pickle itself does not keep exactly.
HARMLESS = """
    none keys ints floats text bytes ordered counter deques sets ranges numbers bytearrays uuid
    paths dates namespaces random dtypes big-endian times objects metadata float8
"""


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def converted(source, **options):
    target = source.with_name("new.pytree")
    assert pt.convert(source, target, **options) == []
    return pt.load(target, trust=options.get("trust", ()))


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("name", HARMLESS.split())
def test_the_types_that_we_store(source, name, protocol):
    source.write_bytes(data := pickle.dumps({"value": TREES[name]}, protocol))
    assert pt.tree_diff(converted(source), pickle.loads(data)) == []


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_scalars_generators_and_sparse_matrices(source, protocol):
    grid = np.arange(24.0).reshape(2, 3, 4)
    tree = {
        "a": [1, 2],
        "layouts": [grid, grid.T, grid.transpose(1, 0, 2), np.zeros((0, 2)), np.array(["é"])],
        "structured": TREES["structured"][0][["a", "c"]].astype(
            [("a", "u1"), ("c", [("d", ">i2")])]
        ),
        "scalars": [np.float32(1), np.str_(""), np.datetime64("2020-01"), np.True_, np.int8],
        "others": [
            np.ma.array([1, 2], mask=[0, 1]),
            np.random.default_rng(1),
            np.random.RandomState(2),
        ],
        "sparse": scipy.sparse.csr_matrix(np.eye(3)),
    }
    source.write_bytes(pickle.dumps(tree, protocol))
    loaded = converted(source)
    assert (loaded.pop("sparse") != tree.pop("sparse")).nnz == 0
    assert pt.tree_diff(loaded, tree) == []


def test_a_pickle_from_python_2(source):
    source.write_bytes(b"\x80\x02}q\x01(U\x04nameU\x02okU\x04dataU\x02\xff\x00u.")
    assert converted(source) == {"name": "ok", "data": b"\xff\0"}


@pytest.mark.parametrize("compress", [0, 3, *((name, 3) for name in ("gzip", "bz2", "xz", "lzma"))])
def test_joblib(source, compress):
    tree = {"w": np.arange(6.0).reshape(2, 3).T, "o": np.array([None, "a"]), "after": {1}}
    joblib.dump(tree, source, compress=compress)
    assert_same(converted(source), tree)
    joblib.dump(
        [np.array([Point(1, 2), 0], object), Plain(w=np.ones(2))], source, compress=compress
    )
    with pytest.raises(pt.FormatError, match=r"would run corpus\.Point, ordinary\.Plain"):
        converted(source)
    assert converted(source, run_pickle=True, trust="ordinary")[1].w.tolist() == [1, 1]


@pytest.mark.parametrize(
    "options", [{}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}, None]
)
def test_torch(source, options):
    tied = torch.nn.Parameter(torch.ones(2).bfloat16())
    tree = {
        "args": argparse.Namespace(out=pathlib.Path("a")),
        "numpy": [np.float64(0.5), np.arange(3)],
        "tensors": [tied, tied, torch.eye(2).to_sparse(), torch.ones(2, dtype=torch.int16)],
        "values": [torch.Size([2]), torch.float16, torch.device("cpu"), torch.__version__],
    }
    if options is None:
        source.write_bytes(pickle.dumps(tree))
    else:
        torch.save(tree, source, **options)
    loaded = converted(source)
    assert pt.tree_diff(loaded, tree) == []
    assert loaded["tensors"][0] is loaded["tensors"][1]


def test_a_whole_model_needs_run_pickle_and_trust(source, capsys):
    torch.save(torch.nn.Sequential(torch.nn.Linear(1, 2)), source)
    command = ["convert", str(source), str(target := source.with_name("new.pytree"))]
    assert main(command) == 2
    error = capsys.readouterr().err
    assert all(part in error for part in ("container.Sequential", "linear.Linear", "--run-pickle"))
    assert main([*command, "--run-pickle"]) == 2
    assert not target.exists()
    assert main([*command, "--run-pickle", "--trust", "torch"]) == 0
    assert pt.load(target, trust="torch")[0].out_features == 2


def test_npy_and_a_gzipped_pickle(source):
    for array in (np.arange(3.0), np.array({"a": np.ones(1)})):
        with open(source, "wb") as file:
            np.save(file, array)
        assert pt.tree_diff(converted(source), array) == []
    source.write_bytes(gzip.compress(pickle.dumps([1])))
    assert converted(source) == [1]


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def save_npy(value, path):
    with open(path, "wb") as file:
        np.save(file, np.array(value))


@pytest.mark.parametrize(
    "write",
    [
        lambda value, path: path.write_bytes(pickle.dumps(value)),
        lambda value, path: joblib.dump(np.array(value), path),
        lambda value, path: path.write_bytes(
            pickle.dumps(Calls(torch.storage._load_from_bytes, (pickle.dumps(value),)))
        ),
        torch.save,
        lambda value, path: torch.save(value, path, _use_new_zipfile_serialization=False),
        save_npy,
    ],
)
def test_no_other_global_is_called(source, write):
    write(Calls(os.mkdir, (str(made := source.with_name("made")),)), source)
    with pytest.raises(pt.FormatError, match=r"would run posix\.mkdir"):
        converted(source)
    assert not made.exists()


_RECONSTRUCT, _EMPTY, _ = np.empty(0).__reduce__()
_OBJECTS_WITHOUT_FLAGS = Calls(np.dtype, ("O8", False, True), (3, "|", None, None, None, -1, -1, 0))


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(Calls(np.ndarray, ((1,), "O", b"A" * 8))),
        pickle.dumps(
            Calls(_RECONSTRUCT, _EMPTY, (1, (1,), _OBJECTS_WITHOUT_FLAGS, False, b"A" * 8))
        ),
        pickle.dumps(Calls(_RECONSTRUCT, _EMPTY, (1, (10**6,), np.dtype("O"), False, [1]))),
        pickle.dumps(Calls(getattr, (Calls(dict, ()), "__class__"))),
        b"\x80\x02cargparse\nNamespace\nN}X\x04\0\0\0evilK\x01s\x86b.",
        pickle.dumps(1) + pickle.dumps(2),
        pickle.dumps(list(range(99)))[:-9],
    ],
)
def test_misuse_of_harmless_globals_and_broken_files(source, data):
    source.write_bytes(data)
    with pytest.raises(pt.FormatError):
        converted(source)
    assert not hasattr(argparse.Namespace, "evil")


def test_torchscript_is_refused(source):
    torch.save({}, source)
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("source/constants.pkl", b"")
    with pytest.raises(pt.FormatError, match="TorchScript"):
        converted(source)


def test_a_load_still_never_unpickles(source):
    source.write_bytes(pickle.dumps({"a": [1, 2]}))
    with pytest.raises(pt.FormatError, match="pytree-plugins convert"):
        pt.load(source)


@pytest.mark.parametrize("suffix", ["", ".zst", ".zip", ".tar", ".tar.gz", ".xz"])
def test_a_frame_in_each_of_pandas_compressions(tmp_path, suffix):
    frame = pytest.importorskip("pandas").DataFrame({"a": [1.5, 2]})
    frame.to_pickle(source := tmp_path / f"frame.pkl{suffix}")
    assert converted(source, run_pickle=True).equals(frame)


def test_a_class_under_the_name_that_pandas_1_gave_it(source):
    pandas = pytest.importorskip("pandas")
    data = pickle.dumps(index := pandas.Index([10, 20]), 0)
    old = data.replace(b"pandas\nIndex", b"pandas.core.indexes.numeric\nInt64Index")
    assert old != data
    source.write_bytes(old)
    assert converted(source, run_pickle=True).equals(index)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["pickle_py35_np19.pkl", "compressed_pickle_py35_np19.gz"])
def test_old_joblib_files_take_their_arrays_from_beside_them(tmp_path, monkeypatch, name):
    source = pathlib.Path(joblib.__file__).parent / f"test/data/joblib_0.9.2_{name}"
    monkeypatch.chdir(tmp_path)
    np.save(f"{source.name}_01.npy", np.full(5, 99))
    with pytest.raises(pt.FormatError, match="run_pickle"):
        pt.convert(source, "new.pytree")
    pt.convert(source, "new.pytree", run_pickle=True)
    assert_same(pt.load("new.pytree"), joblib.load(source))


@pytest.mark.parametrize("value", [(1, 2), ("a", [1]), ((1.5,), None), ({}, 1), (None,)])
@pytest.mark.parametrize("protocol", [0, 1])
def test_a_tuple_in_a_protocol_with_no_header(source, value, protocol):
    source.write_bytes(pickle.dumps(value, protocol))
    assert converted(source) == value


def test_a_memmap_and_torchs_newest_dtypes(source, tmp_path):
    np.save(tmp_path / "base.npy", np.arange(3))
    joblib.dump([np.load(tmp_path / "base.npy", mmap_mode="r")], source)
    assert_same(converted(source), [np.arange(3)])
    tensors = [
        torch.ones(2, dtype=torch.uint8).view(dtype)
        for dtype in (torch.float8_e8m0fnu, torch.float4_e2m1fn_x2)
    ]
    torch.save(tensors, source)
    assert pt.tree_diff(converted(source), tensors) == []


@pytest.mark.parametrize("arrays", [{}, {"data.pkl": np.ones(1)}])
def test_an_npz_that_looks_like_another_zip_file(tmp_path, arrays):
    np.savez(source := tmp_path / "source.npz", **arrays)
    assert_same(converted(source), arrays)


def test_an_unknown_format_gets_a_list_of_the_known_ones(source):
    source.write_bytes(b"GGUF" + bytes(99))
    with pytest.raises(pt.FormatError, match="Only pickle, joblib, torch, safetensors"):
        converted(source)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_jax_arrays_and_frozen_dicts(source, protocol):
    import jax.numpy as jnp
    from flax.core import FrozenDict

    tree = {"w": jnp.ones((2, 3), jnp.bfloat16).T, "weak": jnp.asarray(1.5)}
    tree["frozen"] = FrozenDict(layer={"w": jnp.arange(3)})
    source.write_bytes(pickle.dumps(tree, protocol))
    assert pt.tree_diff(converted(source), tree) == []


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("is_zip", [False, True])
def test_torch_files_of_every_format_and_protocol(source, protocol, is_zip):
    tree = {"model": torch.nn.BatchNorm1d(2).state_dict(), "p": torch.nn.Parameter(torch.ones(2))}
    torch.save(tree, source, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert_same(converted(source), tree)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_torch_file_that_a_zip_tool_has_packed_again(tmp_path, source, compression):
    torch.save(tree := {"w": torch.zeros(5000), "b": torch.arange(3)}, tmp_path / "model.pt")
    with zipfile.ZipFile(tmp_path / "model.pt") as old, zipfile.ZipFile(source, "w") as new:
        for name in sorted(old.namelist(), reverse=True):
            new.writestr(name, old.read(name), compression)
    assert_same(converted(source), tree)


def test_the_tar_format_of_the_first_torch_releases(source):
    class WithReferences(pickle.Pickler):
        def persistent_id(self, value):
            return "2" if value is ... else None

    def pickles(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    WithReferences(tree := io.BytesIO(), 2).dump({"w": ...})
    members = {
        "sys_info": pickles({}),
        "pickle": tree.getvalue(),
        "tensors": pickles(1, (2, 1, torch.FloatTensor)) + struct.pack("<iiqqq", 1, 0, 2, 1, 0),
        "storages": pickles(1, (1, "cpu", torch.FloatStorage))
        + struct.pack("<qff", 2, 1.5, 2.5)
        + pickles([]),
    }
    with tarfile.open(source, "w") as archive:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    assert_same(converted(source), torch.load(source, weights_only=False))
