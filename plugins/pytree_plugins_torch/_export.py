"""Register declared node types with torch's pytree."""

import base64
import inspect
from collections.abc import Iterable, Iterator
from types import MemberDescriptorType, ModuleType
from typing import Any, TypeAlias

import pytree_plugins as pt

from . import _internals

# The keys, the declaration's context and the attributes. torch compares it with `==`.
_Context: TypeAlias = tuple[tuple[Any, ...], Any, tuple[tuple[str, Any], ...]]

_KEY_CLASSES = {"idx": pt.SequenceKey, "key": pt.MappingKey, "name": pt.GetAttrKey}
_KEY_FIELDS = {cls: name for name, cls in _KEY_CLASSES.items()}
_EXPORTED: dict[type, "_Exported"] = {}


def export_nodes(
    *declarations: pt.Declaration | Iterable[pt.Declaration] | ModuleType,
    registry: pt.Registry | None = None,
) -> None:
    """Register node types with torch's pytree, with their keys and serialized names.

    Declarations other than nodes are passed over, and so are classes that torch knows already.
    Exporting a class again replaces its functions.

    Args:
        declarations: Declarations, lists of them, or modules that have a list called `TYPES`.
        registry: What stores the nodes' contexts when torch saves an exported program.
    """
    for node in list(_nodes_in(declarations)):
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


def _nodes_in(items: Iterable[Any]) -> Iterator[pt.NodeType]:
    for item in items:
        plugin = item.TYPES if isinstance(item, ModuleType) else item
        for declaration in plugin if isinstance(plugin, Iterable) else [plugin]:
            if not isinstance(declaration, pt.Declaration):
                raise TypeError(f"export_nodes takes declarations or plugins, not {item!r:.80}")
            if isinstance(declaration, pt.NodeType):
                yield declaration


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

    def flatten_with_keys(self, value: Any) -> tuple[list[tuple[Any, Any]], _Context]:
        node = self._node
        keyed, context = node.flatten_with_keys(value)
        pairs = sorted(keyed, key=lambda pair: str(pair[0])) if node.unordered else list(keyed)
        fields = [(_KEY_FIELDS[type(key)], key) for key, _ in pairs]
        keys = tuple((name, getattr(key, name)) for name, key in fields)
        attributes = tuple(node.attributes(value).items()) if node.attributes else ()
        return pairs, (keys, context, attributes)

    def unflatten(self, children: Iterable[Any], whole: _Context) -> Any:
        node, (keys, context, attributes) = self._node, whole
        if node.unflatten_with_keys is not None:
            live_keys = [_KEY_CLASSES[name](key) for name, key in keys]
            value = node.unflatten_with_keys(list(zip(live_keys, children, strict=True)), context)
        elif node.unflatten is not None:
            value = node.unflatten(list(children), context)
        for name, attribute in attributes:  # Past `__setattr__`, which a frozen class forbids.
            member = inspect.getattr_static(node.cls, name, None)
            if type(member) is MemberDescriptorType:
                member.__set__(value, attribute)
            else:
                vars(value)[name] = attribute
        return value

    def dump_context(self, context: _Context) -> str:
        # torch's default, JSON, would turn tuples into lists and refuse most other types.
        data = pt.dumps((self._node.version, context), registry=self._registry)
        return base64.b64encode(data).decode()

    def load_context(self, text: str) -> Any:
        version, context = pt.loads(base64.b64decode(text), registry=self._registry)
        if version != self._node.version:  # An upgrade could move leaves under the traced graph.
            raise pt.FormatError(
                f"this was exported with version {version} of {self._node!r}, which is now at "
                f"version {self._node.version}; export it again"
            )
        return context
