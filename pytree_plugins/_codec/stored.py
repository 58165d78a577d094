"""A tree as its document describes it, which takes no plugin to look at.

Scalars, and lists and dicts of nothing but plain data, stand for themselves.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from .._model.array import describe
from .._model.keys import Key, Part
from .._model.placeholder import StoredType
from .._model.sharded import ShardedArray
from .._model.text import brief
from . import wire
from .layouts import ArrayLayout

_MOST_SHOWN_LEVELS = 10
_PREVIEW_LEVELS, _PREVIEW_WIDTH = 3, 7  # One item more than is printed, so that it ends in dots.
_CONTAINER_NAMES = {wire.LIST: "list", wire.TUPLE: "tuple", wire.DICT: "dict"}


class Target(NamedTuple):
    """Where a template wants an array."""

    framework: str | None
    device: Any


class StoredArray:
    """An array at `offset` in a buffer, or one that is spread over other files."""

    __slots__ = ("buffer", "layout", "offset", "sharded", "target")

    def __init__(
        self,
        layout: ArrayLayout,
        buffer: int,
        offset: int,
        sharded: ShardedArray | None = None,
        target: Target | None = None,
    ) -> None:
        self.layout = layout
        self.buffer = buffer
        self.offset = offset
        self.sharded = sharded
        self.target = target


class Entry:
    """Any other stored value. `context` also holds a leaf's payload, or an entry's array."""

    __slots__ = ("attributes", "children", "context", "key_kinds", "keys", "kind", "moved", "type")

    def __init__(
        self,
        kind: int,
        children: Sequence[Any] = (),
        keys: Sequence[Any] = (),
        key_kinds: str = "k",
        type: StoredType | None = None,
        context: Any = None,
        attributes: Any = None,
        moved: bool = False,
    ) -> None:
        self.kind = kind
        self.children = children
        self.keys = keys
        self.key_kinds = key_kinds
        self.type = type
        self.context = context
        self.attributes = attributes
        self.moved = moved  # The keys are no longer those that the context was saved with.

    def changed(self, **changes: Any) -> "Entry":
        """Return a copy with some fields replaced."""
        return Entry(**{name: getattr(self, name) for name in self.__slots__} | changes)

    def keyed(self, keys: Iterable[Any]) -> list[Key]:
        """Wrap one value for each of the entry's keys in the key class of its kind."""
        classes = wire.KEY_CLASS_OF_KIND
        return [classes[kind](key) for kind, key in zip(cycle(self.key_kinds), keys, strict=False)]


