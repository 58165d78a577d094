"""`Checkpoints(incremental=True)`."""

import errno
import io
import os
import random
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import forge
import pytree_plugins as pt
from support import BLOCK, ROOT, assert_same, flipped, run_python

BASE = {f"w{n}": np.random.default_rng(n).random(BLOCK // 3, "f4") for n in range(4)}


def state(step):
    trained = {"large": np.full(BLOCK // 8, step, "f4"), "small": np.full(3, step)}
    return {"base": BASE, "tied": BASE["w0"][5:], "step": step, **trained}


def inodes(folder):
    return {file.stat().st_ino: file.stat().st_size for file in Path(folder).rglob("*.pytree")}


def array_files(checkpoints, step):
    return sorted(Path(checkpoints.path(step)).glob("array-*"), key=lambda f: -f.stat().st_size)


@pytest.fixture
def run(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path / "run", incremental=True, fsync=False)
    for step in (1, 2):
        checkpoints.save(step, state(step), metadata={"step": step})
    return checkpoints


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("method", ["save", "save_async"])
def test_only_what_has_changed_is_written(tmp_path, compress, method):
    with pt.Checkpoints(tmp_path, incremental=True, compress=compress) as checkpoints:
        for step in (1, 2, 3):
            getattr(checkpoints, method)(step, state(step))
    first, third = (inodes(checkpoints.path(step)) for step in (1, 3))
    assert (len(first), len(first.keys() & third.keys()), len(inodes(tmp_path))) == (6, 4, 10)
    for step in (1, 2, 3):
        assert pt.dumps(checkpoints.load(step)) == pt.dumps(state(step))


def test_every_way_of_loading(run):
    path, expected = run.path(2), state(2)
    pt.verify(path)
    assert pt.inspect(path).metadata == {"step": 2} and "in 5 more" in str(pt.inspect(path))
    assert_same(pt.load(path, mmap=True), expected)
    assert_same(pt.load(Path(path, "index.pytree"), select=("base", "w1")), BASE["w1"])
    assert_same(pt.load_into(pt.tree_map(np.zeros_like, BASE), path, select="base"), BASE)
    with pt.Reader(path) as file:
        assert_same(file.array(("base", "w2"))[-9:], BASE["w2"][-9:])
        assert pt.dumps(file.load(lazy=True)) == pt.dumps(expected)
        run.save(2, {"base": file.load("base", lazy=True)})
    assert_same(run.load(), {"base": BASE})
    assert len(os.listdir(path)) == 5
    with pytest.raises(pt.StructureError, match="give the path of its directory"):
        pt.load(io.BytesIO(Path(path, "index.pytree").read_bytes()))


def test_each_step_stands_alone(run, tmp_path):
    shutil.copytree(run.path(1), tmp_path / "copy")
    reopened = pt.Checkpoints(tmp_path / "run", keep=1)  # The setting is stored.
    reopened.save(3, state(3))
    assert sorted(os.listdir(tmp_path / "run")) == ["pytree-run.json", "step-00000003"]
    assert_same([reopened.load(), pt.load(tmp_path / "copy")], [state(3), state(1)])
    pt.Checkpoints(tmp_path / "run", incremental=False).save(4, state(4))
    assert sorted(os.listdir(tmp_path / "run")) == ["pytree-run.json", "step-00000004.pytree"]


def test_a_rollback_keeps_both_histories(run, tmp_path):
    run = pt.Checkpoints(tmp_path / "run")
    run.load(1)
    run.save(2, state(7))
    assert_same(run.load(), state(7))
    assert_same(pt.Checkpoints(tmp_path / "run/set-aside-001").load(), state(2))
    assert array_files(run, 2)[0].stat().st_nlink == 3


@pytest.mark.parametrize("position", [0, BLOCK // 4 - 1, -1])
def test_one_changed_element_is_noticed(run, position):
    changed = state(2) | {"base": BASE | {"w3": BASE["w3"].copy()}}
    changed["base"]["w3"][position] += 1
    run.save(3, changed)
    assert_same(run.load(), changed)


def test_equal_arrays_stay_apart_and_are_all_linked(tmp_path):
    checkpoints, zeros = pt.Checkpoints(tmp_path, incremental=True), np.zeros((9, BLOCK // 4), "u1")
    zeros[::2, -1] = range(5)
    for step in (1, 2):
        checkpoints.save(step, [row.copy() for row in zeros])
    assert [file.stat().st_nlink for file in array_files(checkpoints, 2)] == [2] * 9
    assert_same(checkpoints.load(), list(zeros))


@pytest.mark.parametrize(
    "damage",
    [
        lambda file, other: file.write_bytes(flipped(file.read_bytes(), BLOCK // 2)),
        lambda file, other: file.write_bytes(flipped(file.read_bytes(), -1)),
        lambda file, other: file.write_bytes(file.read_bytes()[:-1]),
        lambda file, other: file.write_bytes(other.read_bytes()),
        lambda file, other: file.unlink(),
    ],
    ids=["flipped", "checksum", "cut", "swapped", "missing"],
)
def test_damage_is_found_and_not_inherited(run, damage):
    damage(*array_files(run, 2)[:2])
    for read in (pt.load, pt.verify):
        with pytest.raises(pt.CorruptFileError):
            read(run.path(2))
    with warnings.catch_warnings(action="ignore"):  # The next test is about the warning.
        run.save(3, state(3))
    assert_same(run.load(3), state(3))


def test_the_steps_that_hold_a_damaged_file_no_longer_count(tmp_path):
    def save(step, loss, **options):
        pt.Checkpoints(tmp_path, **options).save(step, state(step), metadata={"loss": loss})
        return pt.Checkpoints(tmp_path).steps(), pt.Checkpoints(tmp_path).best_step()

    save(1, 0.1, best="loss", incremental=True)
    save(2, 0.5)
    file = array_files(pt.Checkpoints(tmp_path), 2)[0]
    file.write_bytes(flipped(good := file.read_bytes(), BLOCK // 2))
    with pytest.warns(UserWarning, match=rf"{file.name} is damaged.*: 1, 2$"):
        assert save(3, 0.2) == ([1, 2, 3], 3)
    assert save(4, 0.9, keep=1) == ([1, 3, 4], 3)  # Step 1 may yet be restored, and be the best.
    (tmp_path / "step-00000001" / file.name).write_bytes(good)
    assert save(5, 0.9) == ([1, 5], 1)


@pytest.mark.parametrize("later_step", [2, 3])
def test_a_reader_whose_step_is_gone_does_not_call_that_damage(run, tmp_path, later_step):
    with pt.Reader(run.path(2)) as file:
        lazy = file.array("large")
        later = pt.Checkpoints(tmp_path / "run", keep=1)
        later.load()
        later.save(later_step, state(9))
        for read in (lambda: lazy[...], file.load):
            with pytest.raises(FileNotFoundError, match="deleted or replaced") as caught:
                read()
            assert not isinstance(caught.value, pt.CorruptFileError)


@pytest.mark.posix
def test_a_save_does_not_write_into_a_linked_step(run, tmp_path):
    (tmp_path / "run/step-00000003").symlink_to(shutil.copytree(run.path(2), tmp_path / "base"))
    run.load()
    run.save(3, state(3))
    assert_same([run.load(), pt.load(tmp_path / "base")], [state(3), state(2)])


def test_without_links_the_arrays_are_written_again(run, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", refuse)
    run.save(3, state(3))
    assert inodes(run.path(2)).keys().isdisjoint(inodes(run.path(3)))
    assert_same(run.load(), state(3))


@pytest.mark.parametrize("step", [2, 3])
def test_a_failed_save_leaves_nothing(run, tmp_path, step):
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(pt.StructureError, match="bad"):
        run.save(step, state(9) | {"bad": pt.LazyArray([BLOCK], "int8", lambda: np.ones(1))})
    assert sorted(tmp_path.rglob("*")) == before
    assert_same(run.load(), state(2))


def test_all_the_files_together_keep_to_the_limit_on_expansion(tmp_path):
    tree, limits = (
        [np.zeros(BLOCK, "u1") for _ in range(3)],
        pt.Limits(max_expansion_bytes=2 * BLOCK),
    )
    checkpoints = pt.Checkpoints(tmp_path, incremental=True, compress=True)
    with pytest.raises(pt.LimitError, match="max_expansion_bytes"):
        checkpoints.save(1, tree, limits=limits)
    checkpoints.save(1, tree)
    with pytest.raises(pt.LimitError, match="max_expansion_bytes"):
        checkpoints.load(limits=limits)


def test_the_files_are_as_specified(run):
    index = Path(run.path(2), "index.pytree").read_bytes()
    assert "segment_files" in forge.marker(index)[2]
    document = forge.split(index)[0]
    name = document["segment_files"][-1]
    assert document["segment_files"][0] is None
    file = Path(run.path(2), name)
    assert (pt.inspect(file).metadata, bytes(pt.load(file).span())) == (
        name,
        state(2)["large"].tobytes(),
    )


SAVER = """
import itertools, sys
import pytree_plugins as pt
from test_incremental import state
checkpoints = pt.Checkpoints(sys.argv[1], keep=1, incremental=True)
for step in itertools.count(max(checkpoints.steps(), default=0) + 1):
    checkpoints.save(step, state(step))
    print(step, flush=True)
"""


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("incremental", [True, False])
def test_a_kill_during_the_trial_rename_leaves_nothing_after_the_next_save(tmp_path, incremental):
    checkpoints = pt.Checkpoints(tmp_path, keep=1, incremental=incremental)
    checkpoints.save(1, state(1))
    code = """
        import os
        os.rename = lambda *_: os._exit(0)
        pt.Checkpoints(sys.argv[1]).save(2, "killed")
    """
    run_python(code, tmp_path)
    assert len(list(tmp_path.rglob("*.pytree-tmp"))) == 1
    checkpoints.save(3, state(3))
    assert set(os.listdir(tmp_path)) == {"pytree-run.json", Path(checkpoints.path(3)).name}


@pytest.mark.slow
def test_a_kill_at_any_moment_loses_nothing(tmp_path):
    paths = os.pathsep.join(map(str, [ROOT / "tests", Path(__file__).parent]))
    moments, checkpoints = random.Random(0), pt.Checkpoints(tmp_path)
    for _ in range(8):
        arguments, environment = [sys.executable, "-c", SAVER, tmp_path], {"PYTHONPATH": paths}
        with subprocess.Popen(
            arguments, stdout=subprocess.PIPE, env=os.environ | environment
        ) as saver:
            saved = int(saver.stdout.readline())
            time.sleep(moments.random() * 0.05)
            saver.kill()
        assert_same(checkpoints.load(), state(checkpoints.loaded_step))
        assert checkpoints.loaded_step >= saved
    checkpoints.save(checkpoints.loaded_step + 5, state(0))
    assert len(list(tmp_path.rglob("*"))) == 8  # The policy, and a folder of six files.
