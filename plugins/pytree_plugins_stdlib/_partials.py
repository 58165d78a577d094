"""`functools.partial`, which is stored if its function can be."""

import functools
from typing import Any

import pytree_plugins as pt

_FUNCTION = pt.GetAttrKey("func")


def _flatten(value: functools.partial[Any]) -> tuple[list[tuple[Any, Any]], None]:
    pairs: list[tuple[Any, Any]] = [(_FUNCTION, value.func)]
    pairs += [(pt.SequenceKey(position), item) for position, item in enumerate(value.args)]
    return pairs + [(pt.MappingKey(name), item) for name, item in value.keywords.items()], None


def _unflatten(pairs: list[tuple[Any, Any]], context: None) -> functools.partial[Any]:
    function: Any = dict(pairs).get(_FUNCTION)
    arguments = [item for key, item in pairs if type(key) is pt.SequenceKey]
    keywords: Any = {key.key: item for key, item in pairs if type(key) is pt.MappingKey}
    pt.expect(function, callable(function), "a partial has no function")
    return functools.partial(function, *arguments, **pt.expect(keywords, dict[str, object]))


TYPES = [
    pt.NodeType(
        functools.partial,
        serialized_type_name="functools.partial",
        flatten_with_keys=_flatten,
        unflatten_with_keys=_unflatten,
        attributes=vars,
        fallback=True,
    )
]
