"""The table of entries, as a save fills it."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgpack

from .._model.limits import past_limit
from .._model.scalars import SCALARS
from . import wire

LONG = 4096
"""From this length on, a string or bytes is an entry, so that repeats are stored once."""

_PLAIN_TYPES = SCALARS | {list, dict}
_STR = frozenset({str})
# A search for plain data that fails is repeated one level down, so this bounds the repeats.
_MOST_PLAIN_LEVELS = 8


class Entries:
    """Packs entries as they come. Each method that adds one returns the slot that refers to it."""

    def __init__(self, tally: wire.Tally) -> None:
        self.tally = tally
        self.packed: list[bytes] = []
        self._pack = msgpack.Packer(buf_size=1024).pack
        self._bytes = 0
        self._by_value: dict[bytes, list[int]] = {}
        self._containers: set[int] = set()  # The ids of all lists and dicts met so far.
        self._wholes: dict[int, tuple[Any, int]] = {}  # For each one inside a plain entry.
        self._paths: dict[int, dict[int, list[Any]]] = {}

    def _check_room(self, size: int) -> None:
        if self._bytes + size > self.tally.limits.max_document_bytes:
            raise past_limit(self.tally.limits, "max_document_bytes", "the document is too large")

    def _append(self, packed: bytes) -> list[int]:
        self._check_room(len(packed))
        self._bytes += len(packed)
        self.packed.append(packed)
        return [len(self.packed) - 1]

    def holder(
        self, entry: list[Any], slots: Sequence[Any], static: Sequence[Any] = ()
    ) -> list[int]:
        """Add an entry that holds other values."""
        self.tally.add_holder(slots, static)
        return self._append(self._pack(entry))

    def frozen(self, slots: list[Any]) -> list[int]:
        """Add a tuple. Equal ones are one entry, as Python shares them or not by chance."""
        packed = self._pack([wire.TUPLE, slots])
        if packed not in self._by_value:
            self.tally.add_holder(slots)
            self._by_value[packed] = self._append(packed)
        return self._by_value[packed]

    def scalar(self, entry: list[Any], size: int = 0) -> list[int]:
        """Add an entry that holds no other, unless an equal one exists."""
        packed = self._pack(entry)
        if packed not in self._by_value:
            self.tally.add_scalar(size)
            self._by_value[packed] = self._append(packed)
        return self._by_value[packed]

    def container(self, value: Any) -> list[int] | None:
        """Add a list or a dict without visiting its values in Python, if that can be done."""
        if id(value) in self._wholes:
            return self._part(value)
        self._containers.add(id(value))
        if not _PLAIN_TYPES.issuperset(map(type, value.values() if type(value) is dict else value)):
            return None
        height = count = size = 0
        inner: set[int] = set()
        for containers, values in self._unshared_levels(value, inner):
            types = set(map(type, values))
            keys = list(chain.from_iterable([c for c in containers if type(c) is dict]))
            if not (types <= _PLAIN_TYPES and _STR.issuperset(map(type, keys))):
                return None
            if str in types or bytes in types:
                keys += [text for text in values if type(text) is str or type(text) is bytes]
            lengths = list(map(len, keys))
            if lengths and max(lengths) >= LONG:
                return None
            height, count, size = height + 1, count + len(values), size + sum(lengths)
            if list not in types and dict not in types:
                break
        else:
            return None
        self._check_room(size)
        self.tally.check_room(count)
        try:
            packed = self._pack([wire.PLAIN, value, count])
        except (OverflowError, UnicodeEncodeError):  # A vast integer, or a lone surrogate.
            return None
        self.tally.add_plain(height, count)
        slot = self._append(packed)
        self._wholes.update(dict.fromkeys(inner, (value, slot[0])))
        return slot

    def _unshared_levels(
        self, value: Any, inner: set[int]
    ) -> Iterator[tuple[list[Any], list[Any]]]:
        """Yield the first levels of a value, and stop short of a container seen before."""
        containers = [value]
        for _ in range(_MOST_PLAIN_LEVELS):
            values = wire.values_of(containers)
            yield containers, values
            containers = wire.containers_among(values)
            expected = len(inner) + len(containers)
            identities = list(map(id, containers))
            inner.update(identities)
            if not (
                len(inner) == expected
                and self._containers.isdisjoint(identities)
                and self._wholes.keys().isdisjoint(identities)
            ):
                return

    def _part(self, value: Any) -> list[int]:
        """Refer to a container that has been packed already, inside a plain entry."""
        whole, number = self._wholes[id(value)]
        if number not in self._paths:
            paths: dict[int, list[Any]] = {id(whole): []}
            pending = [whole]
            for container in pending:
                for key, child in (
                    container.items() if type(container) is dict else enumerate(container)
                ):
                    if type(child) is dict or type(child) is list:
                        paths[id(child)] = [*paths[id(container)], key]
                        pending.append(child)
            self._paths[number] = paths
        path = self._paths[number][id(value)]
        self.tally.add_part(number, len(path))
        return self._append(self._pack([wire.PART, number, path]))
