"""Milestones, sharded steps and tables of shards, as far as one process can show them."""

import contextlib
import gc
import io
import itertools
from concurrent.futures import Future

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forge
import pytree_plugins as pt
from support import assert_same, command, flipped, run_python


def write(directory, value, metadata=None, **options):
    store = pt.ShardedDirectory(directory, **options)
    rows = {n: np.full((1, 2), value + n) for n in range(20)}
    file = store.write_shards(0, rows)
    shards = tuple(pt.Shard(file, n, (n, 0), (1, 2)) for n in rows)
    store.commit({"w": pt.ShardedArray("int64", (20, 2), shards, "numpy")}, metadata=metadata)


class Alone(pt.ShardedCheckpoints):
    def on_leader(self, function):
        return function()

    def save(self, step, **options):
        self.save_with(lambda path, tidy, **o: (write(path, step, **o), tidy()), step, **options)


def test_milestones_are_kept(tmp_path):
    checkpoints = pt.Checkpoints(tmp_path, keep=2, keep_every=4)
    for step in range(1, 12):
        checkpoints.save(step, step)
    assert checkpoints.steps() == [4, 8, 10, 11]
    with pytest.raises(ValueError, match="keep_every"):
        pt.Checkpoints(tmp_path, keep_every=0)


@pytest.mark.parametrize("is_local", [True, False])
def test_sharded_steps_have_the_same_retention(tmp_path, is_local):
    directory = tmp_path if is_local else f"memory://{tmp_path.name}"
    steps = Alone(directory, keep=2, best="loss")
    for step in range(1, 6):
        steps.save(step, metadata={"loss": abs(step - 2)})
    plain = pt.Checkpoints(directory)
    assert (steps.steps(), steps.best_step()) == (plain.steps(), 2) == ([2, 4, 5], 2)
    assert plain.load()["w"][0, 0] == steps.load_with(pt.load, None)["w"][0, 0] == 5
    assert pt.inspect(plain.path(4)).metadata == {"loss": 2}


def test_unfinished_and_broken_steps_and_other_files(tmp_path):
    steps = Alone(tmp_path, keep=2)
    steps.save(1)
    (tmp_path / "step-00000001/notes.txt").write_text("mine")
    steps.save(2)
    pt.ShardedDirectory(steps.path(3)).write_shards(0, {0: np.ones(1)})  # Its run was killed.
    assert steps.steps() == [1, 2]
    next((tmp_path / "step-00000002").glob("shard-*")).unlink()
    with pytest.warns(UserWarning, match="step 2 is damaged"):
        assert pt.Checkpoints(tmp_path).load()["w"][0, 0] == 1
    steps.save(4)
    assert steps.steps() == [1, 2, 4]
    steps.save(5)
    assert sorted(p.name[-1] for p in tmp_path.glob("step-*")) == ["1", "4", "5"]
    assert [p.name for p in (tmp_path / "step-00000001").iterdir()] == ["notes.txt"]


def test_a_step_saved_again_in_the_other_form(tmp_path):
    plain = pt.Checkpoints(tmp_path)
    Alone(tmp_path).save(1)
    plain.load()
    plain.save(1, "plain")
    assert plain.load() == "plain"
    (sharded := Alone(tmp_path)).load_with(pt.load, 1)
    sharded.save(1)
    assert (plain.load()["w"][0, 0], len(list(tmp_path.glob("step-*")))) == (1, 1)


def test_a_table_gives_the_same_shards(tmp_path):
    write(tmp_path, 0)
    assert forge.marker((tmp_path / "index.pytree").read_bytes())[2] == ["shard_tables"]
    with pt.ShardedDirectory(tmp_path) as store:
        array = store.index()["w"]
        assert bytes(store.read(array, (7, 1), (2, 1)).span()) == np.array([7, 8]).tobytes()
    assert array.shards[3] == pt.Shard(array.shards[0].file, 3, (3, 0), (1, 2))
    assert (
        pt.loads(pt.dumps(array))
        == array
        == pt.ShardedArray("int64", (20, 2), array.shards, "numpy")
    )
    assert_same(pt.load(tmp_path)["w"][:, 0], np.arange(20))
    pt.verify(tmp_path)


BOXES = st.tuples(*[st.integers(0, 2)] * 4)


@given(
    st.lists(BOXES, max_size=4) | st.permutations([(r, c, 1, 1) for r in (0, 1) for c in (0, 1)])
)
def test_only_exact_tilings_are_accepted(boxes):
    cells = [(r + i, c + j) for r, c, h, w in boxes for i in range(h) for j in range(w)]
    fits = all(r + h <= 2 and c + w <= 2 for r, c, h, w in boxes)
    shards = tuple(pt.Shard("f", n, box[:2], box[2:]) for n, box in enumerate(boxes))
    if fits and sorted(cells) == list(itertools.product(range(2), repeat=2)):
        pt.ShardedArray("int8", (2, 2), shards)
    else:
        with pytest.raises(pt.StructureError):
            pt.ShardedArray("int8", (2, 2), shards)


def table_file(arrays=1, count=2, **changes):
    fields = {"files": [0] * count, "keys": list(range(count))}
    fields |= {"axes": [[list(range(count)), [1] * count]], "names": ["f"]} | changes
    entry = [16, None, "int8", [count], None, fields["files"], fields["keys"], fields["axes"]]
    return forge.forged(
        [*[entry] * arrays, [2, [[n] for n in range(arrays)]]], shard_files=fields["names"]
    )


