"""Either the save fails with a path and the old file stands, or the load gives the tree back."""

import dataclasses
import enum
import io
import zoneinfo
from collections import Counter, OrderedDict

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

import pytree_plugins as pt
from corpus import GENERATED, Point
from support import assert_same, rt


@dataclasses.dataclass(unsafe_hash=True)
class Key:
    value: object


class Gappy(enum.Flag, boundary=enum.KEEP):
    PAIR = 3
    HIGH = 8


class Incomparable(type):
    def __eq__(cls, other):
        return cls is other


class Unhashable(metaclass=Incomparable):
    pass


def with_changed_key(container, new_value):
    changed = Key(2)
    result = container({Key(1): 1, changed: 2})
    changed.value = new_value
    return result


def zone_from_a_file(key):
    header = b"TZif" + bytes(16) + b"".join(n.to_bytes(4) for n in (0, 0, 0, 0, 1, 4))
    return zoneinfo.ZoneInfo.from_file(io.BytesIO(header + bytes(6) + b"UTC\0"), key)


@st.composite
def odd_arrays(draw):
    field = st.sampled_from(["O", "i2", ">f8", "S0", "U2", "m8[1000us]", "m8[ms]", ("u1", (999,))])
    fields = draw(st.lists(field | st.just(("O", (2,))), min_size=1, max_size=3))
    shape = draw(st_numpy.array_shapes(min_dims=0, min_side=0, max_side=20, max_dims=2))
    dtype = np.dtype([(f"f{n}", f) for n, f in enumerate(fields)], align=draw(st.booleans()))
    array = np.zeros(shape, dtype)
    names = st.sampled_from(dtype.names)
    changes = [
        lambda a: a[draw(st.lists(names, min_size=1, unique=True))],
        lambda a: a[draw(names)],
        lambda a: np.broadcast_to(a, (draw(st.sampled_from([0, 2, 99])), *a.shape)),
        lambda a: a.T[::-2] if a.ndim else a[()],
        lambda a: a.view(np.recarray),
        lambda a: np.ma.array(a),
        lambda a: a.dtype,
    ]
    changed = array
    for change in draw(st.lists(st.sampled_from(changes), max_size=2)):
        try:
            changed = change(changed)
        except (TypeError, ValueError, LookupError, AttributeError):
            break
    return changed if isinstance(changed, np.ndarray | np.generic | np.dtype) else array


ODD = st.one_of(
    odd_arrays(),
    st.builds(
        with_changed_key,
        st.sampled_from([dict, set, frozenset, OrderedDict, Counter]),
        st.sampled_from([1, 2, 3, []]),
    ),
    st.integers(-20, 20).map(Gappy),
    st.sampled_from([None, "Nowhere/Else", "../x"]).map(zone_from_a_file),
    st.sampled_from([Unhashable, Unhashable()]).map(lambda value: [value]),
    st.sampled_from([msgpack.ExtType(1, b""), {1: 2}, (1,), 2**70, "\udc80", [b""]]).map(
        lambda note: np.zeros(1, np.dtype("f4", metadata={"note": note}))
    ),
)
TREES = st.recursive(
    ODD | GENERATED,
    lambda inner: st.lists(inner, max_size=2) | st.builds(Point, inner, st.none()),
    max_leaves=3,
)


@pytest.mark.slow
@settings(max_examples=600)
@given(TREES, st.booleans())
def test_an_odd_tree_comes_back_or_leaves_the_old_file(tmp_path_factory, tree, as_metadata):
    path = tmp_path_factory.getbasetemp() / "odd.pytree"
    pt.save("old", path, fsync=False)
    try:
        pt.save({"x": tree}, path, metadata=tree if as_metadata else None, fsync=False)
    except pt.PytreeError as error:
        assert error.path
        assert pt.load(path) == "old"
    else:
        assert_same(pt.load(path), {"x": tree})
        assert type(pt.inspect(path).metadata) is not pt.Placeholder


def test_a_generator_whose_position_is_out_of_range_is_refused():
    bits = np.random.MT19937(0)
    try:
        bits.state = {**bits.state, "state": {**bits.state["state"], "pos": 9999}}
    except ValueError:
        pytest.skip("this NumPy checks the position itself")
    with pytest.raises(pt.UnsupportedTypeError, match=r"^at \['x'\].*position"):
        pt.dumps({"x": bits})


TABLE = np.zeros(1000, [("name", "O"), ("image", "u1", (32, 32))])
VAST = pt.ShardedArray("int8", (2**40, 2**40), (pt.Shard("a", 0, (0, 0), (2**40, 2**40)),))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (TABLE[["name"]], "repack_fields"),
        (np.broadcast_to(TABLE[:1], (1000,)), "broadcast"),
        (with_changed_key(dict, 1), "keys are equal"),
        (with_changed_key(dict, []), "cannot be hashed"),
        (with_changed_key(set, 1), "distinct"),
        (zone_from_a_file("Nowhere/Else"), "read from a file"),
        (VAST, "too large"),
        (Unhashable(), "metaclass"),
        (Unhashable, "cannot save class"),
    ],
    ids=range(9),
)
def test_what_a_load_would_refuse_is_refused_at_the_save(value, message):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"^at \['x'\].*{message}"):
        pt.dumps({"x": value})


