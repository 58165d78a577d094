"""A column: many slots, held so that the loops over them run in C."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, compress
from operator import invert, not_, sub
from typing import Any

from .._base.scalars import SCALARS

_TEXTS = frozenset({str, bytes, type(None)})  # Unlike 1 and 1.0, equal ones are the same.
_MOST_PICKS_IN_BYTES = 256
_SAMPLE = 256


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

    def bounds(self) -> tuple[int, int]:
        """Return the lowest and the highest number, given that there is one."""
        numbers = (
            (self.numbers[0], self.numbers[-1]) if type(self.numbers) is range else self.numbers
        )
        return min(numbers), max(numbers)

    def merged(self, referred: Iterable[Any]) -> list[Any]:
        """Return the column's values, given one for each of its references."""
        if self.mask is None:
            return self.scalars or list(referred)
        sources = (iter(self.scalars), iter(referred))
        return list(map(next, map(sources.__getitem__, self.mask)))

    def only(self, keep: Sequence[bool]) -> "Column":
        """Return some of the slots."""
        if self.mask is None:
            return Column(list(compress(self.scalars, keep)), list(compress(self.numbers, keep)))
        return Column(
            list(compress(self.scalars, compress(keep, map(not_, self.mask)))),
            list(compress(self.numbers, compress(keep, self.mask))),
            bytes(compress(self.mask, keep)),
        )

    def slots(self) -> list[Any]:
        """Return the slots as a single entry would have them."""
        return self.merged(map(list, zip(self.numbers)))

    def to_wire(self) -> Any:
        """Return what a document holds for this."""
        fields = _with_repeats_picked(self.scalars)
        if self.numbers:
            fields["steps"] = _steps(self.numbers)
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
        numbers = _numbers(fields.get("steps", []))
        mask = fields.get("mask")
        if scalars and numbers:
            sizes = len(scalars), len(numbers), len(scalars) + len(numbers)
            if type(mask) is not bytes or (mask.count(0), mask.count(1), len(mask)) != sizes:
                raise ValueError("a column's mask does not fit its slots")
        return cls(scalars, numbers, mask)


def picked(values: list[Any], numbers: Sequence[int]) -> list[Any]:
    """Return the values at some positions, none of which is negative."""
    if type(numbers) is range and numbers.step == 1:
        return values[numbers.start : numbers.stop]
    return list(map(values.__getitem__, numbers))


def array_indices(numbers: Sequence[int]) -> Sequence[int]:
    """Return which arrays some negative numbers refer to."""
    if type(numbers) is range:
        return range(~numbers.start, ~numbers.stop, -numbers.step)
    return list(map(invert, numbers))


def _steps(numbers: Sequence[int]) -> list[int]:
    """Return the differences of neighbours, which mostly take a byte each."""
    if type(numbers) is range:
        return [numbers.start] + [numbers.step] * (len(numbers) - 1)
    return list(map(sub, numbers, chain([0], numbers)))


def _numbers(steps: Any) -> Sequence[int]:
    if len(_list_of({int}, steps)) > 1 and steps[1] and steps[1:].count(steps[1]) == len(steps) - 1:
        return range(steps[0], steps[0] + steps[1] * len(steps), steps[1])
    return list(accumulate(steps))


def _with_repeats_picked(scalars: list[Any]) -> dict[str, Any]:
    """Return the fields for some scalars. Texts that come often are stored once."""
    if not scalars:
        return {}
    sample = scalars[:: len(scalars) // _SAMPLE + 1]
    if not _TEXTS.issuperset(map(type, sample)):
        return {"scalars": scalars}
    has_repeats = sum(map(set(sample).__contains__, scalars)) > len(set(sample))
    if has_repeats and _TEXTS.issuperset(map(type, scalars)):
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
