"""`LazyArray`, and `Reader.load(lazy=True)`."""

import io
import sys
from pathlib import Path

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import TREES
from ordinary import Plain
from support import BLOCK, Counting, assert_same, flipped, run_python

GRID = np.arange(12, dtype="f4").reshape(3, 4)


def reader(tree, **options):
    return pt.Reader(io.BytesIO(pt.dumps(tree, **options)), trust=options.get("trust", ()))


@pytest.mark.parametrize("name", TREES)
def test_what_is_saved_unchanged_is_the_same_tree(name):
    with reader(TREES[name]) as file:
        assert_same(pt.loads(pt.dumps(file.load(lazy=True))), TREES[name])


@pytest.mark.parametrize("compress", [False, True])
def test_strides_and_ties_are_kept(compress):
    base = np.arange(3 * BLOCK, dtype="f4").reshape(-1, 1024)
    tree = {"all": base, "rows": base[5:900], "t": base.T, "again": base, "column": base[:, 3]}
    tree |= {"fortran": np.asfortranarray(GRID), "wide": np.broadcast_to(GRID[0], (5, 4))}
    with reader(tree, compress=compress) as file:
        lazy = file.load(lazy=True)
        assert lazy["all"] is lazy["again"] and type(lazy["t"]) is pt.LazyArray
        assert pt.dumps(lazy) == pt.dumps(tree)
        parts = pt.loads(pt.dumps({key: lazy[key] for key in ("rows", "column")}))
        assert_same(parts, {key: tree[key] for key in parts})
        assert np.shares_memory(*parts.values())
        alone = pt.dumps(lazy["column"])
        assert len(alone) < 2 * tree["column"].nbytes
        twice = pt.loads(pt.dumps([file.load("fortran", lazy=True) for _ in range(2)]))
        assert not np.shares_memory(*twice)


def test_nothing_is_read_until_it_is_indexed():
    source = Counting(pt.dumps({"a": np.arange(4 * BLOCK, dtype="i4"), "b": GRID}))
    with pt.Reader(source) as file:
        lazy = file.load(lazy=True)
        assert source.count < 2000
        assert (lazy["b"].shape, lazy["b"].dtype, lazy["b"].framework) == (
            (3, 4),
            "float32",
            "numpy",
        )
        assert lazy["a"][100:103].tolist() == [100, 101, 102]
        assert source.count < 1.1 * BLOCK
        assert_same(pt.loads(pt.dumps(file.array("b"))), GRID)


def test_arrays_inside_a_leaf_or_an_object_are_read_with_those_tied_to_them():
    values = np.arange(4.0)
    tree = {
        "masked": np.ma.array(values),
        "tied": values[1:],
        "object": Plain(x=GRID),
        "w": GRID + 1,
    }
    with reader(tree, trust=Plain) as file:
        lazy = file.load(lazy=True)
        assert [type(lazy[key]) for key in ("masked", "tied", "w")] == [
            np.ma.MaskedArray,
            np.ndarray,
            pt.LazyArray,
        ]
        assert pt.dumps(lazy, trust=Plain) == pt.dumps(tree, trust=Plain)


def test_averaging_over_the_file_that_is_being_read(path):
    pt.save({"w": GRID, "scale": np.array(2.0)}, path)
    with pt.Reader(path) as a, reader({"w": 3 * GRID, "scale": np.array(4.0)}) as b:
        trees = a.load(lazy=True), b.load(lazy=True)
        mean = pt.tree_map(lambda x, y: x.map(lambda p, q: (p + q) / 2, y), *trees)
        pt.save(mean, path, metadata="mean")
        assert_same(trees[0]["w"][...], GRID)
    assert_same(pt.load(path), {"w": 2 * GRID, "scale": np.array(3.0)})


def test_map_takes_a_shape_a_dtype_and_plain_arguments():
    records = np.array([(1, "a"), (2, "b")], [("n", ">i4"), ("s", "U1")])
    with reader([GRID, records]) as file:
        grid, table = file.load(lazy=True)
        sums = grid.map(lambda x, axis: x.sum(axis).astype("i8"), 0, shape=[4], dtype=np.int64)
        result = pt.loads(
            pt.dumps([sums, grid.map(np.transpose, shape=(4, 3)), table.map(np.flip)])
        )
        assert sums[1:3].tolist() == [15, 18]
    assert_same(result, [GRID.sum(0).astype("i8"), GRID.T, records[::-1]])


def test_each_is_made_once_and_only_when_it_is_written():
    calls = []
    lazy = pt.LazyArray((3, 4), "float32", lambda: calls.append(1) or GRID)
    assert (pt.check([lazy]), calls) == ([], [])
    first, second = pt.loads(pt.dumps([lazy, lazy]))
    assert (first is second, calls) == (True, [1])


