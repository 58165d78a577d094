"""One node as a value and a description. A description omits whatever has its usual value."""

import enum
from pathlib import PurePath
from typing import Any

from omegaconf import Container, Node, UnionNode

import pytree_plugins as pt

from . import _hints, _private

Description = dict[str, Any]

_KIND_OF_CLASS = {cls: kind for kind, cls in _private.NODE_CLASSES.items()}
_HINTS_OF_A_VALUE = {"ref_type": "Any", "object_type": "None"}
# Besides these, any node may hold `None`, `???` or an interpolation.
_VALUE_OF_KIND: dict[str, Any] = {
    "Any": object,
    "None": str,
    "String": str,
    "Path": PurePath,
    "Integer": int,
    "Bytes": bytes,
    "Float": float,
    "Boolean": bool,
    "Enum": enum.Enum,
    "Literal": object,
    "Union": str,
}
_METADATA: Any = {
    "required": bool | None,
    "flags": dict[str, bool | None] | None,
    "flags_root": bool | None,
    "cache": dict[str, dict[object, object]] | None,
}


def describe(node: Any, usual_hints: dict[str, str]) -> Description:
    """Describe a node's types, its flags, and what resolvers have cached in it."""
    metadata = _private.metadata_of(node)
    hints = {name: _hints.encode(metadata[name]) for name in usual_hints}
    others = {
        "required": not metadata["optional"],
        "flags": dict(sorted(metadata["flags"].items())),
        "flags_root": metadata["flags_root"],
        "cache": {name: dict(found) for name, found in metadata["resolver_cache"].items() if found},
    }
    description = {name: hint for name, hint in hints.items() if hint != usual_hints[name]}
    description |= {name: part for name, part in others.items() if part}
    return pt.expect(description, _METADATA, "a node's flags or cache are not OmegaConf's")


def restore(
    node: Any, key: Any, content: Any, description: Description, usual_hints: dict[str, str]
) -> None:
    """Give a node its content, and what `describe` has said of it."""
    pt.expect(description, _METADATA)
    metadata = {n: _hints.decode(description.get(n, usual)) for n, usual in usual_hints.items()}
    cache = description.get("cache") or {}
    metadata |= {
        "key": key,
        "optional": not description.get("required"),
        "flags": dict(description.get("flags") or {}),
        "flags_root": bool(description.get("flags_root")),
        "resolver_cache": {name: dict(found) for name, found in cache.items()},
    }
    _private.restore(node, content, metadata)


def unwrap(node: Any) -> tuple[Any, Description]:
    """Return the config or the raw value that an item is, and what else is known of its node."""
    if isinstance(node, Container):
        return node, {}
    if type(node) not in _KIND_OF_CLASS:
        raise pt.UnsupportedTypeError(f"it holds a {type(node).__name__}, which is no known node")
    kind, value = _KIND_OF_CLASS[type(node)], _private.content_of(node)
    description = describe(node, _HINTS_OF_A_VALUE)
    if kind != "Any":
        description["kind"] = kind
    if kind == "Union" and isinstance(value, Node):
        value, description["inner"] = unwrap(value)
    elif type(value) is _private.ESCAPED_MISSING:
        value, description["escaped"] = str(value), True
    else:
        _check_value(kind, value)
    return value, description


def wrap(key: Any, value: Any, description: Description) -> Any:
    """Undo `unwrap`. The parents are left for the caller to set."""
    shape = {"kind": str | None, "inner": dict | None, "escaped": bool | None}
    kind = pt.expect(description, shape).get("kind") or "Any"
    if isinstance(value, Container) and not description:
        _private.set_key(value, key)
        return value
    pt.expect(kind, kind in _VALUE_OF_KIND, "a node is of no known kind")
    if kind == "Union" and (inner := description.get("inner")) is not None:
        value = wrap(None, value, inner)
        pt.expect(value, not isinstance(value, UnionNode), "a union holds a union")
    elif description.get("escaped"):
        value = _available(_private.ESCAPED_MISSING, "an escaped ???")(pt.expect(value, str))
    else:
        _check_value(kind, value)
    node: Any = object.__new__(_available(_private.NODE_CLASSES.get(kind), f"a {kind}Node"))
    restore(node, key, value, description, _HINTS_OF_A_VALUE)
    return node


def _check_value(kind: str, value: Any) -> None:
    allowed = _VALUE_OF_KIND[kind] | str | pt.Placeholder | None
    fits = isinstance(value, allowed) and not isinstance(value, Node)
    pt.expect(value, fits, f"one of its {kind}Nodes holds a {type(value).__name__}")


def _available(cls: type | None, what: str) -> Any:
    if cls is None:
        raise pt.UnknownTypeError(f"{what} needs omegaconf 2.4 or later; upgrade that")
    return cls
