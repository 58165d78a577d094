"""Tell code, which a file may leave to a template, from a callable object that holds data."""

import functools
from types import ModuleType
from typing import Any

import xxhash

from .._base.scalars import SCALARS
from .._base.text import printable, what_is
from .attributes import slots_of, state_of
from .names import has_own_name, is_class, module_of
from .reduction import is_bound

_MOST_VALUES_SEEN = 10_000


def is_code(value: Any) -> bool:
    """Tell whether leaving a value out loses no data. This is what `omit=callable` goes by."""
    if not callable(value):
        return False
    if is_class(value) or type(value).__module__ == "operator":
        return True
    if type(value) is functools.partial:
        return _settings(value) is not None
    if is_bound(value):
        return isinstance(value.__self__, type | ModuleType) or not _holds_array(value.__self__)
    if has_own_name(value):  # A function, or a wrapper of one, as `jit` makes.
        return hasattr(type(value), "__get__") or not _holds_array(value)
    return not _state(value) and not isinstance(value, dict | list | tuple | set)


def holds_no_data(value: Any) -> bool:
    """Tell whether a value is code, a module, a sentinel or a lock."""
    is_empty = type(value) is object or type(value).__module__ == "_thread"
    return is_empty or isinstance(value, ModuleType) or is_code(value)


def describe_omitted(value: Any) -> str:
    """Return what a file says of a value that it leaves out.

    For code that is `kind name (package)`. A partial's name includes a hash of its arguments.
    """
    if type(value) is functools.partial and not (value.args or value.keywords):
        return describe_omitted(value.func)
    if (settings := _settings(value) if type(value) is functools.partial else None) is not None:
        name = what_is(value.func).rpartition(" ")[2]
        return f"functools.partial {name}#{xxhash.xxh3_64_hexdigest(ascii(settings).encode())}"
    if callable(value) and type(value).__module__ == "operator":
        return f"{what_is(value)} #{xxhash.xxh3_64_hexdigest(ascii(value).encode())}"
    # A script's name says nothing, nor does a wrapper's; and only a recent ufunc has a module.
    package = module_of(value).partition(".")[0] if has_own_name(value) else "__main__"
    if package not in ("__main__", "functools") and type(value).__name__ != "ufunc":
        return f"{what_is(value)} ({printable(package)})"
    if is_code(value) and not has_own_name(value):
        return f"{what_is(value)} {printable(type(value).__qualname__)}"
    return what_is(value)


def is_other_code(omitted: str, given: Any) -> bool:
    """Tell whether a template's callable is known to differ from the one that was left out."""
    # Their kinds are not compared, as `jit` or another release of a library would change them.
    old, new = omitted.split(" ")[1:], describe_omitted(given).split(" ")[1:]
    if old and not new:
        return True
    return any(ours != theirs for ours, theirs in zip(old, new, strict=False))


def _state(value: Any) -> dict[str, Any]:
    return state_of(value, slots_of(type(value)))


def _settings(value: Any) -> Any:
    """Return a partial, or one of its arguments, as plain data; `None` if it holds more."""
    cls = type(value)
    if cls in SCALARS:
        return [value]
    if cls is functools.partial:
        parts = [value.func, value.args, dict(sorted(value.keywords.items()))]
    elif cls is dict:
        parts = list(value.items())
    elif cls is list or cls is tuple:
        parts = list(value)
    else:
        return [describe_omitted(value).split(" ")[1:2]] if is_code(value) else None
    try:
        inner = list(map(_settings, parts))
    except RecursionError:  # A list that holds itself.
        return None
    return None if None in inner else inner


def _holds_array(owner: Any) -> bool:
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
