"""The paths of a flattened tree's nodes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from .._base.keys import Key, KeyPath
from .nodes import Node, keys_of


def with_paths(nodes: Iterable[Node | None]) -> Iterator[tuple[list[Key], Node | None]]:
    """Yield `(path, node)` for a flattened tree. The path is one list, updated in place."""
    path: list[Key] = []
    pending: list[Iterator[Key]] = []
    for node in nodes:
        while pending:
            del path[len(pending) - 1 :]
            if (key := next(pending[-1], None)) is not None:
                path.append(key)
                break
            pending.pop()
        yield path, node
        if node is not None:
            pending.append(iter(keys_of(node)))


def path_after(nodes: Sequence[Node | None]) -> KeyPath:
    """Return the path of the next value to visit, given the part of a tree flattened so far."""
    return next(tuple(path) for path, _ in islice(with_paths([*nodes, None]), len(nodes), None))
