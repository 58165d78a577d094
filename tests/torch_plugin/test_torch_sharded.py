"""Sharded checkpoints, as far as one process without a process group can show them."""

import collections
import dataclasses

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

import pytree_plugins as pt
from ordinary import Plain
from pytree_plugins_torch import distributed
from support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is", "ignore:TypedStorage")

Moments = collections.namedtuple("Moments", "mean count")


def state(fill):
    return {
        4: torch.full((2, 3), fill),
        "4": {("enc", 0): [torch.full((2,), fill).bfloat16(), int(fill)], None: (fill, {fill})},
        "a": {"b": torch.tensor(fill)},
        "a.b": Moments(torch.full((3, 2), fill).T, int(fill)),
        "empty": torch.zeros(0, 2),
        "sparse": (torch.eye(2) * fill).to_sparse(),
        "history": [fill] * int(fill),
    }


def test_keys_and_containers_are_exact(tmp_path):
    distributed.save(state(3.0), tmp_path / "new" / "folder", metadata={"step": 3})
    assert_same(pt.load(tmp_path / "new" / "folder"), state(3.0))
    assert pt.inspect(tmp_path / "new" / "folder").metadata == {"step": 3}
    given = state(1.0)
    held = [given[4], given["4"][("enc", 0)], given["a.b"].mean, given["sparse"]]
    distributed.load(given, tmp_path / "new" / "folder")
    assert_same(given, state(3.0))
    now = [given[4], given["4"][("enc", 0)], given["a.b"].mean, given["sparse"]]
    assert list(map(id, held)) == list(map(id, now))


def test_a_trusted_object_is_replaced_whole(tmp_path):
    distributed.save({"w": torch.ones(2), "o": Plain(x=torch.ones(1))}, tmp_path, trust=Plain)
    given = {"w": torch.zeros(2), "o": Plain(x=torch.zeros(1))}
    with pytest.raises(pt.UnknownTypeError, match=r"ordinary\.Plain"):
        distributed.load(given, tmp_path)
    distributed.load(given, tmp_path, trust=Plain)
    assert (given["w"].tolist(), given["o"].x.tolist()) == ([1, 1], [1])


def test_compressed(tmp_path):
    distributed.save({"w": torch.ones(100_000)}, tmp_path, compress=True)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2000
    distributed.load(given := {"w": torch.zeros(100_000)}, tmp_path)
    assert given["w"].sum() == 100_000


def test_a_url(tmp_path):
    url = f"memory://{tmp_path.name}"
    distributed.save(state(2.0), url)
    distributed.load(given := state(1.0), url)
    assert_same(given, state(2.0))


def test_none_receives_a_whole_dict(tmp_path):
    distributed.save({"seen": {1: "a", (2,): "b"}}, tmp_path)
    with pytest.raises(pt.StructureError, match=r"\['seen'\]\[1\]"):
        distributed.load({"seen": {}}, tmp_path)
    distributed.load(given := {"seen": None}, tmp_path)
    assert_same(given, {"seen": {1: "a", (2,): "b"}})


def test_a_state_dict_as_the_root(tmp_path):
    saved, model = nn.BatchNorm1d(2), nn.BatchNorm1d(2)
    saved(torch.randn(4, 2))
    distributed.save(saved.state_dict(), tmp_path)
    assert_same(pt.load(tmp_path), saved.state_dict())
    distributed.load(model.state_dict(keep_vars=True), tmp_path)
    assert_same(model.state_dict(), saved.state_dict())


def test_stateful_objects(tmp_path):
    def parts():
        model = nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        return {"model": model, "optimizer": optimizer, "scheduler": scheduler}

    saved, given = parts(), parts()
    saved["optimizer"].step()
    saved["scheduler"].step()
    distributed.save(saved, tmp_path)
    distributed.load(given, tmp_path)
    for name, part in saved.items():
        assert_same(given[name].state_dict(), part.state_dict())


def test_a_local_class_is_found_in_the_state(tmp_path):
    @dataclasses.dataclass
    class Progress:
        step: int

    with pytest.warns(UserWarning, match="Progress"):
        distributed.save({"at": Progress(5)}, tmp_path)
    distributed.load(given := {"at": Progress(0)}, tmp_path)
    assert given == {"at": Progress(5)}


