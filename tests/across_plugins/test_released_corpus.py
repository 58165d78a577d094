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
