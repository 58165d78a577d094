"""What a class, a template or an operator would change is kept, or else an error says so."""

import collections.abc
import dataclasses
import functools
import operator
import threading
import typing
from collections import ChainMap, UserDict, UserList

import attrs
import numpy as np
import pytest

import pytree_plugins as pt
from support import assert_same, load_into, rt


def declared(cls, declare=pt.record, **options):
    registry = pt.Registry()
    registry.register(declare(cls, serialized_type_name="demo.Type", **options))
    return {"registry": registry}


@dataclasses.dataclass
class DropsToken:
    token: object

    def __getstate__(self):
        return {"token": None}


@attrs.define
class Reduces:
    token: object

    def __reduce__(self):
        return Reduces, (None,)


@dataclasses.dataclass(eq=False)
class Singleton:
    def __new__(cls):
        return vars(cls).get("one") or super().__new__(cls)


Singleton.one = Singleton()


@pytest.mark.parametrize("value", [DropsToken("secret"), Reduces("secret"), Singleton.one])
def test_a_records_own_hooks_run_or_the_save_fails(value):
    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\].*its own __.*add trust="):
        pt.dumps([value])
    for options in ({"trust": type(value)}, declared(type(value))):
        data = pt.dumps([value] * 2, **options)
        assert b"secret" not in data
        first, second = pt.loads(data, **options)
        assert first is second and (first is value or first.token is None)


def test_hooks_that_are_generated_do_not_count():
    frozen = dataclasses.make_dataclass("Frozen", ["x"], frozen=True, slots=True)
    for cls in (frozen, attrs.make_class("Slotted", ["x"], slots=True)):
        with pytest.warns(UserWarning, match="cannot be found under its name"):
            assert rt(cls(1), types=[cls]).x == 1


def test_a_file_from_before_a_class_had_hooks():
    old = dataclasses.make_dataclass("Old", ["token"])
    assert pt.loads(pt.dumps(old(5), **declared(old)), **declared(Reduces)) == Reduces(5)


class Symbol(str):
    table: typing.ClassVar = {}

    def __new__(cls, text):
        return cls.table.setdefault(text, super().__new__(cls, text))


class Doubled(int):
    def __new__(cls, number):
        return super().__new__(cls, 2 * number)


def test_a_subclasss_new_runs_where_it_interns():
    trust = [Symbol, Doubled]
    symbol, doubled = pt.loads(pt.dumps([Symbol("a"), Doubled(2)], trust=trust), trust=trust)
    assert symbol is Symbol("a") and doubled == 4


T = typing.TypeVar("T")


@dataclasses.dataclass
class Box(typing.Generic[T]):
    item: T


class Plain(typing.Generic[T]):
    pass


HINTS = [
    int,
    dict[str, list[int] | None],
    typing.Optional[Box[typing.Any]],  # noqa: UP045
    typing.List[typing.Literal["a", 1]],  # noqa: UP006
    typing.Callable[[int], str],
    collections.abc.Callable[..., tuple[int, ...]],
    collections.abc.Sequence[typing.Annotated[float, "metres"]],
]


@pytest.mark.parametrize("hint", HINTS, ids=str)
def test_a_generic_instance_keeps_its_hint(hint):
    assert rt(Box[hint](1)).__orig_class__ == Box[hint]
    for options in ({"trust": Plain}, declared(Plain)):
        loaded = pt.loads(pt.dumps(Plain[hint](), **options), **options)
        assert vars(loaded) == {"__orig_class__": Plain[hint]}


class Scores(collections.abc.Mapping):
    def __init__(self, items, default=0):
        self._table, self._default, self._lock = dict(items), default, threading.Lock()
        self._hash, self.get_fast = None, self._table.get

    def __getitem__(self, key):
        return self._table.get(key, self._default)

    def __iter__(self):
        return iter(self._table)

    def __len__(self):
        return len(self._table)

    def __hash__(self):
        self._hash = hash(tuple(self._table))
        return self._hash


def test_a_one_line_mapping_keeps_private_state_but_not_its_workings():
    options = declared(Scores, pt.mapping)
    hash(scores := Scores({"a": np.ones(2)}, default=-1))
    loaded = pt.loads(pt.dumps(scores, **options), **options)
    assert (loaded["missing"], loaded._hash) == (-1, None)
    doubled = pt.tree_map(lambda x: 2 * x, scores, **options)
    assert (doubled["missing"], doubled.get_fast("a").tolist()) == (-1, [2, 2])


@pytest.mark.parametrize(
    "body", [lambda n: {"__slots__": n}, lambda n: {"__annotations__": dict.fromkeys(n, int)}]
)
def test_a_renamed_attribute_of_a_class_that_declares_them(body):
    old, new = type("Old", (), body(("rate",))), type("New", (), body(("lr",)))
    (value := old()).rate = 1
    data = pt.dumps(value, **declared(old))
    with pytest.raises(pt.StructureError, match="no longer declares the stored attribute 'rate'"):
        pt.loads(data, **declared(new))
    upgraded = declared(new, version=2, upgrades={1: lambda fields: {"lr": fields["rate"]}})
    assert pt.loads(data, **upgraded).lr == 1


