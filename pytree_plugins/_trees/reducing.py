"""Operations that make one value of a tree's leaves."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from .._types.registry import Registry
from .flatten import IsLeaf, tree_leaves

_NOT_GIVEN: Any = object()


def tree_reduce(
    fn: Callable[[Any, Any], Any],
    tree: Any,
    initial: Any = _NOT_GIVEN,
    *,
    is_leaf: IsLeaf = None,
    registry: Registry | None = None,
) -> Any:
    """Fold a tree's leaves from the left with `fn`, as `functools.reduce` does.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_reduce(lambda total, text: total + len(text), {"a": "xy", "b": ["z"]}, 0)
        3
    """
    leaves = tree_leaves(tree, is_leaf=is_leaf, registry=registry)
    return reduce(fn, leaves) if initial is _NOT_GIVEN else reduce(fn, leaves, initial)


def tree_all(*arguments: Any, is_leaf: IsLeaf = None, registry: Registry | None = None) -> bool:
    """Tell whether every leaf is true.

    Call it as `tree_all(tree)`, as in JAX and optree, or `tree_all(predicate, tree)`, as in torch.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_all([1, {"a": 0}]), pt.tree_all(lambda leaf: leaf >= 0, [1, {"a": 0}])
        (False, True)
    """
    return all(_verdicts(arguments, is_leaf, registry))


def tree_any(*arguments: Any, is_leaf: IsLeaf = None, registry: Registry | None = None) -> bool:
    """Tell whether some leaf is true.

    Call it as `tree_any(tree)`, as in optree, or `tree_any(predicate, tree)`, as in torch.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.tree_any([0, {"a": 1}]), pt.tree_any(lambda leaf: leaf < 0, [0, {"a": 1}])
        (True, False)
    """
    return any(_verdicts(arguments, is_leaf, registry))


def _verdicts(
    arguments: tuple[Any, ...], is_leaf: IsLeaf, registry: Registry | None
) -> Iterable[Any]:
    if len(arguments) == 1:
        return tree_leaves(arguments[0], is_leaf=is_leaf, registry=registry)
    if len(arguments) != 2 or not callable(arguments[0]):
        raise TypeError("expected a tree, or a predicate and a tree")
    predicate, tree = arguments
    # Avoid `map`, which would treat a `StopIteration` from the predicate as the end of the leaves.
    return (predicate(leaf) for leaf in tree_leaves(tree, is_leaf=is_leaf, registry=registry))
