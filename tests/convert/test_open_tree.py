"""`open_tree` and `show`, on files and model folders that the real libraries wrote."""

import collections
import json
import pickle
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
import transformers

import pytree_plugins as pt
from corpus import Point
from ordinary import Plain
from pytree_plugins._cli.main import main
from support import assert_same, run_python

GRID = np.arange(24, dtype="f4").reshape(4, 6)
WRITERS = {
    "pytree": pt.save,
    "safetensors": safetensors.numpy.save_file,
    "npz": lambda tree, path: np.savez(path, **tree),
    "pt": lambda tree, path: torch.save(pt.tree_map(torch.tensor, tree), path),
}


def small_gpt(seed):
    torch.manual_seed(seed)
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=32, n_positions=8)
    return transformers.GPT2Model(config)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("framework", ["numpy", "torch", "jax"])
def test_arrays_are_lazy_and_come_in_any_framework(tmp_path, suffix, framework):
    arrays = {"w": GRID, "one": np.array(3, "i4"), "none": np.ones((0, 2), "f4")}
    WRITERS[suffix](arrays, path := tmp_path / f"x.{suffix}")
    with pt.open_tree(path, arrays=framework) as tree:
        assert {(type(lazy), lazy.framework) for lazy in tree.values()} == {
            (pt.LazyArray, framework)
        }
        for index in (..., 1, np.s_[::-1, 1::2], np.s_[1:3], np.s_[:, None, -1], np.s_[9:]):
            part = tree["w"][index]
            assert type(part).__module__.startswith(framework)
            assert_same(np.asarray(part), GRID[index])
        pt.save(tree, tmp_path / "copy")
    assert_same(sorted(pt.load(tmp_path / "copy", arrays="numpy").items()), sorted(arrays.items()))
    with pytest.raises(pt.StructureError, match="has been closed"):
        tree["w"][...]


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_read_gives_new_memory(tmp_path, suffix):
    WRITERS[suffix]({"w": GRID}, path := tmp_path / f"x.{suffix}")
    with pt.open_tree(path) as tree:
        tree["w"][...][:] = 0
        assert_same(np.asarray(tree["w"][...]), GRID)


def test_a_pickle_is_read_whole_and_only_if_harmless(tmp_path):
    (path := tmp_path / "x.pkl").write_bytes(pickle.dumps({"w": GRID, "seen": {4}}))
    with pt.open_tree(path, arrays="torch") as tree:
        assert_same(tree, {"w": torch.tensor(GRID), "seen": {4}})
    path.write_bytes(pickle.dumps(Point(1, 2)))
    with pytest.raises(pt.FormatError, match=r"would run corpus\.Point"), pt.open_tree(path):
        pass
    with pt.open_tree(path, run_pickle=True) as tree:
        assert tree == Point(1, 2)


def test_our_own_files_keep_their_types(path):
    state = {"p": Point(GRID, 1), "o": collections.OrderedDict(a=1), "plain": Plain(x=GRID)}
    pt.save(state, path, trust=Plain)
    with pt.open_tree(path) as tree:
        assert list(map(type, tree.values()))[:2] == [Point, collections.OrderedDict]
        assert isinstance(tree["plain"], pt.Placeholder)
        assert_same(tree["p"].x[...], GRID)


def test_a_torch_file_keeps_ties_flags_sharing_and_cycles(tmp_path, path):
    weight, shared = torch.nn.Parameter(torch.rand(3, 4)), [1]
    state = {"w": weight, "row": weight.detach()[1], "lists": (shared, shared), "loop": []}
    state["loop"].append(state)
    torch.save(state, tmp_path / "x.pt")
    with pt.open_tree(tmp_path / "x.pt") as tree:
        pt.save(tree, path)
    loaded = pt.load(path)
    assert_same(loaded["w"], weight)
    assert loaded["row"].data_ptr() == loaded["w"][1].data_ptr()
    assert loaded["lists"][0] is loaded["lists"][1] and loaded["loop"][0] is loaded


@pytest.mark.parametrize("save", [pt.save, torch.save])
@pytest.mark.parametrize("select", [("l", -1), ["l", 1], (pt.MappingKey("l"), pt.SequenceKey(1))])
def test_select_takes_the_paths_of_a_load(tmp_path, path, save, select):
    save({"l": [torch.ones(1), torch.zeros(2)]}, tmp_path / "source")
    pt.convert(tmp_path / "source", path, select=select)
    assert_same(pt.load(path), torch.zeros(2))


@pytest.mark.filterwarnings("ignore:.*also holds")
@pytest.mark.parametrize("layouts", ["single", "shards", "bin", "bin shards", "shards single"])
def test_a_folder_gives_the_weights_of_from_pretrained(tmp_path, layouts):
    for seed, layout in enumerate(layouts.split()):
        weights = (model := small_gpt(seed)).state_dict()
        if layout == "single":
            model.config.save_pretrained(tmp_path)
            safetensors.torch.save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
        elif layout == "shards":
            model.save_pretrained(tmp_path, max_shard_size=2000)
        else:
            model.config.save_pretrained(tmp_path)
            names = {key: f"pytorch_model-0000{1 + len(key) % 2}-of-00002.bin" for key in weights}
            for name in set(names.values()):
                torch.save({k: v for k, v in weights.items() if names[k] == name}, tmp_path / name)
            index = json.dumps({"metadata": {}, "weight_map": names})
            (tmp_path / "pytorch_model.bin.index.json").write_text(index)
    expected = transformers.GPT2Model.from_pretrained(tmp_path).state_dict()
    with pt.open_tree(tmp_path, arrays="torch") as tree:
        assert_same(sorted((k, v[...]) for k, v in tree.items()), sorted(expected.items()))


