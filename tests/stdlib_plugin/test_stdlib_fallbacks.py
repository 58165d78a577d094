"""The standard library's fallback types."""

import array
import builtins
import io
import re
import sys
import time
from collections import ChainMap, UserDict, UserList, defaultdict
from functools import partial
from types import MappingProxyType

import pytest

import pytree_plugins as pt
import pytree_plugins_stdlib
from across_plugins.test_foreign_payloads import CODE
from golden.of_more_stdlib import check, examples
from pytree_plugins.testing import check_plugin
from support import ROOT, rt, run_python, used_by

CLASSES = [v for k, v in vars(builtins).items() if isinstance(v, type) and not k.startswith("_")]


def stored(value):
    return pt.loads(pt.dumps(value), unknown="keep", registry=pt.Registry(discover=False))


@pytest.mark.parametrize("name", examples())
def test_all_state_comes_back(name):
    example = examples()[name]
    data = pt.dumps(example)
    check(pt.loads(data), example)
    check(pt.load(ROOT / "tests/released/more_stdlib-1.pytree", select=name), example)
    assert pt.tree_diff(pt.loads(data), examples()[name]) == []
    assert pt.dumps(pt.loads(data)) == data
    assert pt.inspect(io.BytesIO(data)).needs_trust == []


def test_the_kit():
    check_plugin(used_by(pytree_plugins_stdlib.TYPES, examples()), examples())


def test_another_process_gives_the_same_bytes():
    code = "from golden.of_more_stdlib import examples; print(pt.dumps(examples()).hex())"
    found = run_python(code, env={"PYTHONHASHSEED": "7"}).stdout
    assert bytes.fromhex(found) == pt.dumps(examples())


def test_each_can_be_omitted_and_all_but_the_containers_are_leaves():
    values = [examples()[name] for name in ("chain", "user list", "proxy", "file", "group")]
    values += [re.compile("a"), array.array("b"), time.gmtime(0), sys.version_info, OSError]
    assert list(map(id, pt.tree_leaves(values[3:]))) == list(map(id, values[3:]))
    loaded = pt.loads(pt.dumps(values, omit=lambda v: v is not values), unknown="keep")
    assert {value.kind for value in loaded} == {"omitted"}


def test_every_built_in_class_is_a_value():
    assert rt(CLASSES) == CLASSES
    assert rt(CLASSES * 100) == CLASSES * 100
    assert len(pt.tree_diff([object, type], [type, object])) == 2


@pytest.mark.parametrize("value", [object(), memoryview(b""), property(), zip(), lambda: 0])
def test_their_instances_stay_refused(value):
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \['a'\]"):
        pt.dumps({"a": value})


def test_every_simple_exception():
    special = (BaseExceptionGroup, UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError)
    errors = [
        c("a") for c in CLASSES if issubclass(c, BaseException) and not issubclass(c, special)
    ]
    assert len(errors) > 60
    check(rt(errors), errors)


def test_a_caught_exception_leaves_its_surroundings_behind():
    with pytest.raises(AttributeError) as caught:
        sys.no_such_name  # noqa: B018
    loaded = rt(caught.value)
    assert (loaded.args, loaded.name) == (caught.value.args, "no_such_name")
    assert loaded.obj is loaded.__traceback__ is None


@pytest.mark.parametrize(
    ("base", "arguments"),
    [(ChainMap, ()), (UserList, ([1],)), (io.BytesIO, (b"a",)), (array.array, "b"), (OSError, "a")],
)
@pytest.mark.filterwarnings("ignore:.*cannot be found under its name")
def test_a_subclass_needs_trust_and_stays_itself(base, arguments):
    class Mine(base):
        pass

    value = Mine(*arguments)
    value.extra = 1
    with pytest.raises(pt.UnsupportedTypeError, match="Mine"):
        pt.dumps(value)
    trust = [Mine, "array._array_reconstructor"]
    loaded = pt.loads(pt.dumps(value, trust=trust), trust=trust)
    assert (type(loaded), loaded.extra) == (Mine, 1)


def test_what_is_wrapped_stays_shared():
    inner, user = {"a": 1}, UserDict()
    user.data = inner
    inner, *wrappers = rt([inner, user, ChainMap({}, inner), MappingProxyType(inner)])
    inner["a"] = 2
    assert [wrapper["a"] for wrapper in wrappers] == [2, 2, 2]
    assert rt(user, select=("data", "a")) == 1


def test_cycles():
    user, items, chain, inner = UserDict(), UserList(), ChainMap(), {}
    proxy, file, error = MappingProxyType(inner), io.BytesIO(), ValueError()
    user[0], items[:], chain[0], inner[0], file.me = user, [items], chain, proxy, file
    for holder in (user, items, chain, proxy):
        assert (loaded := rt(holder))[0] is loaded
    assert (loaded := rt(file)).me is loaded
    group = ExceptionGroup("a", [error])
    error.args = (error, group)
    loaded = rt(group)
    assert loaded.exceptions[0].args == (loaded.exceptions[0], loaded)


