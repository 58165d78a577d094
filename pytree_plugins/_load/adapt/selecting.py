"""The stage for `select=`: find a part of a stored tree by its path."""

from collections.abc import Callable
from typing import Any

from ..._base.errors import StructureError
from ..._base.keys import bare
from ..._base.placeholder import StoredType
from ..._base.text import brief, listing
from ..._document.labels import description, shown, shown_keys
from ..._document.stored import Container, StoredNode, stored_attributes
from ..._document.wire import KEY_CLASS_OF_KIND
from ..subtree import Subtree
from .keys import KeyFinder


class MissingKeyError(StructureError, KeyError):
    """A path leads to nothing."""


def as_path(path: Any) -> tuple[Any, ...]:
    """Read a user's path: a tuple or a list of keys, or else one key."""
    return tuple(map(bare, path)) if isinstance(path, (tuple, list)) else (bare(path),)


def select(
    tree: Subtree,
    steps: tuple[Any, ...],
    keys: KeyFinder,
    stops: Callable[[StoredType], bool] | None = None,
) -> tuple[Subtree, tuple[Any, ...]]:
    """Return what is at a path, and no steps; or a node on the way that `stops`, and those left."""
    stored, path, may_loop, _ = tree
    for taken, step in enumerate(steps):
        if stops is not None and isinstance(stored, StoredNode) and stops(stored.type):
            return Subtree(stored, path, may_loop), steps[taken:]
        container, position = _find(stored, step, keys, path)
        kind = container.key_kinds[position % len(container.key_kinds)]
        path += (KEY_CLASS_OF_KIND[kind](shown(container.keys[position])),)
        stored = container.children[position]
    return Subtree(stored, path, may_loop), ()


def _find(stored: Any, step: Any, keys: KeyFinder, path: tuple[Any, ...]) -> tuple[Container, int]:
    """Look among a value's children, and then among its instance attributes."""
    index = keys.index(stored)
    if index is not None and (position := keys.position(index, step)) is not None:
        return index.container, position
    attributes = stored_attributes(stored) if type(step) is str else None
    if attributes is not None and step in attributes.keys:
        return attributes, attributes.keys.index(step)
    searched = attributes if index is None else index.container
    if searched is None:
        problem = f", because this is a leaf: {description(stored)}"
    elif searched.key_kinds == "i":
        problem = f"; this {description(stored)} has {len(searched.keys)} items"
    elif not searched.keys:
        problem = f"; this {description(stored)} is empty"
    else:
        names = [brief(bare(key)) for key in shown_keys(searched)]
        problem = f"; the keys are {listing(names, 100)}"
    raise MissingKeyError(f"there is no key {brief(step)}{problem}").at(path)
