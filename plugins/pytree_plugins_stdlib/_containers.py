"""`collections`, sets and namespaces."""

import argparse
import collections
import functools
import types
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pytree_plugins as pt

from . import _times, _values

_Pairs = list[tuple[Any, Any]]


def _items(mapping: Any) -> _Pairs:
    # `list` takes them in one step, as another thread may be adding some. An OrderedDict goes
    # round for ever if two of its keys have become equal; the repeats then fail the save.
    items = list(islice(mapping.items(), 2 * len(mapping) + 1000))
    return [(pt.MappingKey(key), value) for key, value in items]


def _dict(pairs: _Pairs) -> dict[Any, Any]:
    return {key.key: value for key, value in pairs}


def _mapping(cls: type, name: str) -> pt.NodeType:
    return pt.NodeType(
        cls,
        serialized_type_name=name,
        flatten_with_keys=lambda mapping: (_items(mapping), None),
        unflatten_with_keys=lambda pairs, _: cls(_dict(pairs)),
        attributes=vars,
    )


@dataclass(frozen=True)
class _Factory:
    """A `default_factory`. Tree operations carry any; a file may name only harmless ones."""

    function: Any

    def __repr__(self) -> str:
        return repr(self.function)


def _harmless_factories() -> set[Any]:
    declared = [*TYPES, *_values.TYPES, *_times.TYPES]
    return {None, type(None), bool, int, float, str, bytes, list, tuple, dict} | {
        declaration.cls for declaration in declared
    }


# A file cannot hold these: in a save they fail or are omitted, and a template supplies them.
_CODE = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, functools.partial)


def _checked_factory(function: Any, error: type[pt.PytreeError]) -> Any:
    if isinstance(function, _CODE) or any(function is known for known in _harmless_factories()):
        return function
    raise error(
        f"a stored default_factory must be None or a standard type such as list, not {function!r}"
    )


def _defaultdict(pairs: _Pairs, factory: object) -> dict[Any, Any]:
    if type(factory) is not _Factory:  # Anything else has not been through the check.
        raise pt.StructureError("the context of a defaultdict is not its factory")
    return collections.defaultdict(factory.function, _dict(pairs))


def _namespace(cls: type, name: str) -> pt.NodeType:
    def is_ordinary(name: object) -> bool:
        return type(name) is str and not name.startswith("__") and not hasattr(cls, name)

    def flatten(namespace: Any) -> tuple[_Pairs, None]:
        attributes = vars(namespace).copy()
        for name in attributes:
            if not is_ordinary(name):
                raise pt.UnsupportedTypeError(f"files may not set the attribute {name!r}")
        return [(pt.GetAttrKey(name), value) for name, value in attributes.items()], None

    def unflatten(pairs: _Pairs, _: None) -> Any:
        namespace = cls()
        for key, value in pairs:
            if not is_ordinary(key.name):
                raise pt.StructureError(f"files may not set the attribute {key.name!r}")
            vars(namespace)[key.name] = value
        return namespace

    return pt.NodeType(
        cls, serialized_type_name=name, flatten_with_keys=flatten, unflatten_with_keys=unflatten
    )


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

    name = f"builtins.{cls.__name__}"
    return pt.LeafType(cls, serialized_type_name=name, encode=encode, decode=decode, unordered=True)


def _deque(children: list[Any], maxlen: int | None) -> collections.deque[Any]:
    pt.expect(maxlen, int | None)
    if maxlen is not None and len(children) > maxlen:
        raise pt.StructureError(f"{len(children)} items do not fit a deque of maxlen {maxlen}")
    return collections.deque(children, maxlen)


TYPES: list[pt.NodeType | pt.LeafType] = [
    _mapping(collections.OrderedDict, "collections.OrderedDict"),
    _mapping(collections.Counter, "collections.Counter"),
    pt.NodeType(
        collections.defaultdict,
        serialized_type_name="collections.defaultdict",
        flatten_with_keys=lambda mapping: (_items(mapping), _Factory(mapping.default_factory)),
        unflatten_with_keys=_defaultdict,
    ),
    pt.LeafType(
        _Factory,
        serialized_type_name="stdlib.default_factory",
        encode=lambda factory: _checked_factory(factory.function, pt.UnsupportedTypeError),
        decode=lambda function: _Factory(_checked_factory(function, pt.StructureError)),
    ),
    pt.NodeType(
        collections.deque,
        serialized_type_name="collections.deque",
        flatten_with_keys=lambda items: (
            [(pt.SequenceKey(index), item) for index, item in enumerate(list(items))],
            items.maxlen,
        ),
        unflatten=_deque,
    ),
    _set(set),
    _set(frozenset),
    _namespace(types.SimpleNamespace, "types.SimpleNamespace"),
    _namespace(argparse.Namespace, "argparse.Namespace"),
]
