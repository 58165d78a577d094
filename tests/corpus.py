"""One corpus of trees, which the tests of every operation run over."""

import argparse
import dataclasses
import datetime as dt
import enum
import random
import struct
import typing
import uuid
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import attrs
import ml_dtypes
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

from pytree_plugins_immutable import immutable_dict, immutable_list

Point = namedtuple("Point", "x y")
Empty = namedtuple("Empty", "")


class Typed(typing.NamedTuple):
    name: str
    size: int = 3


@dataclasses.dataclass
class Config:
    rate: float
    layers: list

    def __post_init__(self):
        self.depth = len(self.layers)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


@attrs.define
class Attrs:
    _private: int
    items: list = attrs.Factory(list)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Color(enum.StrEnum):
    RED = "red"


def with_attributes(value, **attributes):
    vars(value).update(attributes)
    return value


CORE = {
    "none": None,
    "keys": {4: "a", "4": "b", ("enc", (0, 1)): 9, None: 0, 2.5: 1, b"4": 2, True: 3},
    "dotted": {"a": {"b": 1}, "a.b": 2},
    "nested": ([5], (6, [7])),
    "empty dict": {},
    "empty tuple": (),
    "empties": [[], {}, (), "", b""],
    "ints": [0, -1, 2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1, 2**127, -(7**6000)],
    "floats": [float("nan"), -0.0, float("inf"), 5e-324, struct.unpack(">d", b"\xff\xf8abcdef")[0]],
    "nan keys": {float("nan"): 1} | {(float("nan"), "a"): n for n in (2, 3)},
    "text": ["\udc80", "\ud83d\ude00", "😀", "é" * 5000, "\0", {"\udc80": ["\udc81"]}],
    "bytes": [b"\xfe", b"x" * 5000, b"y" * (1 << 20)],
    "marks": [[0], [-1], [0, [1], 1], {"entries": [[2, []]], "tree": [0]}, ([0],), {(0,): [0]}],
    "equal but different": [(1,), (1.0,), (True,), (0.0,), (-0.0,)],
    "deep plain": [[[[[[[[[[[[{"a": [1]}]]]]]]]]]]]],
}

