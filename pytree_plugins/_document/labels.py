"""Find the path of a stored value, and describe the value briefly, for errors and outlines."""

from collections.abc import Iterable
from typing import Any

from .._base.array import describe
from .._base.keys import GetAttrKey, Key, Part, wrap_keys
from .._base.text import brief
from .._objects.object_types import is_by_trust
from . import graph
from .entries import Entry, array_of, kind_of, numbers_of
from .layouts import StoredShards
from .wire import ATTRIBUTED, BYTES, CLASS, DICT, LEAF, LIST, LIVE_VALUE, NODE, OMITTED, TUPLE

_MOST_SHOWN_LEVELS, _MOST_SHOWN_VALUES = 10, 1000
# The width is one item more than `reprlib` prints, so that a long container ends in "...".
_PREVIEW_LEVELS, _PREVIEW_WIDTH = 3, 7
_BUILTIN_NAMES = {LIST: "list", TUPLE: "tuple", DICT: "dict", BYTES: "bytes"}


class _StandIn(str):
    def __repr__(self) -> str:
        return f"<{self}>"


def shown(stored: Any, levels: int = _MOST_SHOWN_LEVELS, width: int = _MOST_SHOWN_VALUES) -> Any:
    """Return a printable stand-in for a dict key in a file, without calling any plugin.

    A value that only a plugin could build is shown as `<type>`.
    """
    # Limit how many values are shown, since nested tuples can have an enormous `repr`.
    room = _MOST_SHOWN_VALUES

    def show(value: Any, levels: int) -> Any:
        nonlocal room
        room -= 1
        if not isinstance(value, Entry):
            return value
        if value.kind == LIVE_VALUE:
            return value.value
        if not levels or room < 0 or value.kind not in (TUPLE, NODE, LEAF):
            return _StandIn(type_label(value))
        if value.kind == LEAF:
            return _StandIn(f"{type_label(value)} {preview(value.static, levels - 1)}")
        most, levels = (width, levels) if value.kind == TUPLE else (_PREVIEW_WIDTH, min(levels, 3))
        items = tuple(show(value.child(n), levels - 1) for n in range(min(value.size, most)))
        return items if value.kind == TUPLE else _StandIn(f"{type_label(value)} {brief(items)}")

    return show(stored, levels) if isinstance(stored, Entry) else stored


def shown_keys(container: Entry) -> list[Key]:
    """Return printable versions of all the keys of a container in a file."""
    return wrap_keys(container.key_kinds, list(map(shown, container.keys)))


def shown_key(container: Entry, position: int) -> Key:
    """Return a printable version of one key of a container in a file."""
    return wrap_keys(container.key_kind(position), [shown(container.key(position))])[0]


def preview(stored: Any, levels: int = _PREVIEW_LEVELS) -> str:
    """Return a short preview of a value from a file, even if the value is huge."""
    if kind_of(stored) in (LIST, DICT):
        return brief(_start_of(stored, min(levels, _PREVIEW_LEVELS)))
    return brief(shown(stored, min(levels, _PREVIEW_LEVELS), _PREVIEW_WIDTH))


def _start_of(stored: Any, levels: int) -> Any:
    """Return a stored list or dict cut down to its first few items, for printing."""
    if not levels or kind_of(stored) not in (LIST, DICT):
        return shown(stored, levels, _PREVIEW_WIDTH)
    positions = range(min(stored.size, _PREVIEW_WIDTH))
    items = [_start_of(stored.child(n), levels - 1) for n in positions]
    keys = (shown(stored.key(n), 0) for n in positions)
    return items if stored.kind == LIST else dict(zip(keys, items, strict=True))


def type_label(stored: Any) -> str:
    """Return the name of the type of a value from a file, for display."""
    if (array := array_of(stored)) is not None:
        if array.layout.type is not None:
            return array.layout.type.label
        return "pytree_plugins." + ("ShardedArray" if type(array) is StoredShards else "Array")
    kind = kind_of(stored)
    if kind in (NODE, LEAF):
        return str(stored.type.label)
    if kind == CLASS:
        return f"{'name' if is_by_trust(stored.type) else 'class'} {stored.type.label}"
    if kind == OMITTED:
        return f"omitted {stored.value}"
    return _BUILTIN_NAMES.get(kind) or type(stored.value if kind == LIVE_VALUE else stored).__name__


def description(stored: Any) -> str:
    """Describe a value in a file for an error message, as in `float32[2, 3]` or `dict`."""
    if (array := array_of(stored)) is not None:
        return describe(array.layout.dtype, array.layout.shape)
    return type_label(stored) if isinstance(stored, Entry) else brief(stored)


def paths_to(root: Any, targets: Iterable[int]) -> dict[int, tuple[Any, ...]]:
    """Return the shortest path of keys from `root` to each of the stored values in `targets`."""
    if not numbers_of([root]):
        return {}
    targets = list(targets)
    routes = graph.shortest_routes(root.table, root.number, set(targets))
    paths = {}
    for target in targets:
        route, number = [], target
        while number in routes:
            route.append(routes[number])
            number = route[-1][0]
        if number == root.number:
            paths[target] = _path_along([(Entry(root.table, n), at) for n, at in reversed(route)])
    return paths


def _path_along(route: list[tuple[Entry, int]]) -> tuple[Any, ...]:
    """Convert a list of `(container, position of child)` pairs into a path of keys."""
    path: list[Any] = []
    are_attributes = False
    for holder, cell in route:
        in_tail = cell - holder.size * (2 if holder.shape.has_own_keys else 1)
        if are_attributes:
            path.append(GetAttrKey(str(shown(holder.key(cell % holder.size)))))
        elif in_tail < 0:
            path.append(shown_key(holder, cell % holder.size))
        elif in_tail == 0 and holder.kind != ATTRIBUTED:
            path.append(Part.inside(holder.type.label))
        are_attributes = in_tail == 1
    return tuple(path)
