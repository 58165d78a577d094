"""Containers that wrap another. That is their one child, since others may share it."""

import gc
from collections import ChainMap, UserDict, UserList
from collections.abc import Mapping, MutableSequence
from types import MappingProxyType
from typing import Any

import pytree_plugins as pt

_Pairs = list[tuple[Any, Any]]


def _wrapped(pairs: _Pairs, name: str, shape: Any) -> Any:
    is_alone = [key for key, _ in pairs] == [pt.GetAttrKey(name)]
    pt.expect(pairs, is_alone, f"a container's one child must be its {name}")
    return pt.expect(pairs[0][1], shape)


def _wrapper(cls: type, name: str, shape: Any) -> pt.NodeType:
    def flatten(wrapper: Any) -> tuple[_Pairs, None]:
        return [(pt.GetAttrKey(name), pt.expect(vars(wrapper).get(name), shape))], None

    def fill(wrapper: Any, pairs: _Pairs, context: None) -> None:
        vars(wrapper)[name] = _wrapped(pairs, name, shape)

    def unflatten(pairs: _Pairs, context: None) -> Any:
        fill(wrapper := cls(), pairs, context)
        return wrapper

    return pt.NodeType(
        cls,
        serialized_type_name=f"collections.{cls.__name__}",
        flatten_with_keys=flatten,
        unflatten_with_keys=unflatten,
        empty=cls,
        fill=fill,
        attributes=lambda wrapper: {k: v for k, v in vars(wrapper).items() if k != name},
        fallback=True,
    )


def _flatten_proxy(proxy: MappingProxyType[Any, Any]) -> tuple[_Pairs, None]:
    (mapping,) = gc.get_referents(proxy)  # The proxy itself gives only copies.
    return [(pt.GetAttrKey("mapping"), pt.expect(mapping, Mapping))], None


TYPES = [
    _wrapper(ChainMap, "maps", list),
    _wrapper(UserDict, "data", Mapping),
    _wrapper(UserList, "data", MutableSequence),
    pt.NodeType(
        MappingProxyType,
        serialized_type_name="types.MappingProxyType",
        flatten_with_keys=_flatten_proxy,
        unflatten_with_keys=lambda pairs, _: MappingProxyType(_wrapped(pairs, "mapping", Mapping)),
        fallback=True,
    ),
]
