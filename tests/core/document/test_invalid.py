"""Files whose checksums are right and whose contents are not, and the limits."""

import dataclasses
import gc
import io
import re
import sys
import time

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forge
import pytree_plugins as pt
from corpus import GENERATED, Config, Frozen
from forge import forged
from fuzzing import CHANGES, SEEDS, exercise
from support import assert_same, rt, run_python

NUMPY = {"name": "numpy.ndarray", "version": 1, "framework": "numpy"}


def array_file(
    dtype="float32", itemsize=4, shape=(4,), strides=None, info=None, offset=0, **fields
):
    layout = [0, dtype, itemsize, shape, strides, None, info]
    fields = {"arrays": [[0], [0], [offset]], "tree": [-1]} | fields
    return forged([], [bytes(16)], types=[NUMPY], layouts=[layout], **fields)


def member(family, module, qualname):
    return {"name": family, "version": 1, "module": module, "qualname": qualname}


def named(name):
    return {"name": name, "version": 1}


def doubling(levels):
    return [[3, []]] + [[3, [[n], [n]]] for n in range(levels)]


def test_the_forgeries_are_sound_before_they_are_spoiled():
    assert_same(pt.loads(array_file()), np.zeros(4, "f4"))
    assert pt.loads(forged([*doubling(1), [4, [5], [[1]]]])) == {((), ()): 5}


INVALID = {
    "shape past the buffer": array_file(shape=[5]),
    "offset past the buffer": array_file(offset=4),
    "stride past the buffer": array_file(strides=[8]),
    "stride before the buffer": array_file(strides=[-4]),
    "negative size": array_file(shape=[-1]),
    "overflowing shape": array_file(shape=[2**62, 2**62, 0]),
    "wrong item size": array_file(itemsize=1),
    "wrong size of another dtype": array_file("<U9", 4),
    "objects in a field": array_file("x", 8, [2], info={"dtype": "object"}),
    "missing buffer": array_file(arrays=[[0], [1], [0]]),
    "buffer larger than the file": array_file(buffers=[[2**45]]),
    "array in the metadata": array_file(metadata=[-1]),
    "dangling reference": forged([[2, [[5]]]]),
    "reference to itself": forged([[2, [[0]]]]),
    "forward reference": forged([[2, [[1]]], [2, [[0]]]]),
    "part of nothing": forged([[2, []], [1, 0, [0]]]),
    "inline map": forged([[2, [{"a": 1}]]]),
    "keys without values": forged([[4, [], ["a"]]]),
    "unknown kind": forged([[99]]),
    "extension": forged([[0, [msgpack.ExtType(1, b"")], 1]]),
    "timestamp": forged([[0, [msgpack.Timestamp(1)], 1]]),
    "not a map": forge.join([1]),
    "list that is not there": forge.join(b"\xdd\xff\xff\xff\xff" * 500),
    "repeated key in a plain map": forge.join(
        msgpack.packb(forge.split(forged([[0, {"a": 1, "b": 2}, 2]]))[0]).replace(
            b"\xa1b", b"\xa1a"
        )
    ),
}


@pytest.mark.parametrize("name", INVALID)
def test_invalid_contents(name):
    with pytest.raises(pt.CorruptFileError):
        pt.loads(INVALID[name])


@pytest.mark.parametrize("dtype", ["object", "|O8", "O", "T", "i4,O"])
def test_objects_never_come_from_bytes(dtype):
    with pytest.raises(pt.UnknownTypeError, match="no dtype"):
        pt.loads(array_file(dtype, 8, [2]))


def test_keys_that_collide_or_cannot_be_hashed_lose_nothing_silently():
    for options in ({}, {"like": {"x": 1}}):
        with pytest.raises(pt.StructureError, match="cannot be hashed"):
            pt.loads(forged([[2, []], [4, [1], [[0]]]]), **options)
    with pytest.raises(pt.StructureError, match="keys are equal"):
        pt.loads(forged([[4, ["a", "b"], [1, 1.0]]]))


@pytest.mark.parametrize(
    "entry", [[4, [0], [[60]]], [6, 0, [60], None], [5, [0], [[60]], "k", 1, None, None]]
)
def test_sharing_cannot_make_hashing_exponential(entry):
    types = [named("builtins.frozenset"), named("collections.OrderedDict")]
    data = forged([*doubling(60), entry], types=types)
    for options in ({}, {"unknown": "keep", "like": ...}):
        with pytest.raises(pt.LimitError, match="max_nodes"):
            pt.loads(data, **options)
    with pytest.raises(pt.PytreeError):
        pt.loads(data, select="absent")
    assert len(repr(pt.inspect(io.BytesIO(data)))) < 100_000


