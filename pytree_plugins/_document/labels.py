"""Short texts for stored values, for messages and outlines."""

from typing import Any

from .._base.array import describe
from .._base.keys import Key
from .._base.text import brief
from .._objects.object_types import is_by_trust
from .stored import (
    KINDS,
    Container,
    Given,
    Omitted,
    StoredBytes,
    StoredClass,
    StoredDict,
    StoredLeaf,
    StoredNode,
    StoredSequence,
    StoredShards,
    as_array,
    as_container,
)

_MOST_SHOWN_LEVELS = 10
_PREVIEW_LEVELS, _PREVIEW_WIDTH = 3, 7  # One item more than is printed, so that it ends in dots.


def shown_keys(container: Container) -> list[Key]:
    """Return a container's keys, with stand-ins for those that only a plugin could build."""
    return container.keyed(map(shown, container.keys))


class _StandIn(str):
    def __repr__(self) -> str:
        return f"<{self}>"


def shown(stored: Any, levels: int = _MOST_SHOWN_LEVELS, width: int | None = None) -> Any:
    """Return something that prints like a stored key. The limits bound the size of keys."""
    if type(stored) not in KINDS:
        return stored
    if isinstance(stored, Given):
        return stored.value
    if levels and isinstance(stored, StoredSequence) and stored.cls is tuple:
        return tuple(shown(item, levels - 1, width) for item in stored.children[:width])
    if levels and isinstance(stored, StoredLeaf):
        return _StandIn(f"{type_label(stored)} {preview(stored.payload, levels - 1)}")
    if levels and isinstance(stored, StoredNode):
        children = StoredSequence(tuple, stored.children)
        return _StandIn(f"{type_label(stored)} {preview(children, levels - 1)}")
    return _StandIn(type_label(stored))


def preview(stored: Any, levels: int = _PREVIEW_LEVELS) -> str:
    """Return a short text for any stored value, however much it holds."""
    return brief(shown(stored, min(levels, _PREVIEW_LEVELS), _PREVIEW_WIDTH))


def type_label(stored: Any) -> str:
    """Name the type of a stored value."""
    if (array := as_array(stored)) is not None:
        if array.layout.type is not None:
            return array.layout.type.label
        return "pytree_plugins." + ("ShardedArray" if type(array) is StoredShards else "Array")
    if isinstance(stored, StoredSequence | StoredDict):
        return stored.cls.__name__
    if isinstance(stored, StoredNode | StoredLeaf):
        return stored.type.label
    if isinstance(stored, StoredClass):
        return f"{'name' if is_by_trust(stored.type) else 'class'} {stored.type.label}"
    if isinstance(stored, Omitted):
        return f"omitted {stored.description}"
    if isinstance(stored, StoredBytes):
        return "bytes"
    return type(stored.value if isinstance(stored, Given) else stored).__name__


def description(stored: Any) -> str:
    """Say what a stored value is, for a message."""
    if (array := as_array(stored)) is not None:
        return describe(array.layout.dtype, array.layout.shape)
    if type(stored) in KINDS or as_container(stored) is not None:
        return type_label(stored)
    return brief(stored)
