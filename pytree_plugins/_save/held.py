"""The arrays of a save, with what is asked of all of them kept as columns."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from .._base.array import Array


class HeldArrays:
    """Gives an `Array` for each index, but keeps only one for many that are alike.

    Attributes:
        addresses: Where each array's first element is, if that is known.
        memories: For a row-major array at the start of a buffer, that buffer; else `None`.
        has_shared: One that has no address was loaded together with others that it overlaps.
    """

    def __init__(self) -> None:
        self.addresses: list[int | None] = []
        self.memories: list[Any] = []
        self.has_shared = False
        self._models: list[Array] = []

    def __len__(self) -> int:
        return len(self._models)

    def __getitem__(self, index: int) -> Array:
        model, memory = self._models[index], self.memories[index]
        if memory is None or memory is model.data:
            return model
        return Array(
            model.dtype, model.shape, memory, itemsize=model.itemsize, address=self.addresses[index]
        )

    def append(self, array: Array) -> None:
        """Add an array."""
        self._models.append(array)
        self.addresses.append(None if array.address is None else array.address + array.offset)
        is_whole = (
            array.strides is None
            and not array.offset
            and not callable(array.data)
            and array.fields is None
        )
        self.memories.append(array.data if is_whole else None)
        self.has_shared |= array.address is None and array.shared is not None

    def extend_alike(self, memories: Sequence[Any], addresses: Sequence[int]) -> None:
        """Add arrays that differ from the last one only in their memory."""
        self._models += repeat(self._models[-1], len(memories))
        self.addresses += addresses
        self.memories += memories
