"""`pytree_plugins_jax.distributed`, on real processes."""

import re

import jax.numpy as jnp
import numpy as np
import pytest

import pytree_plugins as pt
from jax_plugin.jax_processes import finish, run, start
from pytree_plugins_jax import distributed
from support import ROOT, assert_same

GRID = np.arange(144, dtype="f4").reshape(12, 12)


def test_one_process_needs_no_runtime(tmp_path):
    tree = {"w": jnp.ones(2), "nibbles": jnp.ones(2, jnp.int4), "weak": jnp.array(1.0), "n": {1}}
    distributed.save(tree, tmp_path)
    assert pt.tree_diff(distributed.load(tmp_path), tree) == []


def test_types_writers_and_other_numbers_of_processes(tmp_path):
    run(2, "saves", tmp_path)
    pt.verify(tmp_path / "state")
    assert pt.inspect(tmp_path / "state").metadata == {"rank": 0}
    assert_same(pt.load(tmp_path / "state", select="tied", arrays="numpy"), GRID)
    run(3, "reshards", tmp_path)


def test_an_error_in_one_process_is_raised_in_all(tmp_path):
    run(2, "fails", tmp_path)


def test_a_process_that_dies_leaves_the_previous_checkpoint(tmp_path):
    run(2, "dies", tmp_path)
    assert_same(pt.load(tmp_path, arrays="numpy"), {"w": GRID})


def test_numbered_steps(tmp_path):
    run(2, "steps", tmp_path)
    assert sorted(path.name[-1] for path in tmp_path.glob("step-*")) == list("2367")
    with pytest.warns(UserWarning, match="step 7 is damaged"):
        assert_same(pt.Checkpoints(tmp_path).load(arrays="numpy"), {"w": GRID + 6})


def test_the_example_is_killed_and_resumes(tmp_path):
    def example(count, name, steps):
        return start(
            count, ROOT / "docs/examples/jax_resume.py", tmp_path / name, f"--steps={steps}"
        )

    processes, seen = example(2, "killed", 10**6), ""
    try:
        for line in processes[0].stdout:
            seen += line
            if line.startswith("step 35:"):
                break
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    last = pt.Checkpoints(tmp_path / "killed").steps()[-1]
    assert last >= 20, seen
    whole = finish(example(2, "whole", last + 10))
    (state,) = re.findall(rf"saving {last}: (state \w+)", whole)
    for count in (1, 3):
        assert f"resumed {last}: {state}" in finish(example(count, "killed", 0))
    resumed = finish(example(2, "killed", last + 10))
    losses = [re.findall(r"^step \d+: loss .*", text, re.MULTILINE) for text in (resumed, whole)]
    assert len(losses[0]) == 10
    assert losses[0] == losses[1][last:]
