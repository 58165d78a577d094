"""The type hints of typed nodes, as data: a name, a class, or a tuple of a name and arguments."""

import reprlib
import typing
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
from typing import Any, get_args, get_origin

import pytree_plugins as pt

_MOST_PARTS = 10_000

_GENERICS: dict[str, Any] = {
    **{name: getattr(typing, name) for name in ("List", "Dict", "Tuple", "Union", "Literal")},
    **{cls.__name__: cls for cls in (list, dict, tuple)},
}
_NAMED: dict[str, Any] = {
    **_GENERICS,
    **{cls.__name__: cls for cls in (bool, int, float, str, bytes, Path, NoneType)},
    "Any": Any,
    "None": None,
    "...": ...,
}
_NAMES = {id(hint): name for name, hint in _NAMED.items()}
_NAME_OF_ORIGIN: dict[Any, str] = {
    list: "List",
    dict: "Dict",
    tuple: "Tuple",
    typing.Union: "Union",
    UnionType: "Union",
    typing.Literal: "Literal",
}


def encode(hint: Any) -> Any:
    """Describe a hint. The class of a structured config or an enum stands for itself."""
    data = _encode(hint)
    if type(data) is tuple:
        decode(data)  # Whatever that refuses must not be saved.
    return data


def _encode(hint: Any) -> Any:
    if id(hint) in _NAMES:
        return _NAMES[id(hint)]
    origin = get_origin(hint)
    if origin is None and isinstance(hint, type):
        return hint
    if origin not in _NAME_OF_ORIGIN:
        raise pt.UnsupportedTypeError(f"cannot save a node of the type {reprlib.repr(hint)}")
    name = origin.__name__ if type(hint) is GenericAlias else _NAME_OF_ORIGIN[origin]
    return (name, *(get_args(hint) if name == "Literal" else map(_encode, get_args(hint))))


def decode(data: Any) -> Any:
    """Make the hint that `encode` has described."""
    room = _MOST_PARTS

    def hint_of(part: Any) -> Any:
        nonlocal room
        if isinstance(part, pt.Placeholder):
            raise pt.UnknownTypeError(
                f"a config needs the class {part.type_name}; import it, or pass it in types="
            )
        if isinstance(pt.expect(part, type | str | tuple), type):
            return part
        if isinstance(part, str):
            return _NAMED[pt.expect(part, part in _NAMED, "a type hint is unknown")]
        room -= len(part)
        pt.expect(part, room >= 0, f"a type hint has more than {_MOST_PARTS:,} parts")
        is_generic = bool(part) and type(part[0]) is str and part[0] in _GENERICS
        name, *arguments = pt.expect(part, is_generic, "a type hint is unknown")
        return _GENERICS[name][tuple(arguments if name == "Literal" else map(hint_of, arguments))]

    return hint_of(data)
