"""Directories that orbax wrote."""

import asyncio
import json
import shutil

import jax
import jax.numpy as jnp
import msgpack
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

import pytree_plugins as pt
from support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Sharding info")

PARAMS = {"w": jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3), "a.b": np.ones(2)}
STATE = {
    "params": PARAMS,
    "optimizer": optax.adam(0.1).init({"w": PARAMS["w"]}),
    "key": jax.random.key(3),
    "small": [3, 0.5, "text", None, {}],
}


def converted(folder):
    pt.convert(folder, target := folder.with_name("out.pytree"))
    return pt.load(target)


def assert_same_values(ours, theirs):
    # orbax commits each array to its device, which is no part of the value.
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for one, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert (type(one), repr(one)) == (type(other), repr(other))


@pytest.mark.parametrize("options", [{}, {"use_ocdbt": False}, {"use_zarr3": True}])
def test_the_tree_is_that_of_orbaxs_own_loader(tmp_path, options):
    checkpointer = ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**options))
    checkpointer.save(folder := tmp_path / "step", STATE)
    assert_same_values(converted(folder), checkpointer.restore(folder))
    with pytest.raises(pt.FormatError, match=r"orbax.*pt\.open_tree"):
        pt.load(folder)


def test_arrays_are_lazy_even_inside_an_event_loop(tmp_path):
    ocp.PyTreeCheckpointer().save(tmp_path / "step", PARAMS)

    async def as_in_a_notebook():
        with pt.open_tree(tmp_path / "step", arrays="torch") as tree:
            return type(tree["w"]), tree["w"][1].tolist()

    assert asyncio.run(as_in_a_notebook()) == (pt.LazyArray, [3, 4, 5])


def test_a_managers_directory_stands_for_its_latest_finished_step(tmp_path):
    with ocp.CheckpointManager(run := tmp_path / "run") as manager:
        for step in (9, 10):
            manager.save(step, args=ocp.args.StandardSave({"step": np.array([step])}))
    shutil.copytree(run / "9", run / "11.orbax-checkpoint-tmp-0")
    for folder in (run, run / "10", run / "10" / "default"):
        assert_same(converted(folder), {"step": np.array([10])})
    with pytest.raises(pt.FormatError, match="has not finished"):
        converted(run / "11.orbax-checkpoint-tmp-0")
    with pytest.raises(pt.FormatError, match=r"orbax.*pt\.open_tree"):
        pt.load(run)


def test_a_step_of_several_items(tmp_path):
    items = {"state": ocp.args.StandardSave(PARAMS), "config": ocp.args.JsonSave({"lr": 0.1})}
    options = ocp.CheckpointManagerOptions(step_prefix="step")
    with ocp.CheckpointManager(tmp_path / "run", options=options) as manager:
        manager.save(1, args=ocp.args.Composite(**items))
    assert_same_values(converted(tmp_path / "run"), {"state": PARAMS, "config": {"lr": 0.1}})


def test_a_directory_of_the_newer_api(tmp_path):
    from orbax.checkpoint import v1

    v1.save(tmp_path / "step", PARAMS)
    assert_same_values(converted(tmp_path / "step"), v1.load(tmp_path / "step"))


def test_a_step_that_was_never_committed(tmp_path):
    ocp.PyTreeCheckpointer().save(folder := tmp_path / "step", PARAMS)
    (folder / "commit_success.txt").unlink()
    facts = json.loads((folder / "_CHECKPOINT_METADATA").read_text())
    (folder / "_CHECKPOINT_METADATA").write_text(
        json.dumps(facts | {"commit_timestamp_nsecs": None})
    )
    with pytest.raises(pt.FormatError, match="has not finished"):
        converted(folder)


def test_missing_array_data_is_an_error_and_not_zeros(tmp_path):
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=False)).save(tmp_path / "step", PARAMS)
    (tmp_path / "step" / "w" / "0.0").unlink()
    with pytest.raises(pt.FormatError, match=r"\['w'\].*cannot be read"):
        converted(tmp_path / "step")


def test_the_early_layout_with_a_msgpack_file_of_placeholders(tmp_path):
    folder, arrays = tmp_path / "step", {"params": {"kernel": np.arange(3.0)}}
    ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=False)).save(folder, arrays)
    for file in [path for path in folder.iterdir() if path.is_file()]:
        file.unlink()
    outline = {"params": {"kernel": "PLACEHOLDER://params.kernel"}, "step": 4}
    (folder / "checkpoint").write_bytes(msgpack.packb(outline))
    with pytest.raises(pt.FormatError, match="give the whole directory"):
        converted(folder / "checkpoint")
    assert_same(converted(folder), arrays | {"step": 4})
