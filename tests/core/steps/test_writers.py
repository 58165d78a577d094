"""Several writers in one run's directory: the model-based test, and the leases behind it."""

import ast
import errno
import os
import threading
import time

import pytest

import pytree_plugins as pt
from pytree_plugins._checkpoints import leases
from pytree_plugins._storage.places import LocalPlace
from rollbacks import check_racing_writers
from support import run_python


@pytest.mark.slow
@pytest.mark.posix
def test_the_rules_hold_under_faults():
    """Eighteen seeds cover each form of step in each kind of store. `make test-runs` runs more."""
    pytest.importorskip("fsspec")
    output = run_python("import run_model; run_model.main(0, 17, 4)", timeout=900).stdout
    counts = ast.literal_eval(output)
    assert all(counts[name] > 10 for name in ("kill", "handler", "full disk", "save returned"))


@pytest.mark.slow
@pytest.mark.posix
def test_a_lease_that_is_half_abandoned_still_has_its_leftovers_cleared():
    """In this trial, one writer lists the leases while the other is between its two steps."""
    pytest.importorskip("fsspec")
    code = """
        import run_model
        run_model.incremental._OWN_FILE_FROM = 1
        print(run_model.run_trial(seed=3, fault_at=99).met["handler and exit"])
    """
    assert int(run_python(code).stdout) >= 1


@pytest.mark.slow
@pytest.mark.parametrize("incremental", [False, True])
def test_processes_that_race_for_every_step(tmp_path, incremental):
    check_racing_writers(str(tmp_path), incremental=incremental)
    assert len(os.listdir(tmp_path)) == 2


def test_threads_that_save_one_step_at_once_all_succeed(tmp_path):
    barrier = threading.Barrier(4, timeout=60)
    pt.Checkpoints(tmp_path, keep=1, incremental=True).save(1, [bytearray(1 << 19)])

    def save(number):
        meetings, tree = [barrier.wait], [bytearray(1 << 19), bytearray([number]) * (1 << 19)]
        pt.Checkpoints(tmp_path).save(2, tree, progress=lambda *_: meetings and meetings.pop()())
        saved.append(number)

    saved, threads = [], [threading.Thread(target=save, args=[n]) for n in range(1, 5)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert len(saved) == 4 and pt.Checkpoints(tmp_path).load()[1][0] in saved
    assert len(list(tmp_path.rglob("*"))) == 5  # The policy, and a folder of three files.


def lease_of_another_machine(run, subject, renewed_seconds_ago):
    (run / ".pytree-leases").mkdir()
    name = f"{subject}.{time.time_ns() - 10**13}.{'0' * 16}.{os.getpid()}.00000000"
    (run / ".pytree-leases" / name).write_text(str(time.time() - renewed_seconds_ago))


@pytest.mark.parametrize(("seconds", "is_cleared"), [(60, False), (130, True)])
def test_another_machines_files_stay_until_its_lease_expires(tmp_path, seconds, is_cleared):
    shard = pt.ShardedDirectory(tmp_path / "step-00000001").write_shards(0, {})
    lease_of_another_machine(tmp_path, "step-1", seconds)
    pt.Checkpoints(tmp_path, keep=1).save(2, 0)
    assert (tmp_path / "step-00000001" / shard).exists() != is_cleared


def test_a_save_waits_for_another_machines_lock_until_that_expires(tmp_path):
    lease_of_another_machine(tmp_path, "run", 119.5)
    start = time.monotonic()
    pt.Checkpoints(tmp_path).save(1, 0)
    assert time.monotonic() - start > 0.3
    assert sorted(os.listdir(tmp_path)) == ["pytree-run.json", "step-00000001.pytree"]


def test_a_slow_save_renews_its_lease(tmp_path, monkeypatch):
    def wait_for_a_renewal(*_):
        (file,), deadline = (tmp_path / ".pytree-leases").iterdir(), time.monotonic() + 60
        while len(times - {""}) < 2:
            times.add(file.read_text())
            assert time.monotonic() < deadline

    times = set()
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 0.01)
    pt.Checkpoints(tmp_path).save(1, 0, progress=wait_for_a_renewal)
    assert len(times) >= 2


def test_a_writer_that_was_taken_for_dead_commits_nothing(tmp_path):
    def lose_the_files(done, total):
        for file in tmp_path.rglob("array-*"):
            file.unlink()

    run = pt.Checkpoints(tmp_path, keep=1, incremental=True)
    run.save(1, "old")
    with pytest.raises(FileNotFoundError, match="nothing was committed"):
        run.save(2, bytearray(1 << 20), progress=lose_the_files)
    assert (run.steps(), run.load()) == ([1], "old")


@pytest.mark.posix
def test_a_step_that_cannot_be_pruned_does_not_fail_the_save(tmp_path, monkeypatch):
    def refuse(path):
        if str(path).endswith("step-00000001.pytree"):
            raise OSError("stuck")
        unlink(path)

    run, unlink = pt.Checkpoints(tmp_path, keep=1), os.unlink
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse)
        run.save(1, 1)
        for step in (2, 3):
            with pytest.warns(UserWarning, match="is saved, but.*stuck"):
                run.save(step, step)
    assert run.steps() == [1, 3]
    run.save(4, 4)
    assert run.steps() == [4]


def test_room_is_made_on_a_full_disk_only_while_the_run_is_locked(tmp_path, monkeypatch):
    """Space may return at any moment, and a save that begins then must not lose its files."""

    def full(place, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    def make_room(writers):
        seen.append(([step for step, _ in writers.abandoned], os.listdir(folder)[0][:4]))
        monkeypatch.undo()

    lease_of_another_machine(tmp_path, "step-7", 130)
    seen, folder = [], tmp_path / ".pytree-leases"
    monkeypatch.setattr(LocalPlace, "overwrite", full)
    leases.while_locked(LocalPlace(str(tmp_path)), seen.append, make_room)
    assert seen == [([7], "run."), ({}, [])]