@pytest.mark.parametrize(
    "change",
    [
        {"names": ["../f"]},
        {"files": [0, 1]},
        {"files": [0, -1]},
        {"keys": [0]},
        {"keys": [0, [1]]},
        {"axes": []},
        {"axes": [None]},
        {"axes": [[[0, 0], [1, 1]]]},
        {"axes": [[[0, 1], [1, 2]]]},
        {"axes": [[[0, 1.0], [1, 1]]]},
    ],
)
def test_an_invalid_table(change):
    assert len(pt.loads(table_file())[0].shards) == 2
    with pytest.raises(pt.CorruptFileError):
        pt.inspect(io.BytesIO(table_file(**change)))


@pytest.mark.slow
def test_a_million_shards_are_read_without_an_object_for_each():
    def live_shards():
        return sum(type(each) is pt.Shard for each in gc.get_objects())

    before = live_shards()
    arrays = pt.loads(table_file(1000, 1000))
    assert live_shards() <= before
    shards = list(arrays[-1].shards)
    assert live_shards() >= 1000 and shards[-1] == pt.Shard("f", 999, (999,), (1,))


def test_steps_stay_together_when_the_working_directory_changes(tmp_path):
    with contextlib.chdir(tmp_path):
        steps = Alone("run", keep=1)
        steps.save(1)
    with contextlib.chdir(tmp_path / "run"):
        steps.save(2)
        assert steps.steps() == [2] and steps.load_with(pt.load, None)["w"][0, 0] == 2


def test_a_universal_paths_options_reach_the_plugin(tmp_path):
    upath = pytest.importorskip("upath")
    steps = Alone(upath.UPath(f"memory://{tmp_path.name}", use_listings_cache=False))
    options = steps.save_with(lambda path, tidy, **options: options, 1)
    assert options["storage_options"] == {"use_listings_cache": False}


@pytest.mark.parametrize("is_local", [True, False])
def test_sharded_steps_roll_back(tmp_path, is_local):
    directory = str(tmp_path) if is_local else f"memory://{tmp_path.name}"
    first = Alone(directory)
    for step in (1, 3, 5):
        first.save(step)
    steps = Alone(directory)
    with pytest.raises(pt.StepExistsError):
        steps.save(2)
    steps.load_with(pt.load, 1)
    steps.save(2)
    assert steps.steps() == [1, 2]
    steps.rewind(1)
    assert steps.steps() == [1]
    for folder, expected in [("set-aside-001", [3, 5]), ("set-aside-002", [2])]:
        aside = pt.Checkpoints(f"{directory}/{folder}")
        assert [aside.load(step)["w"][0, 0] for step in aside.steps()] == expected


def test_each_ranks_copy_is_kept_and_verified(tmp_path):
    store = pt.ShardedDirectory(tmp_path)
    files = [store.write_shards(rank, {0: np.full(1000, rank)}) for rank in (0, 1)]
    copies = tuple(pt.Shard(file, 0, (0,), (1000,)) for file in files)
    store.commit([pt.ShardedArray("int64", (1000,), copies[:1], "numpy", rank_copies=copies)])
    assert "rank_copies" in forge.marker((tmp_path / "index.pytree").read_bytes())[2]
    with store:
        assert bytes(store.read(store.index()[0].of_rank(1), (0,), (1,)).span())[0] == 1
    by_rank = [{rank: np.full(1000, rank) for rank in (0, 1)}]
    pt.convert(tmp_path, tmp_path / "whole.pytree")
    assert_same([pt.load(tmp_path), pt.load(tmp_path / "whole.pytree")], [by_rank, by_rank])
    with pt.Reader(tmp_path) as file:
        assert (file.keys(0), file.array((0, 1))[5]) == ([0, 1], 1)
    pt.save([by_rank[0][0]], tmp_path / "first.pytree")
    command("diff", tmp_path, tmp_path / "first.pytree", status=1)
    pt.verify(tmp_path)
    (tmp_path / files[1]).write_bytes(flipped((tmp_path / files[1]).read_bytes(), 4000))
    with pytest.raises(pt.CorruptFileError, match=files[1]):
        pt.verify(tmp_path)


@pytest.mark.parametrize("copy", [["../f", 0], ["f", [0]], ["f"], 1])
def test_an_invalid_copy(copy):
    def file(copy):
        return forge.forged(
            [[16, None, "int8", [2], None, [0], [0], [None], [copy]]], shard_files=["f"]
        )

    assert len(pt.loads(file(["f", 0])).rank_copies) == 1
    with pytest.raises(pt.CorruptFileError):
        pt.loads(file(copy))


def test_sharded_steps_are_never_incremental(tmp_path):
    with pytest.raises(ValueError, match="sharded steps cannot be incremental"):
        Alone(tmp_path, incremental=True)
    Alone(tmp_path, incremental=False).save(1)


@pytest.mark.parametrize("in_the_background", [False, True])
def test_a_failed_sharded_save_leaves_no_file(tmp_path, in_the_background):
    def save(directory, tidy, **options):
        pt.ShardedDirectory(directory).write_shards(0, {0: np.ones(1)})
        return future if in_the_background else 1 / 0

    future = Future()
    with contextlib.suppress(ZeroDivisionError):
        Alone(tmp_path).save_with(save, 1)
    assert bool(list(tmp_path.iterdir())) == in_the_background
    future.set_exception(OSError())
    assert not list(tmp_path.iterdir())


def test_a_coordinator_may_commit_in_another_process(tmp_path):
    def save(directory, tidy, **options):
        run_python("pt.ShardedDirectory(sys.argv[1]).commit('theirs')", directory)
        tidy()

    steps = Alone(tmp_path, keep=1)
    steps.save(1)
    steps.save_with(save, 2)
    assert (steps.steps(), steps.load_with(pt.load, None)) == ([2], "theirs")