def test_tied_weights_are_stored_once(tmp_path):
    weight = torch.randn(100_000)
    distributed.save({"emb": weight.detach(), "head": weight.detach()}, tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.1 * weight.nbytes
    loaded = pt.load(tmp_path)
    assert loaded["emb"].is_set_to(loaded["head"])


def test_a_fresh_optimizer_is_not_silently_left_fresh(tmp_path):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    distributed.save({"optimizer": optimizer, "step": 1}, tmp_path)
    given = {"optimizer": torch.optim.AdamW(model.parameters()), "step": 0, "new": 9}
    problems = r"(?s)lacks \['new'\].*\['optimizer'\]\['state'\]\[0\].*get_state_dict"
    with pytest.raises(pt.StructureError, match=problems):
        distributed.load(given, tmp_path)
    assert given["step"] == 0
    with pytest.warns(UserWarning, match=r"\['new'\].*\['state'\]\[1\]"):
        distributed.load(given, tmp_path, strict=False)
    assert (given["step"], given["new"]) == (1, 9)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (torch.zeros(3), r"float32\[2\], the state float32\[3\]"),
        (torch.zeros(2).half(), r"float32\[2\], the state float16\[2\]"),
        (None, r"float32\[2\], the state None"),
        (torch.zeros(2, device="meta"), "to_empty"),
    ],
)
def test_a_mismatch_changes_nothing(tmp_path, value, message):
    distributed.save({"a": torch.ones(2), "b": torch.ones(2)}, tmp_path)
    given = {"a": torch.zeros(2), "b": value}
    with pytest.raises(pt.StructureError, match=rf"\['b'\].*{message}"):
        distributed.load(given, tmp_path, strict=False)
    assert not given["a"].any()


@pytest.mark.parametrize("value", [print, torch.ones(2, device="meta"), nn.Linear(1, 1)])
def test_a_failed_save_writes_nothing(tmp_path, value):
    distributed.save({"w": torch.ones(2)}, tmp_path)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['bad'\]\[0\]"):
        distributed.save({"w": torch.zeros(2), "bad": [value]}, tmp_path)
    assert sorted(tmp_path.iterdir()) == before
    assert_same(pt.load(tmp_path), {"w": torch.ones(2)})


def test_a_damaged_index_raises_its_own_error(tmp_path):
    distributed.save({"w": torch.ones(2)}, tmp_path)
    index = tmp_path / "index.pytree"
    index.write_bytes(index.read_bytes().replace(b"float32", b"float64"))
    with pytest.raises(pt.CorruptFileError):
        distributed.load({"w": torch.ones(2)}, tmp_path)


def test_the_parts_work_with_dcps_own_functions(tmp_path):
    writer, reader = distributed.PytreeWriter(), distributed.PytreeReader()
    planner = distributed.PytreeSavePlanner()
    dcp.save(
        {"s": state(2.0), "n": 2}, checkpoint_id=tmp_path, storage_writer=writer, planner=planner
    )
    given, planner = {"s": state(1.0), "n": 1}, distributed.PytreeLoadPlanner()
    dcp.load(given, checkpoint_id=tmp_path, storage_reader=reader, planner=planner)
    assert_same(given, {"s": state(2.0), "n": 2})


def test_dcps_own_planners_are_refused(tmp_path):
    writer, given = distributed.PytreeWriter(tmp_path), {"w": torch.ones(2)}
    with pytest.raises(dcp.CheckpointException, match="needs planner=PytreeSavePlanner"):
        dcp.save(given, storage_writer=writer)
    planner = distributed.PytreeSavePlanner()
    with pytest.raises(ValueError, match="use_collectives"):
        dcp.save(given, storage_writer=writer, planner=planner, use_collectives=False)
    distributed.save(given, tmp_path)
    with pytest.raises(dcp.CheckpointException, match="needs planner=PytreeLoadPlanner"):
        dcp.load(given, storage_reader=distributed.PytreeReader(tmp_path))


def test_a_tensors_class_flags_and_attributes_are_kept(tmp_path):
    tagged = torch.ones(2)
    tagged.scale = 0.5
    state = {
        "tagged": tagged,
        "leaf": torch.ones(2, requires_grad=True),
        "frozen": torch.nn.Parameter(torch.ones(2), requires_grad=False),
        "trained": torch.nn.Parameter(torch.ones(2)),
    }
    distributed.save(state, tmp_path)
    assert_same(pt.load(tmp_path), state)
    distributed.load(given := {name: torch.zeros(2) for name in state}, tmp_path)
    assert all(tensor.sum() == 2 for tensor in given.values())