STDLIB = {
    "namedtuples": [Point(1, (2, 3)), Empty(), Typed("a")],
    "dataclasses": [Config(0.1, [4, 4]), Frozen(Point(0, None)), {Frozen(1): 2}],
    "attrs": Attrs(1, [2]),
    "enums": [Level.HIGH, Access.READ | Access.WRITE, Access(0), Access(9), {Color.RED: 1}],
    "ordered": with_attributes(OrderedDict(b=1, a=[2]), _metadata={"": {"version": 1}}),
    "defaultdicts": [defaultdict(list, a=[1]), defaultdict(), defaultdict(Counter)],
    "counter": Counter([30, 80, 30]),
    "deques": [deque([1, [2]], maxlen=3), deque()],
    "sets": [set(), {1, "a", (2, 3), None}, frozenset({frozenset({"x", "y"}), 2.5})],
    "ranges": [range(2, 2**70, 3), slice(None, 4, -1), slice("a", ...), ...],
    "numbers": [1 - 2j, complex("nan-0j"), Decimal("-1.10E+5"), Decimal("sNaN7"), Fraction(-2, 6)],
    "bytearrays": [bytearray(b"z"), bytearray(1 << 20)],
    "uuid": uuid.UUID(int=2**100),
    "paths": [Path("a/b.txt"), PurePosixPath("/\udc80"), PureWindowsPath("C:/x")],
    "dates": [
        dt.datetime(2021, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Paris"), fold=1),
        dt.date.max,
        dt.time(1, 2, 3, 4, dt.timezone(dt.timedelta(hours=-3), "West")),
        dt.timedelta(-1, 2, 3),
        dt.UTC,
        dt.timezone(dt.timedelta(minutes=90)),
    ],
    "namespaces": [argparse.Namespace(rate=0.1, out=Path("x")), SimpleNamespace(a=[1])],
    "random": [random.Random(4), random.Random(5).getstate()],
    "classes": [int, type(None), OrderedDict, Point, Level, Config],
}

IMMUTABLE = {"immutable": immutable_dict(b=immutable_list([1, [2]]), a={immutable_list([3]): 4})}

# NumPy 1 has no strings of any length.
_STRINGS = getattr(np.dtypes, "StringDType", lambda **_: object)
_GRID = np.arange(24.0).reshape(2, 3, 4)
_MOST_AXES = 32 if np.__version__.startswith("1.") else 40
_ALIGNED = np.dtype([("a", "u1"), (("title", "b"), "<f8", (2,)), ("c", [("d", ">i2")])], align=True)

NUMPY = {
    "bare array": np.arange(5),
    "dtypes": [np.arange(3).astype(code) for code in "?bBhHiIlLqQefdFD"],
    "long doubles": [np.frombuffer(bytes(range(64)), code) for code in "gG"],
    "layouts": [_GRID.T.copy("K"), _GRID.copy()[:, ::-2], np.broadcast_to(np.arange(3), (2, 3))],
    "views": [_GRID, _GRID.T, _GRID[1, ::-1], _GRID.view("u1")[0, 0, 1:]],
    "big-endian": np.array([1, 2], ">i4"),
    "ml_dtypes": [np.arange(3).astype(getattr(ml_dtypes, n)) for n in ("bfloat16", "int4")],
    "float8": np.arange(6).astype(ml_dtypes.float8_e4m3fn)[::2],
    "shapes": [np.array(1.5), np.zeros((6, 0)), np.zeros(3, "V0"), np.zeros((1,) * _MOST_AXES)],
    "structured": [
        np.frombuffer(bytes(range(128)), _ALIGNED)[::2],
        np.rec.array([(1, 2.0)], "i4,f4"),
    ],
    "times": [np.array(["2020-01-01", "NaT"], "M8[s]"), np.array([3], "m8[5ms]")],
    "strings": [np.array(["é", "abc"]), np.array([b"a"]), np.array(["p", "q" * 99], _STRINGS())],
    "missing strings": np.array(["p", None], _STRINGS(na_object=None)),
    "objects": [np.array(["p", None], object), np.array([[1], (2, 3)], object), np.ones(2, "i4,O")],
    "masked": [np.ma.array([1, 2], "i1", mask=[0, 1], hard_mask=True), np.ma.array([1.0])],
    "array attributes": [with_attributes(np.ma.array([1]), unit="m")],
    "metadata": np.zeros(2, np.dtype("f4", metadata={"unit": "m"})),
    "scalars": [
        *(np.dtype(code).type(1) for code in "?bBhHiIlLqQefdFD"),
        np.float64("nan"),
        np.str_("a\0"),
        np.bytes_(b"a"),
        np.datetime64("2020-01", "M"),
        np.timedelta64(2, "h"),
        np.ones(1, "i2,f4")[0],
        ml_dtypes.bfloat16(1.5),
    ],
    "dtype values": [
        np.dtype("f2"),
        _ALIGNED,
        np.dtype("O"),
        np.dtype(ml_dtypes.bfloat16),
        np.int8,
    ],
}

TREES = CORE | STDLIB | IMMUTABLE | NUMPY

_TEXT = st.text(st.characters(codec=None, exclude_categories=()), max_size=6)
_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | _TEXT | st.binary(max_size=6)
_KEYS = st.recursive(
    st.none() | st.integers() | _TEXT | st.sampled_from(Level) | st.dates(),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=2),
    max_leaves=3,
)
_ARRAYS = st_numpy.arrays(
    st_numpy.scalar_dtypes() | st_numpy.array_dtypes(),
    st_numpy.array_shapes(min_dims=0, min_side=0, max_side=3),
)


def _containers(inner):
    lists, dicts = st.lists(inner, max_size=4), st.dictionaries(_KEYS, inner, max_size=4)
    return st.one_of(
        lists,
        lists.map(tuple),
        lists.map(deque),
        lists.map(immutable_list),
        dicts,
        dicts.map(OrderedDict),
        st.dictionaries(_TEXT, inner, max_size=4),
        st.builds(Point, inner, inner),
        st.builds(Frozen, inner),
        inner.map(lambda value: [value, {"again": value}]),
    )


GENERATED = st.recursive(
    _SCALARS | _ARRAYS | _ARRAYS.map(np.transpose) | st.sets(_KEYS, max_size=3) | st.decimals(),
    _containers,
    max_leaves=15,
)
