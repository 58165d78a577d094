"""The stage for `select=`: find a part of a stored tree by its path."""

from collections.abc import Callable
from typing import Any

from ..._base.errors import StructureError
from ..._base.keys import GetAttrKey, Key, bare
from ..._base.placeholder import StoredType
from ..._base.text import brief, listing
from ..._document.entries import Entry, is_container, kind_of
from ..._document.labels import description, shown_key, shown_keys
from ..._document.wire import NODE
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
    stored, path = tree.root, tree.path
    for taken, step in enumerate(steps):
        if stops is not None and kind_of(stored) == NODE and stops(stored.type):
            return Subtree(tree.table, stored, path), steps[taken:]
        key, stored = _find(stored, step, keys, path)
        path += (key,)
    return Subtree(tree.table, stored, path), ()


def _find(stored: Any, step: Any, keys: KeyFinder, path: tuple[Any, ...]) -> tuple[Key, Any]:
    """Look among a value's children, and then among its instance attributes."""
    if is_container(stored) and (position := keys.position(stored, step)) is not None:
        return shown_key(stored, position), stored.child(position)
    attributes = stored.attributes if isinstance(stored, Entry) and type(step) is str else None
    if attributes is not None and step in attributes.keys:
        return GetAttrKey(step), attributes.child(attributes.keys.index(step))
    searched = stored if is_container(stored) else attributes
    if searched is None:
        problem = f", because this is a leaf: {description(stored)}"
    elif searched.key_kinds == "i":
        problem = f"; this {description(stored)} has {searched.size} items"
    elif not searched.size:
        problem = f"; this {description(stored)} is empty"
    else:
        names = [brief(bare(key)) for key in shown_keys(searched)]
        problem = f"; the keys are {listing(names, 100)}"
    if type(step) is str and searched is not None and step.partition(".")[0] in searched.keys:
        problem += f". A path is a tuple of keys, such as {brief(tuple(step.split('.')))}"
    raise MissingKeyError(f"there is no key {brief(step)}{problem}").at(path)
