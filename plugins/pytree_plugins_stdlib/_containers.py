"""`collections`, sets and namespaces."""

import argparse
import collections
import functools
import inspect
import reprlib
import types
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pytree_plugins as pt

from . import _buffers, _exceptions, _times, _values, _wrappers

_Pairs = list[tuple[Any, Any]]


def _holder(cls: type, name: str, flatten: Any, fill: Any) -> pt.NodeType:
    """Declare a container that is made empty and then filled, and so can be part of a cycle."""

    def unflatten(pairs: _Pairs, context: Any) -> Any:
        fill(container := cls(), pairs, context)
        return container

    return pt.NodeType(
        cls,
        serialized_type_name=name,
        flatten_with_keys=flatten,
        unflatten_with_keys=unflatten,
        empty=cls,
        fill=fill,
    )


@dataclass(frozen=True)
class _Factory:
    """A `default_factory`. Tree operations carry any; a file holds harmless or trusted ones."""

    function: Any

    def __repr__(self) -> str:
        return repr(self.function)


def _harmless_factories() -> set[Any]:
    declared = [*TYPES, *_values.TYPES, *_times.TYPES, *_wrappers.TYPES, *_buffers.TYPES]
    return {None, type(None), object, bool, int, float, str, bytes, list, tuple, dict} | {
        declaration.cls for declaration in declared
    }


def _checked_factory(factory: Any, error: type[pt.PytreeError]) -> Any:
    """A lookup will call it, so it must be harmless, or something that only trust can store."""
    function = factory
    while type(function) is functools.partial:
        function = function.func
    if inspect.isroutine(function) or _exceptions.is_built_in(function):
        return factory
    if any(function is known for known in _harmless_factories()):
        return factory
    if callable(function) and pt.check(function if isinstance(function, type) else type(function)):
        return factory
    raise error(
        "a stored default_factory must be None, a standard type such as list, a function, or a "
        f"class that is neither declared nor a record; not {reprlib.repr(factory)}"
    )


def _flatten_defaultdict(mapping: Any) -> tuple[_Pairs, _Factory]:
    items = mapping.copy().items()  # In one step, as another thread may be adding some.
    return [(pt.MappingKey(key), value) for key, value in items], _Factory(mapping.default_factory)


def _fill_defaultdict(mapping: Any, pairs: _Pairs, factory: object) -> None:
    if type(factory) is not _Factory:  # Anything else has not been through the check.
        raise pt.StructureError("the context of a defaultdict is not its factory")
    mapping.default_factory = factory.function
    mapping.update((key.key, value) for key, value in pairs)


def _namespace(cls: type, name: str) -> pt.NodeType:
    def is_ordinary(name: object) -> bool:
        return type(name) is str and not name.startswith("__") and not hasattr(cls, name)

    def flatten(namespace: Any) -> tuple[_Pairs, None]:
        attributes = vars(namespace).copy()
        for name in attributes:
            if not is_ordinary(name):
                raise pt.UnsupportedTypeError(f"files may not set the attribute {name!r}")
        return [(pt.GetAttrKey(name), value) for name, value in attributes.items()], None

    def fill(namespace: Any, pairs: _Pairs, _: None) -> None:
        for key, value in pairs:
            if not is_ordinary(key.name):
                raise pt.StructureError(f"files may not set the attribute {key.name!r}")
            vars(namespace)[key.name] = value

    return _holder(cls, name, flatten, fill)


def _set(cls: type) -> pt.LeafType:
    def encode(members: Any) -> list[Any]:
        items = list(members)
        try:
            distinct = len(set(items)) == len(items)
        except TypeError:
            distinct = False
        return pt.expect(
            items, distinct, "its items have changed, and are no longer hashable and distinct"
        )

    def decode(items: list[Any]) -> Any:
        result = cls(pt.expect(items, list))
        if len(result) != len(items):
            raise pt.StructureError("two stored items are equal now, so one would be lost")
        return result

    cycles: Any = (
        {"empty": set, "fill": lambda s, items: s.update(decode(items))} if cls is set else {}
    )
    name = f"builtins.{cls.__name__}"
    return pt.LeafType(
        cls, serialized_type_name=name, encode=encode, decode=decode, unordered=True, **cycles
    )


def _flatten_deque(items: collections.deque[Any]) -> tuple[Iterable[Any], int | None]:
    children = list(items)
    return zip(map(pt.SequenceKey, range(len(children))), children, strict=True), items.maxlen


def _deque(children: list[Any], maxlen: int | None) -> collections.deque[Any]:
    pt.expect(maxlen, int | None)
    if maxlen is not None and len(children) > maxlen:
        raise pt.StructureError(f"{len(children)} items do not fit a deque of maxlen {maxlen}")
    return collections.deque(children, maxlen)


def _fill_deque(items: Any, pairs: _Pairs, maxlen: int | None) -> None:
    items.__init__(_deque([child for _, child in pairs], maxlen), maxlen)  # Only this sets maxlen.


TYPES: list[pt.NodeType | pt.LeafType] = [
    *(
        pt.mapping(
            cls, serialized_type_name=f"collections.{cls.__name__}", empty=cls, attributes=vars
        )
        for cls in (collections.OrderedDict, collections.Counter)
    ),
    _holder(
        collections.defaultdict, "collections.defaultdict", _flatten_defaultdict, _fill_defaultdict
    ),
    pt.LeafType(
        _Factory,
        serialized_type_name="stdlib.default_factory",
        encode=lambda factory: _checked_factory(factory.function, pt.UnsupportedTypeError),
        decode=lambda function: _Factory(_checked_factory(function, pt.StructureError)),
        calls_payload=True,
    ),
    pt.NodeType(
        collections.deque,
        serialized_type_name="collections.deque",
        flatten_with_keys=_flatten_deque,
        unflatten=_deque,
        empty=collections.deque,
        fill=_fill_deque,
    ),
    _set(set),
    _set(frozenset),
    _namespace(types.SimpleNamespace, "types.SimpleNamespace"),
    _namespace(argparse.Namespace, "argparse.Namespace"),
]
