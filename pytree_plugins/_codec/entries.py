"""The table of entries, as a save fills it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgpack

from .._model.errors import LimitError
from .._model.limits import past_limit
from .._model.scalars import SCALARS
from . import wire

LONG = 4096
"""From this length on, a string or bytes is an entry, so that repeats are stored once."""

_PLAIN_TYPES = SCALARS | {list, dict}
# A search for plain data that fails is repeated one level down, so this bounds the repeats.
_MOST_PLAIN_LEVELS = 8


class _Part(NamedTuple):
    """Where a list or a dict is within a plain entry, and what the entry has there."""

    path: list[Any]
    stored: Any


class Entries:
    """Packs entries as they come. Each method that adds one returns the slot that refers to it."""

    def __init__(self, tally: wire.Tally) -> None:
        self.tally = tally
        self.packed: list[bytes] = []
        self._pack = msgpack.Packer(buf_size=1024).pack
        self._pack_exactly = msgpack.Packer(buf_size=1024, strict_types=True).pack
        self._bytes, self._most_bytes = 0, tally.limits.max_document_bytes
        self._by_value: dict[bytes, list[int]] = {}
        self._containers: set[int] = set()  # The ids of all lists and dicts met so far.
        self._wholes: dict[int, tuple[Any, int]] = {}  # For each one inside a plain entry.
        self._parts: dict[int, dict[int, _Part]] = {}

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
        try:
            if id(value) in self._wholes:
                return self._part(value)
            self._containers.add(id(value))
            return self._plain(value)
        except LimitError:
            raise
        except (OverflowError, ValueError, TypeError, RuntimeError, msgpack.UnpackException):
            # A vast integer, a lone surrogate, a class with no hash, or another thread's change.
            return None

    def _plain(self, value: Any) -> list[int] | None:
        if not _PLAIN_TYPES.issuperset(map(type, value.values() if type(value) is dict else value)):
            return None
        self.tally.check_room(len(value))
        snapshot = value.copy()
        survey = self._survey(snapshot)
        if survey is None:
            return None
        height, count, inner = survey
        packed = self._pack_exactly([wire.PLAIN, snapshot, count])
        # The inner containers are still the user's, and another thread may just have changed one.
        if inner and _count_values(packed) != count + 3:
            return None
        self.tally.add_plain(height, count)
        slot = self._append(packed)
        self._wholes.update(dict.fromkeys(inner, (snapshot, slot[0])))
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

    def _part(self, value: Any) -> list[int] | None:
        """Refer to a container inside a plain entry, unless it has changed or moved since."""
        whole, number = self._wholes[id(value)]
        if number not in self._parts:
            self._parts[number] = _find_parts(whole, msgpack.unpackb(self.packed[number])[1])
        part = self._parts[number].get(id(value))
        if part is None or self._pack(part.stored) != self._pack_exactly(value):
            return None
        self.tally.add_part(number, len(part.path))
        return self._append(self._pack([wire.PART, number, part.path]))


def _count_values(packed: bytes) -> int:
    """Count the values in all of some msgpack's arrays and maps, without keeping any."""
    sizes: list[int] = []

    def measure(container: Any) -> None:
        sizes.append(len(container))

    msgpack.unpackb(packed, list_hook=measure, object_hook=measure)
    return sum(sizes)


def _find_parts(whole: Any, stored: Any) -> dict[int, _Part]:
    """Pair each list and dict within `whole`, by id, with what is in its place in `stored`."""
    parts = {}
    pending = [(whole, _Part([], stored))]
    for container, (path, stored) in pending:
        live = container.copy() if type(container) is dict else dict(enumerate(container))
        for key, child in stored.items() if type(stored) is dict else enumerate(stored):
            if type(child) in (dict, list) and type(live.get(key)) is type(child):
                parts[id(live[key])] = part = _Part([*path, key], child)
                pending.append((live[key], part))
    return parts
