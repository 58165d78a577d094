"""`patched`, under direct calls of `torch.save` and `torch.load`."""

import io
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from textwrap import TextWrapper

import pytest
import torch
from torch import load as early_load
from torch import save as early_save

import pytree_plugins as pt
from pytree_plugins_torch import TYPES, patched
from support import Stream, assert_same, flipped

STATE = {"w": torch.arange(6.0).reshape(2, 3), "step": (1, {2})}
WRAPPER = "textwrap.TextWrapper"


def saved(value, **arguments):
    torch.save(value, file := io.BytesIO(), **arguments)
    return file.getvalue()


def loaded(data, *arguments, **keywords):
    with patched():
        return torch.load(io.BytesIO(data), *arguments, **keywords)


def is_undone():
    modules = torch, torch.serialization
    return all(module.save is early_save and module.load is early_load for module in modules)


def as_if_on(device, tree):
    """Return the file that a machine with that device would have written."""
    plain = TYPES[0]

    def to_array(tensor):
        array = plain.to_array(tensor)
        array.device = device
        return array

    registry = pt.Registry(exclude=["torch"])
    registry.register(replace(plain, to_array=to_array))
    return pt.dumps(tree, registry=registry)


def test_paths_and_file_objects(path):
    with patched():
        for target in (path, str(path), f"memory:/{path}"):
            torch.save(STATE, target)
            assert_same(pt.load(target), STATE)
            assert_same(torch.load(target), STATE)
        with open(path, "wb") as file:
            file.write(b"header")
            torch.serialization.save(obj=STATE, f=file)
        with open(path, "rb") as file:
            file.seek(6)
            assert_same(torch.serialization.load(f=file), STATE)
        assert_same(torch.load(Stream(pt.dumps(STATE))), STATE)
        with pytest.raises(FileNotFoundError):
            torch.load(path.with_name("absent"))


def test_the_arguments_for_pickle_change_nothing():
    with patched():
        data = saved(
            STATE,
            pickle_module=pickle,
            pickle_protocol=5,
            _use_new_zipfile_serialization=False,
            _disable_byteorder_record=True,
        )
        with pytest.raises(TypeError, match="protocl"):
            saved(STATE, protocl=5)
    assert data == pt.dumps(STATE)
    assert_same(loaded(data, None, pickle, weights_only=False, encoding="latin1"), STATE)
    with pytest.raises(pt.UnknownTypeError, match="trust="):
        loaded(pt.dumps(TextWrapper(), trust=WRAPPER), weights_only=False)


@pytest.mark.parametrize(
    ("option", "argument", "is_mapped"),
    [
        ({}, None, False),
        ({}, True, True),
        ({"mmap": True}, None, True),
        ({"mmap": True}, False, False),
    ],
)
def test_mmap(path, option, argument, is_mapped):
    with patched(**option), open("/proc/self/maps") as maps:
        torch.save(torch.ones(1 << 16), path)
        tensor = torch.load(path, "cpu", mmap=argument)
        assert (str(path) in maps.read()) == is_mapped and tensor.all()


def test_each_option_goes_to_the_calls_that_take_it(path):
    with patched(metadata={"run": 1}, omit=callable, unknown="keep", trust=iter([WRAPPER])):
        torch.save([lambda: 0, TextWrapper(9)], path)
        hook, wrapper = torch.load(path)
    assert (hook.kind, wrapper.width, pt.inspect(path).metadata) == ("omitted", 9, {"run": 1})
    with pytest.raises(TypeError, match="fsink"), patched(fsink=False):
        pass
    assert is_undone()


def test_a_refused_value_names_its_path_and_leaves_the_old_file(path):
    with patched():
        torch.save(STATE, path)
        with pytest.raises(pt.UnsupportedTypeError, match=r"\['bad'\]"):
            torch.save({"bad": TextWrapper()}, path)
        assert_same(torch.load(path), STATE)


@pytest.mark.parametrize("position", [0, 5, -1])
def test_damage_is_reported_as_damage(position):
    with pytest.raises(pt.CorruptFileError):
        loaded(flipped(pt.dumps(STATE), position))


@pytest.mark.parametrize(
    "map_location",
    [
        None,
        "cpu",
        "meta",
        torch.device("cpu"),
        torch.device("meta"),
        {"cpu": "meta"},
        {"cuda:0": "meta"},
        lambda storage, location: None,
        lambda storage, location: storage,
        lambda storage, location: storage.clone(),
        lambda storage, location: torch.UntypedStorage(storage.nbytes(), device="meta"),
    ],
)
def test_map_location_does_what_it_does_in_torch(map_location):
    base = torch.arange(12.0).reshape(3, 4)
    tree = [base, base.t()[1:], torch.nn.Parameter(torch.ones(2)), torch.ones(0, 2)]
    ours, theirs = (loaded(data, map_location) for data in (pt.dumps(tree), saved(tree)))
    for a, b in zip(ours, theirs, strict=True):
        facts = [(type(t), t.device, t.shape, t.storage_offset(), t.requires_grad) for t in (a, b)]
        assert facts[0] == facts[1] and (a.is_meta or torch.equal(a, b))
    assert ours[0].untyped_storage() is ours[1].untyped_storage()
    assert ours[1].stride() == (1, 4)


def test_map_location_sees_each_storage_once_with_its_saved_device():
    base, seen = torch.arange(4.0), []
    data = as_if_on("cuda:7", [base, base[1:], torch.ones(2)])

    def keep(storage, location):
        seen.append((storage.nbytes(), storage.device.type, location))
        return storage

    assert_same(loaded(data, keep), [base, base[1:], torch.ones(2)])
    assert sorted(seen) == [(8, "cpu", "cuda:7"), (16, "cpu", "cuda:7")]
    assert loaded(data, {"cuda:7": torch.device("meta")})[0].is_meta
    assert loaded(data, b"cpu")[0].is_cpu and loaded(data, "cpu:0")[0].is_cpu
    with pytest.warns(UserWarning, match="saved from cuda:7 are loaded on the CPU"):
        assert loaded(data, {"cuda:0": "meta"})[0].is_cpu