class Given:
    """A value that comes from a template, not from the file."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


TO_BUILD = frozenset({Entry, StoredArray, Given})


def as_container(stored: Any) -> Entry | None:
    """Return a stored value as an entry with keys and children; `None` if it is a leaf."""
    if type(stored) is dict:
        return Entry(wire.DICT, list(stored.values()), list(stored))
    if type(stored) is list:
        return Entry(wire.LIST, stored, range(len(stored)), "i")
    if type(stored) is Entry and (stored.kind == wire.NODE or stored.kind in _CONTAINER_NAMES):
        return stored
    return None


def as_array(stored: Any) -> StoredArray | None:
    """Return a stored array, with or without attributes; `None` for anything else."""
    if type(stored) is Entry and stored.kind == wire.ATTRIBUTED:
        stored = stored.context
    return stored if type(stored) is StoredArray else None


def reachable(
    roots: Iterable[Any], seen: set[Entry] | None = None
) -> tuple[list[Entry], list[StoredArray], list[Given]]:
    """Return all that `roots` hold, each once, and each entry after those within it.

    The entries in `seen` are passed over, and the others are added to it.
    """
    entries: list[Entry] = []
    arrays: dict[StoredArray, None] = {}
    given: dict[Given, None] = {}
    seen = set() if seen is None else seen
    stack: list[tuple[Entry | None, Iterator[Any]]] = [(None, iter(roots))]
    while stack:
        for stored in stack[-1][1]:
            if type(stored) is StoredArray:
                arrays[stored] = None
            elif type(stored) is Entry:
                if stored not in seen:
                    seen.add(stored)
                    stack.append((stored, iter(_held(stored))))
                    break
            elif type(stored) is Given:
                given[stored] = None
        else:
            if (finished := stack.pop()[0]) is not None:
                entries.append(finished)
    return entries, list(arrays), list(given)


def _held(entry: Entry) -> Sequence[Any]:
    if entry.kind == wire.LIST or entry.kind == wire.TUPLE:
        return entry.children
    return (*entry.children, *entry.keys, entry.context, entry.attributes)


def paths_to(root: Any, targets: Iterable[Any]) -> dict[Any, tuple[Any, ...]]:
    """Return the shortest path from `root` to each of some entries and arrays."""
    parents: dict[Any, tuple[Entry, Any] | None] = {root: None} if type(root) in TO_BUILD else {}
    pending = [root] if type(root) is Entry else []
    for entry in pending:
        for step, inner in _steps(entry):
            if type(inner) in TO_BUILD and inner not in parents:
                parents[inner] = (entry, step)
                if type(inner) is Entry:
                    pending.append(inner)
    paths = {}
    for target in targets:
        path, link = [], parents.get(target)
        while link is not None:
            path += [] if link[1] is None else [link[1]]
            link = parents[link[0]]
        if target in parents:
            paths[target] = tuple(reversed(path))
    return paths


def _steps(entry: Entry) -> Iterator[tuple[Any, Any]]:
    keys = shown_keys(entry)
    yield from zip(keys, entry.children, strict=True)
    yield from zip(keys, entry.keys, strict=True)
    names = {wire.NODE: Part("context"), wire.LEAF: Part("payload")}
    yield names.get(entry.kind), entry.context
    if (attributes := as_container(entry.attributes)) is not None:
        yield from zip(
            shown_keys(attributes.changed(key_kinds="a")), attributes.children, strict=True
        )


def shown_keys(entry: Entry) -> list[Key]:
    """Return an entry's keys, with stand-ins for those that only a plugin could build."""
    return entry.keyed(map(shown, entry.keys))


class _StandIn(str):
    def __repr__(self) -> str:
        return f"<{self}>"


def shown(stored: Any, levels: int = _MOST_SHOWN_LEVELS, width: int | None = None) -> Any:
    """Return something that prints like a stored key. The limits bound the size of keys."""
    if type(stored) is Given:
        return stored.value
    if type(stored) not in TO_BUILD:
        return stored
    if type(stored) is Entry and levels:
        if stored.kind == wire.TUPLE:
            return tuple(shown(item, levels - 1, width) for item in stored.children[:width])
        if stored.kind in (wire.LEAF, wire.NODE):
            inner = (
                stored.context if stored.kind == wire.LEAF else Entry(wire.TUPLE, stored.children)
            )
            return _StandIn(f"{type_label(stored)} {preview(inner, levels - 1)}")
    return _StandIn(type_label(stored))


def preview(stored: Any, levels: int = _PREVIEW_LEVELS) -> str:
    """Return a short text for any stored value, however much it holds."""
    return brief(shown(stored, min(levels, _PREVIEW_LEVELS), _PREVIEW_WIDTH))


def type_label(stored: Any) -> str:
    """Name the type of a stored value."""
    if (array := as_array(stored)) is not None:
        plain = "pytree_plugins.Array" if array.sharded is None else "pytree_plugins.ShardedArray"
        return plain if array.layout.type is None else array.layout.type.label
    if type(stored) is not Entry:
        return type(stored).__name__
    if stored.type is not None:
        return f"class {stored.type.label}" if stored.kind == wire.CLASS else stored.type.label
    if stored.kind == wire.OMITTED:
        return f"omitted {stored.context}"
    return _CONTAINER_NAMES.get(stored.kind, "bytes")


def description(stored: Any) -> str:
    """Say what a stored value is, for a message."""
    if (array := as_array(stored)) is not None:
        return describe(array.layout.dtype, array.layout.shape)
    if type(stored) is Entry or as_container(stored) is not None:
        return type_label(stored)
    return brief(stored)
