"""The table of entries, as a save fills it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgpack

from .._model.limits import past_limit
from .._model.scalars import SCALARS
from . import wire

LONG = 4096
"""From this length on, a string or bytes is an entry, so that repeats are stored once."""

_PLAIN_TYPES = SCALARS | {list, dict}
# A search for plain data that fails is repeated one level down, so this bounds the repeats.
_MOST_PLAIN_LEVELS = 8


class Entries:
    """Packs entries as they come. Each method that adds one returns the slot that refers to it."""

    def __init__(self, tally: wire.Tally) -> None:
        self.tally = tally
        self.packed: list[bytes] = []
        self._pack = msgpack.Packer(buf_size=1024).pack
        self._bytes, self._most_bytes = 0, tally.limits.max_document_bytes
        self._by_value: dict[bytes, list[int]] = {}
        self._containers: set[int] = set()  # The ids of all lists and dicts met so far.
        self._wholes: dict[int, tuple[Any, int]] = {}  # For each one inside a plain entry.
        self._paths: dict[int, dict[int, list[Any]]] = {}

    def _check_room(self, size: int) -> None:
        if self._bytes + size > self._most_bytes:
            raise past_limit(self.tally.limits, "max_document_bytes", "the document is too large")

    def _append(self, packed: bytes) -> list[int]:
        self._bytes += len(packed)
        if self._bytes > self._most_bytes:
            self._check_room(0)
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
        if any(slot != slot for slot in slots):  # With a NaN, it equals no other tuple.
            return self.holder([wire.TUPLE, slots], slots)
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

    def omitted(self, description: str) -> list[int]:
        """Add a placeholder. Two that are described alike are still two."""
        self.tally.add_scalar(0)
        return self._append(self._pack([wire.OMITTED, description]))

    def container(self, value: Any) -> list[int] | None:
        """Add a list or a dict without visiting its values in Python, if that can be done."""
        if id(value) in self._wholes:
            return self._part(value)
        self._containers.add(id(value))
        if not _PLAIN_TYPES.issuperset(map(type, value.values() if type(value) is dict else value)):
            return None
        survey = self._survey(value)
        if survey is None:
            return None
        height, count, inner = survey
        try:
            packed = self._pack([wire.PLAIN, value, count])
        except (OverflowError, UnicodeEncodeError):  # A vast integer, or a lone surrogate.
            return None
        self.tally.add_plain(height, count)
        slot = self._append(packed)
        self._wholes.update(dict.fromkeys(inner, (value, slot[0])))
        return slot

    def _survey(self, value: Any) -> tuple[int, int, set[int]] | None:
        """Return the height, the count of values and the inner containers' ids of plain data.

        Data is not plain if it holds another type, a long string, or a container seen before.
        """
        count = size = 0
        inner: set[int] = set()
        lists, dicts = ([], [value]) if type(value) is dict else ([value], [])
        for height in range(1, _MOST_PLAIN_LEVELS + 1):
            count += sum(map(len, lists)) + sum(map(len, dicts))
            self.tally.check_room(count)
            level = wire.Level(lists, dicts)
            if not level.types <= _PLAIN_TYPES:
                return None
            keys = list(chain.from_iterable(level.dicts))
            if not wire.are_strings(keys):
                return None
            lengths = list(map(len, chain(keys, level.values_of(str), level.values_of(bytes))))
            if lengths and max(lengths) >= LONG:
                return None
            size += sum(lengths)
            lists, dicts = level.values_of(list), level.values_of(dict)
            if not lists and not dicts:
                self._check_room(size)
                return height, count, inner
            identities = list(map(id, chain(lists, dicts)))
            expected = len(inner) + len(identities)
            inner.update(identities)
            if not (
                len(inner) == expected
                and self._containers.isdisjoint(identities)
                and self._wholes.keys().isdisjoint(identities)
            ):
                return None
        return None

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
