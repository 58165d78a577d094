"""Use declared node types with optree's functions."""

import threading
from functools import partial
from typing import Any

import optree

import pytree_plugins as pt
from _pytree_plugins_export import Plugins, Static, flatten, nodes_in

__all__ = ["export_nodes"]

_exported: dict[tuple[str, type], pt.NodeType] = {}
_exporting = threading.Lock()


def export_nodes(*declarations: Plugins, namespace: str) -> None:
    """Register node types with optree, so that its functions see into them, with their keys.

    The context and the instance attributes are static: two structures match only if those are
    exactly the same. Exporting a class again replaces its declaration. A class that is registered
    otherwise, in this namespace or globally, as a namedtuple is, stays as it is.

    Args:
        declarations: Declarations, lists of them, or modules that have a list called `TYPES`.
            Declarations of leaves are passed over. A `Family` cannot be exported.
        namespace: The `namespace=` that you will pass to optree's functions.

    Examples:
        >>> import optree, pytree_plugins as pt, pytree_plugins_optree
        >>> class Route(list):
        ...     pass
        >>> route = pt.sequence(Route, serialized_type_name="geo.Route")
        >>> pytree_plugins_optree.export_nodes(route, namespace="geo")
        >>> optree.tree_leaves(Route([1, 2]), namespace="geo")
        [1, 2]
    """
    if not isinstance(namespace, str) or not namespace:
        raise ValueError("namespace= takes a name, such as that of your package")
    with _exporting:
        for node in nodes_in(declarations):
            if (key := (namespace, node.cls)) not in _exported:
                if optree.register_pytree_node.get(node.cls, namespace=namespace) is not None:
                    continue
                _register(node.cls, namespace)
            _exported[key] = node


def _register(cls: Any, namespace: str) -> None:
    optree.register_pytree_node(
        cls,
        partial(_flatten, (namespace, cls)),
        lambda static, children: static.rebuild(children),  # type: ignore[union-attr]
        path_entry_type=_Entry,
        namespace=namespace,
    )


def _flatten(key: tuple[str, type], value: Any) -> tuple[list[Any], Static, list[Any]]:
    children, static = flatten(_exported[key], value)
    return children, static, list(map(_bare, static.keys))


class _AttributeName(str):
    """A key that is an attribute's name. In optree's paths it equals the plain string."""


def _bare(key: pt.Key) -> Any:
    if isinstance(key, pt.GetAttrKey):
        return _AttributeName(key.name)
    return key.idx if isinstance(key, pt.SequenceKey) else key.key


class _Entry(optree.PyTreeEntry):
    """One step of an optree accessor."""

    __slots__ = ()

    def __call__(self, obj: Any) -> Any:
        # A declared class need not support `[]`, and a key need not be a real attribute.
        key = next(key for key in reversed(_exported.copy()) if key[1] is self.type)
        children, _, entries = _flatten(key, obj)
        return children[entries.index(self.entry)]

    def codify(self, node: str = "") -> str:
        is_attribute = isinstance(self.entry, _AttributeName)
        return f"{node}.{self.entry}" if is_attribute else f"{node}[{self.entry!r}]"
