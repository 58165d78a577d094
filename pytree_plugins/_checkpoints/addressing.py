"""Find and move parts of a stored tree by their paths: `select=` and `rename=`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from .._codec import wire
from .._codec.stored import Entry, Given, as_container, description, shown_keys
from .._model.errors import StructureError
from .._model.keys import Key, bare
from .._model.placeholder import StoredType
from .._model.scalars import SCALARS
from .._model.text import brief, listing

LiveKey: TypeAlias = Callable[[Any], Any]
"""Builds a stored key, so that it can be compared with a user's."""


class MissingKeyError(StructureError, KeyError):
    """A path leads to nothing."""


def as_path(path: Any) -> tuple[Any, ...]:
    """Read a user's path: a tuple or a list of keys, or else one key."""
    return tuple(map(bare, path if isinstance(path, tuple | list) else [path]))


def select(
    root: Any,
    path: Sequence[Any],
    live_key: LiveKey,
    stops: Callable[[StoredType], bool] | None = None,
) -> tuple[Any, list[Key]]:
    """Return what is stored at a path, and the path in keys; or a node on the way that `stops`."""
    keys: list[Key] = []
    for step in path:
        entry = as_container(root)
        if entry is not None and entry.type is not None and stops and stops(entry.type):
            break
        if entry is None and type(step) is str and (attributes := _attributes_of(root)):
            entry = attributes
        if entry is None:
            raise MissingKeyError(
                f"there is no key {brief(step)}, because this is a leaf: {description(root)}"
            ).at(keys)
        position = _position(entry, step, live_key)
        if position is None and (attributes := _attributes_of(entry)) and step in attributes.keys:
            entry, position = attributes, attributes.keys.index(step)
        if position is None:
            raise MissingKeyError(f"there is no key {brief(step)}; {_existing(entry)}").at(keys)
        kind = entry.key_kinds[position % len(entry.key_kinds)]
        keys += shown_keys(Entry(wire.DICT, keys=[entry.keys[position]], key_kinds=kind))
        root = entry.children[position]
    return root, keys


def _attributes_of(stored: Any) -> Entry | None:
    entry = as_container(stored.attributes) if type(stored) is Entry else None
    return entry and entry.changed(key_kinds="a")


def _existing(entry: Entry) -> str:
    if entry.key_kinds == "i":
        return f"this {description(entry)} has {len(entry.keys)} items"
    keys = [brief(bare(key)) for key in shown_keys(entry)]
    return f"the keys are {listing(keys, 100)}" if keys else f"this {description(entry)} is empty"


def _position(entry: Entry, key: Any, live_key: LiveKey) -> int | None:
    if entry.key_kinds == "i" and type(key) is int and -len(entry.keys) <= key < 0:
        return len(entry.keys) + key
    if type(key) in (str, int):  # Only other keys can be worth a plugin.
        return entry.keys.index(key) if key in entry.keys else None
    for position, stored in enumerate(entry.keys):
        if stored is not _VACANT and {key: True}.get(live_key(stored)):
            return position
    return None


def rename(root: Any, moves: Mapping[Any, Any], live_key: LiveKey) -> Any:
    """Return a stored tree with parts moved, all at once, from old paths to new ones."""
    plan = [(as_path(old), as_path(new)) for old, new in moves.items()]
    mover = _Mover(root, live_key)
    if not all(old and new for old, new in plan):
        raise StructureError("rename= cannot move the root; use select= for that")
    # Every old path is resolved before anything moves, so that two keys can swap.
    sources = [mover.locate(old) for old, _ in plan]
    if len(set(sources)) < len(sources):
        raise StructureError("rename= moves one value to two places")
    lifted = [mover.lift(*source) for source in sources]
    # Parents go first. A key keeps its position if it ends up in the container that it was in.
    for index in sorted(range(len(plan)), key=lambda index: len(plan[index][1])):
        mover.put(plan[index][1], lifted[index], *sources[index])
    return mover.finish()