def test_a_config_can_name_the_weights(tmp_path):
    for value, name in enumerate(["model", "other"]):
        safetensors.numpy.save_file({"w": np.array(value)}, tmp_path / f"{name}.safetensors")
    (tmp_path / "config.json").write_text('{"transformers_weights": "other.safetensors"}')
    with (
        pytest.warns(UserWarning, match=r"also holds model\.safetensors") as caught,
        pt.open_tree(tmp_path) as tree,
    ):
        assert tree["w"][...] == 1
    assert caught[0].filename == __file__
    (note,) = pt.convert(tmp_path, tmp_path / "out.pytree")
    assert "model.safetensors" in note


@pytest.mark.parametrize(
    ("removed", "message"),
    [("*.index.json", "no index of them"), ("model-00002-*", "lists .*model-00002.*is missing")],
)
def test_an_unfinished_folder_is_refused_and_the_target_kept(tmp_path, path, removed, message):
    small_gpt(0).save_pretrained(folder := tmp_path / "model", max_shard_size=2000)
    next(folder.glob(removed)).unlink()
    path.write_text("old")
    with pytest.raises(pt.FormatError, match=message):
        pt.convert(folder, path)
    assert path.read_text() == "old"


def test_a_folder_with_several_models_is_refused(tmp_path, path):
    for name in "ab":
        safetensors.numpy.save_file({"w": GRID}, tmp_path / f"{name}.safetensors")
    with pytest.raises(pt.FormatError, match=r"give one of them: a\.safetensors, b\.safetensors"):
        pt.convert(tmp_path, path)


@pytest.mark.parametrize("missing", [1, 100])
def test_a_safetensors_file_that_is_cut_short(tmp_path, path, missing):
    (tmp_path / "x").write_bytes(safetensors.numpy.save({"w": GRID})[:-missing])
    with pytest.raises(pt.FormatError, match="not a readable safetensors file"):
        pt.convert(tmp_path / "x", path)


def write_zip(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, '{"keras_version": "3.0"}')


def write_equinox(path):
    import equinox

    with open(path, "wb") as file:
        equinox.tree_serialise_leaves(file, [np.ones(2), np.ones(3)])


def write_folder(path, name):
    path.mkdir()
    (path / name).write_text("{}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda path: path.write_bytes(b"GGUF\3\0\0\0" + bytes(40)), "GGUF"),
        (lambda path: write_zip(path, "metadata.json", "config.json", "model.weights.h5"), "Keras"),
        (lambda path: torch.jit.script(torch.nn.Linear(1, 1)).save(path), "TorchScript"),
        (write_equinox, "Equinox"),
        (lambda path: write_zip(path, "a/0", ".zgroup"), "zarr"),
        (lambda path: write_folder(path, "zarr.json"), "zarr"),
        (lambda path: write_folder(path, "saved_model.pb"), "TensorFlow"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, write, name):
    write(tmp_path / "x")
    for run_pickle in (False, True):
        with pytest.raises(pt.FormatError, match=name):
            pt.convert(tmp_path / "x", tmp_path / "out.pytree", run_pickle=run_pickle)


@pytest.mark.parametrize("call", [pt.load, pt.Reader, pt.inspect])
def test_a_load_of_a_models_folder_points_to_open_tree(tmp_path, call):
    safetensors.numpy.save_file({"w": GRID}, tmp_path / "model.safetensors")
    with pytest.raises(pt.FormatError, match=r"Hugging Face.*pt\.open_tree"):
        call(tmp_path)


@pytest.mark.parametrize("suffix", WRITERS)
def test_show_prints_every_format(tmp_path, capsys, suffix):
    WRITERS[suffix]({"weight": GRID}, path := tmp_path / f"x.{suffix}")
    assert main(["show", "--json", str(path)]) == 0
    shown = json.loads(capsys.readouterr().out)
    item = shown["items"][1]
    assert (item["path"], item["dtype"], item["shape"]) == ("['weight']", "float32", [4, 6])
    assert shown["file_bytes"] == path.stat().st_size


@pytest.mark.parametrize(
    ("module", "file", "package"),
    [("safetensors", "x.safetensors", ""), ("torch", ".metadata", ""), ("orbax", "_METADATA", "-")],
)
def test_a_missing_library_is_named(tmp_path, module, file, package):
    safetensors.numpy.save_file({"w": GRID}, tmp_path / file)
    code = f"sys.modules[{module!r}] = None; pt.convert(sys.argv[1], sys.argv[1] + '/out.pytree')"
    assert f"needs {module}{package}" in run_python(code, tmp_path, check=False).stderr
    assert [each.name for each in tmp_path.iterdir()] == [file]
