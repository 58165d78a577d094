"""The one walk over a stored tree, and what is built on it. Each shared value is visited once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._model.keys import Part
from .labels import shown_keys
from .stored import KINDS, Attributed, Container, Stored, StoredLeaf, StoredNode, stored_attributes


def reachable(
    roots: Iterable[Any],
    parts_of: Callable[[Any], Iterable[Any]] = Stored.parts,
    seen: set[Stored] | None = None,
) -> list[Any]:
    """List the stored values that `roots` hold, each after its parts. Plain data is left out.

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


def children_of(stored: Any) -> Iterable[Any]:
    """For `reachable`: follow only what tree operations would."""
    return stored.children if isinstance(stored, Container) else ()


def with_replacements(root: Any, replacements: Mapping[int, Any]) -> Any:
    """Return a tree in which some values, given by their ids, are others. Sharing is kept."""
    results = dict(replacements)

    def result_of(stored: Any) -> Any:
        return results.get(id(stored), stored)

    for stored in reachable([root], lambda s: () if id(s) in replacements else s.parts()):
        if id(stored) not in replacements and (stored.SEQUENCES or stored.VALUES):
            results[id(stored)] = stored.with_parts(result_of)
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
