"""The whole corpus and a run's directory, as release 0.1.0 (commit 2d46bf3) wrote them.

Each file of `tests/released/corpus-1` holds `{"trees": ..., "objects": ..., "cycles": ...}`, and
each of those holds three separate copies of every example, so that runs have several rows. For
the files named `runs`, the writer's thresholds were lowered to make a run of everything; for those
named `single`, they were raised to make none. The plain files leave out the corpus's two values
of 1 MiB, which the compressed files and `format-1.pytree` have.

`tests/released/run-1` was written by `Checkpoints(keep=2, keep_every=100, best="loss")`, which
that release did not store. Step 250 is compressed, and step 300 is sharded.
"""

import io
import shutil

import numpy as np
import pytest

import forge
import ordinary
import pytree_plugins as pt
from corpus import TREES
from graphs import assert_same_graph
from support import ROOT, assert_same

RELEASED = ROOT / "tests/released"
LOSSES = {100: 0.9, 150: 0.1, 200: 0.5, 250: 0.4, 300: 0.3}


@pytest.fixture(params=["runs", "single", "runs-compressed", "single-compressed"])
def file(request):
    return RELEASED / f"corpus-1/{request.param}.pytree"


def test_a_file_has_the_features_that_its_name_says(file):
    features = forge.marker(file.read_bytes())[2]
    assert ("columns" in features) == ("runs" in file.name)
    assert ("compressed" in features) == ("compressed" in file.name)
    assert {"cycles", "objects"} <= set(features)
    pt.verify(file)


def test_the_trees(file):
    whole = pt.load(file, trust=ordinary.TRUST)["trees"]
    assert len(whole[0]) == 53
    for copy in (*whole, pt.load(file, select=("trees", 1))):
        for name, loaded in copy.items():
            example = TREES[name]
            if name in ("bytes", "bytearrays") and "compressed" not in file.name:
                example = example[:-1]
            assert_same(loaded, example, name)


@pytest.mark.parametrize(("part", "count"), [("objects", 44), ("cycles", 16)])
def test_the_objects_and_cycles(file, part, count):
    whole = pt.load(file, trust=ordinary.TRUST)[part]
    selected = pt.load(file, select=part, trust=ordinary.TRUST)
    kept = pt.load(io.BytesIO(pt.dumps(pt.load(file, unknown="keep"))), trust=ordinary.TRUST)[part]
    assert len(whole[0]) == count
    copies = [getattr(ordinary, part)() for _ in range(3)]
    examples = [{name: copy[name] for name in whole[0]} for copy in copies]
    for loaded in (whole, selected, kept):
        assert_same_graph(loaded, examples)


def state_at(step):
    return {"step": step, "w": np.full((2, 3), step, "i4")}


def test_a_runs_directory(tmp_path):
    run = pt.Checkpoints(shutil.copytree(RELEASED / "run-1", tmp_path / "run"), best="loss")
    assert run.steps() == list(LOSSES)
    assert run.best_step() == 150
    for step, loss in LOSSES.items():
        assert_same(run.load(step), state_at(step))
        assert pt.inspect(run.path(step)).metadata == {"loss": loss}
    assert_same(run.load(), state_at(300))


def copy_of(name, tmp_path):
    return shutil.copytree(RELEASED / name, tmp_path / name)


def larger_state_at(step):
    return {"step": step, "base": np.zeros(1 << 16), "w": state_at(step)["w"]}


def assert_has_steps(run, steps):
    assert run.steps() == steps
    for step in steps:
        assert_same(run.load(step), larger_state_at(step))


def test_an_incremental_run_with_a_policy_and_a_rollback(tmp_path):
    """Release 0.2.0 wrote it with `keep=2, keep_every=100, best="loss", incremental=True`."""
    directory = copy_of("incremental_run-1", tmp_path)
    run = pt.Checkpoints(directory)
    assert_has_steps(run, [100, 150, 200, 250])
    assert_has_steps(pt.Checkpoints(directory / "set-aside-001"), [300, 400])
    assert run.best_step() == 150
    for step in (260, 270):
        run.save(step, larger_state_at(step), metadata={"loss": 1}, compress=True)
    assert_has_steps(run, [100, 150, 200, 260, 270])
    assert (directory / "step-00000270").is_dir()


@pytest.mark.parametrize(
    ("name", "steps"),
    [("run_without_policy-1", [1, 2, 3, 4]), ("inherited_steps-1", [1, 2, 3, 4, 5])],
)
def test_steps_that_predate_a_policy_stay_until_keep_is_given(tmp_path, name, steps):
    """Release 0.2.0 saved step 5 into the second directory, and listed the others as inherited."""
    directory = copy_of(name, tmp_path)
    assert_has_steps(pt.Checkpoints(directory), steps)
    for step in range(6, 11):
        pt.Checkpoints(directory).save(step, larger_state_at(step))
    assert {1, 2, 3, 4} <= set(pt.Checkpoints(directory).steps())
    pt.Checkpoints(directory, keep=2).save(11, larger_state_at(11))
    assert_has_steps(pt.Checkpoints(directory), [10, 11])