def test_map_location_reaches_every_tensor_and_nothing_else():
    jnp = pytest.importorskip("jax.numpy")
    holder = TextWrapper()
    holder.tensors = [torch.eye(2).to_sparse(), torch.nn.UninitializedParameter()]
    with patched(trust=WRAPPER):
        holder, array = torch.load(io.BytesIO(saved([holder, jnp.ones(2)])), {"cpu": "meta"})
    assert all(tensor.is_meta for tensor in holder.tensors) and array.tolist() == [1, 1]


@pytest.mark.parametrize(("count", "size"), [(300, 2), (3, 1 << 21)])
def test_map_location_reaches_tensors_that_are_read_in_bulk(count, size):
    # It is kept for the calling thread, so it would miss a tensor that a worker made.
    data = pt.dumps([torch.ones(size) for _ in range(count)])
    assert all(tensor.is_meta for tensor in loaded(data, {"cpu": "meta"}))


def test_map_location_wins_over_the_blocks_device_for_one_call(path):
    with patched(device="meta"):
        torch.save(STATE, path)
        assert torch.load(path, "cpu")["w"].is_cpu and torch.load(path)["w"].is_meta


@pytest.mark.parametrize(
    ("map_location", "error", "message"),
    [
        (3, TypeError, "a device, a dict or a function"),
        ("cuda:99", RuntimeError, r"\['w'\].*CUDA"),
        (lambda storage, location: "cpu", RuntimeError, "returned a str"),
    ],
)
def test_a_bad_map_location(map_location, error, message):
    with pytest.raises(error, match=message):
        loaded(pt.dumps(STATE), map_location)
    assert_same(pt.loads(pt.dumps(STATE)), STATE)


@pytest.mark.parametrize("is_zip", [True, False])
def test_torchs_own_files_load(path, is_zip):
    torch.save(STATE, path, _use_new_zipfile_serialization=is_zip)
    with patched():
        assert_same(torch.load(path, mmap=is_zip), STATE)
    assert_same(loaded(path.read_bytes(), pickle_module=pickle), STATE)


@pytest.mark.parametrize("asked", [{}, {"weights_only": False}, {"pickle_module": pickle}])
def test_torchs_own_files_run_no_code_whatever_is_asked(monkeypatch, asked):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    data = saved(TextWrapper(9))
    with patched(trust=WRAPPER):
        with pytest.raises(pickle.UnpicklingError, match=r"TextWrapper.*convert") as caught:
            torch.load(io.BytesIO(data), **asked)
        assert "weights_only" not in "".join(traceback.format_exception_only(caught.value))
        with torch.serialization.safe_globals([TextWrapper]):
            assert torch.load(io.BytesIO(data), **asked).width == 9


def test_pickling_a_tensor_still_works_across_the_blocks_edge():
    before = pickle.dumps(STATE)
    with patched():
        within = pickle.dumps(STATE)
        assert_same(pickle.loads(before), STATE)
    assert_same(pickle.loads(within), STATE)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_torchs_distributed_checkpoints_still_work(tmp_path):
    import torch.distributed.checkpoint as dcp

    state = {"w": torch.zeros(2, 3), "step": None}
    with patched():
        dcp.save(STATE, checkpoint_id=tmp_path)
        dcp.load(state, checkpoint_id=tmp_path)
    assert_same(state, STATE)


def test_blocks_nest_and_an_error_undoes_them():
    with pytest.raises(KeyError), patched(trust=WRAPPER):
        with pytest.raises(pt.UnsupportedTypeError), patched():
            saved(TextWrapper())
        assert saved(TextWrapper()) == pt.dumps(TextWrapper(), trust=WRAPPER)
        raise KeyError
    assert is_undone()


def test_names_bound_before_and_within_a_block(path):
    with patched():
        late_save, late_load = torch.save, torch.load
        early_save(STATE, path)
        assert path.read_bytes().startswith(b"PK")
    late_save(STATE, path)
    assert path.read_bytes().startswith(b"PK")
    assert_same(late_load(path), STATE)


def test_threads_share_a_block_but_prefer_their_own():
    def owner():
        return pt.inspect(io.BytesIO(saved(0))).metadata

    theirs = patched(metadata="worker")
    with ThreadPoolExecutor(1) as worker:
        with patched(metadata="main"):
            assert worker.submit(owner).result() == "main"
            worker.submit(theirs.__enter__).result()
            assert (owner(), worker.submit(owner).result()) == ("main", "worker")
        assert owner() == "worker"  # The older block has ended first.
        worker.submit(theirs.__exit__, None, None, None).result()
    assert is_undone()


def test_replicas_in_a_sharded_index_agree_whichever_gpu_they_are_on():
    from pytree_plugins_torch.distributed._outline import merge

    (tagged := torch.ones(2)).tag = 1  # Such a tensor stays in the index.
    merged = merge([as_if_on(f"cuda:{rank}", {"t": tagged}) for rank in range(2)], None)
    assert pt.dumps(merged) == pt.dumps({"t": tagged})


def test_a_save_without_data_is_refused(tmp_path):
    refusal = pytest.raises(pt.UnsupportedTypeError, match="skip_data")
    with patched(), torch.serialization.skip_data(), refusal:
        torch.save(STATE, tmp_path / "state.pt")
    assert not list(tmp_path.iterdir())
