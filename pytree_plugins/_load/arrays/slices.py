"""`Reader.array`: an array that is read only where it is indexed."""

import operator
from collections.abc import Callable
from typing import Any

from ..._base.array import describe
from ..._base.signals import interruptible
from ..._base.text import brief
from .boxes import Box


class LazyArray:
    """An array in a file. Index it with integers, slices, `...` and `None` to read a part.

    Attributes:
        shape: A tuple of sizes.
        dtype: The name of its dtype, such as `"float32"`.
    """

    def __init__(
        self, dtype: str, shape: tuple[int, ...], read: Callable[[Box, tuple[int, ...]], Any]
    ) -> None:
        self.dtype, self.shape = dtype, shape
        self._read = read  # Given a box, and the shape that the result is to have.

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    @interruptible
    def __getitem__(self, index: Any) -> Any:
        box: list[range] = []
        shape: list[int] = []
        for item in self._expanded(index if type(index) is tuple else (index,)):
            if item is None:
                shape.append(1)
            elif isinstance(item, slice):
                box.append(range(self.shape[len(box)])[item])
                shape.append(len(box[-1]))
            else:
                position = self._position(item, len(box))
                box.append(range(position, position + 1))
        return self._read(box, tuple(shape))

    def _expanded(self, items: tuple[Any, ...]) -> list[Any]:
        """Return an index with an item for every axis."""
        ellipses = [position for position, item in enumerate(items) if item is ...]
        given = sum(item is not None and item is not ... for item in items)
        if len(ellipses) > 1 or given > self.ndim:
            raise IndexError(f"{brief(items)} has too many indices for the shape {self.shape}")
        at = ellipses[0] if ellipses else len(items)
        return [*items[:at], *[slice(None)] * (self.ndim - given), *items[at + 1 :]]

    def _position(self, item: Any, axis: int) -> int:
        is_array = getattr(item, "ndim", 0) > 0
        if isinstance(item, bool) or is_array or not hasattr(item, "__index__"):
            raise TypeError(
                f"an array in a file takes integers, slices, ... and None, not {brief(item)}; "
                "read a slice, and index that"
            )
        position, size = operator.index(item), self.shape[axis]
        if not -size <= position < size:
            raise IndexError(f"the index {position} is outside axis {axis}, whose size is {size}")
        return position % size

    def __repr__(self) -> str:
        return f"<{describe(self.dtype, self.shape)} in a file>"