class Bomb:
    made = 0

    def __new__(cls, *_):
        Bomb.made += 1


@pytest.mark.parametrize("family", ["stdlib.dataclass", "stdlib.namedtuple", "stdlib.enum", "x.y"])
@pytest.mark.parametrize("entry", [[5, [], [], "a", 0, None, None], [6, 0, "x", None], [10, 0]])
def test_what_a_file_merely_names_is_neither_imported_nor_called(family, entry):
    for module, name in [
        ("this", "A"),
        (__name__, "Bomb"),
        ("os", "system"),
        ("subprocess", "Popen"),
    ]:
        with pytest.raises(pt.UnknownTypeError):
            pt.loads(forged([entry], types=[member(family, module, name)]))
    with pytest.raises(pt.UnknownTypeError):
        pt.loads(forged([entry], types=[named("this.A")]))
    assert ("this" in sys.modules, Bomb.made) == (False, 0)


@dataclasses.dataclass
class Runner:
    def run(self):
        pass


@pytest.mark.parametrize("name", ["run", "__class__", "__reduce_ex__", "__dict__"])
def test_an_attribute_cannot_hide_a_method_or_set_a_special_name(name):
    entries = [[4, [1], [name]], [5, [], [], "a", 0, None, [0]]]
    with pytest.raises(pt.StructureError, match=name):
        pt.loads(forged(entries, types=[member("stdlib.dataclass", __name__, "Runner")]))


def test_a_default_factory_cannot_be_any_class():
    types = [
        member("stdlib.dataclass", Config.__module__, "Config"),
        named("stdlib.default_factory"),
    ]
    types.append(named("collections.defaultdict"))
    for context in ([0], [1]):
        entries = [[10, 0], [6, 1, [0], None]][: context[0] + 1]
        with pytest.raises(pt.StructureError, match="factory"):
            pt.loads(forged([*entries, [5, [], [], "k", 2, context, None]], types=types))


def test_copies_of_views_are_bounded():
    registry = pt.Registry()
    registry.register(
        pt.ArrayType(
            Runner,
            serialized_type_name="copying.Array",
            framework="copying",
            to_array=id,
            from_array=lambda array, _: array.contiguous(),
            views=False,
        )
    )
    data = array_file(shape=[2**40], strides=[0])
    assert pt.loads(data).size == 2**40
    with pytest.raises(pt.LimitError, match="max_expansion_bytes"):
        pt.loads(data, arrays="copying", registry=registry)


def nested(levels, wrap):
    value = 0
    for _ in range(levels):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    "wrap", [lambda v: [v], lambda v: (v,), lambda v: {"k": v}, lambda v: {1: v}, Frozen]
)
def test_depth_is_no_limit(wrap):
    deep = nested(3000, wrap)
    data = pt.dumps(deep)
    assert pt.tree_diff(pt.loads(data, like=deep), deep) == []
    summary = pt.inspect(io.BytesIO(data))
    assert len(summary.items) == 3001 and repr(summary) and summary._repr_html_()


@pytest.mark.parametrize("hold", [lambda key: {key: 0}, lambda key: {key}, slice])
def test_but_that_of_tuples_which_may_be_hashed_is(hold):
    assert rt(hold(nested(500, lambda v: (v,)))) == hold(nested(500, lambda v: (v,)))
    tree = {"x": hold(nested(1001, lambda v: (v,)))}
    with pytest.raises(pt.LimitError, match=r"^at \['x'\].*max_depth=1,000"):
        pt.dumps(tree)
    data = pt.dumps(tree, limits=(raised := pt.Limits(max_depth=2000)))
    assert pt.dumps(pt.loads(data, limits=raised), limits=raised) == data
    with pytest.raises(pt.LimitError, match="max_depth"):
        pt.loads(data)


@dataclasses.dataclass(eq=False)
class ByIdentity:
    parts: object


def test_a_shared_value_counts_again_only_where_it_is_hashed_again():
    column = np.empty(1000, object)
    column[:] = [dict.fromkeys(range(1000))] * 1000
    a, b = ByIdentity(set()), ByIdentity(set())
    for _ in range(40):
        a, b = b, ByIdentity({a, b})
    words, limits = tuple(map(str, range(1000))), pt.Limits(max_nodes=20_000)
    tree = [column, b, {ByIdentity(words): n for n in range(1000)}]
    loaded = pt.loads(pt.dumps(tree, limits=limits), limits=limits)
    assert loaded[0][0] is loaded[0][-1] and len(loaded[1].parts) == 2 and len(loaded[2]) == 1000
    with pytest.raises(pt.LimitError, match="max_nodes"):
        pt.dumps({(words, n): n for n in range(1000)}, limits=limits)


