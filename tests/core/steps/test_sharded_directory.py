import os
import shutil
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pytree_plugins as pt
from pytree_plugins._storage.sources import DiskSource
from support import assert_same, command, run_python

GRID = np.arange(7 * 5 * 3, dtype="i4").reshape(7, 5, 3)


def write(directory, whole=GRID, rows=(0, 3, 7), columns=(0, 1, 5), commit=True):
    """Write one file for each box of a grid, every other one in Fortran order."""
    store, shards = pt.ShardedDirectory(directory), []
    for top, bottom in pairwise(rows):
        for left, right in pairwise(columns):
            box = np.array(whole[top:bottom, left:right], order="CF"[len(shards) % 2])
            name = store.write_shards(len(shards), {"w": box})
            shards.append(pt.Shard(name, "w", (top, left, 0)[: whole.ndim], box.shape))
    array = pt.ShardedArray(whole.dtype.name, whole.shape, tuple(shards), "numpy")
    if commit:
        store.commit({"model": {"w": array}, 0: (1,)}, metadata={"step": 1})
    return array


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    write(directory := tmp_path_factory.mktemp("grid"))
    return directory


def test_load_assembles_and_the_command_accepts_the_directory(grid, tmp_path):
    assert_same(pt.load(grid), {"model": {"w": GRID}, 0: (1,)})
    assert_same(pt.load(grid, select=("model", "w"), like=np.zeros_like(GRID)), GRID)
    assert "int32[7, 5, 3]" in command("show", grid).stdout
    assert "intact" in command("verify", grid).stdout
    command("convert", grid, tmp_path / "whole", "--to", "pytree")
    assert_same(pt.load(tmp_path / "whole"), pt.load(grid))
    assert command("diff", grid, tmp_path / "whole").stdout == ""
    command("convert", grid, tmp_path / "whole.npz")
    assert_same(np.load(tmp_path / "whole.npz")["model.w"], GRID)


@given(
    st.tuples(
        *(st.lists(st.integers(0, n), min_size=2, max_size=2).map(sorted) for n in GRID.shape)
    )
)
def test_any_box(grid, box):
    with pt.ShardedDirectory(grid) as store:
        array = store.read(
            store.index()["model"]["w"], [a for a, _ in box], [b - a for a, b in box]
        )
    assert bytes(array.contiguous()) == GRID[tuple(slice(*ends) for ends in box)].tobytes()


def test_a_box_reads_and_verifies_only_its_blocks(tmp_path, monkeypatch):
    whole = np.arange(4 * 1_500_000).reshape(4, -1)
    array, counts, read = write(tmp_path, whole, (0, 4), (0, 1_500_000)), [], DiskSource.read_some
    with open(tmp_path / array.shards[0].file, "r+b") as file:
        file.seek(6_000_000)
        file.write(b"damage")
    monkeypatch.setattr(DiskSource, "read_some", lambda *a: counts.append(n := read(*a)) or n)
    with pt.ShardedDirectory(tmp_path) as store:
        assert bytes(store.read(array, (0, 0), (4, 9)).span()) == whole[:, :9].tobytes()
        assert sum(counts) < 4 * (2 << 20) + 10_000
        with pytest.raises(pt.CorruptFileError, match=array.shards[0].file):
            store.read(array, (0, 750_000), (1, 1))
    for check in (pt.load, pt.verify):
        with pytest.raises(pt.CorruptFileError, match=r"\['model'\]\['w'\]"):
            check(tmp_path)


def test_only_a_commit_counts_and_it_clears_what_it_replaces(tmp_path):
    write(tmp_path, commit=False)
    with pytest.raises(pt.FormatError, match="no sharded save into it has finished"):
        pt.load(tmp_path)
    write(tmp_path, GRID + 1)
    (tmp_path / "notes.txt").touch()
    late = write(tmp_path, GRID + 2, commit=False)
    assert_same(pt.load(tmp_path)["model"]["w"], GRID + 1)
    write(tmp_path, GRID + 3)
    assert len(os.listdir(tmp_path)) == 6
    with pytest.raises(FileNotFoundError, match="nothing was committed"):
        pt.ShardedDirectory(tmp_path).commit(late)
    assert_same(pt.load(tmp_path)["model"]["w"], GRID + 3)


