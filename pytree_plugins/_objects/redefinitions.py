"""Recognize a class or a function that has been defined again, with the same definition.

Running a notebook's cell again, or reloading a module, makes a new class under the old name. The
values that were made earlier still have the old class. If the definition has not changed, saves and
tree operations take the two classes for one.

Source text is not at hand for a class of a notebook, so definitions are compared by their parts:
bases, fields, constants, and the bytecode of functions without its line numbers.
"""

import dataclasses
import enum
import weakref
from contextlib import suppress
from functools import cached_property
from itertools import chain
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
)
from typing import Any

from .._base.scalars import is_hashable
from .likeness import are_alike, parts_of
from .names import Name, is_class, look_up, module_of

_METHODS = (FunctionType, classmethod, staticmethod, property, cached_property)
# The dunder attributes that count as part of a class's definition. Other dunder attributes are
# caches or line numbers.
_DEFINING = frozenset(
    {
        *("__slots__", "__annotations__", "__dataclass_fields__", "__dataclass_params__"),
        *("__attrs_attrs__", "__pydantic_fields__"),
    }
)

# Caches, for each old class or function, its latest redefinition and whether the two are
# equivalent.
_verdicts: "weakref.WeakKeyDictionary[Any, tuple[weakref.ref[Any], bool]]" = (
    weakref.WeakKeyDictionary()
)


def newer_definition(value: Any) -> Any:
    """Return the new version of a class or function that has been redefined.

    The result is `None` if `value` has not been redefined.
    """
    if type(value) is FunctionType:
        found = look_up(Name(module_of(value), value.__qualname__))
        is_other = type(found) is FunctionType
    elif is_class(value) and is_hashable(value):
        found = look_up(Name.of_class(value))
        is_other = is_class(found) and found not in value.__mro__
    else:
        return None
    return found if is_other and found is not value else None


def current(value: Any) -> Any:
    """If a class or a function was defined again with the same code, return the new definition.

    Any other value is returned as it is.
    """
    if (newer := newer_definition(value)) is None:
        return value
    compared_with, agree = _verdicts.get(value, (lambda: None, False))
    if compared_with() is not newer:
        agree = are_alike(value, newer, parts=_definition)
        _verdicts[value] = weakref.ref(newer), agree
    return newer if agree else value


def is_same_class(first: Any, second: Any) -> bool:
    """Tell whether two classes are the same, or come from running one definition twice."""
    return first is second or current(first) is current(second)


def _definition(value: Any) -> list[Any] | None:
    """List the parts by which two definitions of a class or a function are compared."""
    cls = type(value)
    if is_class(value):
        return _of_class(value)
    if cls is FunctionType:
        named = value.__module__, value.__qualname__, value.__kwdefaults__, vars(value)
        return [*named, value.__code__, value.__defaults__, value.__closure__]
    if cls is CodeType:
        arguments = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        names = value.co_names, value.co_varnames, value.co_freevars
        return [value.co_code, value.co_consts, value.co_flags, arguments, names]
    if cls is CellType:
        with suppress(ValueError):  # The closure's cell has no value yet.
            return [value.cell_contents]
        return []
    if cls in (classmethod, staticmethod):
        return [value.__func__]
    if cls is property:
        return [value.fget, value.fset, value.fdel]
    if cls in (MemberDescriptorType, GetSetDescriptorType):
        return [value.__name__]
    if cls is MappingProxyType:
        return [dict(value)]
    if isinstance(value, enum.Enum):
        return [value._name_, value._value_]
    if cls is dataclasses.Field:
        return [getattr(value, name) for name in dataclasses.Field.__slots__]
    return parts_of(value)


def _of_class(cls: type) -> list[Any]:
    members = {
        name: member
        for name, member in vars(cls).items()
        if name in _DEFINING or isinstance(member, _METHODS) or not _is_bookkeeping(name)
    }
    # Ignore Python 3.14's `__annotate_func__`, because the annotations themselves are compared.
    members.pop("__annotate_func__", None)
    with suppress(Exception):
        members["__annotations__"] = cls.__annotations__
    if issubclass(cls, enum.Enum):
        members["__members__"] = dict(cls.__members__)
    return [Name.of_class(cls), cls.__bases__, *chain.from_iterable(sorted(members.items()))]


def _is_bookkeeping(name: str) -> bool:
    """Tell whether an attribute is Python's own, such as `__doc__` or an enum's `_member_map_`."""
    return name == "_abc_impl" or (name.startswith("_") and name.endswith("_"))