_VACANT = object()


class _Mover:
    """Edits copies of the entries along the paths, leaving whatever shares them as it was."""

    def __init__(self, root: Any, live_key: LiveKey) -> None:
        self._live_key = live_key
        self._original = root
        self._copies: dict[Entry, dict[Any, int]] = {}  # With the positions of their plain keys.
        self._emptied: set[Entry] = set()
        self._root = self._own(root, ())

    def _own(self, stored: Any, path: Sequence[Any]) -> Entry:
        entry = as_container(stored)
        if entry is None:
            raise StructureError(f"rename= leads through a leaf, at {brief(tuple(path))}")
        if entry not in self._copies:
            entry = entry.changed(children=list(entry.children), keys=list(entry.keys))
            self._copies[entry] = {k: n for n, k in enumerate(entry.keys) if type(k) in (str, int)}
        return entry

    def _position(self, entry: Entry, key: Any) -> int | None:
        if type(key) is str or (type(key) is int and key >= 0):
            return self._copies[entry].get(key)
        return _position(entry, key, self._live_key)

    def _descend(self, path: Sequence[Any]) -> Any:
        entry: Any = self._root
        for depth, key in enumerate(path):
            position = self._position(entry, key)
            if position is None:
                position = self._set(entry, len(entry.keys), key, {})
            child = entry.children[position] = self._own(
                entry.children[position], path[: depth + 1]
            )
            entry = child
        return entry

    def locate(self, path: Sequence[Any]) -> tuple[Entry, int]:
        parent = self._descend(path[:-1])
        position = self._position(parent, path[-1])
        if position is None:
            select(self._original, path, self._live_key)  # Says which key is wrong.
            raise StructureError(f"rename= cannot move the attribute {brief(path[-1])}")
        return parent, position

    def lift(self, parent: Any, position: int) -> Any:
        if type(parent.keys[position]) in (str, int):
            self._copies[parent].pop(parent.keys[position], None)
        parent.keys[position], parent.moved = _VACANT, True
        self._emptied.add(parent)
        return parent.children[position]

    def put(self, path: Sequence[Any], value: Any, old_parent: Entry, old_position: int) -> None:
        parent = self._descend(path[:-1])
        if self._position(parent, path[-1]) is not None:
            raise StructureError(f"rename= would put two values at {brief(tuple(path))}")
        self._set(
            parent, old_position if parent is old_parent else len(parent.keys), path[-1], value
        )

    def _set(self, entry: Any, position: int, key: Any, value: Any) -> int:
        if position == len(entry.keys) and len(entry.key_kinds) != 1:
            entry.key_kinds += "k"
        entry.keys[position : position + 1] = [key if type(key) in SCALARS else Given(key)]
        entry.children[position : position + 1] = [value]
        self._copies[entry][key], entry.moved = position, True
        return position

    def finish(self) -> Entry:
        def is_gone(key: Any, child: Any) -> bool:  # Moved away, or a dict that moves emptied.
            return key is _VACANT or (
                type(child) is Entry
                and child in self._emptied
                and child.kind == wire.DICT
                and all(map(is_gone, child.keys, child.children))
            )

        for entry in self._copies:
            kept = [i for i, key in enumerate(entry.keys) if not is_gone(key, entry.children[i])]
            if len(kept) < len(entry.keys):
                self._emptied.add(entry)
                entry.moved = True
            if entry.kind in (wire.LIST, wire.TUPLE):
                if {entry.keys[i] for i in kept} != set(range(len(kept))):
                    raise StructureError(f"rename= leaves a gap in a {description(entry)}")
                kept.sort(key=entry.keys.__getitem__)
            if len(entry.key_kinds) != 1:
                entry.key_kinds = "".join(entry.key_kinds[i] for i in kept)
            entry.keys = [entry.keys[i] for i in kept]
            entry.children = [entry.children[i] for i in kept]
        return self._root
