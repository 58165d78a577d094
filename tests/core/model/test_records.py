import dataclasses
import enum
import functools
import sys
import types
import typing
from collections import OrderedDict, namedtuple

import pytest

import pytree_plugins as pt
from corpus import Config, Point
from support import assert_same, rt


@pytest.fixture
def define(monkeypatch):
    """Run source as the module `shapes`, in place of any earlier one."""

    def run(source, name="shapes"):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec("import attrs, enum, typing; from dataclasses import *\n" + source, vars(module))
        return module

    return run


KINDS = pytest.mark.parametrize(
    "header", ["@dataclass\nclass A:", "@attrs.define\nclass A:", "class A(typing.NamedTuple):"]
)


@KINDS
def test_fields_land_on_their_names(define, header):
    data = pt.dumps(define(f"{header}\n x: int\n y: int").A(1, 2))
    cls = define(f"{header}\n y: int\n x: int\n z: int = 7").A
    assert pt.loads(data) == cls(x=1, y=2, z=7)


@KINDS
@pytest.mark.parametrize(
    ("fields", "complaint"),
    [("x: int", "no longer has.*'y'"), ("x: int; y: int; z: int", "no default.*'z'")],
)
def test_a_lost_field_or_a_new_one_without_default_is_named(define, header, fields, complaint):
    data = pt.dumps({"k": define(f"{header}\n x: int\n y: int").A(1, 2)})
    define(f"{header}\n {fields}")
    with pytest.raises(pt.StructureError, match=rf"at \['k'\]: shapes.A.*{complaint}"):
        pt.loads(data)


def test_default_factories_fill_new_fields(define):
    data = pt.dumps(define("@dataclass\nclass A: x: int").A(1))
    define("@dataclass\nclass A: x: int; y: list = field(default_factory=list)")
    assert pt.loads(data).y == []


def test_no_constructor_runs(define):
    module = define(
        "calls = []\n@dataclass\nclass A:\n x: int\n"
        " def __post_init__(self): calls.append('post'); self.double = self.x * 2\n"
        " def __setattr__(self, k, v): calls.append('set'); vars(self)[k] = v\n"
        "class B(typing.NamedTuple('B', [('x', int)])):\n"
        " def __new__(cls, x): calls.append('new'); return tuple.__new__(cls, [x + 1])"
    )
    tree = [module.A(2), module.B(1)]
    module.calls.clear()
    assert_same(rt(tree), tree)
    assert module.calls == []


T = typing.TypeVar("T")


@dataclasses.dataclass
class Box(typing.Generic[T]):
    item: T
    later: int = dataclasses.field(init=False)

    @functools.cached_property
    def twice(self):
        return [self.item] * 2


def test_unset_fields_cached_properties_and_generics():
    box = Box[int](3)
    assert box.twice == [3, 3]
    assert vars(rt(box)) == {"item": 3, "twice": [3, 3], "__orig_class__": Box[int]}


def test_enum_members_go_by_name(define):
    old = define("A = enum.Enum('A', 'X Y'); F = enum.Flag('F', 'P Q R')")
    data, gone = pt.dumps([old.A.Y, old.F.P | old.F.Q]), pt.dumps(old.A.X)
    new = define("A = enum.Enum('A', 'Y Z'); F = enum.Flag('F', 'R Q P')")
    assert pt.loads(data) == [new.A.Y, new.F.P | new.F.Q]
    with pytest.raises(pt.StructureError, match="no member 'X'; it has Y, Z"):
        pt.loads(gone)


@dataclasses.dataclass
class Output(OrderedDict):
    loss: float = 0.0


def test_a_dataclass_that_is_also_a_container_is_refused():
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \[0\].*is also a dict"):
        pt.dumps([Output()])


def test_all_unknown_types_are_reported_with_their_cure(define, monkeypatch):
    module = define("@dataclass\nclass A: x: int\nE = enum.Enum('E', 'X')")
    data = pt.dumps({"a": module.A(1), "e": [module.E.X]})
    monkeypatch.delitem(sys.modules, "shapes")
    with pytest.raises(pt.UnknownTypeError) as caught:
        pt.loads(data)
    assert "shapes.A at ['a']" in str(caught.value)
    assert "shapes.E at ['e'][0]" in str(caught.value)
    assert "import shapes first, or pass it in types=" in str(caught.value)


