"""Saves beside readers, which only Windows minds. Elsewhere these pass without effort."""

import os
import sys
import threading

import numpy as np
import pytest

import pytree_plugins as pt
from support import assert_same

TREE = {"w": np.arange(100_000)}
only_windows = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows")


def test_a_save_outlasts_another_programs_reader(path):
    pt.save(1, path)
    threading.Timer(1, open(path, "rb").close).start()  # noqa: SIM115
    pt.save(2, path)
    assert (pt.load(path), os.listdir(path.parent)) == (2, [path.name])


@only_windows
def test_if_it_never_lets_go_both_files_are_kept(path):
    pt.save(1, path)
    with open(path, "rb"), pytest.raises(PermissionError, match="the new one is at") as caught:
        pt.save(2, path)
    (new,) = set(path.parent.iterdir()) - {path}
    assert (pt.load(path), pt.load(new), str(new) in caught.value.strerror) == (1, 2, True)


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("open_step", [pt.Reader, lambda path: open(path, "rb")])  # noqa: SIM115
def test_an_open_step_is_pruned_now_or_by_a_later_save(tmp_path, incremental, open_step):
    steps = pt.Checkpoints(tmp_path, keep=1, incremental=incremental)
    steps.save(1, TREE)
    with open_step(os.path.join(steps.path(1), "index.pytree") if incremental else steps.path(1)):
        steps.save(2, TREE)
        assert_same([steps.load(step) for step in steps.steps()][-1], TREE)
    steps.save(3, TREE)
    assert len(os.listdir(tmp_path)) == 2 and steps.steps() == [3]


@pytest.mark.parametrize("incremental", [False, True])
def test_a_rollback_while_a_later_step_is_being_read(tmp_path, incremental):
    steps = pt.Checkpoints(tmp_path, incremental=incremental)
    for step in (1, 2):
        steps.save(step, TREE | {"step": step})
    with pt.Reader(steps.path(2)) as later:
        steps.rewind(1)
        assert (steps.steps(), later.load("step")) == ([1], 2)
    assert_same(pt.Checkpoints(tmp_path / "set-aside-001").load(), TREE | {"step": 2})


@only_windows
@pytest.mark.parametrize("code", [8, 1455])
def test_running_out_of_memory_is_a_memory_error(path, monkeypatch, code):
    def refuse(*arguments, **options):
        raise OSError(None, "no memory", None, code)

    pt.save(TREE, path)
    monkeypatch.setattr("mmap.mmap", refuse)
    with pytest.raises(MemoryError):
        pt.load(path)
