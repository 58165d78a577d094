"""Tell whether a value has a shape such as `tuple[int, str | None]`, for `expect`.

A load makes this check for every leaf, so it has a module of its own, which is compiled.
"""

from types import GenericAlias, UnionType
from typing import Any, Final, Union, get_origin

_CONTAINERS: Final[tuple[Any, ...]] = (tuple, list, dict, set, frozenset)
_ALIAS: Final[Any] = GenericAlias
_UNION: Final[Any] = UnionType


def fits(value: Any, shape: Any) -> bool:
    """Tell whether a value matches a type expression such as `list[int]` or `str | None`.

    `expect` lists the expressions that `shape` can be.
    """
    if type(value) is shape:
        return True
    kind: Any = type(shape)
    if kind is _ALIAS and shape.__origin__ in _CONTAINERS:
        return _fits_container(value, shape.__origin__, shape.__args__)
    if kind is not _UNION:
        if isinstance(shape, type):
            return isinstance(value, shape)
        if shape is None:
            return value is None
        if kind is dict:
            return isinstance(value, dict) and all(fits(value.get(k), s) for k, s in shape.items())
        if get_origin(shape) is not Union:
            raise TypeError(f"expect cannot check the shape {shape!r}")
    options: tuple[Any, ...] = shape.__args__
    return any(fits(value, option) for option in options)


def _fits_container(value: Any, origin: Any, parts: tuple[Any, ...]) -> bool:
    if not isinstance(value, origin):
        return False
    if origin is dict:
        return _all_fit(value, parts[0]) and _all_fit(value.values(), parts[1])
    if origin is not tuple or (len(parts) > 0 and parts[-1] is ...):
        return _all_fit(value, parts[0])
    items: tuple[Any, ...] = value
    return len(items) == len(parts) and all(fits(items[n], parts[n]) for n in range(len(parts)))


def _all_fit(values: Any, shape: Any) -> bool:
    return shape is object or all(fits(value, shape) for value in values)
