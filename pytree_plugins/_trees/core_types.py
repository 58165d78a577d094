"""The library's own types, which can be saved whichever plugins there are."""

from functools import partial
from typing import Any

from .._base.errors import StructureError, UnknownTypeError
from .._base.keys import KEY_CLASSES, bare
from .._base.payloads import expect
from .._base.scalars import CONTAINERS
from .._base.text import brief
from .._types.catalog import Registration
from .._types.declarations import LeafType, NodeType, Refusal
from .._types.discovery import PluginInfo
from .nodes import Node, Walker, check_attributes
from .spec import TreeSpec, nodes_of
from .tree_walker import CONSTANT_NODE, Constant

CORE_CLASSES = frozenset({TreeSpec, *KEY_CLASSES})
CORE_CLASS_OF_NAME: dict[str, type] = {f"pytree_plugins.{c.__name__}": c for c in CORE_CLASSES}
_OWNER = PluginInfo("pytree_plugins", "", "", "pytree-plugins", None)
# The stored forms of a `TreeSpec`'s nodes: a constant; a built-in container, with its keys or
# length; and a declared node, with its keys, version, context and attributes.
_STORED_CONSTANT: Any = tuple[object]
_STORED_CONTAINER: Any = tuple[object, tuple[object, ...] | int]
_STORED_NODE: Any = tuple[object, tuple[object, ...], int, object, dict[str, object] | None]


def core_claim(cls: type, walker: Walker) -> Registration:
    """Return the saving functions for one of this library's own classes, such as `TreeSpec`."""
    encode, decode = (
        (_encode_spec, partial(_decode_spec, walker)) if cls is TreeSpec else (bare, cls)
    )
    name = f"pytree_plugins.{cls.__name__}"
    return Registration(
        LeafType(cls, serialized_type_name=name, encode=encode, decode=decode), _OWNER
    )


def claim_of(cls: type, walker: Walker) -> Registration | Refusal | None:
    """Look up how to save a class, among this library's own types and then in the plugins."""
    return core_claim(cls, walker) if cls in CORE_CLASSES else walker.claim(cls)


def _encode_spec(spec: TreeSpec) -> list[Any]:
    return [None if node is None else _encode_node(node) for node in nodes_of(spec)]


def _encode_node(node: Node) -> tuple[Any, ...]:
    cls, declaration, keys, context, attributes = node
    if declaration is None:
        return cls, keys if cls is dict else len(keys)
    if declaration is CONSTANT_NODE:
        return (context.value,)
    check_attributes(declaration, attributes or {})
    return cls, keys, declaration.version, context, attributes


def _decode_spec(walker: Walker, payload: list[Any]) -> TreeSpec:
    expect(payload, list[_STORED_CONSTANT | _STORED_CONTAINER | _STORED_NODE | None])
    nodes = [item and _decode_item(walker, item) for item in payload]
    expected = 1
    for node in nodes:
        expected = -1 if expected <= 0 else expected - 1 + (0 if node is None else len(node.keys))
    if expected:
        raise StructureError("the stored TreeSpec does not describe one tree")
    return TreeSpec(nodes, walker.registry)


def _decode_item(walker: Walker, item: tuple[Any, ...]) -> Node:
    if len(item) == 1:
        return Node(type(item[0]), CONSTANT_NODE, (), Constant(item[0]))
    return _decode_node(walker, *item)


def _decode_node(
    walker: Walker,
    cls: type,
    keys: Any,
    version: int = 1,
    context: Any = None,
    attributes: dict[str, Any] | None = None,
) -> Node:
    if cls in CONTAINERS:
        expect(keys, tuple if cls is dict else int)
        return Node(cls, None, tuple(keys) if cls is dict else range(keys))
    declaration = walker.declaration(cls) if isinstance(cls, type) else None
    if not isinstance(declaration, NodeType) or declaration.version != version:
        raise UnknownTypeError(
            f"the stored TreeSpec holds version {brief(version)} of the node {brief(cls)}, which "
            "is not what is declared now; upgrades need a node's children, and a spec has none"
        )
    if any(type(key) not in KEY_CLASSES for key in keys):
        raise StructureError("the stored TreeSpec has invalid keys")
    check_attributes(declaration, attributes or {})
    return Node(cls, declaration, tuple(keys), context, attributes)