@pytest.mark.slow
def test_a_value_whose_hooks_never_end_is_refused():
    code = """
        class Endless:
            def __getstate__(self):
                return {"next": Endless()}
        try:
            pt.dumps({"x": Endless()}, trust=Endless)
        except pt.LimitError as error:
            print(error)
    """
    assert re.match(r"at \['x'\](\.next){1,20}: this value never ends", run_python(code).stdout)


@settings(max_examples=300)
@given(GENERATED, st.integers(0, 8), st.integers(1, 60), st.integers(100, 2000))
def test_a_save_and_a_load_agree_on_the_limits(tree, depth, nodes, size):
    limits = pt.Limits(max_depth=depth, max_nodes=nodes, max_document_bytes=size)

    def passes(operation, argument):
        try:
            operation(argument, limits=limits)
        except pt.LimitError:
            return False
        return True

    assert passes(pt.dumps, tree) == passes(pt.loads, pt.dumps(tree))


def plain(packed):
    """Return a file whose one entry holds some msgpack."""
    return forge.join(
        msgpack.packb(forge.split(forged([[0, "HOLE", 0]]))[0]).replace(b"\xa4HOLE", packed)
    )


@pytest.mark.parametrize(
    ("last", "max_nodes", "error"),
    [(b"\x90", 90_000, pt.LimitError), (b"\xa1\xff", 200_000, pt.CorruptFileError)],
)
def test_a_refused_document_leaves_no_memory_behind(last, max_nodes, error):
    data = plain(b"\xdd" + (100_000).to_bytes(4) + b"\x90" * 99_999 + last)

    def blocks_after_a_refusal():
        with pytest.raises(error):
            pt.loads(data, limits=pt.Limits(max_nodes=max_nodes))
        gc.collect()
        return sys.getallocatedblocks()

    first = blocks_after_a_refusal()
    assert blocks_after_a_refusal() - first < 10_000


@pytest.mark.slow
def test_past_a_limit_comes_a_quick_error_under_a_memory_cap(tmp_path):
    marker = msgpack.packb(["pytree-plugins", 1, [], 2**40])
    files = [
        plain(b"\x91" * 100_000 + b"\0"),
        plain(b"\xdd" + (30_000_000).to_bytes(4) + b"\x90" * 30_000_000),
        forged([[3, []], *([3, [[n]]] for n in range(100_000)), [4, [0], [[100_000]]]]),
        marker + msgpack.packb(forge.digest(marker)),
        array_file(buffers=[[2**44]]),
    ]
    for number, data in enumerate(files):
        (tmp_path / str(number)).write_bytes(data)
    code = """
        import io, os, resource, types
        pt.dumps({1})
        import numpy
        used = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (used + (600 << 20),) * 2)
        limits = pt.Limits(max_nodes=1_000_000)
        for name in sorted(os.listdir(sys.argv[1])):
            stream = types.SimpleNamespace(read=open(os.path.join(sys.argv[1], name), "rb").read)
            try:
                pt.load(stream, limits=limits)
            except pt.PytreeError as error:
                print(type(error).__name__)
        for tree in (["x" * 4000, 0] * 900_000, [0] * 30_000_000):
            try:
                pt.dumps(tree, limits=pt.Limits(max_nodes=2_000_000))
            except pt.PytreeError as error:
                print(type(error).__name__)
    """
    started = time.monotonic()
    errors = run_python(code, tmp_path).stdout.split()
    assert errors == ["LimitError"] * 4 + ["CorruptFileError"] + ["LimitError"] * 2
    assert time.monotonic() - started < 60


@pytest.mark.slow
def test_a_million_leaves_are_within_the_default_limits():
    tree = {f"k{n}": [n, float(n)] for n in range(500_000)}
    assert rt(tree) == tree


@pytest.mark.slow
@settings(max_examples=3000)
@given(
    st.sampled_from(SEEDS),
    st.sampled_from(CHANGES),
    st.randoms(use_true_random=False),
)
def test_only_our_errors_escape_from_a_mutated_document(seed, change, choices):
    assert exercise(change(seed[0], choices), seed[1]) in ("loaded", "refused")


@pytest.mark.large
def test_the_default_limits_take_100_million_values_and_a_string_of_1_gib():
    rows = [list(range(100)) for _ in range(1_000_000)]
    assert rt(rows) == rows
    del rows
    assert rt(text := "x" * (1 << 30)) == text
