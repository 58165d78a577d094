"""All that the plugin uses of OmegaConf's private API.

The public one resolves and converts what it reads and sets, and cannot tell a node's own flags
or its declared type. These names are those of OmegaConf's pickles, which it keeps readable.
"""

import enum
from typing import Any

import omegaconf
from omegaconf import Container, EnumNode, UnionNode, ValueNode
from omegaconf.base import ContainerMetadata, Metadata

import pytree_plugins as pt

_KINDS = "Any None String Path Integer Bytes Float Boolean Enum Literal"
NODE_CLASSES: dict[str, type] = {
    kind: getattr(omegaconf.nodes, f"{kind}Node")
    for kind in _KINDS.split()
    if hasattr(omegaconf.nodes, f"{kind}Node")
} | {"Union": UnionNode}
"""The nodes that hold one value, by their names in files. Two are new in 2.4."""

ESCAPED_MISSING: type | None = getattr(
    getattr(omegaconf, "_missing", None), "_EscapedMissing", None
)
"""Since 2.4, the class of a `???` that is plain text."""

_STATE = {"_metadata", "_parent", "_flags_cache", "_content", "_val"}
_STATE |= {"enum_type", "fields", "ref_type"}  # These follow from the metadata.
_METADATA = {"ref_type", "object_type", "key_type", "element_type"}
_METADATA |= {"optional", "key", "flags", "flags_root", "resolver_cache"}


def metadata_of(node: Any) -> dict[str, Any]:
    """Return a node's types, key, flags and cache. Raise if it holds anything else."""
    metadata = dict(vars(node._metadata))
    if unknown := (vars(node).keys() - _STATE) | (metadata.keys() - _METADATA):
        raise pt.UnsupportedTypeError(
            f"the attribute {min(unknown)!r} of a {type(node).__name__} would be lost"
        )
    return metadata


def content_of(node: Any) -> Any:
    """Return a node's raw value, its inner node, or its dict or list of nodes."""
    return vars(node)["_val" if isinstance(node, ValueNode) else "_content"]


def parent_of(node: Any) -> Any:
    """Return the config or the union that a node belongs to, if any."""
    return vars(node).get("_parent")


def set_parent(node: Any, parent: Any) -> None:
    """Make a node resolve its interpolations in a parent, and inherit its flags."""
    vars(node).update(_parent=parent, _flags_cache=None)


def set_key(node: Any, key: Any) -> None:
    """Tell a node its key, which errors show."""
    node._metadata.key = key


def restore(node: Any, content: Any, metadata: dict[str, Any]) -> None:
    """Set all of a node but its parent, without validating, converting or resolving anything."""
    cache = metadata.pop("resolver_cache")
    restored = (ContainerMetadata if isinstance(node, Container) else Metadata)(**metadata)
    restored.resolver_cache.update(cache)
    state, hint = vars(node), restored.ref_type
    state.update(_metadata=restored, _parent=parent_of(node), _flags_cache=None)
    state["_val" if isinstance(node, ValueNode) else "_content"] = content
    if isinstance(node, EnumNode):
        is_enum = isinstance(hint, enum.EnumMeta)
        members = pt.expect(hint, is_enum, "an enum's node has no enum").__members__
        state.update(enum_type=hint, fields={name: m.value for name, m in members.items()})
    elif type(node) is NODE_CLASSES.get("Literal"):
        state["ref_type"] = hint