def test_a_cast_by_a_template_keeps_ties():
    with reader({"a": GRID, "b": GRID.view(), "n": np.arange(2)}) as file:
        half = pt.ArraySpec((3, 4), "float16")
        like = {"a": half, "b": half, "n": file.array("n")}
        lazy = file.load(lazy=True, like=like, cast=True)
        assert_same(lazy["a"][1], GRID[1].astype("f2"))
        result = pt.loads(pt.dumps(lazy))
    assert_same(result, {"a": GRID.astype("f2"), "b": GRID.astype("f2"), "n": np.arange(2)})
    assert np.shares_memory(result["a"], result["b"])


def test_a_sharded_directory_becomes_one_file():
    directory = Path(__file__).parents[2] / "released/sharded-1"
    with pt.Reader(directory) as file:
        assert_same(pt.loads(pt.dumps(file.load(lazy=True))), pt.load(directory))


def test_lazy_arrays_are_compared_by_their_elements():
    with reader([GRID, GRID]) as a, reader([GRID + 0, GRID + 1]) as b:
        (difference,) = pt.tree_diff(a.load(lazy=True), b.load(lazy=True))
    assert str(difference) == "[1]: the values of float32[3, 4] differ"


def closed():
    with reader(GRID) as file:
        return file.load(lazy=True)


def damaged():
    return pt.Reader(io.BytesIO(flipped(pt.dumps(np.ones(9000)), -999))).load(lazy=True)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: pt.LazyArray((4, 3), "float32", GRID.copy), pt.StructureError, r"float32\[3, 4\]"),
        (lambda: pt.LazyArray((3, 4), "int32", GRID.copy), pt.StructureError, "gave float32"),
        (lambda: pt.LazyArray((0,), "float32", GRID.copy), pt.StructureError, "gave float32"),
        (lambda: pt.LazyArray((1,), "float64", lambda: [1.0]), pt.StructureError, "gave a list"),
        (lambda: pt.LazyArray((1,), "float64", lambda: np.ma.ones(1)), pt.StructureError, "Masked"),
        (lambda: pt.LazyArray((1,), "float64", lambda: 1 / 0), pt.PluginError, "ZeroDivision"),
        (closed, pt.StructureError, "Reader has been closed"),
        (lambda: closed().map(abs), pt.StructureError, "Reader has been closed"),
        (damaged, pt.CorruptFileError, "damaged"),
    ],
)
def test_a_bad_one_fails_the_save_with_its_path(path, make, error, message):
    pt.save("old", path)
    with pytest.raises(error, match=message) as caught:
        pt.save({"fine": GRID, "model": [make()]}, path)
    assert pt.keystr(caught.value.path) == "['model'][0]"
    assert (pt.load(path), len(list(path.parent.iterdir()))) == ("old", 1)


def test_a_background_save_takes_its_snapshot_at_once(path):
    with reader({"w": GRID}) as file:
        future = pt.save_async(file.load(lazy=True), path)
    future.result()
    assert_same(pt.load(path), {"w": GRID})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "arrays"), [("x", 0), ("x.map(lambda p, q: (p + q) / 2, y)", 4)], ids=["copy", "mean"]
)
def test_a_save_takes_the_memory_of_a_few_arrays(path, edit, arrays):
    size = 40 << 20
    ones = [
        pt.LazyArray([size // 4], "float32", lambda: np.ones(size // 4, "f4")) for _ in range(12)
    ]
    pt.save(ones, path, fsync=False)
    code = f"""
        import numpy
        from support import peak_growth
        with pt.Reader(sys.argv[1]) as a, pt.Reader(sys.argv[1]) as b:
            tree = pt.tree_map(lambda x, y: {edit}, a.load(lazy=True), b.load(lazy=True))
            print(peak_growth(lambda: pt.save(tree, sys.argv[1], fsync=False)))
    """
    growth = int(run_python(code, path).stdout)
    path.unlink()
    assert growth < arrays * size + (50 << 20)


class WithHoles(io.RawIOBase):
    """Skips zeros, so that the file takes no disk."""

    def __init__(self, file):
        self.file = file

    def write(self, data):
        if np.frombuffer(data, "u8", len(data) // 8).any() or len(data) < 4096:
            return self.file.write(data)
        self.file.seek(len(data), io.SEEK_CUR)
        return len(data)


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_file_larger_than_memory_is_mapped(path):
    sizes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    count = (int(sizes["MemTotal:"]) + int(sizes["SwapTotal:"])) // 2**20 + 2
    with open(path, "wb") as file:
        pt.save([np.zeros(2**30, "u1") for _ in range(count)], WithHoles(file))
    arrays = pt.load(path, mmap=True, verify=False)
    arrays[0][0] = 1
    assert (len(arrays), arrays[0][0], arrays[-1][-1]) == (count, 1, 0)
