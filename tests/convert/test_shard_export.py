"""Sharded safetensors: an export over an earlier one, with kills, failures and two writers."""

import errno
import itertools
import json
import os
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

import pytree_plugins as pt
from pytree_plugins._cli.main import main
from support import assert_same

SIZES = {"single": None, "two": 160, "four": 80}
PAIRS = list(itertools.product(SIZES, repeat=2))


def export(folder, value, layout):
    arrays = {name: np.full(10, value) for name in "abcd"}
    return pt.export_tree(arrays, folder / "model.safetensors", max_shard_size=SIZES[layout])


def values_in(folder):
    """Return the distinct values that `from_pretrained` would find, by the library's own loader."""
    names = ["model.safetensors"]
    if not (folder / names[0]).exists():
        index = json.loads((folder / "model.safetensors.index.json").read_text())
        names = set(index["weight_map"].values())
    arrays = [a for name in names for a in safetensors.numpy.load_file(folder / name).values()]
    assert len(arrays) == 4
    return set(np.concatenate(arrays).tolist())


def names_of(layout):
    count = {"single": 0, "two": 2, "four": 4}[layout]
    shards = [f"model-{n + 1:05d}-of-{count:05d}.safetensors" for n in range(count)]
    return [*shards, "model.safetensors.index.json"] if count else ["model.safetensors"]


def test_from_pretrained_opens_the_shards_of_its_own_folder(tmp_path):
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=32, n_positions=8)
    (model := transformers.GPT2Model(config)).save_pretrained(tmp_path)
    arguments = ["convert", str(tmp_path), str(tmp_path / "model.safetensors")]
    assert main([*arguments, "--max-shard-size", "2KB"]) == 0
    assert len(list(tmp_path.glob("model-*"))) > 2
    with pt.open_tree(tmp_path, arrays="torch") as tree:
        negated = pt.tree_map(lambda lazy: lazy.map(torch.neg), tree)
        assert pt.export_tree(negated, tmp_path / "model.safetensors", max_shard_size=2000) == []
    loaded = transformers.GPT2Model.from_pretrained(tmp_path)
    assert_same(loaded.state_dict(), pt.tree_map(torch.neg, model.state_dict()))


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_an_export_replaces_only_the_files_of_its_name(tmp_path, old, new):
    others = ["config.json", "other-00001-of-00002.safetensors"]
    for name in others:
        (tmp_path / name).touch()
    export(tmp_path, 1, old)
    export(tmp_path, 2, new)
    assert sorted(os.listdir(tmp_path)) == sorted(others + names_of(new))
    assert values_in(tmp_path) == {2}


def test_a_folder_of_links_leaves_the_model_that_they_lead_to(tmp_path):
    export(tmp_path / "base", 1, "two")
    (tmp_path / "new").mkdir()
    for name in names_of("two"):
        (tmp_path / "new" / name).symlink_to(tmp_path / "base" / name)
    export(tmp_path / "new", 2, "four")
    assert (values_in(tmp_path / "base"), values_in(tmp_path / "new")) == ({1}, {2})


def with_fault_at(count, fault, monkeypatch):
    """Have `fault` called in the place of the `count`-th operation that changes a folder."""
    calls = itertools.count()

    def faulty(real):
        return lambda *a, **k: fault() if next(calls) == count else real(*a, **k)

    for name in ("rename", "replace", "link", "unlink", "fsync", "mkdir", "rmdir"):
        monkeypatch.setattr(os, name, faulty(getattr(os, name)))
    return calls


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_a_kill_at_any_operation_leaves_one_whole_model(tmp_path, monkeypatch, old, new):
    found = []
    for count in itertools.count():
        export(tmp_path, 1, old)
        assert sorted(n for n in os.listdir(tmp_path) if n[-4:] != "-tmp") == names_of(old)
        if not (child := os.fork()):
            try:
                with_fault_at(count, lambda: os.kill(os.getpid(), signal.SIGKILL), monkeypatch)
                export(tmp_path, 2, new)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1] != 0
        found += values_in(tmp_path)
        with warnings.catch_warnings(action="ignore"), pt.open_tree(tmp_path) as tree:
            assert {lazy[0].item() for lazy in tree.values()} == {found[-1]}
        if not was_killed:
            break
    assert len(found) == count + 1 and found == sorted(found) and {*found} == {1, 2}


