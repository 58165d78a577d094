"""Compare two objects by all that they hold, without asking any declaration.

A declaration cannot notice what it leaves out itself. So to test one, the original and the rebuilt
value are compared by their attributes, and, where a class is compiled, by Python's copy protocol.
"""

import copyreg
import struct
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import ReferenceType

from .._base.scalars import SCALARS, is_hashable
from . import hooks
from .attributes import class_attribute, slots_of, state_of
from .names import is_class

PartsOf = Callable[[Any], list[Any] | None]
"""A function that lists an object's contents, or returns `None` to have it compared with `==`."""

_POINTER_BYTES = struct.calcsize("P")
_STORAGE: tuple[Any, ...] = (OrderedDict, dict, list, tuple)


def are_alike(
    first: Any, second: Any, presumed: Iterable[tuple[Any, Any]] = (), parts: PartsOf | None = None
) -> bool:
    """Compare two objects deeply. The pairs in `presumed` are assumed to be equal."""
    parts = parts or parts_of
    # `pending` also keeps every compared object alive, so that `id()` stays unique.
    pending = [(first, second)]
    seen = {(id(a), id(b)) for a, b in presumed}
    for a, b in pending:
        if a is b or (id(a), id(b)) in seen:
            continue
        seen.add((id(a), id(b)))
        if type(a) is not type(b):
            # The classes differ, but one may be a redefinition of the other, so compare the classes
            # too.
            pending.append((type(a), type(b)))
        ours, theirs = parts(a), parts(b)
        if ours is None or theirs is None:
            if not _are_equal(a, b):
                return False
        elif len(ours) != len(theirs):
            return False
        else:
            pending += zip(ours, theirs, strict=True)
    return True


def parts_of(value: Any) -> list[Any] | None:
    """List the parts by which to compare an object, or return `None` to use `==` instead.

    The parts are the object's attributes and its C-level contents.
    """
    cls = type(value)
    if not is_hashable(cls) or cls in SCALARS or is_class(value):
        return None
    if cls in (set, frozenset, complex, FunctionType) or isinstance(value, ModuleType):
        return None
    if cls.__module__ == "_thread":  # A lock holds no data.
        return []
    if cls in (MethodType, BuiltinMethodType):
        return [value.__name__, value.__self__]
    if cls is ReferenceType:
        return [value()]
    if (contents := compiled_contents(value)) is None:
        return None
    attributes = state_of(value, slots_of(cls))
    return [*contents, *chain.from_iterable(attributes.items())]


def compiled_contents(value: Any) -> list[Any] | None:
    """List the state that a C base class keeps for an object; `None` if that cannot be pickled."""
    cls: type = type(value)
    if (storage := storage_of(cls)) is not None:
        if issubclass(storage, dict):
            return [*chain.from_iterable(storage.items(value))]
        return list(storage.__iter__(value))
    if not has_compiled_state(cls):
        return []
    if (reduction := reduction_of(value)) is None:
        return None
    maker, arguments, state, *items = reduction
    return [maker, arguments, state if hooks.has_setstate(cls) else None, *items]


def reduction_of(value: Any) -> list[Any] | None:
    """Call `__reduce_ex__`, and return `[callable, arguments, state, items, pairs]` or `None`."""
    with suppress(Exception):
        reduced: Any = copyreg.dispatch_table.get(type(value), hooks.reduce_ex)(value)
        if not isinstance(reduced, str):
            maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
            return [maker, arguments, state, list(items or ()), list(pairs or ())]
    return None


@lru_cache(maxsize=1024)
def storage_of(cls: type) -> Any:
    """If `cls` is a plain subclass of `dict`, `list` or `tuple`, return that base class.

    A subclass that adds state in C does not count as plain.
    """
    for base in _STORAGE:
        if issubclass(cls, base):
            # The `__basicsize__` of a C struct that embeds a tuple, such as `torch.Size`, includes
            # the first item.
            spare = _POINTER_BYTES if base is tuple else 0
            is_all = _compiled_bytes(cls) <= _compiled_bytes(base) + spare
            # A class such as `time.struct_time` has extra fields that are not among its tuple
            # items.
            has_hidden = class_attribute(cls, "n_fields") != class_attribute(
                cls, "n_sequence_fields"
            )
            return base if is_all and not has_hidden else None
    return None


@lru_cache(maxsize=1024)
def has_compiled_state(cls: type) -> bool:
    """Tell whether instances of a class hold C-level state besides their `__dict__` and slots."""
    return bool(cls.__itemsize__) or _compiled_bytes(cls) > _compiled_bytes(object)


def _compiled_bytes(cls: type) -> int:
    # Python may keep the `__dict__` and the weak references outside the instance's struct. Their
    # offsets are then 0 or negative, and they take no room in `__basicsize__`.
    has_dict = cls.__dictoffset__ > 0 or (cls.__dictoffset__ < -1 and cls.__itemsize__ > 0)
    pointers = len(slots_of(cls)) + has_dict + (cls.__weakrefoffset__ > 0)
    return cls.__basicsize__ - pointers * _POINTER_BYTES


def _are_equal(a: Any, b: Any) -> bool:
    # Compare floats by their bits, so that NaN equals NaN and -0.0 differs from 0.0.
    if type(a) is float and type(b) is float:
        return struct.pack("d", a) == struct.pack("d", b)
    with suppress(Exception):  # A comparison that raises counts as unequal.
        return (a == b) is True
    return False
