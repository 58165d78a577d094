"""`distributed.save_async`, between real processes."""

from pathlib import Path

import pytest
import torch

import pytree_plugins as pt
import ranks
from pytree_plugins_torch import distributed

WORKER = Path(__file__).with_name("torch_background_worker.py")
SCENARIOS = """
    snapshot training_goes_on refusals failures numbered_steps a_signal_handler_saves
    exit_without_waiting
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("background")
    process = ranks.launch(WORKER, 2, folder / "run", folder, *SCENARIOS.split())
    assert process.returncode == 0, process.stderr
    return folder


def results(folder, scenario):
    return [pt.load(folder / f"{scenario}-{rank}.pytree") for rank in range(2)]


def assert_saved(directory, value):
    loaded = pt.load(directory)
    assert loaded["w"].tolist() == [value] * 5000 + [value + 0.5] * 5000
    assert loaded["in"].tolist() == [value] * 3 and loaded["in"] is loaded["out"]
    assert (loaded["own"], loaded["seen"]) == ({0: 0, 1: 1}, [value])


def test_the_state_may_change_as_soon_as_the_call_returns(folder):
    assert results(folder, "snapshot") == [(False, True)] * 2
    assert_saved(folder / "snapshot", 1)
    assert pt.inspect(folder / "snapshot").metadata == {"losses": [0.5]}


def test_trainings_collectives_are_not_disturbed_and_saves_keep_their_order(folder):
    sums = [2 * step for step in range(20) for _ in range(10)]
    assert results(folder, "training_goes_on") == [(sums, [19])] * 2


def test_what_one_rank_cannot_save_is_raised_on_all(folder):
    for hook, partial, disagreement in results(folder, "refusals"):
        assert hook.startswith("UnsupportedTypeError: at ['hook']")
        assert partial.startswith("UnsupportedTypeError: at ['w']")
        assert disagreement.startswith("StructureError: at ['step']: the ranks disagree")


def test_a_full_disk_on_one_rank_is_seen_on_all(folder):
    for seen, steps in results(folder, "failures"):
        assert all("File too large" in error for error in seen.values())
        assert steps == [1, 5]
    names = sorted(path.name for path in (folder / "failing").glob("step-*"))
    assert names == ["step-00000001", "step-00000005"]


def test_numbered_steps_follow_the_rules_of_a_run(folder):
    assert results(folder, "numbered_steps") == [([2, 4], [2], [2, 3])] * 2
    assert_saved(folder / "steps" / "step-00000003", 30)
    assert results(folder, "a_signal_handler_saves") == [[1, 2]] * 2


def test_a_save_outlives_the_process_group_and_the_script(folder):
    assert_saved(folder / "last", 7)


def test_some_of_the_ranks_save_alone(tmp_path):
    process = ranks.launch(WORKER, 3, tmp_path / "run", tmp_path, "subgroup")
    assert process.returncode == 0, process.stderr
    assert pt.load(tmp_path / "subgroup") == {"own": {0: 1, 1: 2}}


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_one_process_with_no_group(tmp_path):
    model, checkpoints = torch.nn.Linear(2, 2), distributed.Checkpoints(tmp_path)
    checkpoints.save_async(1, {"model": model})
    checkpoints.load({"model": (other := torch.nn.Linear(2, 2))})
    assert torch.equal(other.weight, model.weight)