@pytest.mark.parametrize(("old", "new"), PAIRS)
def test_a_failure_at_any_operation_leaves_one_whole_model(tmp_path, old, new):
    def fail():
        raise OSError(errno.EIO, "broken")

    for count in itertools.count():
        export(tmp_path, 1, old)
        with pytest.MonkeyPatch.context() as patch:
            calls, allowed = with_fault_at(count, fail, patch), [{2}]
            try:
                export(tmp_path, 2, new)
            except OSError:
                allowed.append({1})
        assert values_in(tmp_path) in allowed
        if next(calls) <= count:
            break


def test_a_failure_before_the_last_shard_leaves_the_folder_as_it_was(tmp_path):
    export(tmp_path, 1, "two")
    arrays = {"a": np.zeros(20), "b": pt.LazyArray((20,), "float64", lambda: 1 / 0)}
    with pytest.raises(pt.PluginError):
        pt.export_tree(arrays, tmp_path / "model.safetensors", max_shard_size=160)
    assert (sorted(os.listdir(tmp_path)), values_in(tmp_path)) == (names_of("two"), {1})


def test_a_signal_handler_may_export_during_an_export(tmp_path):
    def interrupted():
        signal.raise_signal(signal.SIGTERM)
        return np.full(10, 2)

    arrays = {name: np.full(10, 2) for name in "abc"}
    arrays["d"] = pt.LazyArray((10,), "int64", interrupted)
    previous = signal.signal(signal.SIGTERM, lambda *_: export(tmp_path, 1, "two"))
    try:
        pt.export_tree(arrays, tmp_path / "model.safetensors", max_shard_size=160)
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert (sorted(os.listdir(tmp_path)), values_in(tmp_path)) == (names_of("two"), {2})


@pytest.mark.filterwarnings("ignore:.*also holds")
def test_two_writers_and_a_reader_never_see_a_mix(tmp_path):
    code = """if True:
        import random, sys, numpy as np, pytree_plugins as pt
        random.seed(sys.argv[2])
        for _ in range(150):
            arrays = dict.fromkeys("abcd", np.full(10, random.randrange(1 << 30)))
            pt.export_tree(arrays, sys.argv[1], max_shard_size=random.choice([None, 160, 160, 80]))
    """
    export(tmp_path, 1, "two")
    command = [sys.executable, "-c", code, tmp_path / "model.safetensors"]
    writers, seen = [subprocess.Popen([*command, seed]) for seed in "12"], set()
    while any(writer.poll() is None for writer in writers):
        try:
            with pt.open_tree(tmp_path) as tree:
                (value,) = {lazy[0].item() for lazy in tree.values()}
                seen.add(value)
        except (FileNotFoundError, pt.FormatError):  # An export replaced a file meanwhile.
            pass
    assert [writer.returncode for writer in writers] == [0, 0]
    assert len(values_in(tmp_path)) == 1 < len(seen)


def test_another_export_may_delete_the_staging_folder_as_this_one_makes_it(tmp_path, monkeypatch):
    staging, mkdir, deleted = tmp_path / ".pytree-export", os.mkdir, []
    staging.mkdir()

    def mkdir_then_lose_the_folder(path, *arguments):
        try:
            mkdir(path, *arguments)
        finally:
            if path == str(staging) and not deleted:
                staging.rmdir()
                deleted.append(path)

    monkeypatch.setattr(os, "mkdir", mkdir_then_lose_the_folder)
    export(tmp_path, 1, "two")
    assert deleted and values_in(tmp_path) == {1}
    assert sorted(os.listdir(tmp_path)) == names_of("two")


def test_a_file_in_the_place_of_the_staging_folder_fails_the_export(tmp_path):
    (tmp_path / ".pytree-export").write_text("mine")
    with pytest.raises(FileExistsError, match="pytree-export"):
        export(tmp_path, 1, "two")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
