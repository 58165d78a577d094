"""NumPy's basic indexing: turn integers, slices, `...` and `None` into one range for each axis."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from .text import brief

Box: TypeAlias = Sequence[range]
"""The indices that are wanted along each axis."""


def box_of(index: Any, whole: tuple[int, ...]) -> tuple[Box, tuple[int, ...]]:
    """Convert a NumPy-style index into one `range` for each axis.

    The shape of the indexed result is returned too.

    `whole` is the shape of the array that is indexed.
    """
    box: list[range] = []
    shape: list[int] = []
    for item in _expanded(index if type(index) is tuple else (index,), whole):
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            box.append(range(whole[len(box)])[item])
            shape.append(len(box[-1]))
        else:
            position = _position(item, len(box), whole[len(box)])
            box.append(range(position, position + 1))
    return box, tuple(shape)


def _expanded(items: tuple[Any, ...], shape: tuple[int, ...]) -> list[Any]:
    """Expand an index so that it has one item for each axis, by adding full slices.

    The slices take the place of a `...`, or else go at the end.
    """
    ellipses = [position for position, item in enumerate(items) if item is ...]
    given = sum(item is not None and item is not ... for item in items)
    if len(ellipses) > 1 or given > len(shape):
        raise IndexError(f"{brief(items)} has too many indices for the shape {shape}")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * (len(shape) - given), *items[at + 1 :]]


def _position(item: Any, axis: int, size: int) -> int:
    is_array = getattr(item, "ndim", 0) > 0
    if isinstance(item, bool) or is_array or not hasattr(item, "__index__"):
        raise TypeError(
            f"an array in a file takes integers, slices, ... and None, not {brief(item)}; "
            "read a slice, and index that"
        )
    position = operator.index(item)
    if not -size <= position < size:
        raise IndexError(f"the index {position} is outside axis {axis}, whose size is {size}")
    return position % size
