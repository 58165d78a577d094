"""What the `export_nodes` of JAX, torch and optree share. Only the bundled plugins import this.

Each of those libraries splits a node into its children and one static value, which it compares
with `==` and may hash. `flatten` and `Static.rebuild` do that for a `NodeType`.
"""

from collections.abc import Iterable, Iterator
from types import MemberDescriptorType, ModuleType
from typing import Any, TypeAlias

import pytree_plugins as pt

Plugins: TypeAlias = pt.Declaration | Iterable[pt.Declaration] | ModuleType
"""A declaration, a list of declarations, or a module that has such a list called `TYPES`."""

_SCALARS = (type(None), bool, int, str, bytes)


def nodes_in(given: Iterable[Any]) -> list[pt.NodeType]:
    """Return the node types among the arguments of an `export_nodes`, having checked them all."""
    return [each for each in _declarations_in(given) if isinstance(each, pt.NodeType)]


def _declarations_in(given: Iterable[Any]) -> Iterator[pt.Declaration]:
    for item in given:
        plugin: Any = getattr(item, "TYPES", item) if isinstance(item, ModuleType) else item
        for declaration in plugin if isinstance(plugin, Iterable) else [plugin]:
            if isinstance(declaration, pt.Family):
                raise TypeError(
                    f"{declaration!r} cannot be exported, as other libraries register one class at "
                    "a time. Leave the family out, and for each class that you use, export "
                    "family.declare(cls, serialized_type_name=...) with a name of its own"
                )
            if not isinstance(declaration, pt.Declaration):
                raise TypeError(f"export_nodes takes declarations or plugins, not {item!r:.80}")
            yield declaration


class Static:
    """All of a node but its children, in a form that can be hashed and compared exactly."""

    __slots__ = ("attributes", "context", "keys", "node")

    def __init__(
        self, node: pt.NodeType, keys: tuple[Any, ...], context: Any, attributes: Any
    ) -> None:
        self.node, self.keys = node, keys
        # `jax.jit` keeps this as a cache key, which a later change to the node must not reach.
        self.context = _copy(context)
        self.attributes = _copy(dict(attributes)) if attributes else None

    def rebuild(self, children: Iterable[Any]) -> Any:
        """Make a node from some children."""
        node, context = self.node, _copy(self.context)
        if node.unflatten is not None:
            value = node.unflatten(list(children), context)
        elif node.unflatten_with_keys is not None:
            value = node.unflatten_with_keys(list(zip(self.keys, children, strict=True)), context)
        for name, attribute in (_copy(self.attributes) or {}).items():
            # This goes past `__setattr__`, which a frozen class forbids.
            if type(slot := getattr(type(value), name, None)) is MemberDescriptorType:
                slot.__set__(value, attribute)
            else:
                vars(value)[name] = attribute
        return value

    def __hash__(self) -> int:
        return hash((self.node.serialized_type_name, self.keys))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Static)
            and self.node is other.node
            and self.keys == other.keys
            and _same(self.context, other.context)
            and _same(self.attributes, other.attributes)
        )

    def __deepcopy__(self, memo: object) -> "Static":
        return self  # Nothing changes it, and its declaration is compared by identity.

    def __repr__(self) -> str:
        parts = [pt.keystr(self.keys), self.context, self.attributes]
        return ", ".join(repr(part) for part in parts if part is not None)


def flatten(node: pt.NodeType, value: Any) -> tuple[list[Any], Static]:
    """Return a node's children, and all the rest of the node."""
    keyed, context = node.flatten_with_keys(value)
    pairs = sorted(keyed, key=lambda pair: str(pair[0])) if node.unordered else list(keyed)
    attributes = node.attributes(value) if node.attributes else None
    keys = tuple(key for key, _ in pairs)
    return [child for _, child in pairs], Static(node, keys, context, attributes)


def _copy(tree: Any) -> Any:
    if type(tree) in _SCALARS:
        return tree
    return pt.tree_map(lambda leaf: leaf.copy() if type(leaf) in (set, bytearray) else leaf, tree)


def _same(a: Any, b: Any) -> bool:
    if type(a) in _SCALARS:
        return type(a) is type(b) and bool(a == b)
    return a is b or not pt.tree_diff(a, b)  # `==` takes 1 for 1.0, and has no answer for arrays.
