"""`Reader`: many parts of one open file."""

import io
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import pytree_plugins as pt
from corpus import TREES, Config, Level, Point
from support import BLOCK, Counting, Stream, assert_same, flipped

TREE = {
    "model": {"w": np.arange(12.0).reshape(4, 3), "b": np.ones(3, "f4")},
    "log": [{"loss": 0.5}, [1, 2]],
    (1, 2): Config(0.5, [3]),
    Level.LOW: Point(1, 2),
}
DATA = pt.dumps(TREE, metadata={"step": [7]})


def reader(tree, **options):
    return pt.Reader(io.BytesIO(pt.dumps(tree)), **options)


@pytest.mark.parametrize("source", ["path", "file", "stream", "url"])
def test_metadata_keys_and_parts(source, path):
    path.write_bytes(DATA)
    sources = {"path": path, "file": io.BytesIO(DATA), "stream": Stream(DATA), "url": path.as_uri()}
    with pt.Reader(sources[source]) as file:
        assert file.metadata == {"step": [7]}
        assert file.keys() == list(TREE)
        assert file.keys("log") == [0, 1]
        assert file.keys(("log", 0)) == ["loss"]
        assert file.keys([Level.LOW]) == ["x", "y"]
        for key in file.keys():  # noqa: SIM118 (It is no dict.)
            assert_same(file.load((key,)), TREE[key])
        assert_same(file.load(), TREE)
        assert_same(file.array(("model", "w"))[1:], TREE["model"]["w"][1:])


def test_options_are_defaults_for_each_call():
    with pt.Reader(io.BytesIO(DATA), select="model", rename={"b": "bias"}) as file:
        assert file.load().keys() == {"w", "bias"}
        assert file.load(rename=None).keys() == {"w", "b"}
        assert file.load("log", rename=None) == TREE["log"]
        with pytest.raises(TypeError, match="limits"):
            file.load(limits=pt.Limits())


def test_no_load_affects_another():
    with pt.Reader(io.BytesIO(DATA)) as file:
        first = file.load()
        first["log"][0]["loss"] = first["model"]["w"][0, 0] = first[1, 2].layers[0] = 99
        file.load(("model", "b"))[:] = file.array(("model", "b"))[:][:] = 99
        like = {"v": pt.ArraySpec((4, 3), "float32"), "b": pt.ArraySpec((3,))}
        assert file.load("model", like=like, rename={"w": "v"}, cast=True)["v"].dtype == "f4"
        assert_same(file.load(), TREE)


def test_wrong_paths_and_a_closed_file():
    with pt.Reader(io.BytesIO(DATA)) as file:
        table = file.array(("model", "w"))
        with pytest.raises(pt.StructureError, match=r"\['model'\]\['w'\].*leaf: float64\[4, 3\]"):
            file.keys(("model", "w"))
        with pytest.raises(pt.StructureError, match=r"\['log'\].*no plain array"):
            file.array("log")
        with pytest.raises(pt.StructureError, match="the keys are 'w', 'b'"):
            file.array(("model", "x"))
    for use in (file.keys, file.load, lambda: table[0]):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_reading_each_array_reads_each_block_about_once():
    tree = {f"t{n}": np.full(4000 if n % 50 else 700_000, n, "f4") for n in range(600)}
    source = Counting(pt.dumps(tree))
    with pt.Reader(source) as file:
        assert_same({name: file.load(name) for name in tree}, tree)
    assert source.count < 1.05 * len(source.getvalue())


def test_a_slice_reads_only_its_blocks():
    table = np.arange(20_000 * 768, dtype="f4").reshape(-1, 768)
    source = Counting(pt.dumps({"table": table}))
    with pt.Reader(source) as file:
        rows, before = file.array("table"), source.count
        assert (rows.shape, rows.dtype, len(rows)) == (table.shape, "float32", 20_000)
        assert source.count == before
        assert_same(rows[680:690], table[680:690])  # These lie on either side of a block's end.
        assert source.count - before < 2 * BLOCK + 10_000
        assert_same(rows[::-9000, 5], table[::-9000, 5])
        assert source.count - before < 5 * BLOCK + 10_000


