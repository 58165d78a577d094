"""Register declared node types with JAX."""

import threading
from collections.abc import Iterable
from functools import partial
from types import MemberDescriptorType
from typing import Any

from jax import tree_util

import pytree_plugins as pt

from . import _internals, _levels

# JAX takes one registration for a class and never forgets it, so its functions look here.
_exported: dict[type, pt.NodeType] = {}
_exporting = threading.Lock()


def export_nodes(*declarations: pt.Declaration | Iterable[pt.Declaration]) -> None:
    """Register node types with `jax.tree_util`, so that `jax.jit` and the rest see into them.

    Children keep their keys. The context and the instance attributes are static: they need not
    be hashable, and a change in them makes `jax.jit` trace again. Exporting a class again
    replaces its declaration. A class that was registered with JAX otherwise stays as it is.

    Args:
        declarations: Declarations, or whole plugins such as `geo.pytree.TYPES`. Only the
            `NodeType`s among them have an effect.
    """
    listed = [
        declaration
        for given in declarations
        for declaration in (given if isinstance(given, Iterable) else [given])
    ]
    for declaration in listed:
        if not isinstance(declaration, pt.Declaration):
            raise TypeError(
                f"export_nodes takes declarations, or sequences of them, not {declaration!r:.80}"
            )
    with _exporting:
        for declaration in listed:
            if isinstance(declaration, pt.NodeType):
                _export(declaration)


def is_exported(cls: type) -> bool:
    """Tell whether JAX knows a class through `export_nodes`."""
    return cls in _exported


def _export(declaration: pt.NodeType) -> None:
    cls, new = declaration.cls, declaration.cls not in _exported
    if new and _internals.is_node(cls) and not _levels.is_plain_namedtuple(cls):
        return
    _exported[cls] = declaration
    if new:
        tree_util.register_pytree_with_keys(
            cls, partial(_flatten_with_keys, cls), _unflatten, partial(_flatten, cls)
        )


def _copy(tree: Any) -> Any:
    if tree is None or type(tree) in (str, int):
        return tree
    return pt.tree_map(lambda leaf: leaf.copy() if type(leaf) in (set, bytearray) else leaf, tree)


class _Static:
    """All of a node but its children, in a form that JAX can hash and compare."""

    __slots__ = ("attributes", "context", "declaration", "keys")

    def __init__(self, declaration: pt.NodeType, keys: tuple[Any, ...], context: Any, value: Any):
        self.declaration, self.keys = declaration, keys
        # `jit` keeps this as a cache key, which a later change to the node must not reach.
        self.context = _copy(context)
        attributes = declaration.attributes and declaration.attributes(value)
        self.attributes = _copy(dict(attributes)) if attributes else None

    def __hash__(self) -> int:
        return hash((self.declaration, self.keys))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Static)
            and (self.declaration, self.keys) == (other.declaration, other.keys)
            and _same(self.context, other.context)
            and _same(self.attributes, other.attributes)
        )

    def __repr__(self) -> str:
        parts = [pt.keystr(self.keys), self.context, self.attributes]
        return ", ".join(repr(part) for part in parts if part is not None)


def _same(a: Any, b: Any) -> bool:
    # `==` would take 1 for 1.0, and has no answer for arrays.
    return a is b or not pt.tree_diff(a, b)


def _flatten(cls: type, value: Any) -> tuple[tuple[Any, ...], _Static]:
    declaration = _exported[cls]
    pairs, context = declaration.flatten_with_keys(value)
    if declaration.unordered:
        pairs = sorted(pairs, key=lambda pair: str(pair[0]))
    keys, children = tuple(zip(*pairs, strict=True)) or ((), ())
    return children, _Static(declaration, keys, context, value)


def _flatten_with_keys(cls: type, value: Any) -> tuple[_levels.Pairs, _Static]:
    children, static = _flatten(cls, value)
    return list(zip(map(_levels.to_jax, static.keys), children, strict=True)), static


def _unflatten(static: Any, children: Iterable[Any]) -> Any:
    declaration, context = static.declaration, _copy(static.context)
    if declaration.unflatten is not None:
        value = declaration.unflatten(list(children), context)
    else:
        pairs = list(zip(static.keys, children, strict=True))
        value = declaration.unflatten_with_keys(pairs, context)
    for name, attribute in (_copy(static.attributes) or {}).items():
        # Past `__setattr__`, which a frozen class forbids.
        if type(slot := getattr(type(value), name, None)) is MemberDescriptorType:
            slot.__set__(value, attribute)
        else:
            vars(value)[name] = attribute
    return value
