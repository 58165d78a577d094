"""Ordinary classes, one for each part of the copy protocol. `trust="ordinary"` covers them."""

import collections
import copyreg
import dataclasses
import datetime
import decimal
import fractions
import functools
import pathlib
import random
import threading
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def total(self, extra=0):
        return self.x + extra

    @classmethod
    def make(cls):
        return cls(x=1)

    class Nested:
        pass


class Derived(Plain):
    pass


class Slots:
    __slots__ = ("__private", "a", "unset")

    def __init__(self):
        self.a, self.__private = 1, [2]


class MoreSlots(Slots):
    __slots__ = ("__dict__", "b")

    def __init__(self):
        super().__init__()
        self.b, self.c = 3, 4


class Locked:
    def __init__(self, weights):
        self.weights, self.lock = weights, threading.Lock()

    def __getstate__(self):
        return {"weights": self.weights}

    def __setstate__(self, state):
        self.__init__(state["weights"])


class TupleState(Plain):
    def __getstate__(self):
        return (self.x, [self.y])

    def __setstate__(self, state):
        self.x, (self.y,) = state


class FalseState(Plain):
    def __getstate__(self):
        return self.x

    def __setstate__(self, state):
        self.x = state


class NewArguments:
    def __new__(cls, size, *, unit):
        self = super().__new__(cls)
        self.size, self.unit = size, unit
        return self

    def __getnewargs_ex__(self):
        return (self.size,), {"unit": self.unit}


class Reduced:
    def __init__(self, value):
        self.value = value

    def __reduce__(self):
        return Reduced, (self.value,)


def rebuild(x):
    return ByFunction(x=x)


class ByFunction(Plain):
    def __reduce__(self):
        return rebuild, (self.x,), {k: v for k, v in vars(self).items() if k != "x"} or None


def set_doubled(value, state):
    value.x = state // 2


class BySetter(Plain):
    def __reduce__(self):
        return BySetter, (), self.x * 2, None, None, set_doubled


class Registered:
    def __init__(self, value):
        self.value = value


copyreg.pickle(Registered, lambda value: (Registered, (value.value,)))


class Missing:
    def __reduce__(self):
        return "MISSING"


MISSING = Missing()


class Box(Generic[T]):
    def __init__(self, item):
        self.item = item


class Doubling(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value * self.factor)


class AttrDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Meters(float):
    def __new__(cls, kilometers, label):
        self = super().__new__(cls, kilometers * 1000)
        self.label = label
        return self


class Cache(collections.OrderedDict):
    def __init__(self, size):
        super().__init__()
        self.size = size


class HttpError(OSError):
    __slots__ = ("retries",)

    def __init__(self, status, url):
        super().__init__(f"{status} from {url}")
        self.status, self.retries = status, 3


@dataclasses.dataclass(frozen=True)
class FieldError(Exception):
    field: str


@dataclasses.dataclass
class Client:
    token: str

    def __getstate__(self):
        return {"token": ""}


class Named:
    """Hashed by its state, so that it must be filled before it is a key."""

    def __init__(self, name):
        self.name, self.friends = name, set()

    def __hash__(self):
        return hash(self.name)

    def __eq__(self, other):
        return self.name == other.name


def double(x):
    return 2 * x


def _logged(function):
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


@_logged
def decorated(x):
    return x


@functools.cache
def cached(x):
    return x


def _with(value, **attributes):
    for name, attribute in attributes.items():
        object.__setattr__(value, name, attribute)
    return value


def _subclass(base):
    name = f"My{base.__name__}"
    globals()[name] = type(name, (base,), {"__module__": __name__})
    return globals()[name]


_SUBCLASSES = {
    _subclass(base): arguments
    for base, arguments in {
        int: (7,),
        float: (1.5,),
        complex: (1j,),
        str: ("a",),
        bytes: (b"a",),
        bytearray: (b"a",),
        tuple: ([1, [2]],),
        list: ([1, [2]],),
        dict: ({"a": 1, (2,): 3},),
        set: ({1, 2},),
        frozenset: ({1, 2},),
        collections.deque: ([1, 2], 5),
        collections.defaultdict: (list, {1: [2]}),
        collections.Counter: ("aab",),
        collections.UserDict: ({"a": 1},),
        datetime.datetime: (2020, 1, 2, 3),
        decimal.Decimal: ("1.50",),
        fractions.Fraction: (1, 3),
        pathlib.PurePosixPath: ("a/b",),
        random.Random: (1,),
        KeyError: ("a",),
        StopIteration: (3,),
        FileNotFoundError: (2, "No such file", "a.txt"),
        ExceptionGroup: ("several", [HttpError(500, "/")]),
    }.items()
}
TRUST = ["ordinary", rebuild, set_doubled]


