"""Find the key that a user gave, as in `select=`, among the keys of a stored container."""

import sys
from collections.abc import Sequence
from typing import Any

from ..._document.entries import Entry, search
from ..._document.wire import ARRAY, BYTES
from ..build import build
from ..construct import unhashable_key
from ..resolve.planning import plan
from ..resolve.resolver import Resolver
from ..subtree import Subtree, value_of

_MOST_PARTS_OF_A_KEY = 200


def build_without_arrays(root: Any, resolver: Resolver, *, keep_unknown: bool = True) -> Any:
    """Load a small array-free part of a file, such as its metadata, as a Python object."""
    if not isinstance(root, Entry):
        return root
    planned = plan(Subtree(root.table, root), resolver, keep_unknown=keep_unknown)
    return value_of(root, build(planned, ()))


class KeyFinder:
    """Looks up keys in stored containers, and indexes each container only once.

    `indexes` caches the indexes that need no plugin, so that several loads of a file can share
    them.
    """

    def __init__(
        self, resolver: Resolver, indexes: dict[int, dict[Any, int]] | None = None
    ) -> None:
        self._resolver = resolver
        self._indexes = {} if indexes is None else indexes
        self._live_indexes: dict[int, dict[Any, int]] = {}

    def live_keys(self, container: Entry) -> Sequence[Any]:
        """Turn a stored container's keys into real Python objects, for looking up a key.

        A key that is compared by identity, such as an array, can equal no key of a user's, so it
        stays an `Entry`.
        """
        keys = container.keys
        if not container.shape.has_own_keys:
            return keys
        numbers = [k.number for k in keys if isinstance(k, Entry) and self._is_worth_building(k)]
        if not numbers:
            return keys
        tree = Subtree(container.table, container)
        planned = plan(tree, self._resolver, roots=numbers, keep_unknown=True, are_keys=True)
        built, wanted = build(planned, ()), set(numbers)
        live = [built[k.number] if isinstance(k, Entry) and k.number in wanted else k for k in keys]
        try:
            set(live)
        except Exception as error:
            raise unhashable_key(error) from error
        return live

    def _is_worth_building(self, key: Entry) -> bool:
        """Tell whether a saved dict key is simple enough to load and compare with a user's key.

        Only such a key can be named in `select=`.

        A key that holds an array, or a large graph of objects, is taken to be compared by identity.
        """
        is_graph = self._resolver.has_objects or key.table.has_links
        room = _MOST_PARTS_OF_A_KEY if is_graph else sys.maxsize

        def parts_of(entry: Entry) -> list[Entry]:
            nonlocal room
            room -= entry.size + 1
            return entry.parts() if room > 0 else []

        parts = search([key], parts_of)
        return room > 0 and not any(part.kind in (ARRAY, BYTES) for part in parts)

    def position(self, container: Entry, key: Any) -> int | None:
        """Return the position of `key` in a stored container, or `None` if it has no such key."""
        if type(key) is int and container.key_kinds == "i" and -container.size <= key < 0:
            return container.size + key
        if type(key) is int and container.shape.keys is None and not container.shape.has_own_keys:
            return key if 0 <= key < container.size else None
        if container.number not in self._indexes:
            self._indexes[container.number] = _positions(container.keys)
        if (position := self._indexes[container.number].get(key)) is not None:
            return position
        # No scalar key matched, so build the keys that need a plugin: `1` also finds `np.int64(1)`,
        # as in a dict.
        if container.number not in self._live_indexes:
            self._live_indexes[container.number] = _positions(self.live_keys(container))
        return self._live_indexes[container.number].get(key)


def _positions(keys: Sequence[Any]) -> dict[Any, int]:
    """Map each key to the position where it first occurs, since a file may repeat a key."""
    return dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
