"""Plain data: lists and dicts of scalars, which msgpack packs and unpacks whole."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from .tally import Tally

_STR = frozenset({str})


def are_strings(values: Iterable[Any]) -> bool:
    """Tell whether some values are all exactly `str`."""
    try:
        return _STR.issuperset(map(type, values))
    except TypeError:  # A class that has no hash.
        return False


class Level:
    """The lists and dicts at one depth of some plain data. Going by levels leaves the work to C."""

    def __init__(self, lists: list[Any], dicts: list[Any]) -> None:
        self.lists, self.dicts = lists, dicts
        self.values = list(chain.from_iterable(chain(lists, map(dict.values, dicts))))
        self.types = set(map(type, self.values))

    def values_of(self, cls: type) -> list[Any]:
        """Return the values of one type."""
        if cls not in self.types:
            return []
        if len(self.types) == 1:
            return self.values
        return [value for value in self.values if type(value) is cls]


def measure_plain(value: Any, tally: Tally) -> tuple[int, int]:
    """Return how deeply a list or dict is nested, and how many values it holds."""
    level = Level([], [value]) if type(value) is dict else Level([value], [])
    height, count = 1, len(level.values)
    while list in level.types or dict in level.types:
        tally.check_height(height := height + 1)
        level = Level(level.values_of(list), level.values_of(dict))
        count += len(level.values)
    return height, count
