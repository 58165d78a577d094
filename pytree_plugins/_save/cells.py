"""A column of live values, with those that stand for themselves set apart."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

from .._document.packing import LARGEST_INT, LONG, SMALLEST_INT
from .._model.scalars import SCALARS


class Cells:
    """Some siblings.

    Attributes:
        values: All of them.
        scalars: Those that are their own slots.
        others: Those that need an entry or an array.
        classes: The classes of the others; or if there are none, of the scalars.
        mask: If there are both, 0 or 1 for each value, as in a `Column`.
        group: A list that a survey has put all the others into, from `start` on.
    """

    __slots__ = ("classes", "group", "mask", "others", "scalars", "start", "values")

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self.classes = classes = set(map(type, values))
        self.mask: bytes | None = None
        self.group: list[Any] = []
        self.start = 0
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
