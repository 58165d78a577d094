"""Sharded checkpoints between real processes, under torchrun with gloo on loopback."""

import functools
import re
import shutil
from pathlib import Path

import pytest
import torch

import pytree_plugins as pt
import ranks
from pytree_plugins_torch import distributed
from support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

GRID = {
    "uneven": torch.arange(35.0).reshape(7, 5),
    "one row": torch.arange(3).reshape(1, 3).bfloat16(),  # Some ranks get no part of it.
    "replicated": torch.arange(6).reshape(2, 3),
    "plain": torch.tensor([1.5, 2.5]),
    7: (1, [2.5]),
}

# A launch costs seconds, so each runs several scenarios. All the others follow "first".
LAUNCHES = {
    "first": (
        2,
        "train save_grid own_values bad_saves save_async save_large numbered_steps random_states",
    ),
    "one": (1, "train load_grid"),
    "two": (2, "train load_grid die_in_a_save"),
    "three": (3, "train load_grid random_states_of_others"),
    "four": (4, "train load_grid load_large"),
}


def torchrun(folder, name, launch=None):
    count, scenarios = launch or LAUNCHES[name]
    worker = Path(__file__).with_name("torch_ranks_worker.py")
    process = ranks.launch(worker, count, folder / name, folder, name, *scenarios.split())
    assert (process.returncode != 0) == ("die_in_a_save" in scenarios), process.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    pt.save(GRID, folder / "grid.pytree")
    torchrun(folder, "first")
    (last,) = (folder / "large").glob("shard-00001-*")
    data = bytearray(last.read_bytes())
    data[-1000] ^= 1  # In the last of the tensor's eight blocks.
    last.write_bytes(data)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    launch = functools.cache(functools.partial(torchrun, folder))

    def results(name, scenario):
        if name != "first":
            launch(name)
        ranks = range(LAUNCHES[name][0])
        return [pt.load(folder / f"{name}-{scenario}-{rank}.pytree") for rank in ranks]

    return results


def test_fsdp_resumes_with_the_same_losses(results):
    assert results("two", "train") == results("first", "train")


@pytest.mark.parametrize("launch", ["one", "three", "four"])
def test_fsdp_resumes_with_the_same_state_on_other_ranks(results, launch):
    assert {digest for digest, _ in results(launch, "train")} == {results("first", "train")[0][0]}


@pytest.mark.parametrize("launch", ["one", "two", "three", "four"])
def test_uneven_shards_load_along_another_dimension(results, launch):
    for loaded in results(launch, "load_grid"):
        assert_same(loaded, GRID)


def test_one_process_assembles_whole_tensors(folder):
    assert_same(pt.load(folder / "grid"), GRID)
    assert_same(pt.load(folder / "grid", select="uneven", arrays="numpy"), GRID["uneven"].numpy())
    given = pt.tree_map(lambda value: value * 0, GRID)
    distributed.load(given, folder / "grid")
    assert_same(given, GRID)
    state = pt.load(folder / "fsdp")
    assert state["optimizer"]["state"]["0.weight"]["exp_avg"].shape == (37, 10)
    assert state["optimizer"]["param_groups"][0]["betas"] == (0.9, 0.999)


def test_every_file_is_ours_and_the_index_needs_no_torch(folder):
    files = sorted((folder / "fsdp").iterdir())
    assert [file.name[:11] for file in files] == ["index.pytre", "shard-00000", "shard-00001"]
    for source in (*files, folder / "fsdp"):
        pt.verify(source)
    state = pt.load(folder / "fsdp", arrays="numpy", registry=pt.Registry(exclude=["torch"]))
    assert state["model"]["2.weight"].shape == (1, 37)


def test_values_that_only_some_ranks_have(folder, results):
    stored = pt.load(folder / "own")
    assert_same(stored["buffer"], {0: torch.tensor(70), 1: torch.tensor(80)})
    both = {0: (10, torch.tensor([10, 10])), 1: (20, torch.tensor([20, 20]))}
    assert_same(stored["loader"], both)
    assert {"layer0", "layer1"} < set(stored["model"]._metadata)
    for rank, (given, failure) in enumerate(results("first", "own_values")):
        assert_same(given["loader"], {rank: both[rank]})
        assert given["buffer"] == 10 * (rank + 7)
        assert failure.startswith("StructureError") and "stored ['loader'][1]." in failure


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("values", "StructureError: at ['at'][0]['step']: the ranks disagree here (0 against 1)"),
        ("shapes", "at ['w']: the ranks disagree here (float32[1] against float32[2])"),
        ("one rank", "UnsupportedTypeError: at ['hook']"),
        ("partial", "a Partial placement"),
        ("one file", "Save a DTensor with pytree_plugins_torch.distributed"),
    ],
)
def test_a_bad_save_fails_on_every_rank(folder, results, case, message):
    for failures in results("first", "bad_saves"):
        assert message in failures[case]
    assert not (folder / "bad").exists()


def test_async_save_writes_its_snapshot(folder):
    assert_same(pt.load(folder / "async"), {"w": torch.arange(5.0), "seen": {1: [2]}})


def test_a_rank_verifies_only_the_blocks_that_it_needs(folder, results):
    outcomes = results("four", "load_large")
    failed = outcomes[0][0]
    assert list(failed) == [3]  # Rank 2 reads the same shard of the same file.
    assert failed[3].startswith("at ['w']") and "is damaged" in failed[3]
    assert [last for _, last in outcomes] == [(1 << 20) - 1, (2 << 20) - 1, (3 << 20) - 1, 0]
    with pytest.raises(pt.CorruptFileError, match=r"\['w'\]"):
        pt.verify(folder / "large")


def test_a_killed_rank_leaves_the_previous_checkpoint(folder, results, tmp_path):
    results("two", "train")
    directory = shutil.copytree(folder / "killed", tmp_path / "killed")
    assert len(list(directory.glob("shard-*"))) == 3
    pt.verify(directory)
    assert_same(pt.load(directory), {"w": torch.ones(4), "step": 1})
    (directory / "index.pytree").unlink()  # As if the very first save had been cut short.
    with pytest.raises((pt.PytreeError, OSError), match="index"):
        distributed.load({"w": torch.ones(4), "step": 0}, directory)
    distributed.save({"w": torch.ones(1)}, directory)
    assert len(list(directory.glob("shard-*"))) == 1


def test_numbered_steps_are_agreed_by_all_ranks(folder):
    for rank in range(2):
        *steps, state = pt.load(folder / f"first-numbered_steps-{rank}.pytree")
        assert (steps, state["w"].tolist()) == ([[2, 3, 6, 7], 2, 6], [6] * 4)
    assert pt.Checkpoints(folder / "steps").load(3)["w"].tolist() == [3] * 4


def test_each_rank_gets_its_own_random_state_back(results, folder):
    assert results("first", "random_states") == [(0, []), (1, [])]
    assert sum(file.stat().st_size for file in (folder / "rng").iterdir()) < 2.1 * 2**20
    whole = pt.load(folder / "rng")
    assert list(whole["rng"]) == [0, 1] and not torch.equal(*whole["rng"].values())
    assert whole["in"] is whole["out"]


def test_on_another_number_of_ranks_no_copy_stands_for_another(results):
    refusals, kept, (warned, *_) = zip(*results("three", "random_states_of_others"), strict=True)
    assert all(re.match(r"StructureError(?s:.*)\['rng'\] differed.*2.*3", r) for r in refusals)
    assert kept == ((0, 1.0), (1, 1.0), (2, 1.0))
    assert "['rng'] differed" in warned[0]
