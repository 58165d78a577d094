"""What Arrow's values come back as, and what is refused."""

import random

import pytest

import pytree_plugins as pt
from across_plugins.leaky_tables import arrow_view
from pytree_plugins.testing import check_plugin

pa = pytest.importorskip("pyarrow")

from golden.of_pyarrow import arrays, check, examples  # noqa: E402
from pytree_plugins_pyarrow import TYPES  # noqa: E402

ARRAYS = arrays()


class Tagged(pa.ExtensionType):
    calls = 0

    def __init__(self):
        super().__init__(pa.int8(), "test.tagged")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        cls.calls += 1
        return cls()


def test_the_kit():
    check_plugin(TYPES, examples(), same=check)
    assert all(declaration.fallback for declaration in TYPES)


@pytest.mark.parametrize("name", ARRAYS)
def test_slices_come_back_alone_and_within_other_arrays(name):
    for start, stop in [(0, 11), (0, 2), (3, 10), (9, 11), (4, 4)]:
        part = ARRAYS[name][start:stop]
        within = pa.ListArray.from_arrays([0, start, stop], ARRAYS[name])[1:]
        for array in (part, within, pa.StructArray.from_arrays([ARRAYS[name]], "x")[start:stop]):
            data = pt.dumps(array)
            loaded = pt.loads(data)
            check(loaded, array)
            assert pt.tree_diff(loaded, array) == []
            assert pt.dumps(loaded) == data


@pytest.mark.parametrize("name", [name for name in ARRAYS if name != "RunEndEncodedArray"])
def test_a_slice_stores_only_its_part(name):
    long = pa.concat_arrays([ARRAYS[name]] * 2000)
    assert len(pt.dumps(long[11_000:11_011])) < len(pt.dumps(ARRAYS[name])) + 200


def test_a_slice_stores_only_its_runs():
    runs = pa.RunEndEncodedArray.from_arrays(range(2, 20_002, 2), range(10_000))
    assert len(pt.dumps(runs[5001:5005])) < 1000


def test_what_a_null_hides_is_not_stored():
    valid = pa.py_buffer(b"\xfd")
    for type_ in (pa.binary(), pa.binary(6)):
        buffers = pa.array([b"public", b"secret"], type_).buffers()[1:]
        data = pt.dumps(pa.Array.from_buffers(type_, 2, [valid, *buffers]))
        assert data == pt.dumps(pa.array([b"public", None], type_))


def test_a_mapped_table(tmp_path):
    table = pa.table(ARRAYS)
    pt.save(table, tmp_path / "t")
    check(pt.load(tmp_path / "t", mmap=True, arrays="numpy", like=table), table)


def test_another_packages_extension_type_is_refused():
    array = pa.ExtensionArray.from_storage(Tagged(), pa.array([1], pa.int8()))
    for value in (array, array.type, pa.table({"a": array}), pa.list_(array.type)):
        with pytest.raises(pt.UnsupportedTypeError, match=r"at \[0\].*storage type"):
            pt.dumps([value])


def test_metadata_cannot_call_a_deserialiser():
    metadata = {"ARROW:extension:name": "test.tagged", "ARROW:extension:metadata": ""}
    table = pa.table([[1]], pa.schema([pa.field("a", pa.int8(), metadata=metadata)]))
    pa.register_extension_type(Tagged())
    try:
        before = Tagged.calls
        check(pt.loads(pt.dumps(table)), table)
        assert Tagged.calls == before
    finally:
        pa.unregister_extension_type("test.tagged")


def test_what_would_not_load_is_not_saved():
    with pytest.raises(pt.UnsupportedTypeError, match="invalid"):
        pt.dumps(pa.array([b"\xff"]).view(pa.string()))
    repeated = pa.KeyValueMetadata([("k", "1"), ("k", "2")])
    with pytest.raises(pt.UnsupportedTypeError, match="repeats a key"):
        pt.dumps(pa.field("a", pa.int8(), metadata=repeated))


@pytest.mark.parametrize("seed", range(0, 300, 100))
def test_no_hidden_row_is_stored(seed):
    for rng in map(random.Random, range(seed, seed + 100)):
        value = arrow_view(rng, b"SECRET!!")
        data = pt.dumps(value)
        assert b"SECRET!!" not in data
        check(pt.loads(data), value)
        assert pt.dumps(pt.loads(data)) == data


@pytest.mark.parametrize("name", ARRAYS)
def test_any_array_can_lie_under_nulls(name):
    array, mask = ARRAYS[name], pa.array([n % 3 == 2 for n in range(11)])
    offsets = pa.array([0, 1, 1, 3, 4, 5, 6, 7, 8, 9, 10, 11], pa.int32())
    starts, sizes = [8, 0, 4, 1, 0, 5, 9, 0, 3, 8, 11], [2, 2, 3, 2, 0, 1, 1, 1, 4, 1, 0]
    for outer in (
        pa.StructArray.from_arrays([array], ["x"], mask=mask),
        pa.ListArray.from_arrays(offsets, array, mask=mask),
        pa.ListViewArray.from_arrays(starts, sizes, array, mask=mask),
        pa.FixedSizeListArray.from_arrays(array[:9], 3, mask=mask[1:4]),
    ):
        for part in (outer, outer[1:], outer[2:3]):
            check(pt.loads(pt.dumps(part)), part)


def test_what_arrow_cannot_cut_is_refused():
    codes, offsets = pa.array([0], pa.int8()), pa.array([0], pa.int32())
    union = pa.UnionArray.from_dense(codes, offsets, [ARRAYS["RunEndEncodedArray"]])
    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\].*plainer types"):
        pt.dumps([union])
