"""The limits, as the writer and the reader both count towards them."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from .._base.limits import Limits, past_limit
from .columns import Column, picked
from .runs import Run

_BYTES_PER_WEIGHT = 1024


class Tally:
    """Counts entries against the limits. The writer and the reader make the same calls."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._sizes: list[tuple[int, int]] = []  # Each entry's height, and its size if unshared.
        self._on_links: set[int] = set()  # The entries that are links, or lead to one.
        self._values = 0
        self._static = 0

    def copy(self) -> "Tally":
        """Return a tally with the same count, given that no entry has been added."""
        twin = Tally(self.limits)
        twin.count(self._values)
        return twin

    def count(self, values: int) -> None:
        """Count values towards `max_nodes`."""
        self.check_room(values)
        self._values += values

    def check_room(self, values: int) -> None:
        """Raise if there is no room for this many more values."""
        if self._values + values > self.limits.max_nodes:
            raise past_limit(self.limits, "max_nodes", "the tree has too many values")

    def check_height(self, height: int) -> None:
        """Raise if values are nested too deeply."""
        if height > self.limits.max_depth:
            raise past_limit(self.limits, "max_depth", "the tree is nested too deeply")

    def add_plain(self, height: int, values: int) -> None:
        """Add an entry that holds no reference."""
        self._add(height, 1 + values, values)

    def add_scalar(self, size: int) -> None:
        """Add an entry for a long scalar, which takes longer to hash or copy than a short one."""
        self._add(0, 1 + size // _BYTES_PER_WEIGHT)

    def add_part(self, whole: int, steps: int) -> None:
        """Add an entry for a container inside the plain entry `whole`."""
        height, weight = self._sizes[whole]
        self._add(height - steps, weight)

    def add_link(self) -> None:
        """Add an entry that closes a cycle. `check_hashing` weighs whatever leads to one."""
        self._on_links.add(len(self._sizes))
        self._add(0, 1)

    def add_holder(
        self, slots: Sequence[Any], static: Sequence[Any] = (), *, is_object: bool = False
    ) -> None:
        """Add an entry that holds `slots`, and `static` ones, which get hashed or compared.

        Only an object's own code would visit its state, so it weighs what a scalar does.
        """
        height, weight = self._measure(slots)
        if static:
            static_height, static_weight = self._measure(static)
            height, weight = max(height, static_height), weight + static_weight
            self._count_static(static_weight)
        leads_to_link = self._on_links and not self._on_links.isdisjoint(
            slot[0] for slot in (*slots, *static) if type(slot) is list
        )
        if leads_to_link:
            self._on_links.add(len(self._sizes))
        weight = 1 if leads_to_link or is_object else weight + 1 + len(slots)
        self._add(height + 1, weight, len(slots))

    def add_run(self, run: Run[Column], *, is_object: bool) -> None:
        """Add a run's rows, each as if it held the highest and heaviest value of each column.

        That is never less than the rows come to one by one, which is what decides.
        """
        has_attributes = run.kind in ("node", "leaf")
        self.count(run.count * (1 + has_attributes) + sum(map(len, run.children)))
        height, per_row, per_child = 0, 1 + has_attributes, 0
        for column in run.columns():
            sizes = self._sizes_in(column)
            is_even = sizes and sizes.count(sizes[0]) == len(sizes)  # Far quicker than hashing.
            distinct = set(sizes[:1] if is_even else sizes) or {(0, 0)}
            height = max(height, max(distinct)[0])
            weight = max(map(itemgetter(1), distinct))
            if column is run.keys or column is run.static:
                self._count_static(sum(map(itemgetter(1), sizes)))
            if column is run.static or column is run.attributes:
                per_row += weight
            else:
                per_child += weight + (column is not run.keys)
        self.check_height(height + 1)

        def size(children: int) -> tuple[int, int]:
            weight = 1 if is_object else per_row + children * per_child
            return height + 1, min(weight, self.limits.max_nodes + 1)

        if run.lengths is None:
            self._sizes += [size(1)] * run.count
        else:
            self._sizes += map({n: size(n) for n in set(run.lengths)}.__getitem__, run.lengths)

    def _sizes_in(self, column: Column) -> list[tuple[int, int]]:
        low, high = column.bounds() if column.numbers else (-1, -1)
        if high < 0:
            return []
        return picked(
            self._sizes, column.numbers if low >= 0 else [n for n in column.numbers if n >= 0]
        )

    def _count_static(self, weight: int) -> None:
        self._static += weight
        if self._static > self.limits.max_nodes:
            what = "keys, contexts and leaves hold too many values, counting each occurrence"
            raise past_limit(self.limits, "max_nodes", what)

    def _measure(self, slots: Sequence[Any]) -> tuple[int, int]:
        height = weight = 0
        for slot in slots:
            if type(slot) is list and slot[0] >= 0:
                inner_height, inner_weight = self._sizes[slot[0]]
                weight += inner_weight
                if inner_height > height:
                    height = inner_height
        return height, weight

    def _add(self, height: int, weight: int, values: int = 0) -> None:
        most = self.limits.max_nodes
        self._values += 1 + values
        if height > self.limits.max_depth or self._values > most:
            self.check_height(height)
            self.check_room(0)
        self._sizes.append((height, weight if weight <= most else most + 1))
