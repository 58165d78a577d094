"""Which values of a tree are rows of runs, and their numbers."""

from collections.abc import Iterable, Sequence
from typing import Any

_INDEXED_AT_ONCE = 256


class Members:
    """Most rows are held only once, so a row's number is indexed only when one is asked for.

    Attributes:
        met: The ids of the values that surveys have met.
    """

    def __init__(self) -> None:
        self.met: set[int] = set()
        self._numbers: dict[int, int] = {}
        self._unindexed: list[tuple[list[Any], Sequence[int]]] = []
        self._of_lists: dict[int, Sequence[int]] = {}
        self._alive: list[Any] = []

    def meet(self, values: list[Any], identities: Iterable[int]) -> None:
        """Note values that have no number yet."""
        self.met.update(identities)
        self.keep_alive(values)

    def keep_alive(self, values: list[Any]) -> None:
        """Hold on to some values, as a freed object's id could pass to another."""
        self._alive.append(values)

    def add(self, values: list[Any], numbers: Sequence[int]) -> None:
        """Give numbers to some of those."""
        if len(values) <= _INDEXED_AT_ONCE:  # Asking for one of a few must not index all.
            self._index(values, numbers)
        else:
            self._unindexed.append((values, numbers))
        self._of_lists[id(values)] = numbers
        self.keep_alive(values)

    def of_list(self, values: list[Any]) -> Sequence[int] | None:
        """Return the numbers that this very list was added with."""
        return self._of_lists.get(id(values))

    def numbers_of(self, values: list[Any]) -> list[int]:
        """Return the numbers of some values that all have one."""
        identities = list(map(id, values))
        if self._unindexed and identities[-1] not in self._numbers:
            self._index(*self._unindexed.pop())  # They are often just the latest.
        try:
            return list(map(self._numbers.__getitem__, identities))
        except KeyError:
            return list(map(self.numbers().__getitem__, identities))

    def numbers(self) -> dict[int, int]:
        """Return the number of each value that has one, by its id."""
        for values, numbers in self._unindexed:
            self._index(values, numbers)
        self._unindexed.clear()
        return self._numbers

    def _index(self, values: list[Any], numbers: Sequence[int]) -> None:
        self._numbers.update(zip(map(id, values), numbers, strict=True))
