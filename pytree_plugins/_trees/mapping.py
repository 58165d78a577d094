"""Operations that make a new tree of the leaves of others."""

from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, cast, get_origin

from .._base.errors import PytreeError, StructureError
from .._base.keys import where
from .._base.text import brief
from .._types.registry import Registry
from .aligning import values_at_leaves
from .flatten import IsLeaf, flatten
from .nodes import Walker
from .preorder import map_into
from .spec import TreeSpec, nodes_of, registry_of, tree_unflatten
from .tree_walker import TreeWalker


def tree_map(
    fn: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Build a new tree by calling `fn` on each leaf.

    The trees in `rest` supply further arguments to `fn`, matched by path.

    The result has the first tree's key order and instance attributes.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_map(lambda a, b: a + b, {"w": 1, "b": 2}, {"b": 20, "w": 10})
        {'w': 11, 'b': 22}
    """
    columns, spec = line_up(tree, rest, is_leaf, TreeWalker(registry))
    return tree_unflatten(apply(fn, columns, spec), spec)


def tree_map_with_path(
    fn: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Like `tree_map`, with each leaf's path as the first argument of `fn`.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_map_with_path(lambda path, leaf: pt.keystr(path), {"w": [0]})
        {'w': ["['w'][0]"]}
    """
    columns, spec = line_up(tree, rest, is_leaf, TreeWalker(registry))
    return tree_unflatten(apply(fn, [spec.paths(), *columns], spec), spec)


def tree_map_only(
    which: type | UnionType | tuple[type, ...] | Callable[[Any], object],
    fn: Callable[[Any], Any],
    tree: Any,
    *,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Apply `fn` to the leaves that `which` selects, and keep the other leaves unchanged.

    `which` is a type, a tuple or a union of types, or a predicate.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_map_only(float, round, [2.7, "relu", None])
        [3, 'relu', None]
    """
    is_chosen = _leaf_test(which)
    return tree_map(
        lambda leaf: fn(leaf) if is_chosen(leaf) else leaf, tree, is_leaf=is_leaf, registry=registry
    )


def _leaf_test(which: Any) -> Callable[[Any], object]:
    if isinstance(which, type | UnionType | tuple) or get_origin(which) is not None:
        return lambda leaf: isinstance(leaf, which)
    if not callable(which):
        raise TypeError(f"expected a type, a tuple of types or a predicate, not {brief(which)}")
    return cast(Callable[[Any], object], which)


def tree_transpose(
    outer: TreeSpec,
    inner: TreeSpec | None,
    tree: Any,
    *,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Turn a tree of trees inside out, such as a list of dicts into a dict of lists.

    Args:
        outer: The structure of the outer tree.
        inner: The structure of each inner tree; `None` takes the first one's.
        tree: The tree of trees.
        is_leaf: Can make a leaf of a container within the inner trees.
        registry: By default, the one that `outer` was made with.

    Examples:
        >>> import pytree_plugins as pt
        >>> steps = [{"loss": 0.9, "lr": 0.1}, {"loss": 0.5, "lr": 0.2}]
        >>> pt.tree_transpose(pt.tree_structure([0, 0]), None, steps)
        {'loss': [0.9, 0.5], 'lr': [0.1, 0.2]}
    """
    walker = TreeWalker(registry or registry_of(outer))
    subtrees = values_at_leaves(nodes_of(outer), tree, walker)
    if inner is None:
        if not subtrees:
            raise StructureError("the outer tree has no leaves, so the inner structure is needed")
        _, inner = flatten(subtrees[0], is_leaf, walker)

    def stops(leaf: int, value: Any) -> bool:
        return is_leaf is not None and is_leaf(value)

    rows: list[list[Any]] = []
    try:
        for subtree in subtrees:
            rows.append(values_at_leaves(nodes_of(inner), subtree, walker, stops))
    except PytreeError as error:
        raise error.at(outer.paths()[len(rows)])
    columns = ([row[position] for row in rows] for position in range(inner.num_leaves))
    return tree_unflatten([tree_unflatten(column, outer) for column in columns], inner)


def tree_broadcast(
    prefix: Any, tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> Any:
    """Repeat each leaf of `prefix` to fill the matching subtree of `tree`.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_broadcast({"body": 0.1, "head": 1.0}, {"body": ["w", "b"], "head": ["w"]})
        {'body': [0.1, 0.1], 'head': [1.0]}
    """
    walker = TreeWalker(registry)
    values, prefix_spec = flatten(prefix, is_leaf, walker)
    covered = values_at_leaves(nodes_of(prefix_spec), tree, walker)
    subtrees = []
    for number, subtree in enumerate(covered):
        leaves, spec = flatten(subtree, is_leaf, walker)
        subtrees.append(tree_unflatten([number] * len(leaves), spec))
    # The dicts in `prefix` may have another key order than those in `tree`, so match the leaves by
    # key.
    numbers = tree_unflatten(subtrees, prefix_spec)
    (_, covering), spec = line_up(tree, [numbers], is_leaf, walker)
    return tree_unflatten([values[number] for number in covering], spec)


def line_up(
    tree: Any, rest: Sequence[Any], is_leaf: IsLeaf, walker: Walker
) -> tuple[list[list[Any]], TreeSpec]:
    """Return matching lists of leaves for several trees, and the first tree's structure."""
    leaves, spec = flatten(tree, is_leaf, walker)

    def stops(leaf: int, other: Any) -> bool:
        return is_leaf is not None and (is_leaf(leaves[leaf]) or is_leaf(other))

    columns = [values_at_leaves(nodes_of(spec), other, walker, stops) for other in rest]
    return [leaves, *columns], spec


def apply(fn: Callable[..., Any], columns: list[list[Any]], spec: TreeSpec) -> list[Any]:
    """Return `list(map(fn, *columns))`, adding the failing leaf's path to any exception."""
    results: list[Any] = []
    try:
        map_into(results, fn, columns)
    except Exception as error:
        error.add_note(f"while mapping the leaf at {where(spec.paths()[len(results)])}")
        raise
    return results
