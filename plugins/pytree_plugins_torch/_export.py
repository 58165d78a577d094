"""Register declared node types with torch's pytree."""

import base64
from collections.abc import Iterable
from typing import Any

import pytree_plugins as pt
from _pytree_plugins_export import Plugins, Static, flatten, nodes_in

from . import _internals

_KEY_CLASSES = {"idx": pt.SequenceKey, "key": pt.MappingKey, "name": pt.GetAttrKey}
_KEY_FIELDS = {cls: name for name, cls in _KEY_CLASSES.items()}
_EXPORTED: dict[type, "_Exported"] = {}


def export_nodes(
    *declarations: Plugins,
    registry: pt.Registry | None = None,
) -> None:
    """Register node types with torch's pytree, with their keys and serialized names.

    Declarations of leaves are passed over, and so are classes that torch knows already. A `Family`
    cannot be exported. Exporting a class again replaces its functions.

    Args:
        declarations: Declarations, lists of them, or modules that have a list called `TYPES`.
        registry: What stores the nodes' contexts when torch saves an exported program.
    """
    for node in nodes_in(declarations):
        if node.cls in _EXPORTED:
            _EXPORTED[node.cls].replace(node, registry)
        elif not _internals.is_node(node.cls):
            exported = _Exported(node, registry)
            _internals.register_node(
                node.cls,
                node.serialized_type_name,
                flatten_with_keys=exported.flatten_with_keys,
                unflatten=exported.unflatten,
                dump_context=exported.dump_context,
                load_context=exported.load_context,
            )
            _EXPORTED[node.cls] = exported


def is_exported(cls: type) -> bool:
    """Tell whether torch knows a class only through `export_nodes`."""
    return cls in _EXPORTED


class _Exported:
    """A declaration, as the functions that torch wants."""

    def __init__(self, node: pt.NodeType, registry: pt.Registry | None) -> None:
        self._node, self._registry = node, registry

    def replace(self, node: pt.NodeType, registry: pt.Registry | None) -> None:
        if node.serialized_type_name != self._node.serialized_type_name:
            raise pt.PluginError(
                f"{node.cls.__qualname__} is exported already as {self._node!r}, "
                f"and torch cannot rename it to {node!r}"
            )
        self._node, self._registry = node, registry

    def flatten_with_keys(self, value: Any) -> tuple[list[tuple[Any, Any]], Static]:
        children, static = flatten(self._node, value)
        return list(zip(static.keys, children, strict=True)), static

    def unflatten(self, children: Iterable[Any], static: Static) -> Any:
        return static.rebuild(children)

    def dump_context(self, static: Static) -> str:
        fields = [(_KEY_FIELDS[type(key)], key) for key in static.keys]
        keys = tuple((name, getattr(key, name)) for name, key in fields)
        context = keys, static.context, tuple((static.attributes or {}).items())
        # torch's default, JSON, would turn tuples into lists and refuse most other types.
        data = pt.dumps((self._node.version, context), registry=self._registry)
        return base64.b64encode(data).decode()

    def load_context(self, text: str) -> Static:
        version, context = pt.loads(base64.b64decode(text), registry=self._registry)
        if version != self._node.version:  # An upgrade could move leaves under the traced graph.
            raise pt.FormatError(
                f"this was exported with version {version} of {self._node!r}, which is now at "
                f"version {self._node.version}; export it again"
            )
        keys, context, attributes = context
        live_keys = tuple(_KEY_CLASSES[name](key) for name, key in keys)
        return Static(self._node, live_keys, context, attributes)
