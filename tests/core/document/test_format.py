"""The file as `docs/format.md` specifies it, read and written without the library."""

import io
import sys

import msgpack
import numpy as np
import pytest

import forge
import pytree_plugins as pt
from corpus import CORE, TREES
from pytree_plugins._storage import framing
from support import ROOT, assert_same

EVERYTHING = {**TREES, "large": np.arange(700_000)}


def test_a_stock_unpacker_walks_the_whole_file():
    data = pt.dumps(EVERYTHING, metadata={1: 2})
    unpacker = msgpack.Unpacker(io.BytesIO(data))
    marker, *_ = list(unpacker)
    assert marker[:3] == ["pytree-plugins", 1, ["columns"]]
    assert unpacker.tell() == len(data)


def test_the_framing_is_as_specified():
    data = pt.dumps(EVERYTHING)
    assert forge.join(*forge.split(data), features=["columns"]) == data


def read_by_the_specification(data):
    document, segments = forge.split(data)
    buffers = [
        segment[start : start + size]
        for sizes, segment in zip(document["buffers"], segments, strict=True)
        for start, size in zip(forge.buffer_starts(sizes)[0], sizes, strict=True)
    ]
    arrays, entries = [], []
    for layout, buffer, offset in zip(*document["arrays"], strict=True):
        _, dtype, _, shape, strides, _, _ = document["layouts"][layout]
        arrays.append(np.ndarray(shape, dtype, buffers[buffer], offset, strides))

    def value(slot):
        if type(slot) is not list:
            return slot
        return entries[slot[0]] if slot[0] >= 0 else arrays[-1 - slot[0]]

    def part(whole, path):
        return part(whole[path[0]], path[1:]) if path else whole

    kinds = {
        0: lambda plain, _: plain,
        1: lambda number, path: part(entries[number], path),
        2: lambda slots: list(map(value, slots)),
        3: lambda slots: tuple(map(value, slots)),
        4: lambda slots, keys: dict(zip(map(value, keys), map(value, slots), strict=True)),
        7: lambda data: int.from_bytes(data, "big", signed=True),
        8: lambda data: data.decode("utf-8", "surrogatepass"),
        9: lambda slot: bytes(value(slot)),
    }
    for kind, *fields in document["entries"]:
        entries.append(kinds[kind](*fields))
    return value(document["tree"])


def test_a_reader_written_from_the_specification():
    inner, grid = [1], np.arange(6.0).reshape(2, 3)
    tree = [CORE, {"a": [inner]}, inner, grid, grid.T[1:], np.arange(99_999, dtype="i4")]
    assert_same(read_by_the_specification(pt.dumps(tree)), tree)


def test_tiny_arrays_share_a_segment_and_large_ones_are_aligned(path):
    tree = [np.full(4, n, "f4") for n in range(1000)] + [np.ones(20), np.ones(100_000)]
    pt.save(tree, path)
    assert len(forge.split(path.read_bytes())[1]) == 2
    assert path.stat().st_size < sum(array.nbytes for array in tree) + 16_000
    *_, medium, large = pt.load(path, mmap=True)
    assert (medium.ctypes.data % 64, large.ctypes.data % 4096) == (0, 0)


def test_a_buffer_in_several_pieces(path, monkeypatch):
    monkeypatch.setattr(framing, "PIECE_BYTES", 2 * framing.BLOCK_BYTES)
    tree = [np.arange(1_300_000), np.arange(2 * 524_288)]
    pt.save(tree, path)
    assert [len(item) >> 20 for item in msgpack.Unpacker(path.open("rb"))][4:-1] == [
        0,
        4,
        4,
        1,
        0,
        4,
        4,
    ]
    assert_same(pt.load(path), tree)
    assert_same(pt.load(path, mmap=True), tree)


@pytest.mark.large
def test_an_array_of_over_4_gib(path):
    array = np.arange((4 << 30) // 8 + 12_345, dtype="u8")
    pt.save({"big": array, "after": np.arange(3)}, path)
    pt.verify(path)
    for mmap in (False, True):
        copy = pt.load(path, mmap=mmap)
        assert np.array_equal(copy["big"], array)
        assert copy["after"].tolist() == [0, 1, 2]
        del copy
    path.unlink()


@pytest.mark.parametrize(
    ("marker", "message"),
    [({"version": 2}, "format version 2.*upgrade"), ({"features": ["zstd"]}, "zstd.*upgrade")],
)
def test_a_file_from_the_future_says_so(marker, message):
    with pytest.raises(pt.FormatError, match=message):
        pt.loads(forge.join(*forge.split(pt.dumps(1)), **marker))


def test_fields_that_a_reader_need_not_know_are_ignored():
    document, segments = forge.split(pt.dumps({1j}))
    document["comment"] = document["types"][0]["comment"] = "later"
    assert pt.loads(forge.join(document, segments)) == {1j}


def test_the_file_of_format_version_1_still_opens():
    with pt.Reader(ROOT / "tests/released/format-1.pytree") as file:
        names = file.keys()
        assert len(names) >= 50
        # NumPy 1 has no StringDType, and fewer axes.
        lacking = ["strings", "missing strings", "shapes"] if np.__version__ < "2" else []
        if sys.platform == "win32":  # It has other paths and C types.
            lacking += ["paths", "namespaces", "dtypes", "scalars", "long doubles"]
        for name in set(names).difference(lacking):
            assert_same(file.load(name), TREES[name], name)
