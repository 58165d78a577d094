"""Checks on what a file says."""

from typing import Any, TypeVar

import pytree_plugins as pt

_T = TypeVar("_T")


def invalid(what: str) -> pt.CorruptFileError:
    """Return the error for a payload that this plugin cannot have written."""
    return pt.CorruptFileError(f"the file is invalid: {what}")


def field(payload: Any, name: str, cls: type[_T]) -> _T:
    """Return an entry of a payload, which must be of exactly the class `cls`."""
    if type(payload) is not dict or type(value := payload.get(name)) is not cls:
        raise invalid(f"{name!r} is missing, or is not a {cls.__name__}")
    return value


def counts(payload: Any, name: str) -> list[int]:
    """Return an entry of a payload that must be a list of sizes or strides."""
    values = field(payload, name, list)
    if not all(type(value) is int and 0 <= value < 1 << 63 for value in values):
        raise invalid(f"{name!r} holds something other than counts")
    return values