CUBE = np.arange(5 * 6 * 7, dtype="i2").reshape(5, 6, 7)
LAYOUTS = {
    "plain": CUBE,
    "fortran": np.asfortranarray(CUBE),
    "reversed view": CUBE[::-1, 1::2, ::-3],
    "broadcast": np.broadcast_to(CUBE[0, 0], (4, 7)),
    "no axes": np.array(1.5),
    "empty": np.ones((0, 3)),
    "text": CUBE.astype("U3"),
    "records": CUBE[0].astype([("a", "i1"), ("b", ">f4")]),
}


@pytest.mark.parametrize("name", LAYOUTS)
@given(data=st.data())
@pytest.mark.slow
def test_indexing_is_numpys(name, data):
    array = LAYOUTS[name]
    index = data.draw(arrays.basic_indices(array.shape, allow_newaxis=True))
    with reader(LAYOUTS) as file:
        part = file.array(name)[index]
    assert_same(part, np.asarray(array[index], array.dtype))
    assert part.flags.writeable


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (5, IndexError),
        ((0, -7), IndexError),
        ((0, 0, 0, 0), IndexError),
        ((..., ...), IndexError),
        (slice(0, 1, 0), ValueError),
        ([0, 1], TypeError),
        (np.array([0]), TypeError),
        (True, TypeError),
        (0.5, TypeError),
    ],
)
def test_a_bad_index(index, error):
    with reader(CUBE) as file, pytest.raises(error):
        file.array(())[index]


def test_a_damaged_block_spoils_only_its_own_slices():
    table = np.arange(1_000_000).reshape(-1, 100)
    with pt.Reader(io.BytesIO(flipped(pt.dumps({"t": table}), 5_000_000))) as file:
        assert_same(file.array("t")[:10], table[:10])
        for _ in range(2):  # A damaged block is never kept.
            with pytest.raises(pt.CorruptFileError, match=r"\['t'\]"):
                file.array("t")[6250]


def test_an_unverified_read_does_not_vouch_for_a_later_one():
    data = pt.dumps({str(n): np.full(100, n) for n in range(50)})
    with pt.Reader(io.BytesIO(flipped(data, len(data) - 100))) as file:
        file.load("0", verify=False)
        with pytest.raises(pt.CorruptFileError):
            file.load("0")


@pytest.mark.parametrize("on_disk", [True, False])
def test_threads_share_a_reader(on_disk, path):
    tree = {n: {"w": np.full(30_000 * (1 + n % 3), n), "log": [n]} for n in range(120)}
    pt.save(tree, path)
    start = threading.Barrier(6)

    def read_all(step):
        start.wait()
        for n in list(tree)[::step]:
            assert_same(file.load((n,)), tree[n])
            assert_same(file.array((n, "w"))[-3:], tree[n]["w"][-3:])

    source = path if on_disk else io.BytesIO(path.read_bytes())
    with pt.Reader(source) as file, ThreadPoolExecutor(6) as pool:
        list(pool.map(read_all, [1, -1, 2, -2, 3, -3]))


def test_a_reader_keeps_the_file_that_it_opened(path):
    pt.save(TREE, path)
    descriptors = sys.platform != "win32" and len(os.listdir("/dev/fd"))
    with pt.Reader(path) as file:
        pt.save("another", path)
        mapped = file.load(mmap=True)
    assert_same(mapped, TREE)
    assert sys.platform == "win32" or len(os.listdir("/dev/fd")) == descriptors


@pytest.mark.parametrize("name", TREES)
def test_a_reader_gives_what_load_gives(name):
    with reader([TREES[name]]) as file:
        assert_same(file.load(0), TREES[name])


def test_a_type_that_is_declared_while_a_reader_is_open():
    def declared(registry):
        functions = {"encode": lambda _: None, "decode": lambda _: Stream(b"")}
        registry.register(pt.LeafType(Stream, serialized_type_name="t.Stream", **functions))
        return registry

    data = pt.dumps({Stream(b""): 1}, registry=declared(pt.Registry()))
    with pt.Reader(io.BytesIO(data), registry=(registry := pt.Registry())) as file:
        assert [type(key) for key in file.keys()] == [pt.Placeholder]  # noqa: SIM118
        declared(registry)
        assert [type(key) for key in file.keys()] == [Stream]  # noqa: SIM118
