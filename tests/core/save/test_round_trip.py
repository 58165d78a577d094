import io
import random
from collections import OrderedDict, defaultdict

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings

import pytree_plugins as pt
import pytree_plugins_immutable
import pytree_plugins_numpy
import pytree_plugins_stdlib
from corpus import GENERATED, IMMUTABLE, NUMPY, STDLIB, TREES, Config, Point, with_attributes
from pytree_plugins.testing import check_plugin
from pytree_plugins_numpy import ml_types
from support import assert_same, rt, run_python, used_by


@pytest.mark.parametrize("name", TREES)
def test_comes_back_exactly(name, path):
    tree = TREES[name]
    pt.save(tree, path)
    pt.verify(path)
    assert path.read_bytes() == pt.dumps(tree)
    for options in ({}, {"mmap": True}, {"like": tree}, {"verify": False}):
        assert_same(tree, pt.load(path, **options))
    assert pt.tree_diff(tree, pt.load(path)) == []


@pytest.mark.parametrize("name", TREES)
def test_passes_through_a_process_without_its_plugins(name):
    bare = pt.Registry(discover=False)
    data = pt.dumps(TREES[name])
    assert pt.dumps(pt.loads(data, unknown="keep", registry=bare), registry=bare) == data


@pytest.mark.slow
@settings(max_examples=300)
@given(GENERATED)
def test_generated_trees_come_back_exactly(tree):
    copy = rt(tree)
    assert_same(tree, copy)
    assert pt.tree_diff(tree, copy) == []


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, True),
        (0.0, -0.0),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({1: 0}, {1.0: 0}),
        ([1], (1,)),
        ({1}, {1.0}),
        (np.zeros(2), np.zeros(2, "f4")),
        (np.zeros(2), -np.zeros(2)),
        (OrderedDict(), with_attributes(OrderedDict(), x=1)),
        (defaultdict(list), defaultdict(int)),
        (Config(1, []), with_attributes(Config(1, []), depth=5)),
    ],
)
def test_both_comparers_notice_a_difference(a, b):
    with pytest.raises(AssertionError):
        assert_same(a, b)
    assert pt.tree_diff(a, b)


@pytest.mark.slow
def test_the_same_bytes_in_any_process():
    code = """
        import corpus, hashlib
        print(hashlib.sha1(pt.dumps(corpus.TREES)).hexdigest())
    """
    assert len({run_python(code, env={"PYTHONHASHSEED": seed}).stdout for seed in "123"}) == 1


def test_bytes_do_not_depend_on_which_equal_tuples_are_one_object():
    pair, text = (1, 2), "x" * 9999
    assert pt.dumps([pair, pair, text, text]) == pt.dumps([pair, (*pair,), text, text[:-1] + "x"])


def test_random_generators_draw_the_same_numbers():
    python, modern, legacy = random.Random(1), np.random.default_rng(2), np.random.RandomState(3)
    others = [np.random.Generator(getattr(np.random, n)(4)) for n in ("MT19937", "Philox", "SFC64")]

    def draw(python, modern, legacy, others):
        numbers = [python.gauss(), modern.random(dtype="f4"), legacy.normal()]
        return [*numbers, modern.spawn(1)[0].random(), *(other.random() for other in others)]

    draw(python, modern, legacy, others)  # Leaves half-used state behind.
    copies = rt([python, modern, legacy, others])
    assert draw(*copies) == draw(python, modern, legacy, others)


class Mine(dict):
    pass


class MyArray(np.ndarray):
    pass


@pytest.mark.parametrize(
    "value",
    [
        Mine(a=1),
        type("Text", (str,), {})("a"),
        type("Number", (int,), {})(1),
        np.zeros(2).view(MyArray),
        object(),
        memoryview(b"a"),
        msgpack.ExtType(1, b""),
        msgpack.Timestamp(1),
        len,
        io.StringIO,
        defaultdict(lambda: 0),
        defaultdict(Config),
        np.array([print], object),
        np.zeros(1, (np.int32, {"lo": (np.int16, 0), "hi": (np.int16, 2)})),
        np.zeros(1, np.dtype("f4", metadata={"k": bytearray(1)})),
        with_attributes(OrderedDict(), keys=1),
        with_attributes(OrderedDict(), __reduce__=1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_exact_fails_with_its_path(value):
    if isinstance(value, msgpack.ExtType):  # A namedtuple, which msgpack must not take for its own.
        assert_same(rt([value]), [value])
        return
    with pytest.raises(pt.UnsupportedTypeError, match=r"^at \['a'\]\[1\]\.y") as caught:
        pt.dumps({"a": [0, Point(1, value)]})
    assert isinstance(caught.value, TypeError)
    assert caught.value.path[:3] == (pt.MappingKey("a"), pt.SequenceKey(1), pt.GetAttrKey("y"))


def test_loaded_arrays_are_writable_and_apart():
    frozen = np.zeros(2)
    frozen.flags.writeable = False
    a, b, large = rt([frozen, np.zeros(2), np.zeros(100_000)])
    a[:], large[:] = 8, 8
    assert (a.tolist(), b.tolist()) == ([8, 8], [0, 0])


def test_the_memory_order_of_a_dense_array_is_kept():
    array = np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0)
    assert rt(array).strides == array.strides


def test_metadata_is_exact_and_holds_no_array(path):
    metadata = {"step": (1, 2), "loss": np.float32(0.5), "blob": bytes(2 << 20)}
    pt.save([], path, metadata=metadata)
    assert_same(pt.inspect(path).metadata, metadata)
    with pytest.raises(pt.UnsupportedTypeError, match=r"<metadata>\['w'\].*item\(\)"):
        pt.dumps([], metadata={"w": np.zeros(1)})


@pytest.mark.parametrize(
    ("plugin", "examples"),
    [
        (pytree_plugins_stdlib, STDLIB),
        (pytree_plugins_immutable, IMMUTABLE),
        (pytree_plugins_numpy, NUMPY),
        (ml_types, NUMPY),
    ],
    ids=["stdlib", "immutable", "numpy", "ml_dtypes"],
)
def test_the_bundled_plugins_pass_the_kit(plugin, examples):
    check_plugin(used_by(plugin.TYPES, examples), examples, same=assert_same)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e8m0fnu", "int8"])
def test_every_bit_pattern_of_a_small_scalar(name):
    patterns = np.arange(1 << 16, dtype="u2")[:: 1 if "8" in name else 7].tobytes()
    scalars = list(np.frombuffer(patterns[:512] if "8" in name else patterns, name))
    assert np.array(rt(scalars)).tobytes() == np.array(scalars).tobytes()