def test_an_attribute_that_was_never_declared_is_no_rename():
    cls = type("Partly", (), {"__annotations__": {"rate": int}})
    (value := cls()).extra = 1
    assert vars(pt.loads(pt.dumps(value, **declared(cls)), **declared(cls))) == {"extra": 1}


class Normalizer:
    def __init__(self, mean):
        self.mean = mean

    def __call__(self, x):
        return x - self.mean


class Stateless:
    def __call__(self):
        return 0


def scale(x, by):
    return x * by


@pytest.mark.parametrize(
    "make",
    [
        Normalizer,
        lambda mean: Normalizer(np.array(mean)).__call__,
        lambda mean: functools.partial(Normalizer(mean)),
    ],
)
def test_omitting_code_keeps_a_callables_state(make):
    with pytest.raises(pt.UnsupportedTypeError, match="add trust="):
        pt.dumps(make(5), omit=callable)
    trust = [Normalizer, Normalizer.__call__]
    data = pt.dumps([make(5), lambda: 0], omit=callable, trust=trust)
    assert pt.loads(data, trust=trust, like=[make(0), lambda: 0])[0](7) == 2
    assert pt.loads(pt.dumps(make(5), omit=lambda v: callable(v)), unknown="keep").kind == "omitted"


def test_a_partials_arrays_are_stored_by_trust_and_not_dropped_as_code():
    with pytest.raises(pt.UnsupportedTypeError, match="arguments hold data"):
        pt.dumps(functools.partial(scale, by=np.array(3)), omit=callable)
    data = pt.dumps(functools.partial(scale, by=np.array(3)), trust=scale)
    assert pt.loads(data, trust=scale)(2) == 6


@pytest.mark.parametrize(
    ("saved", "other"),
    [
        (np.tanh, np.sin),
        (np.sum, sum),
        (scale, Stateless()),
        (Stateless(), scale),
        (functools.partial(scale, by=2), functools.partial(scale, by=5)),
        (functools.partial(scale, [2]), functools.partial(max, [2])),
        (operator.itemgetter(0), operator.itemgetter(1)),
    ],
)
def test_a_template_with_other_code(saved, other):
    data = pt.dumps({"f": saved}, omit=callable)
    assert pt.loads(data, like={"f": saved})["f"] is saved
    with pytest.raises(pt.StructureError, match=r"\['f'\].*strict=False"):
        pt.loads(data, like={"f": other})
    with pytest.warns(UserWarning, match="Other code"):
        assert pt.loads(data, like={"f": other}, strict=False)["f"] is other


@pytest.mark.parametrize("cls", [UserDict, ChainMap, lambda items: UserList(items.values())])
def test_tree_operations_reach_into_wrapped_containers(cls):
    doubled = pt.tree_map(lambda x: 2 * x, cls({"w": np.ones(1)}))
    assert_same(doubled, cls({"w": np.full(1, 2.0)}))


def test_tied_leaves_change_once():
    def tied(value):
        weights = np.full(2, value)
        return {"in": weights, "out": weights[:], "same": weights}

    total = pt.Leafwise(first := tied(1.0))
    total += tied(3.0)
    total /= 2
    assert [leaf.tolist() for leaf in first.values()] == [[2, 2]] * 3
    with pytest.raises(pt.StructureError, match="shares memory with"):
        total += {"in": 1, "out": 2, "same": 1}
    assert first["in"].tolist() == [2, 2]


def test_views_and_operands_that_overlap():
    table = np.array([[2.0, 4.0], [6.0, 8.0]])
    views = pt.Leafwise([table, table[0], table[:, 0], table[:, 1]])
    views /= table[0, :1]
    assert table.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(pt.StructureError, match="different values"):
        views += [1, 2, 1, 1]


@pytest.mark.parametrize("dtype", ["float16", "complex64"])
@pytest.mark.parametrize("load", [load_into, lambda like, saved, **o: rt(saved, like=like, **o)])
def test_a_cast_never_overflows(load, dtype):
    wide = np.promote_types(dtype, "float64")
    with pytest.raises(pt.StructureError, match=r"\['w'\].*1e\+300.* does not fit"):
        load({"w": np.zeros(2, dtype)}, {"w": np.array([1, 1e300], wide)}, cast=True)
    special = np.array([np.inf, np.nan, 65510, 1e-300], wide)
    loaded = load({"w": np.zeros(4, dtype)}, {"w": special}, cast=True)
    assert_same(loaded["w"], special.astype(dtype))
