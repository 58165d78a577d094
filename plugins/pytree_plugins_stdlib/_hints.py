"""Type hints such as `Box[int]`, which `Box[int](...)` leaves on its result as `__orig_class__`.

A payload is `(origin, arguments)`. An origin or an argument is a value such as a class, or a
one-item list with the public name of something in `typing` or `collections.abc`.
"""

import abc
import collections.abc
import functools
import inspect
import operator
import types
import typing
from typing import Any

import pytree_plugins as pt

_NAMED: dict[str, Any] = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, names in {
        typing: "Annotated Any AnyStr Callable Dict FrozenSet Iterable Iterator List Literal "
        "LiteralString Mapping Never NoReturn Sequence Set Tuple Type Union",
        collections.abc: "Callable Collection Generator Hashable Iterable Iterator Mapping "
        "MutableMapping MutableSequence Sequence Set",
    }.items()
    for name in names.split()
}
_GENERIC = vars(typing.Generic)["__class_getitem__"]


def _named(value: Any) -> Any:
    if type(value) is list:  # The parameters of a `Callable`.
        return [None, *map(_named, value)]
    return next(([name] for name, known in _NAMED.items() if known is value), value)


def _found(value: Any) -> Any:
    if type(value) is not list:
        return value
    if value[:1] == [None]:
        return list(map(_found, value[1:]))
    pt.expect(value, list[str])
    return _NAMED[pt.expect(value, len(value) == 1 and value[0] in _NAMED, "no such hint")[0]]


def _subscript(cls: type, origin: Any, arguments: tuple[Any, ...]) -> Any:
    """Make a hint without calling a class's own `__class_getitem__`, which a file may not do."""
    if cls is types.GenericAlias:
        return types.GenericAlias(pt.expect(origin, type), arguments)
    if cls is types.UnionType and origin is not typing.Union:
        are_hints = all(type(a) in (type, types.GenericAlias, abc.ABCMeta) for a in arguments)
        pt.expect(arguments, are_hints, "a union holds a class with a metaclass of its own")
        return functools.reduce(operator.or_, arguments)
    if isinstance(origin, type) and origin.__module__ not in ("typing", "collections.abc"):
        method = inspect.getattr_static(origin, "__class_getitem__", None)
        is_plain = method is _GENERIC and not hasattr(type(origin), "__getitem__")
        pt.expect(origin, is_plain, "a generic class has a __class_getitem__ of its own")
    else:
        pt.expect(origin, type(_named(origin)) is list, "a hint has an unknown origin")
    return origin[arguments]


def _encode(hint: Any) -> tuple[Any, ...]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        origin = typing.Union if type(_EXAMPLES["typing.Union"]) is types.UnionType else None
    elif type(hint).__module__ == "typing":  # The origin of `List[int]` is given as `list`.
        origin = _NAMED.get(f"typing.{getattr(hint, '__name__', '')}", origin)
        origin = origin if hint.__module__ == "typing" else typing.get_origin(hint)
    payload = _named(origin), tuple(map(_named, arguments))
    return pt.expect(payload, _decode(type(hint), payload) == hint, "it cannot be made again")


def _decode(cls: type, payload: Any) -> Any:
    origin, arguments = pt.expect(payload, tuple[object, tuple[object, ...]])
    return _subscript(cls, _found(origin), tuple(map(_found, arguments)))


# The classes are private, and Python 3.14 has made one of the two for unions.
_EXAMPLES: Any = {
    "types.GenericAlias": list[int],
    "types.UnionType": int | str,
    "typing.Alias": typing.List[int],  # noqa: UP006
    "typing.Annotated": typing.Annotated[int, 0],
    "typing.Callable": typing.Callable[[], int],
    "collections.abc.Callable": collections.abc.Callable[[], int],
    "typing.Literal": typing.Literal[0],
    "typing.Union": typing.Optional[int],  # noqa: UP045
}
_NAMES: dict[type, list[str]] = {}
for _name, _example in _EXAMPLES.items():
    _NAMES.setdefault(type(_example), []).append(_name)

TYPES = [
    pt.LeafType(
        cls,
        serialized_type_name=name,
        aliases=aliases,
        encode=_encode,
        decode=functools.partial(_decode, cls),
        fallback=True,
    )
    for cls, (name, *aliases) in _NAMES.items()
]
