"""Registration from a script or a notebook, where there is no entry point."""

from collections.abc import Callable, Iterable
from typing import Any

from .._base.keys import GetAttrKey, Key, MappingKey, SequenceKey
from .declarations import Declaration, NodeType
from .registry import DEFAULT_REGISTRY, Registry


def register(*declarations: Declaration, registry: Registry | None = None) -> None:
    """Make types saveable from a script or a notebook, without installing a plugin.

    If one is invalid, none is added. A declaration for a redefined class replaces the earlier one.

    Examples:
        >>> import pytree_plugins as pt
        >>> class Metres(float):
        ...     pass
        >>> name = "demo.Metres"
        >>> pt.register(pt.LeafType(Metres, serialized_type_name=name, encode=float, decode=Metres))
        >>> type(pt.loads(pt.dumps(Metres(3)))) is Metres
        True
    """
    (registry or DEFAULT_REGISTRY).register(*declarations)


def register_pytree_node(
    cls: type,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_fn: Callable[[list[Any], Any], Any],
    *,
    serialized_type_name: str,
    to_dumpable_context: Callable[[Any], Any] | None = None,
    from_dumpable_context: Callable[[Any], Any] | None = None,
    flatten_with_keys_fn: Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]] | None = None,
    registry: Registry | None = None,
) -> None:
    """Register a container class, with the arguments of torch's `register_pytree_node`.

    Without `flatten_with_keys_fn`, children are keyed by position. With it, torch's own key
    classes are accepted too.

    Examples:
        >>> import pytree_plugins as pt
        >>> class Box:
        ...     def __init__(self, item):
        ...         self.item = item
        >>> pt.register_pytree_node(
        ...     Box,
        ...     lambda box: ([box.item], None),
        ...     lambda children, _: Box(*children),
        ...     serialized_type_name="demo.Box",
        ... )
        >>> pt.tree_leaves(Box(1))
        [1]
    """
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError("give both to_dumpable_context and from_dumpable_context, or neither")

    def flatten_with_keys(value: Any) -> tuple[list[tuple[Key, Any]], Any]:
        if flatten_with_keys_fn is None:
            children, context = flatten_fn(value)
            keyed: Iterable[tuple[Any, Any]] = ((None, child) for child in children)
        else:
            keyed, context = flatten_with_keys_fn(value)
        pairs = [(_own_key(key, index), child) for index, (key, child) in enumerate(keyed)]
        return pairs, to_dumpable_context(context) if to_dumpable_context else context

    def unflatten(children: list[Any], context: Any) -> Any:
        return unflatten_fn(
            children, from_dumpable_context(context) if from_dumpable_context else context
        )

    node = NodeType(
        cls,
        serialized_type_name=serialized_type_name,
        flatten_with_keys=flatten_with_keys,
        unflatten=unflatten,
    )
    register(node, registry=registry)


def _own_key(key: Any, position: int) -> Key:
    if hasattr(key, "name"):
        return GetAttrKey(key.name)
    if hasattr(key, "key"):
        return MappingKey(key.key)
    return SequenceKey(getattr(key, "idx", position))
