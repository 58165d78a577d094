"""The document's tables of arrays, layouts and buffers, as a save fills them."""

from itertools import chain, groupby
from typing import Any, NamedTuple

import msgpack

from .._base.array import ITEMSIZES, Array
from .._base.errors import LimitError, PluginError, UnsupportedTypeError
from .._base.limits import Limits
from .._base.placeholder import StoredType
from .._base.sharded import ShardedArray
from .._base.text import brief, cause
from .._document.layouts import ArrayLayout, check_copies, read_layout
from .._document.packing import Slot, array_slot
from .._document.tally import Tally
from .._document.unpacking import unpack
from .batches import ArrayBatch
from .buffers import Placement
from .held import HeldArrays


class _Kind(NamedTuple):
    """What arrays that are alike share: the row of a layout, with `info` packed to be hashable."""

    type_number: int | None
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    device: str | None
    info: bytes | None


class ArrayTable:
    """Numbers each array of a tree. `types` is the list of the tree's types, as it grows.

    Attributes:
        allowed: False within the metadata.
        copied_types: The numbers of the types whose arrays a load copies.
    """

    def __init__(self, tally: Tally, types: list[StoredType]) -> None:
        self._tally, self._types = tally, types
        self.allowed = True
        self.copied_types: set[int] = set()
        self._arrays = HeldArrays()
        self._kinds: list[int] = []  # For each array.
        self._kind_numbers: dict[_Kind, int] = {}
        self._layouts: list[ArrayLayout] = []  # For each kind, which is so checked only once.

    def _check_allowed(self) -> None:
        """Raise within the metadata, which `inspect` returns from the document alone."""
        if not self.allowed:
            raise UnsupportedTypeError(
                "metadata cannot hold an array; use its item() or tolist(), or put it in the tree"
            )

    def check_sharded(self, array: ShardedArray, type_number: int | None) -> None:
        """Raise unless a reader would accept the description of a sharded array."""
        self._check_allowed()
        try:
            info = msgpack.packb(array.info, strict_types=True) if array.info else None
        except (TypeError, ValueError, OverflowError) as error:
            raise UnsupportedTypeError(
                f"an array's info must be plain data: {cause(error)}"
            ) from error
        itemsize = ITEMSIZES[array.dtype]
        kind = _Kind(type_number, array.dtype, itemsize, array.shape, None, None, info)
        self._checked(kind, array)

    def add(self, array: Array, type_number: int | None) -> Slot:
        """Add an array, and return the slot that refers to it."""
        self._check_allowed()
        try:
            info = msgpack.packb(array.info, strict_types=True) if array.info else None
            fields: Any = (  # Quicker to make than a `_Kind`, and equal to it.
                type_number,
                array.dtype,
                array.itemsize,
                array.shape,
                array.strides,
                array.device,
                info,
            )
            number = self._kind_numbers.get(fields)
        except (TypeError, ValueError, OverflowError, AttributeError) as error:
            raise PluginError(
                "an array must be a pt.Array with tuples for its shape and strides, and plain "
                f"data for its info: {cause(error)}"
            ) from error
        if number is None:
            kind = _Kind(*fields)
            self._layouts.append(self._checked(kind, array))
            number = self._kind_numbers[kind] = len(self._kind_numbers)
        self._arrays.append(array)
        self._kinds.append(number)
        return array_slot(len(self._arrays) - 1)

    def add_all(self, batch: ArrayBatch) -> range:
        """Add arrays of one type, and return the numbers in their slots."""
        first, start = len(self._arrays), 0
        if not batch.declaration.views:
            self.copied_types.add(batch.type_number)
        if batch.kinds is None:
            for array in batch.arrays:
                self.add(array, batch.type_number)
        for _, alike in groupby(batch.kinds or ()):
            end = start + len(list(alike))
            self.add(batch.declaration.to_array(batch.values[start]), batch.type_number)  # type: ignore[arg-type]
            self._arrays.extend_alike(batch.values[start + 1 : end], batch.arrays[start + 1 : end])
            self._kinds += self._kinds[-1:] * (end - start - 1)
            start = end
        return range(-1 - first, -1 - len(self._arrays), -1)

    def _checked(self, kind: _Kind, array: object) -> ArrayLayout:
        """Have the reader's own check pass a layout, now that the array's path is known."""
        try:
            return read_layout(
                _layout_row(kind, self._tally.limits),
                self._types,
                Tally(self._tally.limits),
            )
        except LimitError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise UnsupportedTypeError(f"{brief(array)} cannot be stored: {error}") from error

    def finish(self) -> tuple[dict[str, Any], Placement]:
        """Return the tables' fields of the document, and where the arrays' bytes go."""
        placement = Placement(self._arrays, list(map(self._layouts.__getitem__, self._kinds)))
        kinds = list(self._kind_numbers)
        if self.copied_types:
            sizes = list(chain.from_iterable(placement.sizes))
            copies = [
                (self._layouts[kind].nbytes, buffer)
                for kind, buffer in zip(self._kinds, placement.buffers, strict=True)
                if kinds[kind].type_number in self.copied_types
            ]
            check_copies(copies, sizes, self._tally.limits)
        for index in placement.gathered:
            row_major = kinds[self._kinds[index]]._replace(strides=None)
            self._kinds[index] = self._kind_numbers.setdefault(row_major, len(self._kind_numbers))
        kinds = list(self._kind_numbers)
        used = {kind: number for number, kind in enumerate(dict.fromkeys(self._kinds))}
        rows = [_layout_row(kinds[kind], self._tally.limits) for kind in used]
        for row in rows:
            read_layout(row, self._types, self._tally)
        fields = {
            "layouts": rows,
            "arrays": [
                list(map(used.__getitem__, self._kinds)),
                placement.buffers,
                placement.offsets,
            ],
            "buffers": placement.sizes,
        }
        return fields, placement


def _layout_row(kind: _Kind, limits: Limits) -> list[Any]:
    """Return a kind of array as a reader will see it."""
    *others, _ = kind
    return [*msgpack.unpackb(msgpack.packb(others)), kind.info and unpack(kind.info, limits)]