def test_a_swapped_or_missing_shard_file_is_noticed(tmp_path):
    one, two = (
        tmp_path / shard.file for shard in write(tmp_path, GRID[:6], (0, 3, 6), (0, 5)).shards
    )
    shutil.copy(one, two)
    for check in (pt.load, pt.verify):
        with pytest.raises(pt.CorruptFileError, match="not the file that the index means"):
            check(tmp_path)
    two.unlink()
    with pytest.raises(pt.CorruptFileError, match="is missing"):
        pt.load(tmp_path)


@pytest.mark.parametrize(
    "shards",
    [
        [("a", (0, 0), (2, 1))],
        [("a", (0, 0), (2, 1)), ("b", (0, 0), (1, 2))],
        [("a", (0, 0), (2, 2)), ("b", (1, 1), (1, 1))],
        [("a", (0, 0), (3, 2))],
        [("../a", (0, 0), (2, 2))],
    ],
)
def test_shards_must_tile_their_array_from_within_the_directory(shards):
    with pytest.raises(pt.StructureError):
        pt.ShardedArray("int8", (2, 2), tuple(pt.Shard(file, 0, *box) for file, *box in shards))


@given(arrays.basic_indices(GRID.shape))
def test_a_reader_slices_across_shards(tmp_path_factory, index):
    write(directory := tmp_path_factory.mktemp("shards"))
    with pt.Reader(directory, arrays="numpy") as file:
        assert file.keys("model") == ["w"]
        assert_same(file.array(("model", "w"))[index], np.asarray(GRID[index]))


def test_a_load_in_place_and_a_cast_of_shards(tmp_path):
    write(tmp_path)
    state = {"w": np.zeros(GRID.shape, "i8")}
    expected = {"w": GRID.astype("i8")}
    assert_same(pt.load(tmp_path, select="model", like=state, cast=True), expected)
    assert_same(pt.load_into(state, tmp_path, select="model", cast=True), expected)


def test_a_load_that_a_save_overtakes_gives_the_new_checkpoint(tmp_path):
    write(tmp_path)
    saves = [GRID + 1]

    def overtake(path):  # It is called once the index has been read.
        if saves:
            write(tmp_path, saves.pop())
        return path

    assert_same(pt.load(tmp_path, select="model", arrays="numpy", rename=overtake)["w"], GRID + 1)


def test_an_index_that_names_a_wrong_key_does_not_replace_a_checkpoint(tmp_path):
    write(tmp_path)
    store = pt.ShardedDirectory(tmp_path)
    shard = pt.Shard(store.write_shards(0, {"w": GRID}), "typo", (0, 0, 0), GRID.shape)
    with pytest.raises(pt.CorruptFileError, match="typo"):
        store.commit(pt.ShardedArray("int32", GRID.shape, (shard,), "numpy"))
    assert_same(pt.load(tmp_path)["model"]["w"], GRID)


def test_an_index_does_not_pass_for_its_checkpoint(grid, tmp_path):
    pt.verify(index := grid / "index.pytree")
    with pytest.raises(pt.FormatError, match="give its directory"):
        pt.convert(index, tmp_path / "copy.pytree")
    assert command("diff", index, index).stdout == ""
    with index.open("rb") as file, pytest.raises(pt.StructureError, match="verify its directory"):
        pt.verify(file)
    next(grid.glob("shard-*")).unlink()
    for name in (index, shutil.copy(index, grid / "renamed")):
        with pytest.raises(pt.CorruptFileError, match="is missing"):
            pt.verify(name)


@pytest.mark.posix
def test_more_shard_files_than_descriptors(tmp_path):
    write(tmp_path, np.zeros((60, 1)), rows=range(61), columns=(0, 1))
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        pt.verify(sys.argv[1])
        try:
            pt.load(sys.argv[1])
        except OSError as error:
            print(error)
    """
    assert "ulimit -n" in run_python(code, tmp_path).stdout
