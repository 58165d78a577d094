"""Compare two graphs of objects, identities included, without the library."""

import functools
import random
import types
from collections import deque
from collections.abc import Mapping

import numpy as np

_BY_IDENTITY = (type, types.FunctionType, type(functools.cache(len)))
_WITHOUT_IDENTITY = (int, float, complex, str, bytes, tuple, types.MethodType, type(None))


def assert_same_graph(a, b):
    """Check that two values are alike, and that the same places in them hold one object."""
    partners, pending = {}, [("root", a, b)]
    for path, ours, theirs in pending:
        assert type(ours) is type(theirs), path
        if not isinstance(ours, _WITHOUT_IDENTITY):
            known = partners.get(("ours", id(ours))), partners.get(("theirs", id(theirs)))
            if known != (None, None):
                assert known == (id(theirs), id(ours)), f"{path} is shared otherwise"
                continue
            partners["ours", id(ours)], partners["theirs", id(theirs)] = id(theirs), id(ours)
        (own, parts), (other, other_parts) = _contents(ours), _contents(theirs)
        assert (own, list(parts)) == (other, list(other_parts)), path
        pending += [(f"{path}/{key}"[-200:], parts[key], other_parts[key]) for key in parts]


def _contents(value):
    """Return what can be compared with ==, and the parts by name."""
    if isinstance(value, _BY_IDENTITY):
        return value, {}
    if isinstance(value, np.ndarray | np.generic):
        return (value.dtype, value.shape, value.tobytes()), {}
    own, parts = None, {}
    if isinstance(value, types.MethodType):
        return value.__func__, {"self": value.__self__}
    if isinstance(value, functools.partial):
        parts = {"func": value.func, "args": value.args, **value.keywords}
    elif isinstance(value, Mapping):
        parts = dict(enumerate(part for item in value.items() for part in item))
        parts["factory"] = getattr(value, "default_factory", None)
    elif isinstance(value, list | tuple | deque):
        own, parts = getattr(value, "maxlen", None), dict(enumerate(value))
    elif isinstance(value, set | frozenset):
        parts = dict(enumerate(sorted(value, key=lambda item: str(getattr(item, "name", item)))))
    elif isinstance(value, random.Random):
        own = value.getstate()
    elif isinstance(value, BaseException):
        own, parts = str(value), dict(enumerate(value.args))
    elif type(value).__repr__ is not object.__repr__ and not hasattr(value, "__match_args__"):
        own = repr(value) if "lock" not in type(value).__name__ else None
    parts |= sorted(getattr(value, "__dict__", {}).items())
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if base.__module__ == "ordinary" else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                parts[name] = getattr(value, name)
    return own, parts
