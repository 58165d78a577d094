"""A column: many slots, held so that the loops over them run in C."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from operator import sub
from typing import Any

from .._model.scalars import SCALARS

_TEXTS = frozenset({str, bytes, type(None)})  # Unlike 1 and 1.0, equal ones are the same.
_MOST_PICKS_IN_BYTES = 256


class Column:
    """Some slots, with the scalars apart from the references.

    Attributes:
        scalars: The slots that stand for themselves.
        numbers: The number within each of the others.
        mask: If there are both, a byte for each slot: 0 for a scalar, and 1 for a reference.
    """

    __slots__ = ("mask", "numbers", "scalars")

    def __init__(
        self, scalars: list[Any], numbers: Sequence[int] = (), mask: bytes | None = None
    ) -> None:
        self.scalars, self.numbers = scalars, numbers
        self.mask = mask if scalars and numbers else None

    @classmethod
    def of(cls, slots: "list[Any] | Column") -> "Column":
        """Return some slots as a column."""
        if isinstance(slots, Column):
            return slots
        if SCALARS.issuperset(map(type, slots)):
            return cls(slots)
        mask = bytes(type(slot) not in SCALARS for slot in slots)
        numbers = [slot[0] for slot in slots if type(slot) not in SCALARS]
        return cls([slot for slot in slots if type(slot) in SCALARS], numbers, mask)

    def __len__(self) -> int:
        return len(self.scalars) + len(self.numbers)

    def merged(self, referred: Iterable[Any]) -> list[Any]:
        """Return the column's values, given one for each of its references."""
        if self.mask is None:
            return self.scalars or list(referred)
        sources = (iter(self.scalars), iter(referred))
        return list(map(next, map(sources.__getitem__, self.mask)))

    def slots(self) -> list[Any]:
        """Return the slots as a single entry would have them."""
        return self.merged([number] for number in self.numbers)

    def to_wire(self) -> Any:
        """Return what a document holds for this."""
        fields = _with_repeats_picked(self.scalars)
        if self.numbers:
            # Neighbours are mostly next to each other, so their differences take a byte each.
            fields["steps"] = list(map(sub, self.numbers, chain([0], self.numbers)))
        if self.mask is not None:
            fields["mask"] = self.mask
        return self.scalars if fields.keys() <= {"scalars"} else fields

    @classmethod
    def from_wire(cls, fields: Any) -> "Column":
        """Check what a document holds for a column, but for where its references lead."""
        if type(fields) is list:
            return cls(_list_of(SCALARS, fields))
        scalars = _list_of(SCALARS, fields.get("scalars", []))
        if (picks := fields.get("picks")) is not None:
            if type(picks) is not bytes and min(_list_of({int}, picks), default=0) < 0:
                raise ValueError("a column picks a scalar that it does not have")
            scalars = list(map(scalars.__getitem__, picks))
        numbers = list(accumulate(_list_of({int}, fields.get("steps", []))))
        mask = fields.get("mask")
        if scalars and numbers:
            sizes = len(scalars), len(numbers), len(scalars) + len(numbers)
            if type(mask) is not bytes or (mask.count(0), mask.count(1), len(mask)) != sizes:
                raise ValueError("a column's mask does not fit its slots")
        return cls(scalars, numbers, mask)


def _with_repeats_picked(scalars: list[Any]) -> dict[str, Any]:
    """Return the fields for some scalars. Texts that come often are stored once."""
    if not scalars:
        return {}
    if type(scalars[0]) in _TEXTS and _TEXTS.issuperset(map(type, scalars)):
        distinct = list(dict.fromkeys(scalars))
        if len(distinct) < 0.9 * len(scalars):
            picks = map({text: n for n, text in enumerate(distinct)}.__getitem__, scalars)
            is_few = len(distinct) <= _MOST_PICKS_IN_BYTES
            return {"scalars": distinct, "picks": bytes(picks) if is_few else list(picks)}
    return {"scalars": scalars}


def _list_of(classes: frozenset[type] | set[type], values: Any) -> list[Any]:
    if type(values) is not list or not classes.issuperset(map(type, values)):
        raise ValueError("a column is malformed")
    return values
