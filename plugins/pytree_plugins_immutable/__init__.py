"""A list and a dict that cannot be changed, and so can be hashed."""

from typing import Any

import pytree_plugins as pt

from ._containers import immutable_dict, immutable_list

__all__ = ["TYPES", "freeze", "immutable_dict", "immutable_list", "thaw"]

TYPES: list[pt.Declaration] = [
    pt.sequence(immutable_list, serialized_type_name="immutable.immutable_list"),
    pt.mapping(immutable_dict, serialized_type_name="immutable.immutable_dict"),
]
"""The plugin's declarations."""


def freeze(tree: Any, *, registry: pt.Registry | None = None) -> Any:
    """Return a copy of a tree in which every plain list and dict is immutable."""
    return _convert(tree, {list: immutable_list, dict: immutable_dict}, registry)


def thaw(tree: Any, *, registry: pt.Registry | None = None) -> Any:
    """Return a copy of a tree in which every immutable list and dict is a plain one."""
    return _convert(tree, {immutable_list: list, immutable_dict: dict}, registry)


def _convert(tree: Any, classes: dict[type, type], registry: pt.Registry | None) -> Any:
    pt.tree_structure(tree, registry=registry)  # Refuses a cycle, with its path.

    def within(value: Any) -> Any:
        return pt.tree_map(
            convert,
            value,
            is_leaf=lambda v: v is not value and type(v) in classes,
            registry=registry,
        )

    def convert(value: Any) -> Any:
        return classes[type(value)](within(value)) if type(value) in classes else value

    return convert(tree) if type(tree) in classes else within(tree)
