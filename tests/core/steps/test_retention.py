"""Ways in which deleting old steps could cost a checkpoint."""

import contextlib

import pytest

import pytree_plugins as pt
from support import flipped


def test_a_best_step_that_is_restored_from_a_copy_is_kept(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=1, best="loss")
    for step, loss in [(1, 0.1), (2, 0.5)]:
        checkpoints.save(step, bytearray(100_000), metadata={"loss": loss})
    good = (file := tmp_path / "step-00000001.pytree").read_bytes()
    file.write_bytes(flipped(good, 50_000))
    with pytest.raises(pt.CorruptFileError):
        checkpoints.load(1)
    assert checkpoints.best_step() == 2
    file.write_bytes(good)
    checkpoints.save(3, 0, metadata={"loss": 0.9})
    checkpoints.load(1)
    assert (checkpoints.steps(), checkpoints.best_step()) == ([1, 2, 3], 1)


def test_a_step_from_before_a_rollback_does_not_displace_the_best_since(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=1, best="loss")
    for step, loss in [(5, 0.1), (2, 0.2), (3, 0.8), (5, 0.7)]:
        checkpoints.save(step, 0, metadata={"loss": loss})
    assert (checkpoints.steps(), checkpoints.best_step()) == ([2, 5], 2)


def test_a_linked_directory_loses_only_its_link(tmp_path):
    pt.ShardedDirectory(tmp_path / "pretrained").commit({"w": 1})
    (tmp_path / "run").mkdir()
    (tmp_path / "run/step-00000000").symlink_to(tmp_path / "pretrained")
    checkpoints = pt.Checkpoints(tmp_path / "run", keep=1)
    assert checkpoints.load() == {"w": 1}
    checkpoints.save(1, 0)
    assert checkpoints.steps() == [1] and pt.load(tmp_path / "pretrained") == {"w": 1}


def test_another_file_with_a_steps_name_is_left_alone(tmp_path):
    (tmp_path / "step-00000001").write_text("notes")
    checkpoints = pt.Checkpoints(tmp_path, keep=1)
    checkpoints.save(1, 0, metadata={None: "not a metric"})
    checkpoints.save_async(2, 0, storage_options={}).result()
    assert checkpoints.steps() == [2] and (tmp_path / "step-00000001").read_text() == "notes"


def test_a_steps_path_leads_to_it_from_any_working_directory(tmp_path):
    with contextlib.chdir(tmp_path):
        checkpoints = pt.Checkpoints("run")
        checkpoints.save(1, "one")
        assert checkpoints.path(1) == "run/step-00000001.pytree"
    assert pt.load(checkpoints.path(1)) == "one"
