"""Find a user's key among stored ones."""

import sys
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..._document.stored import (
    KINDS,
    Container,
    InBuffer,
    Stored,
    StoredDict,
    StoredShards,
    as_container,
)
from ..._document.traversal import reachable
from ..build import build_without_arrays
from ..resolve.resolver import Resolver

_MOST_PARTS_OF_A_KEY = 200


class KeyIndex(NamedTuple):
    """A container, and the positions of those keys that are scalars."""

    stored: Any  # Keeps its id its own.
    container: Container
    positions: dict[Any, int]


class KeyFinder:
    """Indexes each container once. `indexes` is where to keep those that need no plugin."""

    def __init__(self, resolver: Resolver, indexes: dict[int, KeyIndex] | None = None) -> None:
        self._resolver = resolver
        self._indexes = {} if indexes is None else indexes
        self._live_positions: dict[Container, dict[Any, int]] = {}

    def live(self, key: Any) -> Any:
        """Build a stored key, so that it can be compared with a user's."""
        if type(key) not in KINDS and type(key) not in (list, dict):
            return key
        if not self._is_worth_building(key):
            return key
        # Built as the key of a dict, so that it is known to be hashable.
        return next(iter(build_without_arrays(StoredDict([key], [None]), self._resolver)))

    def _is_worth_building(self, key: Any) -> bool:
        """An array is hashed by its identity, and so is whatever leads to much else."""
        resolver = self._resolver
        is_graph = resolver.has_objects or resolver.document.has_cycles
        room = _MOST_PARTS_OF_A_KEY if is_graph else sys.maxsize

        def parts_of(stored: Stored) -> list[Any]:
            nonlocal room
            parts = list(islice(stored.parts(), room))
            room -= len(parts)
            return parts

        parts = reachable([key], parts_of)
        return room > 0 and not any(isinstance(part, InBuffer | StoredShards) for part in parts)

    def index(self, stored: Any) -> KeyIndex | None:
        """Return the index of a container; `None` for a leaf."""
        index = self._indexes.get(id(stored))
        if index is None and (container := as_container(stored)) is not None:
            keys = () if type(container.keys) is range else container.keys
            index = KeyIndex(stored, container, _positions(keys))
            self._indexes[id(stored)] = index
        return index

    def position(self, index: KeyIndex, key: Any) -> int | None:
        """Return where a container has a key, if it does."""
        container, count = index.container, len(index.container.keys)
        if type(key) is int and container.key_kinds == "i":
            if -count <= key < 0:
                return count + key
            if type(container.keys) is range:
                return key if 0 <= key < count else None
        if type(key) is str or type(key) is int:  # Only other keys can be worth a plugin.
            return index.positions.get(key)
        if container not in self._live_positions:
            self._live_positions[container] = _positions(list(map(self.live, container.keys)))
        return self._live_positions[container].get(key)


def _positions(keys: Sequence[Any]) -> dict[Any, int]:
    """Return the first position of each key that could be one. A file may hold any."""
    return {
        key: position
        for position, key in reversed(list(enumerate(keys)))
        if type(key) is not list and type(key) is not dict
    }
