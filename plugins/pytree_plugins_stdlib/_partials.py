"""`functools.partial`, which is stored if its function can be."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import pytree_plugins as pt

_FUNCTION = pt.GetAttrKey("func")
_PLAIN = (None, bool, int, float, str, bytes, list, tuple, dict)


def _check_call(function: Any, arguments: Sequence[Any]) -> None:
    """Keep a file from having a class made, which would run a metaclass on text of its choice.

    Naming `type` needs no trust, and nor do `map` and `filter`, which could call it in turn.
    """
    parts = [function, *arguments]
    if (function is map or function is filter) and arguments:
        first = arguments[0]
        if inspect.isroutine(first) or any(first is plain for plain in _PLAIN):
            del parts[0]
    is_safe = not any(part is caller for part in parts for caller in (type, map, filter))
    pt.expect(parts, is_safe, "a partial of type, map or filter could make a class")


def _flatten(value: functools.partial[Any]) -> tuple[list[tuple[Any, Any]], None]:
    _check_call(value.func, value.args)
    pairs: list[tuple[Any, Any]] = [(_FUNCTION, value.func)]
    pairs += [(pt.SequenceKey(position), item) for position, item in enumerate(value.args)]
    return pairs + [(pt.MappingKey(name), item) for name, item in value.keywords.items()], None


def _unflatten(pairs: list[tuple[Any, Any]], context: None) -> functools.partial[Any]:
    function: Any = dict(pairs).get(_FUNCTION)
    arguments = [item for key, item in pairs if type(key) is pt.SequenceKey]
    keywords: Any = {key.key: item for key, item in pairs if type(key) is pt.MappingKey}
    pt.expect(function, callable(function), "a partial has no function")
    _check_call(function, arguments)
    return functools.partial(function, *arguments, **pt.expect(keywords, dict[str, object]))


TYPES = [
    pt.NodeType(
        functools.partial,
        serialized_type_name="functools.partial",
        flatten_with_keys=_flatten,
        unflatten_with_keys=_unflatten,
        attributes=vars,
        opaque=True,
        fallback=True,
    )
]
