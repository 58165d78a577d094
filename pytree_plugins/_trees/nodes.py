"""One level of a tree: take a container apart, and put it together again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._base.array import Array, ArraySpec
from .._base.errors import PytreeError, from_encoder, from_plugin
from .._base.keys import Key, MappingKey, SequenceKey, wrap_keys
from .._base.locks import cached_property
from .._base.placeholder import NodePlaceholder, Placeholder, stored_type_of
from .._base.scalars import CORE_TYPES, SCALARS, is_hashable
from .._base.sharded import ShardedArray
from .._base.text import class_name
from .._objects.attributes import check_attribute_name, set_state
from .._objects.names import Name
from .._types.catalog import Registration
from .._types.codecs import Codec, Parts, codec_of
from .._types.declarations import (
    ArrayType,
    ClassDeclaration,
    LeafType,
    NodeType,
    Refusal,
    TypeDeclaration,
)
from .._types.registry import DEFAULT_REGISTRY, Registry, catalog_of


class Node(NamedTuple):
    """A container without its children.

    Attributes:
        cls: Its class.
        declaration: `None` for a list, a tuple or a dict.
        keys: The children's keys. For speed, a list, tuple or dict has plain keys, not key objects.
        context: What its flatten function gave besides the children.
        attributes: The instance attributes that its declaration carries along.
    """

    cls: type
    declaration: NodeType | None
    keys: Sequence[Any]
    context: Any = None
    attributes: dict[str, Any] | None = None

    @property
    def is_unordered(self) -> bool:
        """Whether the order of this container's children has no meaning, as in a hash table."""
        return self.declaration is not None and self.declaration.unordered


make_node = tuple.__new__
"""`make_node(Node, fields)` takes a third of the time of `Node(*fields)`."""

# The library's descriptions of arrays are dataclasses, but each stands for one leaf.
_LEAVES = SCALARS | {Array, ArraySpec, ShardedArray}
# A bare `object()` has no state to look into, so it is compared by identity.
_OWN_CLASSES = CORE_TYPES | {object}


def _unknown_node(pairs: list[tuple[Key, Any]], static: tuple[Any, Any, Any]) -> NodePlaceholder:
    return NodePlaceholder(
        "node", *static, [key for key, _ in pairs], [child for _, child in pairs]
    )


UNKNOWN_NODE = NodeType(
    NodePlaceholder,
    serialized_type_name="pytree_plugins.Placeholder",
    flatten_with_keys=lambda node: (
        zip(node.keys, node.children, strict=True),
        (stored_type_of(node), node.context, node.attributes),
    ),
    unflatten_with_keys=_unknown_node,
)


class Walker:
    """Flattens containers one level at a time, and caches each class's declaration.

    A walker serves one operation, such as one `tree_map`.

    With `looks_inside`, it also opens opaque nodes, which tree operations see as leaves.
    """

    def __init__(self, registry: Registry | None, *, looks_inside: bool = False) -> None:
        if not isinstance(registry, Registry | None):
            raise TypeError(f"registry= takes a pt.Registry, not a {type(registry).__name__}")
        self.registry = registry or DEFAULT_REGISTRY
        self._looks_inside = looks_inside
        self.leaf_classes = set(_LEAVES)
        self._codecs: dict[NodeType, Codec] = {}
        self._claims: dict[type, Registration | Refusal | None] = dict.fromkeys(_LEAVES)

    @cached_property
    def inside(self) -> "Walker":
        """Return a `Walker` that also looks inside objects that `tree_map` treats as leaves.

        A data frame is one such object.
        """
        return Walker(self.registry, looks_inside=True)

    def claim(self, cls: type) -> Registration | Refusal | None:
        """Look up the plugin's entry for a class, or return `None` if no plugin handles it.

        The result is a `Refusal` if a plugin forbids saving the class.
        """
        # An unhashable class cannot be a dict key, so no plugin can have registered it.
        if not is_hashable(cls):
            return None
        if cls not in self._claims:
            self._claims[cls] = catalog_of(self.registry).by_class(cls)
        return self._claims[cls]

    def is_known_leaf(self, value: Any) -> bool:
        """Tell whether an earlier lookup has already shown that this value's class is a leaf."""
        return is_hashable(type(value)) and type(value) in self.leaf_classes

    def declaration(self, cls: type) -> TypeDeclaration | None:
        """Return the `NodeType`, `LeafType` or `ArrayType` registered for a class, if any."""
        if cls is NodePlaceholder:
            return UNKNOWN_NODE
        claim = self.claim(cls)
        return claim.declaration if isinstance(claim, Registration) else None

    def open(self, value: Any) -> tuple[Node, Sequence[Any]] | None:
        """Split a container into its structure and its children, or return `None` for a leaf."""
        cls = type(value)
        if cls is dict:
            return make_node(Node, (dict, None, tuple(value), None, None)), list(value.values())
        if cls is list or cls is tuple:
            return make_node(Node, (cls, None, range(len(value)), None, None)), value
        if (declaration := self._node_type(cls)) is None:
            return None
        kinds, bare_keys, children, context = self._split(declaration, value)
        keys = tuple(wrap_keys(kinds, bare_keys))
        return Node(cls, declaration, keys, context, attributes_of(declaration, value)), children

    def parts(self, value: Any) -> Iterable[Any]:
        """List everything that a container holds, including its keys and its attributes."""
        cls = type(value)
        if cls is dict or cls is list or cls is tuple:
            return [*value, *value.values()] if cls is dict else value
        if (declaration := self._node_type(cls)) is None:
            return ()
        _, keys, children, context = self._split(declaration, value)
        return [*children, *keys, context, attributes_of(declaration, value)]

    def _node_type(self, cls: type) -> NodeType | None:
        declaration = self.declaration(cls)
        if isinstance(declaration, NodeType) and (self._looks_inside or not declaration.opaque):
            return declaration
        if is_hashable(cls):
            self.leaf_classes.add(cls)
        return None

    def _split(self, declaration: NodeType, value: Any) -> Parts:
        if declaration not in self._codecs:
            self._codecs[declaration] = codec_of(declaration)
        try:
            return self._codecs[declaration].split(value)
        except Exception as error:
            raise from_encoder(error, "flatten", class_name(declaration.cls))


