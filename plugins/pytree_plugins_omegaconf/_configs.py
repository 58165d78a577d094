"""`DictConfig`, `ListConfig` and `TupleConfig`.

A config's children are its raw values and its sub-configs, and last its parent or an excerpt of
that, if it needs one. Its context is its description, where `nodes` describes those items that have
types or flags, `guests` has the positions of sub-configs whose parent is another config, and
`content` stands in for the items of a config that is `None`, `???` or an interpolation.
"""

from functools import partial
from typing import Any

import omegaconf
from omegaconf import Container, DictConfig

import pytree_plugins as pt

from . import _excerpts, _nodes, _parents, _private

_Pairs = list[tuple[Any, Any]]

_PARENT = pt.GetAttrKey("_parent")
_CONTEXT: Any = {
    "nodes": dict[object, dict[str, object]] | None,
    "guests": list[int] | None,
    "content": str | None,
}


def _usual_hints(config: Any) -> dict[str, str]:
    object_type = type(config).__name__.removesuffix("Config").lower()
    key_type = "Any" if type(config) is DictConfig else "int"
    return {
        "ref_type": "Any",
        "object_type": object_type,
        "key_type": key_type,
        "element_type": "Any",
    }


def _is_guest(item: Any, config: Any) -> bool:
    parent = _parents.config_above(item)
    return all(parent is not own for own in (None, config, _private.original_of(config)))


def _flatten(config: Any) -> tuple[_Pairs, Any]:
    context = _nodes.describe(config, _usual_hints(config))
    content = _private.content_of(config)
    items: _Pairs = []
    if isinstance(content, dict):
        items = list(content.items())
    elif isinstance(content, list):
        items = list(enumerate(content))
    else:
        context["content"] = content
    key_class = pt.MappingKey if type(config) is DictConfig else pt.SequenceKey
    pairs: _Pairs = []
    for key, node in items:
        try:
            value, description = _nodes.unwrap(node)
        except pt.UnsupportedTypeError as error:
            raise pt.UnsupportedTypeError(f"its item {key!r} cannot be saved: {error}") from None
        if isinstance(value, Container) and _is_guest(value, config):
            context.setdefault("guests", []).append(len(pairs))
        pairs.append((key_class(key), value))
        if description:
            pt.expect(key, bool(key == key), "a typed item has NaN as its key")
            context.setdefault("nodes", {})[key] = description
    if (parent := _excerpts.parent_to_store(config)) is not None:
        pairs.append((_PARENT, parent))
        context["key"] = _private.metadata_of(config)["key"]
    return pairs, pt.expect(context, _CONTEXT) or None


def _empty(cls: type) -> Any:
    config: Any = object.__new__(cls)
    _nodes.restore(config, None, None, {}, _usual_hints(config))
    return config


def _fill(config: Any, pairs: _Pairs, context: Any) -> None:
    context = {} if context is None else pt.expect(context, _CONTEXT)
    is_dict, descriptions = type(config) is DictConfig, context.get("nodes") or {}
    guests = set(context.get("guests") or ())
    nodes: dict[Any, Any] = {}
    for position, (key, child) in enumerate(pairs):
        if type(key) is pt.GetAttrKey and key == _PARENT:
            if not isinstance(child, _excerpts.Excerpt):
                _parents.link(config, child)
            elif _private.parent_of(config) is None:  # Or its holder has adopted it already.
                _parents.take_place(config, child.hole)
            continue
        pt.expect(key, pt.MappingKey if is_dict else pt.SequenceKey)
        place = key.key if is_dict else len(nodes)
        nodes[place] = _nodes.wrap(place, child, descriptions.get(place, {}))
        _parents.adopt(config, nodes[place], is_guest=position in guests)
    content: Any = nodes if is_dict else list(nodes.values())
    if "content" in context:
        content = pt.expect(context["content"], not nodes, "a config without content has items")
    # In a cycle, its holder may have given it a key already.
    own_key = context.get("key", _private.metadata_of(config)["key"])
    _nodes.restore(config, own_key, content, context, _usual_hints(config))


def _unflatten(cls: type, pairs: _Pairs, context: Any) -> Any:
    _fill(config := _empty(cls), pairs, context)
    return config


def _with_guests(pairs: _Pairs, context: Any) -> tuple[_Pairs, Any]:
    """Upgrade version 1, in which a sub-config that had a parent already always kept it."""
    guests = [
        position
        for position, (_, child) in enumerate(pairs)
        if isinstance(child, Container) and _private.parent_of(child) is not None
    ]
    return pairs, {**pt.expect({} if context is None else context, _CONTEXT), "guests": guests}


def _declare(cls: type) -> pt.NodeType:
    return pt.NodeType(
        cls,
        serialized_type_name=f"omegaconf.{cls.__name__}",
        flatten_with_keys=_flatten,
        unflatten_with_keys=partial(_unflatten, cls),
        empty=partial(_empty, cls),
        fill=_fill,
        version=2,
        upgrades={1: _with_guests},
        opaque=True,  # Its values are resolved through its parent, and checked against its types.
        fallback=True,
    )


TYPES = [
    _declare(getattr(omegaconf, name))
    for name in ("DictConfig", "ListConfig", "TupleConfig")
    if hasattr(omegaconf, name)  # The last is new in 2.4.
]