@pytest.mark.filterwarnings("ignore:The 'u' type code")
@pytest.mark.parametrize("typecode", array.typecodes)
def test_every_typecode(typecode):
    items = array.array(typecode, "aé" if typecode in "uw" else [0, 100])
    assert repr(rt(items)) == repr(items)


def test_large_buffers_do_not_count_as_the_document():
    limits, size = pt.Limits(max_document_bytes=2 << 20), 8 << 20
    data = pt.dumps([array.array("b", bytes(size)), io.BytesIO(bytes(size))], limits=limits)
    items, file = pt.loads(data, limits=limits)
    assert len(items) == len(file.read()) == size


def test_the_version_of_another_python():
    assert rt(sys.version_info) is sys.version_info
    version = stored(sys.version_info)
    version.context = (3, 4, 1, "final", 0)
    loaded = rt(rt(version))
    assert (3, 4) < loaded < sys.version_info and (loaded.minor, loaded.serial) == (4, 0)
    assert repr(loaded).startswith("sys.version_info(major=3, minor=4, micro=1")


@pytest.mark.parametrize(
    "text",
    ["a" * 300_000, "[\0-\uffff]" * 300, r"[\\u9000-\U0010ffff]" * 300, "[a-\\\uffff]" * 300],
    ids=["long", "wide", "after a backslash", "escaped"],
)
def test_a_pattern_that_is_slow_to_compile_is_refused(text):
    pattern = stored(re.compile("a"))
    pattern.context = (text, 0)
    with pytest.raises(pt.LimitError):
        rt(pattern)


def test_many_narrow_ranges_are_stored():
    pattern = re.compile("[\uff10-\uff19\\uff21-\\uff3a]" * 500)
    assert rt(pattern).pattern == pattern.pattern


def test_what_would_not_load_is_refused(capsys):
    closed, error = io.BytesIO(), UnicodeEncodeError("ascii", "a", 0, 1, "why")
    closed.close()
    error.object = 5
    values = [closed, error, re.compile("b", re.DEBUG), time.struct_time("abcdefghi")]
    assert [pt.keystr(p.path) for p in pt.check(values)] == ["[0]", "[1]", "[2]", "[3]"]


@pytest.mark.parametrize(
    ("value", "name", "child"),
    [
        (UnicodeDecodeError("a", b"a", 0, 1, "why"), "start", -(10**11)),
        (UnicodeEncodeError("a", "a", 0, 1, "why"), "object", 5),
        (ExceptionGroup("a", [OSError()]), "exceptions", range(10**11)),
        (BaseExceptionGroup("a", [SystemExit()]), "exceptions", (OSError(),)),
        (examples()["exceptions"][0], "__notes__", range(10**11)),
        (UserDict(), "data", range(10**11)),
        (UserList(), "data", range(10**11)),
        (ChainMap(), "maps", range(10**11)),
        (MappingProxyType({}), "mapping", range(10**11)),
    ],
)
def test_a_bad_child_is_refused(value, name, child):
    node = stored(value)
    node.children = list(node.children)
    node.children[node.keys.index(pt.GetAttrKey(name))] = child
    with pytest.raises(pt.CorruptFileError):
        rt(node)


def test_a_payload_of_another_type_is_refused_quickly():
    process = run_python(CODE, "more_stdlib", ROOT / "tests/released/more_stdlib-1.pytree")
    assert int(process.stdout) > 100


def test_a_file_cannot_set_any_attribute_of_an_exception():
    error = stored(ValueError(1))
    error.keys, error.children = [pt.GetAttrKey("__class__")], [KeyError]
    with pytest.raises(pt.CorruptFileError, match="unknown field"):
        rt(error)


@pytest.mark.parametrize(
    "call",
    [
        (type, "Made", (), {}),
        (partial, type, "Made", (), {}),
        (map, type, ["Made"], [()], [{}]),
        (map, partial, [type], ["Made"], [()], [{}]),
    ],
)
def test_a_file_cannot_have_a_class_made(call):
    with pytest.raises(pt.UnsupportedTypeError, match="could make a class"):
        pt.dumps(partial(*call))
    forged = stored(partial(list, *range(len(call) - 1)))
    forged.children = list(call)
    with pytest.raises(pt.CorruptFileError, match="could make a class"):
        rt(forged)


def test_harmless_partials_are_stored():
    assert list(rt(partial(map, int))("12")) == [1, 2]
    assert rt(defaultdict(partial(array.array, "d")))[0] == array.array("d")


@pytest.mark.parametrize("factory", [type, super, property, map])
def test_other_built_in_classes_are_no_factories(factory):
    with pytest.raises(pt.UnsupportedTypeError, match="default_factory"):
        pt.dumps(defaultdict(factory))
    forged = stored(defaultdict(list))
    forged.context.context = factory
    with pytest.raises(pt.StructureError, match="default_factory"):
        rt(forged)
