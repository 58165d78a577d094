"""The link from a config to the one that it is part of."""

from collections.abc import Iterator
from typing import Any

from omegaconf import Container, Node, UnionNode

import pytree_plugins as pt

from ._private import content_of, metadata_of, parent_of, set_content, set_parent

_MOST_ANCESTORS = 1000  # OmegaConf recurses through them, so Python allows no more.


def ancestors(node: Any) -> Iterator[Any]:
    """Yield the configs and unions above a node, the nearest first."""
    for _ in range(_MOST_ANCESTORS):
        if (node := parent_of(node)) is None:
            return
        yield node
    pt.expect(node, False, "a config is its own ancestor, or has too many")


def config_above(node: Any) -> Any:
    """Return the config in which a node resolves its interpolations, if any."""
    parent = parent_of(node)
    return parent_of(parent) if isinstance(parent, UnionNode) else parent


def inherited_flags(config: Any) -> dict[str, bool]:
    """Return the flags that a config has from above, unless it overrides them."""
    flags: dict[str, bool] = {}
    for metadata in map(metadata_of, ancestors(config)):
        flags = {name: on for name, on in metadata["flags"].items() if on is not None} | flags
        if metadata["flags_root"]:
            break
    return flags


def nodes_within(config: Any) -> Iterator[Any]:
    """Yield a config and each node below it."""
    pending, seen = [config], set()
    for node in pending:
        if id(node) in seen or not isinstance(node, Node):
            continue
        seen.add(id(node))
        yield node
        content = content_of(node)
        if isinstance(node, UnionNode):
            pending.append(content)
        elif isinstance(node, Container) and isinstance(content, dict | list):
            pending += content.values() if isinstance(content, dict) else content


def interpolation_of(node: Any) -> str | None:
    """Return a node's text, if OmegaConf would resolve it."""
    content = content_of(node)
    return content if isinstance(content, str) and "${" in content else None


def has_interpolation(config: Any) -> bool:
    """Tell whether anything within a config is an interpolation, wherever that leads."""
    return any(map(interpolation_of, nodes_within(config)))


def link(config: Any, parent: Any) -> None:
    """Give a config the parent that was stored with it, which need not hold it."""
    if config_above(config) is not pt.expect(parent, Container):
        _attach(config, parent)


def take_place(config: Any, other: Any) -> None:
    """Give a config the parent of another, and put it wherever that parent holds the other."""
    _attach(config, parent := parent_of(other))
    content = content_of(parent)
    if content is other:
        set_content(parent, config)
    elif isinstance(content, dict | list):
        for key, node in content.items() if isinstance(content, dict) else enumerate(content):
            if node is other:
                content[key] = config


def adopt(config: Any, node: Any, *, is_guest: bool) -> None:
    """Make a config the parent of one of its nodes. A guest was stored with another parent."""
    holder = config
    if isinstance(node, UnionNode) and isinstance(content_of(node), Node):
        set_parent(node, config)
        holder, node = node, content_of(node)
    if not isinstance(node, Container):
        set_parent(node, holder)
    elif not is_guest or parent_of(node) is config:
        _attach(node, holder)


def _attach(config: Any, parent: Any) -> None:
    set_parent(config, parent)
    list(ancestors(config))  # With a ring of parents, OmegaConf would seek the root for ever.
