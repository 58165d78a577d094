"""Whatever an object's code could call during a load must be trusted, and is in `needs_trust`."""

import collections
import dataclasses
import functools
import io
from types import SimpleNamespace

import numpy as np
import pytest

import forge
import pytree_plugins as pt
from markers import MARKER_TRUST, MARKERS, RAN, Called, Toy
from support import run_python


class Calls:
    def __init__(self, held):
        self.held = held

    def __setstate__(self, state):
        self.held = state["held"]
        self.held.run()


class Plain:
    def __init__(self, held):
        self.held = held


class Finalized(Plain):
    def __del__(self):
        pass


class Hashed(Plain):
    def __hash__(self):
        return 0


class Reduces(Plain):
    def __reduce__(self):
        return Reduces, (self.held,)


class Table(collections.OrderedDict):
    pass


@pytest.fixture(autouse=True)
def nothing_has_run():
    RAN.clear()


def needs(data):
    return pt.inspect(io.BytesIO(data)).needs_trust


@pytest.mark.parametrize("kind", MARKERS)
def test_a_callable_runs_only_if_it_is_trusted(kind):
    tree = Calls(SimpleNamespace(run=MARKERS[kind]))
    with pytest.raises(pt.UnsupportedTypeError, match=r"\.held\.run.*trust=\['markers\."):
        pt.dumps(tree, trust=Calls)
    data = pt.dumps(tree, trust=[Calls, *MARKER_TRUST])
    with pytest.raises(pt.UnknownTypeError, match=r"trust=\['markers\."):
        pt.loads(data, trust=Calls)
    assert isinstance(pt.loads(data, trust=Calls, unknown="keep"), pt.Placeholder)
    assert not RAN
    pt.loads(data, trust=needs(data))
    assert RAN


@pytest.mark.parametrize("holder", [Finalized, Hashed, Reduces])
@pytest.mark.parametrize("held", [Toy, Called(), map, type, collections.UserDict])
def test_any_code_of_a_class_counts(holder, held):
    (name,) = (problem.args[0] for problem in pt.check(holder([held]), trust=holder))
    data = pt.dumps(holder([held]), trust=[holder, held if isinstance(held, type) else Called])
    (extra,) = (each for each in needs(data) if holder.__name__ not in each)
    assert f"trust=['{extra}']" in name
    with pytest.raises(pt.UnknownTypeError, match=extra):
        pt.loads(data, trust=holder)


def test_what_no_code_receives_needs_no_trust():
    trust = [Plain, Table, Finalized]
    tree = [Plain([Toy, Called()]), Table(cls=Toy), Finalized(Toy("data")), Toy, Called()]
    data = pt.dumps(tree, trust=trust)
    assert not [name for name in needs(data) if "markers" in name]
    assert pt.loads(data, trust=trust)[0].held == [Toy, Called()]


@pytest.mark.parametrize("held", [int, list, set, np.float32, functools.partial(dict), list[int]])
def test_harmless_classes_need_no_trust(held):
    assert needs(pt.dumps(Finalized(held), trust=Finalized)) == [f"{__name__}.Finalized"]


def test_a_part_that_is_selected_needs_no_trust_for_its_holders_sake():
    data = pt.dumps(Finalized([Toy]), trust=[Finalized, Toy])
    assert pt.loads(data, select="held") == [Toy]


def test_a_declared_class_with_hooks_is_held_to_the_rule():
    registry = pt.Registry()
    registry.register(pt.record(Calls, serialized_type_name="demo.Calls"))
    registry.register(pt.record(Called, serialized_type_name="Called"))
    data = pt.dumps(Calls(SimpleNamespace(run=Called())), trust=Called, registry=registry)
    with pytest.raises(pt.UnknownTypeError, match=r"trust=\['Called'\]"):
        pt.loads(data, registry=registry)
    assert not RAN and needs(data) == ["Called"]
    pt.loads(data, registry=registry, trust=needs(data))
    assert RAN