def is_ordinary(cls: type, walker: Walker) -> bool:
    """Tell whether no plugin handles a class, so that only `__reduce__` can take it apart."""
    if (
        not is_hashable(cls)
        or cls in _OWN_CLASSES
        or Name.of_class(cls).package == "pytree_plugins"
    ):
        return False
    claim = walker.claim(cls)
    return claim is None or (isinstance(claim, Refusal) and claim.unless_trusted)


def attributes_of(declaration: ClassDeclaration, value: Any) -> dict[str, Any] | None:
    """Return the instance attributes that a value's plugin saves along with it, or `None`."""
    if declaration.attributes is None:
        return None
    try:
        return dict(declaration.attributes(value)) or None
    except Exception as error:
        raise from_plugin(error, "read the attributes of", class_name(declaration.cls))


def contents_of(leaf: Any, declaration: object) -> Any:
    """Return the result of a plugin's `encode` for a leaf, or the leaf if encoding fails."""
    if isinstance(leaf, Placeholder):
        return leaf.context
    try:  # A plain `try` is used for speed: sorting a set calls this function for each item.
        if isinstance(declaration, ArrayType) and (array := declaration.to_array(leaf)):
            return array
        if isinstance(declaration, (LeafType, ArrayType)) and declaration.encode is not None:
            return declaration.encode(leaf)
    except PytreeError:
        pass
    return leaf


def close(node: Node, children: list[Any]) -> Any:
    """Rebuild a container from its structure and its children.

    The container may reuse the list `children`, so the caller must not change that list afterwards.
    """
    cls, declaration, keys, context, attributes = node
    if declaration is None:
        if cls is dict:
            return dict(zip(keys, children))  # noqa: B905 (A keyword makes zip twice as slow.)
        return children if cls is list else tuple(children)
    try:
        if declaration.unflatten_with_keys is not None:
            value = declaration.unflatten_with_keys(list(zip(keys, children, strict=True)), context)
        elif declaration.unflatten is not None:
            value = declaration.unflatten(children, context)
        for name, attribute in (attributes or {}).items():
            set_state(value, name, attribute)
    except Exception as error:
        raise from_plugin(error, "rebuild", class_name(cls))
    return value


def check_attributes(declaration: ClassDeclaration, attributes: Mapping[Any, Any]) -> None:
    """Raise if an attribute has a forbidden name, such as the name of a method."""
    for name in attributes:
        check_attribute_name(declaration.cls, name)


def keys_of(node: Node) -> Sequence[Key]:
    """Return the keys of a container's children as key objects, such as `MappingKey`."""
    cls, declaration, keys, _, _ = node
    if declaration is not None:
        return keys
    return list(map(MappingKey if cls is dict else SequenceKey, keys))
