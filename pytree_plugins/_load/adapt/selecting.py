"""The stage for `select=`: find a part of a stored tree by its path."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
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

_LONGEST_PATH_TEXT = 500


class MissingKeyError(StructureError, KeyError):
    """The path given to `select=` does not exist in the file."""


def as_path(path: Any) -> tuple[Any, ...]:
    """Normalize a user's path to a tuple of plain keys. A single key is a path of one step."""
    return tuple(map(bare, path)) if isinstance(path, (tuple, list)) else (bare(path),)


def select(
    tree: Subtree,
    steps: tuple[Any, ...],
    keys: KeyFinder,
    stops: Callable[[StoredType], bool] | None = None,
) -> tuple[Subtree, tuple[Any, ...]]:
    """Follow the keys in `steps` down a file's tree, and return the subtree that they reach.

    The keys that were not followed are returned too.

    Keys are left over only if the path meets a node whose type `stops` accepts.
    """
    stored, path = tree.root, tree.path
    for taken, step in enumerate(steps):
        if stops is not None and kind_of(stored) == NODE and stops(stored.type):
            return Subtree(tree.table, stored, path), steps[taken:]
        key, stored = _find(stored, step, keys, path)
        path += (key,)
    return Subtree(tree.table, stored, path), ()


def _find(stored: Any, step: Any, keys: KeyFinder, path: tuple[Any, ...]) -> tuple[Key, Any]:
    """Look up one key of a path in a container, or raise an error that lists the valid keys."""
    if (found := _child(stored, step, keys)) is not None:
        return found
    attributes = stored.attributes if isinstance(stored, Entry) and type(step) is str else None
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
    if type(step) is str and (meant := _path_in_text(stored, step, keys)):
        problem += f". A path is a tuple of keys, such as {(*map(bare, path), *meant)!r}"
    raise MissingKeyError(f"there is no key {brief(step)}{problem}").at(path)


def _child(stored: Any, step: Any, keys: KeyFinder) -> tuple[Key, Any] | None:
    """Find the child or the attribute that the key `step` names, or return `None`."""
    if is_container(stored) and (position := keys.position(stored, step)) is not None:
        return shown_key(stored, position), stored.child(position)
    attributes = stored.attributes if isinstance(stored, Entry) and type(step) is str else None
    if attributes is not None and step in attributes.keys:
        return GetAttrKey(step), attributes.child(attributes.keys.index(step))
    return None


def _path_in_text(stored: Any, text: str, keys: KeyFinder) -> tuple[Any, ...] | None:
    """Parse a path that a user wrote as text, such as `a.1`, `a/1` or `['a'][1]`.

    The path must exist in the tree.

    `select=` does not accept such a text. The result only serves as a hint in the error.
    """
    if not text:
        return ()
    for step, rest in _first_steps(text) if len(text) <= _LONGEST_PATH_TEXT else ():
        found = _child(stored, step, keys)
        if found is not None and (steps := _path_in_text(found[1], rest, keys)) is not None:
            return (step, *steps)
    return None


def _first_steps(text: str) -> Iterator[tuple[Any, str]]:
    """Yield each possible `(first key, rest)` split of a path string such as `"a.b.c"`.

    There can be several ways, because a key may itself contain dots.
    """
    text = text[1:] if text[0] in "./" else text
    for end in (match.start() for match in re.finditer(r"[./[]|\Z", text)):
        start, rest = text[:end], text[end:]
        yield start, rest
        literal = start[1:-1] if start[:1] + start[-1:] == "[]" else start
        with suppress(ValueError, SyntaxError, TypeError):
            hash(key := ast.literal_eval(literal))
            yield key, rest
