"""Tell code, which a file may leave to a template, from a callable object that holds data."""

import enum
import functools
import numbers
import os
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import xxhash

from .._base.scalars import SCALARS
from .._base.text import printable, what_is
from .attributes import slots_of, state_of
from .names import Name, has_own_name, is_class, look_up, module_of
from .reduction import is_bound

_MOST_VALUES_SEEN = 10_000


def is_code(value: Any) -> bool:
    """Tell whether a value is a function or similar, as opposed to a callable with state.

    `omit=callable` omits these values.
    """
    if not callable(value):
        return False
    if is_class(value) or type(value).__module__ == "operator":
        return True
    if type(value) is functools.partial:
        return _settings(value) is not None
    if is_bound(value):
        return isinstance(value.__self__, type | ModuleType) or not holds_array(value.__self__)
    # The value is a function or a wrapped function, such as `jax.jit(f)`.
    if has_own_name(value):
        return hasattr(type(value), "__get__") or not holds_array(value)
    return not _state(value) and not isinstance(value, dict | list | tuple | set)


def holds_no_data(value: Any) -> bool:
    """Tell whether a value is code or a resource, such as a function or a lock, and not data.

    Classes, modules and a bare `object()` count too.
    """
    is_empty = type(value) is object or type(value).__module__ == "_thread"
    return is_empty or isinstance(value, ModuleType) or is_code(value)


def describe_omitted(value: Any) -> str:
    """Describe a value that the save leaves out. The file stores this text instead.

    Code is described as `kind name (package)`. A partial's name includes a hash of its arguments.
    """
    if type(value) is functools.partial and not (value.args or value.keywords):
        return describe_omitted(value.func)
    if (settings := _settings(value) if type(value) is functools.partial else None) is not None:
        name = what_is(value.func).rpartition(" ")[2]
        return f"functools.partial {name}#{xxhash.xxh3_64_hexdigest(ascii(settings).encode())}"
    if callable(value) and type(value).__module__ == "operator":
        return f"{what_is(value)} #{xxhash.xxh3_64_hexdigest(ascii(value).encode())}"
    # Add the package only where it identifies the code: not for a script, a `functools` wrapper, or
    # a ufunc, which has a module only in recent NumPy.
    package = module_of(value).partition(".")[0] if has_own_name(value) else "__main__"
    if package not in ("__main__", "functools") and type(value).__name__ != "ufunc":
        return f"{what_is(value)} ({printable(package)})"
    if is_code(value) and not has_own_name(value):
        return f"{what_is(value)} {printable(type(value).__qualname__)}"
    return what_is(value)


def is_other_code(omitted: str, given: Any) -> bool:
    """Tell whether `given` differs from the function that was left out of the saved file.

    `omitted` is the description from the file, and `given` is the template's callable.
    """
    # Ignore the first word of each text, the callable's type, because wrapping it in `jit` changes
    # that.
    old, new = omitted.split(" ")[1:], describe_omitted(given).split(" ")[1:]
    if old and not new:
        return True
    if old and _has_only_moved(old[0], given):
        old, new = old[1:], new[1:]
    return any(ours != theirs for ours, theirs in zip(old, new, strict=False))


def _has_only_moved(old_qualname: str, given: Any) -> bool:
    """Tell whether the nested function `given` used to have the name `old_qualname`.

    The two count as the same if the old enclosing function still defines identical code, or if the
    old enclosing function is gone from the package, as after a renaming. Otherwise the two differ,
    as the inner functions of a linear and of a cosine schedule do.
    """
    outer, is_local, inner = old_qualname.partition(".<locals>.")
    if type(given) is not FunctionType or not is_local:
        return False
    if given.__qualname__.partition(".<locals>.")[2] != inner:
        return False
    package = module_of(given).partition(".")[0]
    modules = [name for name in sys.modules.copy() if name.partition(".")[0] == package]
    found = [old for module in modules if (old := look_up(Name(module, outer))) is not None]
    defined = [code for old in found for code in _defined_in(getattr(old, "__code__", None))]
    return not found or _instructions(given.__code__) in map(_instructions, defined)


def _defined_in(code: CodeType | None) -> list[CodeType]:
    """Return the code of the functions that are defined within a function, at any depth."""
    nested = [each for each in getattr(code, "co_consts", ()) if type(each) is CodeType]
    return [inner for each in nested for inner in (each, *_defined_in(each))]


def _instructions(code: CodeType) -> tuple[Any, ...]:
    """Return a function's bytecode, names and constants, without its file name or line numbers."""
    constants = [_instructions(c) if type(c) is CodeType else c for c in code.co_consts]
    return code.co_code, code.co_names, constants


def _state(value: Any) -> dict[str, Any]:
    return state_of(value, slots_of(type(value)))


def _settings(value: Any) -> Any:
    """Reduce a `functools.partial` to plain data, from which a fingerprint can be computed.

    The function calls itself for each of the partial's arguments.

    The result is `None` if the value holds real data, such as an array.
    """
    cls = type(value)
    if cls in SCALARS:
        return [value]
    if cls is functools.partial:
        parts = [value.func, value.args, dict(sorted(value.keywords.items()))]
    elif cls is dict:
        parts = list(value.items())
    elif cls is list or cls is tuple:
        parts = list(value)
    elif is_code(value):
        return [describe_omitted(value).split(" ")[1:2]]
    else:
        return [str(value)] if _is_setting(value) else None
    try:
        inner = list(map(_settings, parts))
    except RecursionError:  # The partial's arguments include a list that contains itself.
        return None
    return None if None in inner else inner


def _is_setting(value: Any) -> bool:
    """Tell whether a value is a small constant, such as a path, an enum member or a dtype."""
    cls = type(value)
    if isinstance(value, os.PathLike | enum.Enum | numbers.Number):
        return True
    is_one_value = not (hasattr(cls, "__iter__") or _state(value)) and cls.__hash__ is not None
    return is_one_value and " at 0x" not in str(value)


def holds_array(owner: Any) -> bool:
    """Tell whether an array can be reached from an object's attributes. The search is bounded."""
    pending = [owner]
    seen = {id(owner)}
    for value in pending:
        if hasattr(type(value), "__array__"):
            return True
        if isinstance(value, dict):
            parts = list(value.values())
        elif isinstance(value, list | tuple):
            parts = list(value)
        elif value is owner or not (has_own_name(value) or isinstance(value, ModuleType)):
            parts = list(_state(value).values())
        else:
            continue
        for part in parts:
            if type(part) not in SCALARS and id(part) not in seen and len(seen) < _MOST_VALUES_SEEN:
                seen.add(id(part))
                pending.append(part)
    return False
