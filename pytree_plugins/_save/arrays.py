"""Check the layout of each array that a save meets, and build the document's array tables."""

from collections.abc import Mapping
from typing import Any

import msgpack

from .._base.array import ITEMSIZES
from .._base.errors import LimitError, PluginError, UnsupportedTypeError
from .._base.limits import Limits
from .._base.placeholder import StoredType
from .._base.sharded import ShardedArray
from .._base.text import brief, cause
from .._document import wire
from .._document.layouts import ArrayLayout, LiveArray, check_copies, read_layout
from .._document.packing import Packer
from .._document.table import Shape
from .._document.unpacking import unpack
from .buffers import Placement
from .groups import Group, Row
from .walk import IN_KEY, IN_STATIC_DATA, Walk


class ArrayRows:
    """Makes the table rows for arrays.

    Arrays of the same type, dtype and shape share one layout, which is checked only once.

    Attributes:
        group: The group that collects the rows of arrays without instance attributes.
    """

    def __init__(self, walk: Walk, limits: Limits) -> None:
        self._walk = walk
        self._limits = limits
        self._known: dict[object, ArrayLayout] = {}
        # Caches the last layout, because neighbouring arrays mostly share one, and hashing a key is
        # slow.
        self._last_key: Any = None
        self._last: ArrayLayout | None = None
        self.group = Group(Shape(wire.ARRAY))
        self._with_attributes = Group(Shape(wire.ATTRIBUTED))

    def row(self, stored_type: Any, value: Any, array: Any, attributes: Any) -> Row:
        """Prepare an array for saving, by checking its dtype, shape and strides.

        In metadata, a 0-d array is stored as a Python number.
        """
        if self._walk.in_metadata:
            is_number = array.shape == () and array.dtype in ITEMSIZES and hasattr(value, "item")
            if not is_number or self._walk.flags() & (IN_KEY | IN_STATIC_DATA):
                raise array_in_metadata()
            return self._walk.inline, [value.item()]
        live = self.live_array(array, stored_type, value)
        return (self._with_attributes, [live, attributes]) if attributes else (self.group, [live])

    def live_array(self, array: Any, stored_type: Any, value: Any) -> LiveArray:
        """Validate a user's array, and return a record of its dtype, shape, strides and memory."""
        try:
            info = array.info
            info = msgpack.packb(info, strict_types=True) if info else None
            fields: Any = array.dtype, array.itemsize, array.shape, array.strides, array.device
            key: Any = (stored_type, fields, info)
            layout = self._last if key == self._last_key else self._known.get(key)
        except (TypeError, ValueError, OverflowError, AttributeError) as error:
            raise PluginError(
                "an array must be a pt.Array with tuples for its shape and strides, and plain "
                f"data for its info: {cause(error)}"
            ) from error
        if layout is None:
            layout = self._known[key] = self._checked(stored_type, fields, info, array)
        self._last_key, self._last = key, layout
        return LiveArray(layout, array, value)

    def of_sharded(self, array: ShardedArray, stored_type: StoredType | None) -> ArrayLayout:
        """Return the dtype, shape and other metadata that a file stores for a sharded array.

        Raise if a load would refuse that layout.
        """
        try:
            info = msgpack.packb(array.info, strict_types=True) if array.info else None
        except (TypeError, ValueError, OverflowError) as error:
            problem = f"an array's info must be plain data: {cause(error)}"
            raise UnsupportedTypeError(problem) from error
        fields = array.dtype, ITEMSIZES[array.dtype], array.shape, None, None
        return self._checked(stored_type, fields, info, array)

    def _checked(self, stored_type: Any, fields: Any, info: Any, array: object) -> ArrayLayout:
        """Validate an array's dtype, shape and strides now, so that an error can give its path."""
        try:
            row = [0, *msgpack.unpackb(msgpack.packb(fields)), info and unpack(info, self._limits)]
            return read_layout(row, [stored_type])
        except LimitError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise UnsupportedTypeError(f"{brief(array)} cannot be stored: {error}") from error


def array_in_metadata() -> UnsupportedTypeError:
    """Return the error that says "metadata cannot hold an array"."""
    return UnsupportedTypeError(
        "metadata cannot hold an array; use its item() or tolist(), or put it in the tree"
    )


def place_arrays(
    packer: Packer, declarations: Mapping[StoredType, Any], limits: Limits
) -> tuple[dict[str, Any], Placement]:
    """Choose a position in the file for each array, and return the positions for the document."""
    layouts = [live.layout for live in packer.arrays]
    placement = Placement([live.array for live in packer.arrays], layouts)
    # Find the arrays that a load must copy, because their framework cannot share memory between
    # arrays.
    copied = {
        layout
        for layout in set(layouts)
        if layout.type is not None and not getattr(declarations.get(layout.type), "views", True)
    }
    if copied:
        pairs = zip(layouts, placement.buffers, strict=True)
        copies = [(layout.nbytes, buffer) for layout, buffer in pairs if layout in copied]
        check_copies(copies, [size for sizes in placement.sizes for size in sizes], limits)
    rows: list[list[Any]] = []
    numbers: list[int] = []
    number_of: dict[object, int] = {}
    gathered: set[int] = placement.gathered
    for index, layout in enumerate(layouts):
        is_gathered = bool(gathered) and index in gathered
        key: object = (layout,) if is_gathered else layout
        number = number_of.get(key)
        if number is None:
            number = number_of[key] = len(rows)
            strides = None if is_gathered else layout.strides
            row = [layout.dtype, layout.itemsize, layout.shape, strides, layout.device, layout.info]
            rows.append([packer.type_number(layout.type), *row])
        numbers.append(number)
    columns = [numbers, placement.buffers, placement.offsets]
    return {"layouts": rows, "arrays": columns, "buffers": placement.sizes}, placement
