"""Directories that `torch.distributed.checkpoint` wrote."""

import pickle
from pathlib import Path

import fsspec
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

import pytree_plugins as pt
import ranks
from corpus import Point
from support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

STATE = {
    "w": torch.arange(6).reshape(2, 3).bfloat16().T,
    "nested": {"list": [torch.tensor(2.0), torch.ones(0, 2)], "betas": (0.9, 0.99), "a.b": None},
}


@pytest.fixture
def folder(tmp_path):
    dcp.save(STATE, checkpoint_id=tmp_path / "dcp")
    return tmp_path / "dcp"


def by_dcp_itself(folder):
    dcp_to_torch_save(folder, folder.with_name("theirs.pt"))
    return torch.load(folder.with_name("theirs.pt"))


def test_the_tree_is_that_of_dcps_own_loader(folder, path):
    with pt.open_tree(folder, arrays="numpy") as tree:
        assert tree["w"][1].tolist() == [1, 4]
    assert pt.convert(folder, path) == []
    assert pt.tree_diff(pt.load(path), by_dcp_itself(folder)) == []
    with pytest.raises(pt.FormatError, match=r"DCP.*pt\.open_tree"):
        pt.load(folder)


def test_fsdp2_on_two_ranks_with_an_optimizer(tmp_path, path):
    process = ranks.launch(Path(__file__).with_name("dcp_worker.py"), 2, tmp_path / "run", tmp_path)
    assert process.returncode == 0, process.stderr
    pt.convert(tmp_path / "dcp", path)
    ours, gathered = pt.load(path), torch.load(tmp_path / "gathered.pt")
    assert pt.tree_diff(ours, by_dcp_itself(tmp_path / "dcp")) == []
    for name in ("model", "optimizer"):  # DCP keeps no order of keys, and `tree_map` needs none.
        pt.tree_map(assert_same, ours[name], dict(gathered[name]))


def test_from_a_url(folder, path):
    fsspec.filesystem("memory").put(str(folder), url := f"memory://{folder}", recursive=True)
    pt.convert(url, path)
    assert pt.tree_diff(pt.load(path), by_dcp_itself(folder)) == []


def test_no_pickle_in_it_is_run(folder, path):
    dcp.save({"point": Point(1, 2)}, checkpoint_id=(other := folder.with_name("other")))
    (folder / ".metadata").write_bytes(pickle.dumps(Point(1, 2)))
    for source in (folder, other):
        with pytest.raises(pt.FormatError, match=r"would run corpus\.Point"):
            pt.convert(source, path)
    pt.convert(other, path, run_pickle=True)
    assert pt.load(path) == {"point": Point(1, 2)}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / ".metadata").unlink(), "unfinished DCP"),
        (lambda folder: (folder / "__0_0.distcp").unlink(), "lacks '__0_0.distcp'"),
        (lambda folder: (folder / "__0_0.distcp").write_bytes(b"x" * 99), "not a readable dcp"),
    ],
)
def test_an_unfinished_directory(folder, path, spoil, message):
    spoil(folder)
    with pytest.raises(pt.FormatError, match=message):
        pt.convert(folder, path)
    assert not path.exists()


def test_a_save_over_an_open_directory_is_noticed(folder):
    with pt.open_tree(folder) as tree:
        dcp.save(STATE | {"w": -STATE["w"]}, checkpoint_id=folder)
        with pytest.raises(FileNotFoundError, match="was replaced"):
            tree["w"][...]
