"""The one walk over a stored tree, and what is built on it. Each shared value is visited once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._base.keys import Part
from .labels import shown_keys
from .stored import KINDS, Attributed, Container, Stored, StoredLeaf, StoredNode, stored_attributes


def reachable(
    roots: Iterable[Any],
    parts_of: Callable[[Any], Iterable[Any]] = Stored.parts,
    seen: set[Stored] | None = None,
) -> list[Any]:
    """List the stored values that `roots` hold, each after its parts. Plain data is left out.

    Within a cycle, that is the order in which the walk leaves them.

    Args:
        roots: Where to start.
        parts_of: What to follow from each value.
        seen: Values to pass over. Those that are listed are added to it.
    """
    found = []
    seen = set() if seen is None else seen
    stack: list[tuple[Stored | None, Iterator[Any]]] = [(None, iter(roots))]
    while stack:
        for stored in stack[-1][1]:
            if type(stored) in KINDS and stored not in seen:
                seen.add(stored)
                if stored.SEQUENCES or stored.VALUES:
                    stack.append((stored, iter(parts_of(stored))))
                    break
                found.append(stored)
        else:
            if (finished := stack.pop()[0]) is not None:
                found.append(finished)
    return found


def holders_of(
    targets: Iterable[Any],
    parts: Iterable[Stored],
    parts_of: Callable[[Any], Iterable[Any]] = Stored.parts,
) -> set[Any]:
    """Return some stored values, and those of `parts` that hold one, at any distance."""
    found = set(pending := list(targets))
    holders: dict[Stored, list[Stored]] = {}
    for stored in parts if found else ():
        for part in parts_of(stored):
            if type(part) in KINDS:
                holders.setdefault(part, []).append(stored)
    for stored in pending:
        for holder in holders.get(stored, ()):
            if holder not in found:
                found.add(holder)
                pending.append(holder)
    return found


def with_replacements(root: Any, replacements: Mapping[int, Any]) -> Any:
    """Return a tree in which some values, given by their ids, are others. Sharing is kept.

    They are replaced within the others too, which is how a cycle is closed.
    """

    def replaced(stored: Any) -> Any:
        return replacements.get(id(stored), stored)

    def parts_of(stored: Stored) -> Iterable[Any]:
        return map(replaced, stored.parts())

    def result_of(stored: Any) -> Any:
        stored = replaced(stored)
        return copies.get(stored, stored) if type(stored) in KINDS else stored

    parts = reachable([replaced(root)], parts_of)
    changed = (s for s in parts if not replacements.keys().isdisjoint(map(id, s.parts())))
    copies = {stored: stored.blank() for stored in holders_of(changed, parts, parts_of)}
    for stored, copy in copies.items():
        copy.finish(stored, result_of)
    return result_of(root)


def paths_to(root: Any, targets: Iterable[Any]) -> dict[Any, tuple[Any, ...]]:
    """Return the shortest path from `root` to each of some stored values that it holds."""
    # Breadth first, unlike `reachable`, so that the first path found is a shortest one.
    links: dict[Any, tuple[Any, Any]] = {root: (None, None)} if type(root) in KINDS else {}
    pending = list(links)
    for holder in pending:
        for step, part in _steps(holder):
            if type(part) in KINDS and part not in links:
                links[part] = (holder, step)
                pending.append(part)
    paths = {}
    for target in filter(links.__contains__, targets):
        path, (holder, step) = [], links[target]
        while holder is not None:
            if step is not None:
                path.append(step)
            holder, step = links[holder]
        paths[target] = tuple(reversed(path))
    return paths


def _steps(stored: Stored) -> Iterator[tuple[Any, Any]]:
    """Yield each part of a value, with the step of a path that leads to it."""
    if isinstance(stored, Container):
        keys = shown_keys(stored)
        yield from zip(keys, stored.children, strict=True)
        yield from zip(keys, stored.keys, strict=True)
    if isinstance(stored, StoredNode):
        yield Part("context"), stored.context
    elif isinstance(stored, StoredLeaf):
        yield Part("payload"), stored.payload
    elif isinstance(stored, Attributed):
        yield None, stored.array
    if (attributes := stored_attributes(stored)) is not None:
        yield from zip(shown_keys(attributes), attributes.children, strict=True)