def objects():
    """Return an example of each kind, which `TRUST` is enough for."""
    doubling, cache, error = _with(Doubling(), factor=2), Cache(3), HttpError(404, "/a")
    doubling["a"], cache["b"] = 1, 2
    error.add_note("while fetching")
    return {
        "plain": Plain(x=1, weights=np.arange(3.0), inner=Plain()),
        "odd names": Plain(**{"__args__": 1, "a b": 2}),
        "nested class": Plain.Nested(),
        "slots": Slots(),
        "inherited slots": MoreSlots(),
        "hooks": Locked(np.ones(2)),
        "tuple state": TupleState(x=1, y=2),
        "false states": [FalseState(x=0), FalseState(x={})],
        "new arguments": NewArguments(2, unit="m"),
        "reduce": Reduced([1]),
        "function": [ByFunction(x=1), ByFunction(x=1, y=2)],
        "setter": BySetter(x=4),
        "copyreg": Registered(1),
        "singleton": MISSING,
        "generic": _with(Box.__new__(Box), item=1),
        "overridden setitem": doubling,
        "own dict": AttrDict(a=1),
        "other signature": [Meters(1.5, "run"), cache],
        "exceptions": [error, FieldError("x")],
        "names": [Plain, Plain.Nested, double, decorated, cached, Plain.total],
        "methods": [Derived(x=1).total, Derived.make, functools.partial(double, 1)],
        "factories": [
            collections.defaultdict(factory)
            for factory in (Plain, double, functools.partial(collections.defaultdict, list))
        ],
        **{
            f"subclass of {cls.__base__.__name__}": _with(cls(*arguments), extra=[1])
            for cls, arguments in _SUBCLASSES.items()
        },
    }


@dataclasses.dataclass(eq=False)
class Branch:
    parent: object = None
    children: list = dataclasses.field(default_factory=list)


Pair = collections.namedtuple("Pair", "left right")


def cycles():
    """Return examples that hold themselves, by way of each kind of holder."""
    found = {}
    for name, holder, put in [
        ("list", [], lambda holder, item: holder.append(item)),
        ("dict", {}, lambda holder, item: holder.update(me=item)),
        ("ordered dict", collections.OrderedDict(), lambda holder, item: holder.update(me=item)),
        ("deque", collections.deque([1], 4), lambda holder, item: holder.append(item)),
        ("defaultdict", collections.defaultdict(list), lambda d, item: d[0].append(item)),
        ("record", Branch(), lambda holder, item: holder.children.append(Branch(item))),
        ("object", Plain(), lambda holder, item: setattr(holder, "me", item)),
        ("tuple", ([],), lambda holder, item: holder[0].append(item)),
        ("namedtuple", Pair([], 1), lambda holder, item: holder.left.append(item)),
        ("key", Branch(), lambda holder, item: holder.children.append({(item,): 1})),
        ("set", Branch(), lambda holder, item: holder.children.append({item})),
        ("frozenset", Plain(), lambda holder, item: setattr(holder, "s", frozenset([item]))),
        ("method", Plain(), lambda holder, item: setattr(holder, "f", item.total)),
        ("argument", Reduced([]), lambda holder, item: holder.value.append(item)),
        ("state", TupleState(x=1), lambda holder, item: setattr(holder, "y", item)),
    ]:
        put(holder, holder)
        found[name] = holder
    a, b = Named("a"), Named("b")
    a.friends, b.friends = {a, b}, {a}
    return found | {"hashed by state": a}


class Memo:
    """A decorator whose results have no `__name__`, though a name leads to them."""

    def __init__(self, function):
        self.function = function

    def __call__(self):
        return self.function()


@Memo
def memoized():
    return 1