def test_a_moved_class_is_found_by_name_in_types_or_like(define):
    data = pt.dumps(define("@dataclass\nclass A: x: int").A(1))
    moved = define("@dataclass\nclass A: x: int", "elsewhere").A
    assert pt.loads(data, types=[moved]) == pt.loads(data, like=moved(0)) == moved(1)
    third = define("@dataclass\nclass A: x: int", "third").A
    with pytest.raises(pt.UnknownTypeError, match=r"any of elsewhere\.A, third\.A"):
        pt.loads(data, types=[moved, third])


def test_a_passed_class_does_not_replace_its_namesake(define):
    one, two = (define("@dataclass\nclass A: x: int", name).A for name in ("one", "two"))
    assert rt([one(1), two(2)], types=[one]) == [one(1), two(2)]


def test_registered_only_turns_the_search_off():
    with pytest.raises(pt.UnknownTypeError, match="registered_only"):
        rt(Point(1, 2), registered_only=True)
    assert rt(Point(1, 2), registered_only=True, types=[Point]) == Point(1, 2)


def test_the_search_wakes_no_lazy_module(define):
    data = pt.dumps(define("@dataclass\nclass A: x: int").A(1))
    lazy = define("asked = []\ndef __getattr__(name): asked.append(name); raise AttributeError")
    with pytest.raises(pt.UnknownTypeError):
        pt.loads(data)
    assert "A" not in lazy.asked


@dataclasses.dataclass
class Finalized:
    x: int

    def __del__(self):
        pass


def test_classes_that_must_be_passed_are_warned_of_at_the_save():
    class Local(enum.Enum):
        X = 1

    for value, reason in [(Local.X, "cannot be found"), (Finalized(1), "__del__")]:
        with pytest.warns(UserWarning, match=rf"at \['v'\]: .*{reason}") as warned:
            data = pt.dumps({"v": value})
        assert warned[0].filename == __file__
        with pytest.raises(pt.UnknownTypeError, match="types="):
            pt.loads(data)
        assert pt.loads(data, types=[type(value)]) == {"v": value}


def test_two_classes_of_one_name_cannot_be_saved_together():
    twin = namedtuple("Point", "y x", module=Point.__module__)
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \[1\]: two different classes"):
        pt.dumps([Point(1, 2), twin(1, 2)])


def test_omitted_code_is_listed_and_comes_back_from_a_template(path):
    def activation(x):
        return x

    pt.save({"config": Config(0.5, [activation, 3])}, path, omit=callable)
    ((where, what),) = pt.inspect(path).placeholders
    assert (pt.keystr(where), "activation" in what) == ("['config'].layers[0]", True)
    with pytest.raises(pt.UnknownTypeError, match=r"\['config'\].layers\[0\].*like="):
        pt.load(path)
    kept = pt.load(path, unknown="keep")
    assert isinstance(kept["config"].layers[0], pt.Placeholder)
    assert pt.dumps(kept) == path.read_bytes()
    loaded = pt.load(path, like={"config": Config(0, [activation, 0])})
    assert loaded == {"config": Config(0.5, [activation, 3])}


def test_one_class_does_not_stand_for_two(define, monkeypatch):
    source = "@dataclass\nclass A: x: int"
    one, two, moved = (define(source, name).A for name in ("one", "two", "moved"))
    data = pt.dumps([one(1), two(2)])
    monkeypatch.delitem(sys.modules, "one")
    assert pt.loads(data, types=[moved]) == [moved(1), two(2)]
    with pytest.warns(UserWarning, match="Missing"):
        assert rt([two(2)], like=[..., moved(0)], strict=False) == [two(2), moved(0)]


def test_functions_that_are_described_alike_stay_apart(path):
    tree = {"lambdas": [lambda: 1, lambda: 2], "set": {len, 5}}
    pt.save(tree, path, omit=callable)
    assert len(pt.inspect(path).placeholders) == 3
    assert pt.load(path, like=tree) == tree


def test_a_refused_class_can_be_omitted_as_a_value():
    pt.register(pt.Refusal(Finalized, advice="no"), registry=(registry := pt.Registry()))
    data = pt.dumps([Finalized], omit=callable, registry=registry)
    assert pt.loads(data, like=[Finalized], registry=registry) == [Finalized]


class Backwards(namedtuple("Backwards", "first second")):
    def __iter__(self):
        return iter((self.second, self.first))


def test_a_namedtuple_with_its_own_iteration_keeps_its_fields():
    loaded = rt(Backwards(1, 2))
    assert (type(loaded), loaded.first, loaded.second) == (Backwards, 1, 2)
