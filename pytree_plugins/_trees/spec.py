"""The structure of a tree, apart from its leaves."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from .._model.declarations import NodeType
from .._model.errors import PytreeError, StructureError, UnknownTypeError
from .._model.keys import GetAttrKey, Key, KeyPath, MappingKey, bare
from .._model.text import brief, class_name, printable
from .._registry.registry import Registry
from .diff import same
from .nodes import Node, Walker, close, keys_of

_MOST_NODES_PRINTED = 1000


class TreeSpec:
    """The structure of a tree, as `tree_flatten` and `tree_structure` return it.

    Specs are equal if their types, keys, key order and contexts are. A spec can be saved,
    copied and pickled; unpickling finds its types in the default registry.
    """

    __slots__ = ("_nodes", "_registry")

    def __init__(self, nodes: list[Node | None], registry: Registry) -> None:
        self._nodes = nodes  # Parents before their children, with `None` for each leaf.
        self._registry = registry

    @property
    def num_leaves(self) -> int:
        """How many leaves the tree has."""
        return self._nodes.count(None)

    def paths(self) -> list[KeyPath]:
        """Return the path of each leaf."""
        return [tuple(path) for path, node in with_paths(self._nodes) if node is None]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        walker = Walker(self._registry)
        return len(self._nodes) == len(other._nodes) and all(
            _same_node(ours, theirs, walker)
            for ours, theirs in zip(self._nodes, other._nodes, strict=True)
        )

    def __hash__(self) -> int:
        # Contexts and keys may be unhashable, or the same without being equal.
        return hash(tuple(node and (node.cls, len(node.keys)) for node in self._nodes))

    def __copy__(self) -> "TreeSpec":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "TreeSpec":
        # Declarations are compared by identity, and a registry belongs to the process.
        memo.update(
            (id(node.declaration), node.declaration)
            for node in self._nodes
            if node and node.declaration
        )
        return TreeSpec(copy.deepcopy(self._nodes, memo), self._registry)

    def __getstate__(self) -> list[Any]:
        # Declarations hold lambdas, so they go by name.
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
    declaration: Any = name and walker.declaration(cls)
    node = Node(cls, declaration, keys, context, attributes)
    if name and (not isinstance(declaration, NodeType) or _name_of(node) != name):
        raise UnknownTypeError(
            f"this TreeSpec needs {class_name(cls)} declared as version {name[1]} of {name[0]!r} "
            "in the default registry"
        )
    return node


def nodes_of(spec: TreeSpec) -> list[Node | None]:
    """Return a spec's nodes: parents before their children, with `None` for each leaf."""
    if not isinstance(spec, TreeSpec):
        raise TypeError(f"expected a TreeSpec, not {type(spec).__name__}; leaves come first")
    return spec._nodes


def with_paths(nodes: Iterable[Node | None]) -> Iterator[tuple[list[Key], Node | None]]:
    """Yield each node with its path. The path is one list, which changes as the walk goes on."""
    path: list[Key] = []
    pending: list[Iterator[Key]] = []
    for node in nodes:
        while pending:
            del path[len(pending) - 1 :]
            if (key := next(pending[-1], None)) is not None:
                path.append(key)
                break
            pending.pop()
        yield path, node
        if node is not None:
            pending.append(iter(keys_of(node)))


def path_after(nodes: Sequence[Node | None]) -> KeyPath:
    """Return the path of whatever follows these first nodes of a tree."""
    return next(tuple(path) for path, _ in islice(with_paths([*nodes, None]), len(nodes), None))


def tree_unflatten(
    leaves: Iterable[Any], spec: TreeSpec, *, registry: Registry | None = None
) -> Any:
    """Build a tree of the structure `spec` from `leaves`.

    A spec remembers its declarations, so `registry` changes nothing here.
    """
    nodes, remaining = nodes_of(spec), list(leaves)
    if len(remaining) != spec.num_leaves:
        raise StructureError(
            f"the structure has {spec.num_leaves} leaves, but {len(remaining)} were given"
        )
    built: list[Any] = []
    backwards = reversed(nodes)
    try:
        for node in backwards:
            if node is None:
                built.append(remaining.pop())
            elif count := len(node.keys):
                built[-count:] = (close(node, built[: -count - 1 : -1]),)
            else:
                built.append(close(node, []))
    except PytreeError as error:
        raise error.at(path_after(list(backwards)[::-1]))
    return built[0]


def _same_node(ours: Node | None, theirs: Node | None, walker: Walker) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    return (
        ours.cls is theirs.cls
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
