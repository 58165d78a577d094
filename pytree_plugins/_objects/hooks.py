"""What a class does about Python's copy protocol."""

import copyreg
import dataclasses
from types import BuiltinFunctionType, FunctionType
from typing import Any

from .attributes import class_attribute
from .names import Name

_PROTOCOL = 4  # The fifth has arrays hand over buffers, which are not data.
_REDUCERS = ("__reduce_ex__", "__reduce__")
_STATE_HOOKS = ("__getstate__", "__setstate__")
_HOOKS = (*_REDUCERS, *_STATE_HOOKS, "__getnewargs__", "__getnewargs_ex__")
_ALL_HOOKS = frozenset({*_HOOKS, "__new__", "__getattribute__", "__class__"})


def reduce_ex(value: Any) -> Any:
    """Ask a value's class to take it apart."""
    cls: Any = type(value)
    return cls.__reduce_ex__(value, _PROTOCOL)


def hashes_by_value(cls: type) -> bool:
    """Tell whether the hash of an instance may depend on its state."""
    return class_attribute(cls, "__hash__") not in (None, vars(object)["__hash__"])


def hashed_fields(cls: type) -> frozenset[str] | None:
    """Return the fields that a hash visits, if dataclasses or attrs wrote it; or else `None`."""
    owner = next(base for base in cls.__mro__ if "__hash__" in vars(base))
    code = getattr(vars(owner)["__hash__"], "__code__", None)
    file = "" if code is None else code.co_filename
    if file.startswith("<attrs generated") and "__attrs_attrs__" in vars(owner):
        fields = vars(owner)["__attrs_attrs__"]
        return frozenset(f.name for f in fields if (f.eq if f.hash is None else f.hash))
    is_generated = code is not None and code.co_qualname.startswith("__create_fn__")
    if is_generated and dataclasses.is_dataclass(owner):
        fields = dataclasses.fields(owner)
        return frozenset(f.name for f in fields if (f.compare if f.hash is None else f.hash))
    return None


def has_own_reduce(cls: type) -> bool:
    """Tell whether a class says how to make its instances, and so may be called by a file."""
    return cls in copyreg.dispatch_table or any(
        class_attribute(cls, hook) is not vars(object)[hook] for hook in _REDUCERS
    )


def reduces_to(cls: type, function_name: str) -> bool:
    """Tell whether a class's own `__reduce__`, or a base's, mentions a function of some name."""
    reducers = [vars(base).get(hook) for base in cls.__mro__ for hook in _REDUCERS]
    reducers.append(copyreg.dispatch_table.get(cls))
    return any(type(r) is FunctionType and function_name in r.__code__.co_names for r in reducers)


def has_setstate(cls: type) -> bool:
    """Tell whether a class restores its own state."""
    return class_attribute(cls, "__setstate__") is not None


def written_hooks(cls: type) -> list[str]:
    """List a record's hooks, without those that dataclasses and attrs write for slots."""
    hooks = ["copyreg reducer"] if cls in copyreg.dispatch_table else []
    # A namedtuple's `__new__` only gives defaults or checks, and its items are all that it holds.
    for hook in (*_STATE_HOOKS, *_REDUCERS, *([] if issubclass(cls, tuple) else ["__new__"])):
        module = getattr(getattr(cls, hook, None), "__module__", None)
        if module is not None and module.partition(".")[0] not in ("dataclasses", "attr"):
            hooks.append(hook)
    return hooks


def is_built_in(cls: type) -> bool:
    """Tell whether this very class is written in C, and so holds more than its attributes."""
    return cls is not object and isinstance(vars(cls).get("__new__"), BuiltinFunctionType)


def standard_base(cls: type) -> type | None:
    """Return the container, number or exception of the standard library that a class extends."""
    for base in cls.__mro__:
        if issubclass(cls, BaseException):
            is_it = base.__module__ == "builtins"
        else:
            is_it = Name.of_class(base).is_standard and bool(
                has_own_reduce(base)
                or class_attribute(base, "__getnewargs__")
                or base in (dict, list)
            )
        if is_it:
            return None if base is cls else base
        if is_built_in(base):
            return None
    return None


def base_that_copies(cls: type) -> type | None:
    """Return the standard base, if the class has left all of the copy protocol to it."""
    base = standard_base(cls)
    if base is None or cls in copyreg.dispatch_table:
        return None
    is_left = all(class_attribute(cls, hook) is class_attribute(base, hook) for hook in _HOOKS)
    return base if is_left else None


def inherits_reduce_from_c(cls: type) -> bool:
    """Tell whether a class is copied by a base written in C, which may not know of attributes."""
    hooks = [class_attribute(cls, hook) for hook in _HOOKS]
    are_compiled = all(hook is None or hasattr(hook, "__objclass__") for hook in hooks)
    return are_compiled and has_own_reduce(cls) and not is_built_in(cls)


def has_python_constructor(cls: Any) -> bool:
    """Tell whether calling a class hands the arguments to a function that is written in Python."""
    return FunctionType in (type(cls.__new__), type(cls.__init__))


def holds_only_attributes(cls: type) -> bool:
    """Tell whether the copy protocol does nothing for a class but get and set its attributes."""
    overridden = (hook for base in cls.__mro__[:-1] for hook in vars(base).keys() & _ALL_HOOKS)
    are_default = all(class_attribute(cls, hook) is vars(object).get(hook) for hook in overridden)
    return are_default and cls not in copyreg.dispatch_table
