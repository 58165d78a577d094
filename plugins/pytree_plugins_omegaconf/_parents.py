"""The link from a config to the one that it is part of."""

from collections.abc import Iterator
from typing import Any

from omegaconf import Container, Node, UnionNode, ValueNode

import pytree_plugins as pt

from ._private import content_of, metadata_of, parent_of, set_parent

_MOST_ANCESTORS = 1000  # OmegaConf recurses through them, so Python allows no more.


def _ancestors(node: Any) -> Iterator[Any]:
    for _ in range(_MOST_ANCESTORS):
        if (node := parent_of(node)) is None:
            return
        yield node
    pt.expect(node, False, "a config is its own ancestor, or has too many")


def _config_above(node: Any) -> Any:
    parent = parent_of(node)
    return parent_of(parent) if isinstance(parent, UnionNode) else parent


def needed_parent(config: Any) -> Any:
    """Return a config's parent, if it would behave otherwise without one."""
    parent = _config_above(config)
    if parent is not None and (_inherits_flags(config) or _has_interpolation(config)):
        return parent
    return None


def _inherits_flags(config: Any) -> bool:
    ancestors = list(_ancestors(config))  # All of them, as a load will count them too.
    return any(metadata_of(ancestor)["flags"] for ancestor in ancestors)


def _has_interpolation(config: Any) -> bool:
    """Any counts: only resolving it would tell where it leads."""
    pending, seen = [config], set()
    for node in pending:
        if id(node) in seen or not isinstance(node, Node):
            continue
        seen.add(id(node))
        content = content_of(node)
        if isinstance(content, str):
            if "${" in content:
                return True
        elif isinstance(node, Container) and content:
            pending += content.values() if isinstance(content, dict) else content
        elif not isinstance(node, ValueNode):
            pending.append(content)
    return False


def link(config: Any, parent: Any) -> None:
    """Give a config the parent that was stored with it, which need not hold it."""
    if _config_above(config) is not pt.expect(parent, Container):
        _attach(config, parent)


def adopt(config: Any, node: Any) -> None:
    """Make a config the parent of one of its nodes, unless that was stored with another."""
    holder = config
    if isinstance(node, UnionNode) and isinstance(content_of(node), Node):
        set_parent(node, config)
        holder, node = node, content_of(node)
    if not isinstance(node, Container):
        set_parent(node, holder)
    elif parent_of(node) is None or parent_of(node) is config:
        _attach(node, holder)


def _attach(config: Any, parent: Any) -> None:
    set_parent(config, parent)
    list(_ancestors(config))  # With a ring of parents, OmegaConf would seek the root for ever.
