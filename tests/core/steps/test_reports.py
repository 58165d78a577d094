"""`Checkpoints.report`, and the metric of a step that is replaced."""

import dataclasses
import os

import numpy as np
import pytest

import pytree_plugins as pt
from support import run_python


@pytest.fixture(params=[False, True], ids=["whole", "incremental"])
def run(tmp_path, request):
    run = pt.Checkpoints(tmp_path, keep=2, best="loss", incremental=request.param)
    for step, loss in [(1, 0.5), (2, 0.4)]:
        run.save(step, step, metadata={"loss": loss})
    return run


def test_an_evaluators_numbers_count_for_the_trainer(run, tmp_path):
    run.save(3, 3)
    before = os.stat(run.path(3))
    run_python("pt.Checkpoints(sys.argv[1]).report(3, {'loss': 0.1, 'other': 9})", tmp_path)
    assert os.stat(run.path(3)).st_mtime_ns == before.st_mtime_ns
    for step in (4, 5, 6):
        run.save(step, step)
    assert (run.steps(), run.best_step()) == ([3, 5, 6], 3)
    run.report(6, {"loss": np.array(0.05, "f4")})
    run.save(7, 7)
    assert run.steps() == [6, 7]
    assert len(os.listdir(tmp_path)) == 4  # The reports on step 3 have gone with it.


def test_the_latest_number_under_each_key_counts(run, tmp_path):
    for loss in [0.9] * 10 + [0.1]:
        run.report(1, {"loss": loss})
    run.report(1, {"accuracy": 1})
    assert run.best_step() == pt.Checkpoints(tmp_path, best="accuracy", mode="max").best_step() == 1
    run.report(1, {"loss": float("nan")})
    assert run.best_step() == 2


def test_a_missing_step(run, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no step 3; it has \[1, 2\]"):
        run.report(3, {"loss": 0.1})
    with pytest.raises(FileNotFoundError, match="no checkpoint"):
        pt.Checkpoints(tmp_path / "absent").report(3, {"loss": 0.1})
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize("numbers", [0.1, {1: 0.1}, {"loss": None}, {"loss": np.ones(2)}])
def test_what_is_not_a_dict_of_numbers(run, numbers):
    with pytest.raises(TypeError, match=r"takes a dict|must be a number"):
        run.report(1, numbers)


@dataclasses.dataclass
class Metrics:
    loss: float


@pytest.mark.parametrize("kind", [dict, Metrics])
def test_a_replaced_step_keeps_its_metric_unless_it_brings_another(run, tmp_path, kind):
    for _ in range(2):
        run.save(2, "again")
        assert pt.Checkpoints(tmp_path).best_step() == 2
    run.save(2, "worse", metadata=kind(loss=0.9))
    assert pt.Checkpoints(tmp_path).best_step() == 1
    assert not list(tmp_path.glob("report-*"))


def test_reports_are_set_aside_with_their_step(run, tmp_path):
    run.report(2, {"loss": 0.1, "other": 1})
    run.rewind(1)
    run.save(2, "new")
    assert run.best_step() == 1
    assert pt.Checkpoints(tmp_path / "set-aside-001", best="other", mode="max").best_step() == 2


def test_a_step_whose_report_is_damaged_is_kept(run, tmp_path):
    run.report(1, {"loss": 0.1})
    next(tmp_path.glob("report-*")).write_text("{")
    for step in (3, 4):
        run.save(step, step, metadata={"loss": 0.3})
    assert run.steps() == [1, 3, 4]
    run.load(1)
    run.save(1, "again")
    assert run.load(1) == "again"
