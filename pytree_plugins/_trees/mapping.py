"""Operations that line several trees up by key."""

from collections.abc import Callable, Sequence
from typing import Any

from .._model.errors import PytreeError, StructureError
from .._model.keys import keystr, where
from .._model.text import brief, class_name, listing
from .._registry.registry import Registry
from .diff import describe_value, match_keys, same
from .flatten import IsLeaf, flatten
from .nodes import Node, Walker, keys_of
from .spec import TreeSpec, nodes_of, path_after, tree_unflatten


def tree_map(
    fn: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Call `fn` on each leaf, with the leaves of `rest` at the same path, and build a new tree.

    The result has the first tree's key order and instance attributes.
    """
    columns, spec = _line_up(tree, rest, is_leaf, Walker(registry))
    return _apply(fn, columns, spec)


def tree_map_with_path(
    fn: Callable[..., Any],
    tree: Any,
    *rest: Any,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Like `tree_map`, with each leaf's path as the first argument of `fn`."""
    columns, spec = _line_up(tree, rest, is_leaf, Walker(registry))
    return _apply(fn, [spec.paths(), *columns], spec)


def tree_broadcast(
    prefix: Any, tree: Any, *, is_leaf: IsLeaf = None, registry: Registry | None = None
) -> Any:
    """Return a tree shaped like `tree`, each leaf being the leaf of `prefix` that covers it."""
    walker = Walker(registry)
    values, prefix_spec = flatten(prefix, is_leaf, walker)
    covered = _values_at_leaves(prefix_spec, tree, walker, lambda leaf, other: True)
    subtrees = []
    for number, subtree in enumerate(covered):
        leaves, spec = flatten(subtree, is_leaf, walker)
        subtrees.append(tree_unflatten([number] * len(leaves), spec))
    # That has the prefix's key order, so line it up with the tree once more.
    numbers = tree_unflatten(subtrees, prefix_spec)
    (_, covering), spec = _line_up(tree, [numbers], is_leaf, walker)
    return tree_unflatten([values[number] for number in covering], spec)


def _line_up(
    tree: Any, rest: Sequence[Any], is_leaf: IsLeaf, walker: Walker
) -> tuple[list[list[Any]], TreeSpec]:
    leaves, spec = flatten(tree, is_leaf, walker)

    def stops(leaf: int, other: Any) -> bool:
        return is_leaf is not None and (is_leaf(leaves[leaf]) or is_leaf(other))

    return [leaves, *(_values_at_leaves(spec, other, walker, stops) for other in rest)], spec


def _apply(fn: Callable[..., Any], columns: list[list[Any]], spec: TreeSpec) -> Any:
    results: list[Any] = []
    try:
        if len(columns) == 1:  # Not with `map`, which would swallow a StopIteration.
            for leaf in columns[0]:
                results.append(fn(leaf))
        else:
            for leaves in zip(*columns, strict=True):
                results.append(fn(*leaves))
    except Exception as error:
        error.add_note(f"while mapping the leaf at {where(spec.paths()[len(results)])}")
        raise
    return tree_unflatten(results, spec)


def _values_at_leaves(
    spec: TreeSpec, other: Any, walker: Walker, stops: Callable[[int, Any], bool]
) -> list[Any]:
    """Return what `other` holds at each of the spec's leaves: a container only if `stops`."""
    values: list[Any] = []
    pending = [other]
    nodes = nodes_of(spec)
    for position, node in enumerate(nodes):
        value = pending.pop()
        try:
            if node is not None:
                pending += reversed(_children_by_key(node, value, walker))
            elif (
                walker.is_known_leaf(value)
                or stops(len(values), value)
                or walker.open(value) is None
            ):
                values.append(value)
            else:
                raise _other_type("leaf", value)
        except PytreeError as error:
            raise error.at(path_after(nodes[:position]))
    return values


def _other_type(ours: str, theirs: Any) -> StructureError:
    return StructureError(f"the first tree has a {ours}, the other a {describe_value(theirs)}")


def _children_by_key(node: Node, value: Any, walker: Walker) -> Sequence[Any]:
    opened = walker.open(value) if type(value) is node.cls else None
    if opened is None:
        raise _other_type(class_name(node.cls), value)
    other, children = opened
    if node.keys != other.keys:
        ours, theirs = keys_of(node), keys_of(other)
        matches = match_keys(ours, theirs, walker)
        common = [match for match in matches if match is not None]
        if not len(ours) == len(common) == len(theirs):
            lacking = [key for key, match in zip(ours, matches, strict=True) if match is None]
            first = (lacking or [theirs[min(set(range(len(theirs))) - set(common))]])[0]
            sides = [listing([keystr([key]) for key in keys]) or "none" for keys in (ours, theirs)]
            raise StructureError(
                f"only the {'first' if lacking else 'other'} tree has this key; "
                f"the first tree's keys are {sides[0]}, and the other's are {sides[1]}"
            ).at([first])
        children = [children[match] for match in common]
    if not same(node.context, other.context, walker):
        raise StructureError(
            f"the first tree's {class_name(node.cls)} has the context {brief(node.context)}, "
            f"and the other's has {brief(other.context)}"
        )
    return children
