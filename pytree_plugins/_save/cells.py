"""A column of live values, with those that stand for themselves set apart."""

from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

from .._base.scalars import SCALARS
from .._document.packing import LARGEST_INT, LONG, SMALLEST_INT


class Stretch(NamedTuple):
    """A part of a list of values of one class."""

    group: list[Any]
    start: int
    end: int


class Cells:
    """Some siblings.

    Attributes:
        values: All of them.
        scalars: Those that are their own slots.
        others: Those that need an entry or an array.
        classes: The classes of the others; or if there are none, of the scalars.
        mask: If there are both, 0 or 1 for each value, as in a `Column`.
        stretches: For each class of the others, where a survey has put them.
    """

    __slots__ = ("classes", "mask", "others", "scalars", "stretches", "values")

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self.classes = classes = set(map(type, values))
        self.mask: bytes | None = None
        self.stretches: dict[type, Stretch] = {}
        if classes.isdisjoint(SCALARS):
            self.scalars, self.others = [], values
            return
        if classes <= SCALARS and _are_slots(values, classes):
            self.scalars, self.others = values, []
            return
        # Each pass over scattered values is slow, so one loop does it all.
        self.scalars, self.others, mask = [], [], bytearray(len(values))
        for position, value in enumerate(values):
            cls = type(value)
            if (  # The common cases come first, as they need no call.
                cls is float
                or value is None
                or (cls is int and SMALLEST_INT <= value <= LARGEST_INT)
                or (cls is str and len(value) < LONG and value.isascii())
                or (cls in SCALARS and _are_slots([value], {cls}))
            ):
                self.scalars.append(value)
            else:
                self.others.append(value)
                mask[position] = 1
        self.mask, self.classes = bytes(mask), set(map(type, self.others))

    def only(self, keep: Iterable[Any]) -> "Cells":
        """Return some of the values."""
        return Cells(list(compress(self.values, keep)))


def _are_slots(scalars: list[Any], classes: set[type]) -> bool:
    """Tell whether msgpack takes each of some scalars, and none is long enough to be an entry."""
    for cls in classes & {int, str, bytes}:
        values: list[Any] = scalars if len(classes) == 1 else [v for v in scalars if type(v) is cls]
        if cls is int:
            if min(values) < SMALLEST_INT or max(values) > LARGEST_INT:
                return False
        elif max(map(len, values)) >= LONG or (cls is str and not _are_utf8(values)):
            return False
    return True


def _are_utf8(texts: list[str]) -> bool:
    if all(map(str.isascii, texts)):
        return True
    try:
        for text in set(texts):
            text.encode()
    except UnicodeEncodeError:
        return False
    return True
