"""The limits, as the writer and the reader both count towards them."""

from collections.abc import Sequence
from typing import Any

from .._model.limits import Limits, past_limit

_BYTES_PER_WEIGHT = 1024


class Tally:
    """Counts entries against the limits. The writer and the reader make the same calls."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._sizes: list[tuple[int, int]] = []  # Each entry's height, and its size if unshared.
        self._on_links: set[int] = set()  # The entries that are links, or lead to one.
        self._values = 0
        self._static = 0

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
            self._static += static_weight
            if self._static > self.limits.max_nodes:
                what = "keys, contexts and leaves hold too many values, counting each occurrence"
                raise past_limit(self.limits, "max_nodes", what)
        leads_to_link = self._on_links and not self._on_links.isdisjoint(
            slot[0] for slot in (*slots, *static) if type(slot) is list
        )
        if leads_to_link:
            self._on_links.add(len(self._sizes))
        weight = 1 if leads_to_link or is_object else weight + 1 + len(slots)
        self._add(height + 1, weight, len(slots))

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
