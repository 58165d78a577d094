"""The structure of a tree, apart from its leaves."""

import copy
from collections.abc import Iterable
from itertools import islice
from typing import Any

from .._base.errors import StructureError, UnknownTypeError
from .._base.keys import GetAttrKey, Key, KeyPath, MappingKey, bare
from .._base.text import brief, class_name, printable
from .._objects.redefinitions import is_same_class
from .._types.declarations import NodeType
from .._types.registry import Registry
from .aligning import values_at_leaves
from .diff import same
from .nodes import Node, Walker
from .paths import with_paths
from .preorder import put_together
from .tree_walker import CONSTANT_NODE, TreeWalker

_MOST_NODES_PRINTED = 1000


class TreeSpec:
    """The structure of a tree, as `tree_flatten` and `tree_structure` return it.

    Specs are equal if their types, keys, key order and contexts are. A spec can be saved,
    copied and pickled; unpickling finds its types in the default registry.

    Examples:
        >>> import pytree_plugins as pt
        >>> spec = pt.tree_structure({"w": 0, "layers": [0, 0]})
        >>> spec.unflatten([1, 2, 3])
        {'w': 1, 'layers': [2, 3]}
        >>> spec.children()
        [TreeSpec(*), TreeSpec([*, *])]
        >>> spec.flatten_up_to({"layers": [(1, 2), 3], "w": [4]})
        [[4], (1, 2), 3]
    """

    __slots__ = ("_nodes", "_registry")

    def __init__(self, nodes: list[Node | None], registry: Registry) -> None:
        # The nodes in preorder: parents before their children, with `None` for each leaf.
        self._nodes = nodes
        self._registry = registry

    @property
    def num_leaves(self) -> int:
        """How many leaves the tree has."""
        return self._nodes.count(None)

    def paths(self) -> list[KeyPath]:
        """Return the path of each leaf."""
        return [tuple(path) for path, node in with_paths(self._nodes) if node is None]

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """Build a tree of this structure from `leaves`."""
        return tree_unflatten(leaves, self)

    def children(self) -> list["TreeSpec"]:
        """Return the `TreeSpec` of each child of the root.

        The list is empty if the root is a leaf.
        """
        children, start, unfinished = [], 1, 1
        for end, node in enumerate(self._nodes[1:], start=2):
            unfinished += -1 if node is None else len(node.keys) - 1
            if not unfinished:
                children.append(TreeSpec(self._nodes[start:end], self._registry))
                start, unfinished = end, 1
        return children

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """Flatten `tree` only as deep as this structure goes, and return the subtrees there."""
        return values_at_leaves(self._nodes, tree, TreeWalker(self._registry))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        walker = Walker(self._registry)
        return len(self._nodes) == len(other._nodes) and all(
            _same_node(ours, theirs, walker)
            for ours, theirs in zip(self._nodes, other._nodes, strict=True)
        )

    def __hash__(self) -> int:
        # Hash only class names and sizes, because dict keys and plugins' data may be unhashable or
        # be NaN.
        return hash(tuple(node and (node.cls.__name__, len(node.keys)) for node in self._nodes))

    def __copy__(self) -> "TreeSpec":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "TreeSpec":
        # Share the declarations and the registry with the copy, since declarations are compared by
        # identity.
        memo.update(
            (id(node.declaration), node.declaration)
            for node in self._nodes
            if node and node.declaration
        )
        return TreeSpec(copy.deepcopy(self._nodes, memo), self._registry)

    def __getstate__(self) -> list[Any]:
        # Pickle each registered type by its name, because its functions may be lambdas.
        return [node and tuple(node._replace(declaration=_name_of(node))) for node in self._nodes]

    def __setstate__(self, state: list[Any]) -> None:
        walker = Walker(None)
        self._registry = walker.registry
        self._nodes = [node and _with_declaration(node, walker) for node in state]

    def __repr__(self) -> str:
        parts: list[str] = []
        closers: list[str] = []
        for path, node in islice(with_paths(self._nodes), _MOST_NODES_PRINTED):
            first = len(closers) == len(path) and not (parts and parts[-1] == "*")
            while len(closers) > len(path):
                parts.append(closers.pop())
            parts.append(("" if first else ", ") + (_label(path[-1]) if path else ""))
            opener, closer = ("*", None) if node is None else _brackets(node)
            parts.append(opener)
            if closer is not None:
                closers.append(closer)
        if len(self._nodes) > _MOST_NODES_PRINTED:
            parts.append(" ...")
        return f"TreeSpec({''.join(parts + closers[::-1])})"


def _name_of(node: Node) -> Any:
    declaration = node.declaration
    return declaration and (declaration.serialized_type_name, declaration.version)


def _with_declaration(pickled: Any, walker: Walker) -> Node:
    cls, name, keys, context, attributes = pickled
    type_name, version = name or (None, None)
    is_constant = type_name == CONSTANT_NODE.serialized_type_name
    declaration: Any = CONSTANT_NODE if is_constant else name and walker.declaration(cls)
    node = Node(cls, declaration, keys, context, attributes)
    if name and (not isinstance(declaration, NodeType) or _name_of(node) != name):
        raise UnknownTypeError(
            f"this TreeSpec needs {class_name(cls)} declared as version {version} of {type_name!r} "
            "in the default registry"
        )
    return node


def nodes_of(spec: TreeSpec) -> list[Node | None]:
    """Return a `TreeSpec`'s nodes: parents before their children, with `None` for each leaf."""
    return _checked(spec)._nodes


def registry_of(spec: TreeSpec) -> Registry:
    """Return the registry with which a `TreeSpec` was made."""
    return _checked(spec)._registry


def _checked(spec: TreeSpec) -> TreeSpec:
    if not isinstance(spec, TreeSpec):
        raise TypeError(
            f"expected a TreeSpec, not {type(spec).__name__}; see the order of arguments"
        )
    return spec


def tree_unflatten(
    leaves: Iterable[Any], spec: TreeSpec, *, registry: Registry | None = None
) -> Any:
    """Build a tree of the structure `spec` from `leaves`.

    A spec remembers its declarations, so `registry` changes nothing here.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_unflatten([1, 2], pt.tree_structure({"w": 0, "b": 0}))
        {'w': 1, 'b': 2}
    """
    nodes, remaining = nodes_of(spec), list(leaves)
    if len(remaining) != spec.num_leaves:
        raise StructureError(
            f"the structure has {spec.num_leaves} leaves, but {len(remaining)} were given"
        )
    return put_together(remaining, nodes)


def _same_node(ours: Node | None, theirs: Node | None, walker: Walker) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    return (
        is_same_class(ours.cls, theirs.cls)
        and len(ours.keys) == len(theirs.keys)
        and all(
            type(a) is type(b) and same(bare(a), bare(b), walker)
            for a, b in zip(ours.keys, theirs.keys, strict=True)
        )
        and same(ours.context, theirs.context, walker)
    )


def _label(key: Key) -> str:
    if isinstance(key, GetAttrKey):
        return f"{printable(key.name)}="
    return f"{brief(key.key)}: " if isinstance(key, MappingKey) else ""


def _brackets(node: Node) -> tuple[str, str]:
    cls, declaration, keys, context, _ = node
    if declaration is not None:
        return cls.__name__ + ("(" if context is None else f"<{brief(context)}>("), ")"
    if cls is tuple:
        return "(", ",)" if len(keys) == 1 else ")"
    return ("{", "}") if cls is dict else ("[", "]")