def test_views_of_fields_that_can_be_stored():
    from numpy.lib.recfunctions import repack_fields

    objects = np.broadcast_to(np.ones(1, "O,O"), (1000,))
    for view in (TABLE[["image"]], repack_fields(TABLE[["name"]].copy()), objects):
        assert_same(rt(view), view)


def test_a_sharded_array_is_no_metadata():
    with pytest.raises(pt.UnsupportedTypeError, match="metadata cannot hold"):
        pt.dumps(0, metadata=pt.ShardedArray("int8", (0,), ()))


def test_a_save_counts_the_copies_that_a_load_would_make():
    registry = pt.Registry()
    registry.register(
        pt.ArrayType(
            Key,
            serialized_type_name="copying.Array",
            framework="copying",
            to_array=lambda key: pt.Array("uint8", (key.value,), b"a", strides=(0,)),
            from_array=lambda array, _: Key(len(array.contiguous())),
            views=False,
        )
    )
    options = {"registry": registry, "limits": pt.Limits(max_expansion_bytes=99)}
    assert pt.loads(pt.dumps(Key(100), **options), **options) == Key(100)
    with pytest.raises(pt.LimitError, match="max_expansion_bytes"):
        pt.dumps(Key(101), **options)


def test_a_class_with_no_hash_is_a_leaf_that_can_be_omitted():
    value = Unhashable()
    tree = {"x": [value, Unhashable]}
    assert pt.tree_map(lambda a, b: a is b, tree, tree) == {"x": [True, True]}
    assert pt.tree_diff(tree, {"x": [value, Unhashable]}) == []
    assert pt.loads(pt.dumps(tree, omit=lambda _: True), like=tree)["x"][0] is value


@pytest.mark.parametrize("units", [("1000us", "ms"), ("s", "1000ms"), ("60s", "m")])
def test_equal_units_of_time_stay_apart(units):
    dtypes = [np.dtype(f"{kind}8[{unit}]") for unit in units for kind in "mM"]
    for dtype in dtypes + [np.dtype([("t", dtype)]) for dtype in dtypes]:
        assert str(rt(np.zeros(1, dtype)).dtype) == str(rt(dtype)) == str(dtype)


@pytest.mark.parametrize("size", [24, 70_000, 2 << 20])
@pytest.mark.parametrize("mmap", [False, True])
def test_an_array_goes_on_viewing_its_bytearray(path, size, mmap):
    raw = bytearray(size)
    pt.save([np.frombuffer(raw, "u1")[3:], raw, np.ndarray(1, "f8", raw, 8)], path)
    for _ in range(2):
        tail, whole, number = copy = pt.load(path, mmap=mmap)
        whole[3], number[0] = 7, 1.0
        assert (type(whole), tail[0], whole[8:16]) == (bytearray, 7, np.float64(1).tobytes())
        pt.save(copy, path)


def test_a_memmap_comes_back_as_a_plain_array(path):
    mapped = np.memmap(path, "f4", "w+", shape=3)
    whole, part = rt([mapped, mapped[1:]])
    assert_same([whole, part], [np.zeros(3, "f4"), np.zeros(2, "f4")])
    assert np.shares_memory(whole, part) and path.name.encode() not in pt.dumps(mapped)
    assert pt.loads(pt.dumps(mapped, omit=lambda _: True), unknown="keep").kind == "omitted"
    mapped.unit = "m"
    with pytest.raises(pt.UnsupportedTypeError, match="attribute 'unit'"):
        pt.dumps(mapped)


def test_an_array_with_no_axes_is_a_number_in_metadata_only(path):
    metrics = {"loss": np.array(0.25, "f4"), "seen": [np.array(3)], "raw": bytearray(b"a")}
    pt.save(metrics, path, metadata=metrics)
    assert_same(pt.inspect(path).metadata, {"loss": 0.25, "seen": [3], "raw": bytearray(b"a")})
    assert_same(pt.load(path), metrics)
    with pytest.raises(pt.UnsupportedTypeError, match="metadata cannot hold"):
        pt.dumps(0, metadata=np.ma.array(1.0))


@pytest.mark.parametrize("option", ["limits", "registry", "storage_options", "progress"])
def test_an_option_of_the_wrong_type(path, option):
    pt.save(1, path)
    for call in (lambda **o: pt.save(2, path, **o), lambda **o: pt.load(path, **o)):
        with pytest.raises(TypeError, match=None if option == "progress" else f"{option}="):
            call(**{option: {"max_depth": 3} if option != "storage_options" else "anon"})
    assert pt.load(path) == 1