def test_the_arguments_of_a_standard_base_count():
    """`OrderedDict.__init__` calls the `keys` of its argument."""
    table = {"name": "pytree_plugins.subclass", "module": __name__, "qualname": "Table"}
    toy = {"name": "stdlib.dataclass", "module": "markers", "qualname": "Toy"}
    types = [{"version": 1, **row} for row in (toy, {"name": "types.SimpleNamespace"}, table)]
    entries = [[10, 0], [5, [[0]], ["keys"], "a", 1, None, None], [3, [[1]]]]
    data = forge.forged([*entries, [5, [[2]], ["__args__"], "a", 2, None, None]], types=types)
    with pytest.raises(pt.UnknownTypeError, match=r"markers\.Toy"):
        pt.loads(data, trust=Table)
    assert not RAN and "markers.Toy" in needs(data)


def test_needs_trust_is_whole_in_a_process_that_has_imported_nothing(path):
    pt.save(Finalized([Toy, Called()]), path, trust=[Finalized, Toy, Called])
    printed = run_python("print(pt.inspect(sys.argv[1]).needs_trust)", path).stdout
    assert "'markers.Called', 'markers.Toy'" in printed


class Items(dict):
    __getattr__ = dict.__getitem__


class Wraps(Plain):
    def __getattr__(self, name):
        if name == "held" or name not in self.held:
            raise AttributeError(name)
        return self.held[name]


@dataclasses.dataclass
class Settings:
    held: dict
    __getattr__ = Wraps.__getattr__


@pytest.mark.parametrize("cls", [Items, Wraps, Settings])
@pytest.mark.parametrize(
    "key", ["__array_interface__", "__cuda_array_interface__", np.str_("__array_interface__")]
)
def test_an_item_never_gives_numpy_an_address(cls, key):
    trust, interface = [Items, Wraps], {"shape": (1,), "typestr": "|u1", "data": (1, True)}
    with pytest.raises(pt.UnsupportedTypeError, match="names an address"):
        pt.dumps(cls({key: interface}), trust=trust)
    # A placeholder has no class, so saving one makes the file that a forger would write.
    bare = pt.Registry(discover=False)
    forged = pt.loads(pt.dumps(cls({"key": 0}), trust=trust), unknown="keep", registry=bare)
    if cls is Items:
        forged.keys, forged.children = (pt.MappingKey(key),), [interface]
    else:
        forged.children = [{key: interface}]
    with pytest.raises(pt.CorruptFileError, match="names an address"):
        pt.loads(pt.dumps(forged), trust=trust)


def test_the_name_alone_is_harmless():
    tree = [Items(__array_interface__=7), {"__array_interface__": {"shape": ()}}]
    assert pt.loads(pt.dumps(tree, trust=Items), trust=Items) == tree


class Appends:
    """This is no list, so a load hands it its items through its own `append`."""

    def append(self, item):
        item()


def test_the_items_of_a_class_with_no_standard_base_count():
    appends = {"name": "pytree_plugins.new", "module": __name__, "qualname": "Appends"}
    toy = {"name": "stdlib.dataclass", "module": "markers", "qualname": "Toy"}
    types = [{"version": 1, **row} for row in (toy, appends)]
    data = forge.forged([[10, 0], [5, [[0]], [0], "i", 1, None, None]], types=types)
    with pytest.raises(pt.UnknownTypeError, match=r"markers\.Toy"):
        pt.loads(data, trust=Appends)
    assert not RAN and "markers.Toy" in needs(data)


def test_a_record_does_not_become_harmless_by_its_name():
    lookalike = dataclasses.make_dataclass("Lookalike", [])
    lookalike.__module__ = "ml_dtypes"
    with pytest.raises(pt.UnsupportedTypeError, match=r"trust=\['ml_dtypes\.Lookalike'\]"):
        pt.dumps(Finalized(lookalike), trust=Finalized)


@pytest.mark.parametrize("unless_trusted", [False, True])
def test_a_fallback_refusal_forbids_making_its_class_by_trust(unless_trusted):
    registry = pt.Registry()
    registry.register(pt.Refusal(Plain, advice="no", fallback=True, unless_trusted=unless_trusted))
    data = pt.dumps(Plain(1), trust=Plain)
    if unless_trusted:
        assert pt.loads(data, trust=Plain, registry=registry).held == 1
    else:
        with pytest.raises(pt.PytreeError, match="Plain"):
            pt.loads(data, trust=Plain, registry=registry)
