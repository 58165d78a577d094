"""Pack plain data whole, and find the containers within it that the tree reaches again."""

from itertools import chain
from typing import Any, NamedTuple

import msgpack

from .._base.errors import LimitError
from .._base.scalars import SCALARS
from . import wire
from .packing import LONG, Entries, Slot
from .plain import Level, are_strings

_PLAIN_TYPES = SCALARS | {list, dict}
# A search for plain data that fails is repeated one level down, so this bounds the repeats.
_MOST_PLAIN_LEVELS = 8


class _Part(NamedTuple):
    """Where a list or a dict is within a plain entry, and what the entry has there."""

    path: list[Any]
    stored: Any


class PlainPacker:
    """Adds the entries for lists and dicts that msgpack's C code can take as they are.

    Args:
        entries: Where to add them.
        in_runs: The ids of the values that go into runs, and so into no plain entry.
    """

    def __init__(self, entries: Entries, in_runs: set[int]) -> None:
        self._entries, self._tally, self._in_runs = entries, entries.tally, in_runs
        self._pack = msgpack.Packer(buf_size=1024, strict_types=True).pack
        self._containers: set[int] = set()  # The ids of all lists and dicts met so far.
        self.wholes: dict[int, tuple[Any, int]] = {}  # For each one inside a plain entry.
        self._parts: dict[int, dict[int, _Part]] = {}

    def add(self, value: Any) -> Slot | None:
        """Add a list or a dict without visiting its values in Python, if that can be done."""
        try:
            if id(value) in self.wholes:
                return self._part(value)
            self._containers.add(id(value))
            return self._plain(value)
        except LimitError:
            raise
        except (OverflowError, ValueError, TypeError, RuntimeError, msgpack.UnpackException):
            # A vast integer, a lone surrogate, a class with no hash, or another thread's change.
            return None

    def _plain(self, value: Any) -> Slot | None:
        if not _PLAIN_TYPES.issuperset(map(type, value.values() if type(value) is dict else value)):
            return None
        self._tally.check_room(len(value))
        snapshot = value.copy()
        survey = self._measure(snapshot)
        if survey is None:
            return None
        height, count, inner = survey
        packed = self._pack([wire.PLAIN, snapshot, count])
        # The inner containers are still the user's, and another thread may just have changed one.
        if inner and _count_values(packed) != count + 3:
            return None
        self._tally.add_plain(height, count)
        slot = self._entries.append(packed)
        self.wholes.update(dict.fromkeys(inner, (snapshot, slot[0])))
        return slot

    def _measure(self, value: Any) -> tuple[int, int, set[int]] | None:
        """Return the height, the count of values and the inner containers' ids of plain data.

        Data is not plain if it holds another type, a long string, or a container seen before.
        """
        count = size = 0
        inner: set[int] = set()
        lists, dicts = ([], [value]) if type(value) is dict else ([value], [])
        for height in range(1, _MOST_PLAIN_LEVELS + 1):
            count += sum(map(len, lists)) + sum(map(len, dicts))
            self._tally.check_room(count)
            level = Level(lists, dicts)
            if not level.types <= _PLAIN_TYPES:
                return None
            keys = list(chain.from_iterable(level.dicts))
            if not are_strings(keys):
                return None
            lengths = list(map(len, chain(keys, level.values_of(str), level.values_of(bytes))))
            if lengths and max(lengths) >= LONG:
                return None
            size += sum(lengths)
            lists, dicts = level.values_of(list), level.values_of(dict)
            if not lists and not dicts:
                self._entries.check_room(size)
                return height, count, inner
            identities = list(map(id, chain(lists, dicts)))
            expected = len(inner) + len(identities)
            inner.update(identities)
            if not (
                len(inner) == expected
                and self._containers.isdisjoint(identities)
                and self._in_runs.isdisjoint(identities)
                and self.wholes.keys().isdisjoint(identities)
            ):
                return None
        return None

    def _part(self, value: Any) -> Slot | None:
        """Refer to a container inside a plain entry, unless it has changed or moved since."""
        whole, number = self.wholes[id(value)]
        if number not in self._parts:
            self._parts[number] = _find_parts(
                whole, msgpack.unpackb(self._entries.packed[number])[1]
            )
        part = self._parts[number].get(id(value))
        if part is None or self._pack(part.stored) != self._pack(value):
            return None
        self._tally.add_part(number, len(part.path))
        return self._entries.append(self._pack([wire.PART, number, part.path]))


def _count_values(packed: bytes) -> int:
    """Count the values in all of some msgpack's arrays and maps, without keeping any."""
    sizes: list[int] = []

    def measure(container: Any) -> None:
        sizes.append(len(container))

    msgpack.unpackb(packed, list_hook=measure, object_hook=measure, raw=True)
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
