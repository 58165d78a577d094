"""Take a tree apart into its leaves and its structure."""

from collections.abc import Callable
from typing import Any, TypeAlias

from .._base.errors import LimitError, PytreeError, cycle
from .._base.keys import Key, KeyPath
from .._base.trampoline import Recursion, run
from .._types.registry import Registry
from .nodes import Node, Walker, keys_of
from .preorder import take_apart
from .spec import TreeSpec
from .tree_walker import TreeWalker

IsLeaf: TypeAlias = Callable[[Any], bool] | None

_MOST_DEPTH = 100_000
_MOST_REPEATED = 20_000_000


def tree_flatten(
    tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> tuple[list[Any], TreeSpec]:
    """Return a tree's leaves and structure.

    A container counts as a leaf if `is_leaf` returns true for that container.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_flatten({"w": 1, "layers": [2, 3]})
        ([1, 2, 3], TreeSpec({'w': *, 'layers': [*, *]}))
    """
    return flatten(tree, is_leaf, TreeWalker(registry))


def tree_flatten_with_path(
    tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """Return each leaf of a tree with its path, and the tree's structure.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_flatten_with_path([7])
        ([((SequenceKey(idx=0),), 7)], TreeSpec([*]))
    """
    leaves, spec = tree_flatten(tree, is_leaf=is_leaf, registry=registry)
    return list(zip(spec.paths(), leaves, strict=True)), spec


def tree_leaves(
    tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> list[Any]:
    """Return a tree's leaves.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_leaves({"w": 1, "layers": [2, None]})
        [1, 2, None]
    """
    return tree_flatten(tree, is_leaf=is_leaf, registry=registry)[0]


def tree_leaves_with_path(
    tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> list[tuple[KeyPath, Any]]:
    """Return each leaf of a tree with its path.

    Examples:
        >>> import pytree_plugins as pt
        >>> [(pt.keystr(path), leaf) for path, leaf in pt.tree_leaves_with_path({"w": [7]})]
        [("['w'][0]", 7)]
    """
    return tree_flatten_with_path(tree, is_leaf=is_leaf, registry=registry)[0]


def tree_structure(
    tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> TreeSpec:
    """Return a tree's structure.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_structure([1, (2, 3)])
        TreeSpec([*, (*, *)])
    """
    return tree_flatten(tree, is_leaf=is_leaf, registry=registry)[1]


def flatten(tree: Any, is_leaf: IsLeaf, walker: Walker) -> tuple[list[Any], TreeSpec]:
    """Return a tree's leaves and its `TreeSpec`, reusing the type lookups cached in `walker`."""
    leaves, nodes = take_apart(tree, is_leaf, walker, lambda: _Audit(is_leaf, walker).check(tree))
    return leaves, TreeSpec(nodes, walker.registry)


class _Audit:
    """Checks a tree for cycles and for exponential growth from sharing, in linear time."""

    def __init__(self, is_leaf: IsLeaf, walker: Walker) -> None:
        self._is_leaf = is_leaf
        self._walker = walker
        self._sizes: dict[int, tuple[int | None, Any]] = {}
        self._repeated = 0
        self._path_stack: list[tuple[Node, int]] = []

    def check(self, tree: Any) -> None:
        try:
            run(self._size(tree))
        except PytreeError as error:
            path: list[Key] = [keys_of(node)[index] for node, index in self._path_stack[:1000]]
            raise error.at(path)

    def _size(self, value: Any) -> Recursion[int]:
        if id(value) in self._sizes:
            if (known := self._sizes[id(value)][0]) is None:
                raise cycle(value)
            self._repeated += known
            if self._repeated > _MOST_REPEATED:
                raise LimitError(
                    f"shared containers repeat more than {_MOST_REPEATED:,} values, and "
                    "tree operations visit every occurrence; stop at them with is_leaf="
                )
            return known
        opened = None if self._is_leaf and self._is_leaf(value) else self._walker.open(value)
        if opened is None:
            return 1
        if len(self._path_stack) > _MOST_DEPTH:
            raise LimitError(f"the tree is more than {_MOST_DEPTH:,} levels deep")
        self._sizes[id(value)] = (None, value)
        (node, children), size = opened, 1
        for index, child in enumerate(children):
            if self._walker.is_known_leaf(child):
                size += 1
            else:
                self._path_stack.append((node, index))
                size += yield self._size(child)
                self._path_stack.pop()
        self._sizes[id(value)] = (size, value)
        return size
