"""One level of a JAX tree, in this library's terms."""

from typing import Any, TypeAlias

from jax import tree_util

import pytree_plugins as pt

from . import _internals

Pairs: TypeAlias = list[tuple[Any, Any]]


def flatten(value: Any) -> tuple[Pairs, Any]:
    """Return a registered node's children with their keys, and JAX's auxiliary data."""
    keyed, aux = _internals.flatten_with_keys(value)
    pairs = [(_from_jax(key), child) for key, child in keyed]
    keys = {key for key, _ in pairs}
    if None in keys or len(keys) < len(pairs):  # JAX takes any objects for keys, even equal ones.
        pairs = [(pt.SequenceKey(index), pair[1]) for index, pair in enumerate(pairs)]
    return pairs, aux


def _from_jax(key: Any) -> Any:
    if isinstance(key, tree_util.DictKey):
        return pt.MappingKey(key.key)
    if isinstance(key, tree_util.GetAttrKey):
        return pt.GetAttrKey(key.name)
    if isinstance(key, tree_util.SequenceKey):
        return pt.SequenceKey(key.idx)
    if isinstance(key, tree_util.FlattenedIndexKey):
        return pt.SequenceKey(key.key)
    return pt.MappingKey(key) if type(key) in (str, int) else None


def to_jax(key: Any) -> Any:
    """Return JAX's form of a key."""
    if isinstance(key, pt.MappingKey):
        return tree_util.DictKey(key.key)
    if isinstance(key, pt.GetAttrKey):
        return tree_util.GetAttrKey(key.name)
    return tree_util.SequenceKey(key.idx)


def is_plain_namedtuple(cls: type) -> bool:
    """Tell whether JAX takes a class for a node only because it is a namedtuple."""
    fields = getattr(cls, "_fields", None)
    if not issubclass(cls, tuple) or not isinstance(fields, tuple):
        return False
    # JAX has no such query. Its own flattening gives all the fields, and the class as `aux`.
    try:
        keyed, aux = _internals.flatten_with_keys(tuple.__new__(cls, fields))
    except Exception:  # A registered function that expected real values.
        return False
    return aux is cls and tuple(child for _, child in keyed) == fields
