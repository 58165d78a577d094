"""Errors are short, are in the user's terms, and give advice that works."""

import collections
import dataclasses
import functools
import io
import operator
import os
import re
import sys
import threading
import types

import numpy as np
import pytest

import ordinary
import pytree_plugins as pt
from ordinary import Plain


@dataclasses.dataclass
class Cache:
    size: int

    def __post_init__(self):
        self.lock = threading.Lock()

    def __getstate__(self):
        return {"size": self.size}


class Subclass(dict):
    pass


REFUSED = {
    "objects": Plain(x=Plain(), f=np.tanh),
    "a subclass": Subclass(a=1),
    "a class": io.StringIO,
    "a function": len,
    "a method": Plain(x=1).total,
    "a lambda": lambda: 0,
    "a partial of one": functools.partial(lambda x: x, 1),
    "a factory": collections.defaultdict(lambda: 0),
    "a hook": Cache(1),
    "a sentinel": object(),
    "an iterator": zip([1], "a", strict=True),
    "a generator": (n for n in ()),
    "a view": {}.keys(),
    "a memoryview": memoryview(b""),
    "a module": os,
    "a lock in an object": Plain(lock=threading.Lock()),
    "in a set": {Plain()},
    "in an array": np.array([print, operator.itemgetter(0)], object),
    **{f"ordinary {name}": value for name, value in ordinary.objects().items()},
}


def follow_the_advice(tree):
    """Add each `trust=`, or else each `omit=`, that an error spells out, until the save works."""
    trust, omits = [], []
    for _ in range(3):
        omit = (
            (omits[0] if len(omits) == 1 else lambda v: any(f(v) for f in omits)) if omits else None
        )
        try:
            return pt.dumps(tree, trust=trust, omit=omit), trust, omits
        except pt.UnsupportedTypeError as error:
            advice = str(error).splitlines()[0]
        assert not re.search("payload|context", advice)
        if names := re.search(r"add trust=(\[.*?\])", advice):
            trust += eval(names[1])
        else:
            omits.append(eval(re.search(r"omit=([^;]+)", advice)[1]))
    pytest.fail(f"this advice does not work: {advice}")


@pytest.mark.parametrize("name", REFUSED)
def test_following_the_advice_saves_it(name):
    data, trust, omits = follow_the_advice({"value": REFUSED[name]})
    if omits:
        assert pt.inspect(io.BytesIO(data)).placeholders
    else:
        assert type(pt.loads(data, trust=trust)["value"]) is type(REFUSED[name])


def test_a_path_is_short_and_names_what_it_enters():
    chain = collections.defaultdict(lambda: 0)
    for _ in range(250):
        chain = Plain(next=chain)
    with pytest.raises(pt.UnsupportedTypeError) as caught:
        pt.dumps(chain, trust=Plain)
    assert "<in defaultdict><in default_factory>: " in str(caught.value)
    assert len(str(caught.value)) < 400 and len(caught.value.path) == 252


def module(monkeypatch, name, source):
    monkeypatch.setitem(sys.modules, name, made := types.ModuleType(name))
    exec(source, vars(made))
    return made


def test_a_removed_slot(monkeypatch):
    value = module(monkeypatch, "shop", "class Cart: __slots__ = 'a', 'b'").Cart()
    value.a = value.b = 1
    data = pt.dumps(value, trust="shop")
    module(monkeypatch, "shop", "class Cart: __slots__ = ('a',)")
    with pytest.raises(pt.StructureError, match=r"no longer has the slot 'b'.*__setstate__"):
        pt.loads(data, trust="shop")
    hook = "class Cart:\n __slots__ = ('a',)\n def __setstate__(self, old): self.a = old['a']"
    module(monkeypatch, "shop", hook)
    assert pt.loads(data, trust="shop").a == 1


def test_a_renamed_module(monkeypatch):
    data = pt.dumps(module(monkeypatch, "shop", "class Cart: pass").Cart(), trust="shop")
    monkeypatch.delitem(sys.modules, "shop")
    cls = module(monkeypatch, "store", "class Cart: pass").Cart
    with pytest.raises(pt.UnknownTypeError, match="renamed, put the class or function itself in"):
        pt.loads(data, trust="shop")
    assert type(pt.loads(data, trust=cls)) is cls


def test_a_mismatch_names_the_options_that_allow_it():
    data = pt.dumps({"a": np.ones(2), "b": np.ones(2), "c": 1})
    like = {"a": np.ones(2, "f4"), "b": np.ones(3)}
    with pytest.raises(pt.StructureError) as caught:
        pt.loads(data, like=like)
    options = {
        k: v == "True" for k, v in re.findall(r"(\w+)=(True|False)", caught.value.__notes__[0])
    }
    with pytest.warns(UserWarning):
        assert pt.loads(data, like=like, **options)["a"].dtype == "f4"


def test_everyday_slips():
    kept = pt.loads(pt.dumps(Plain(w=1), trust=Plain), unknown="keep")
    with pytest.raises(AttributeError, match=r"use \['w'\]"):
        _ = kept.w
    with pytest.raises(KeyError, match=r"such as \('a', 'b'\)"):
        pt.loads(pt.dumps({"a": {"b": 1}}), select="a.b")
    with pytest.raises(TypeError, match="the tree first"):
        pt.save("file.pytree", {})
    with pytest.raises(pt.CorruptFileError, match="empty"):
        pt.loads(b"")
    with pytest.raises(pt.UnsupportedTypeError, match="was redefined"):
        pt.dumps([collections.namedtuple("Run", field)(1) for field in ("loss", "error")])
