"""A save's arrays: their layouts, checked as the walk meets them; and the document's tables."""

from collections.abc import Mapping
from typing import Any

import msgpack

from .._base.array import ITEMSIZES
from .._base.errors import LimitError, PluginError, UnsupportedTypeError
from .._base.limits import Limits
from .._base.placeholder import StoredType
from .._base.sharded import ShardedArray
from .._base.text import brief, cause
from .._document.layouts import ArrayLayout, LiveArray, check_copies, read_layout
from .._document.packing import Packer
from .._document.unpacking import unpack
from .buffers import Placement


class Layouts:
    """Gives arrays that are alike one layout, which is so checked only once."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._known: dict[object, ArrayLayout] = {}

    def live_array(self, array: Any, stored_type: Any, value: Any) -> LiveArray:
        """Return a value's `Array` with its layout. Raise unless a reader would accept that."""
        try:
            info = msgpack.packb(array.info, strict_types=True) if array.info else None
            fields = array.dtype, array.itemsize, array.shape, array.strides, array.device
            key: Any = (stored_type, fields, info)
            layout = self._known.get(key)
        except (TypeError, ValueError, OverflowError, AttributeError) as error:
            raise PluginError(
                "an array must be a pt.Array with tuples for its shape and strides, and plain "
                f"data for its info: {cause(error)}"
            ) from error
        if layout is None:
            layout = self._known[key] = self._checked(stored_type, fields, info, array)
        return LiveArray(layout, array, value)

    def of_sharded(self, array: ShardedArray, stored_type: StoredType | None) -> ArrayLayout:
        """Return the layout of a sharded array, under the same condition."""
        try:
            info = msgpack.packb(array.info, strict_types=True) if array.info else None
        except (TypeError, ValueError, OverflowError) as error:
            problem = f"an array's info must be plain data: {cause(error)}"
            raise UnsupportedTypeError(problem) from error
        fields = array.dtype, ITEMSIZES[array.dtype], array.shape, None, None
        return self._checked(stored_type, fields, info, array)

    def _checked(self, stored_type: Any, fields: Any, info: Any, array: object) -> ArrayLayout:
        """Have the reader's own check pass a layout, while the array's path is known."""
        try:
            row = [0, *msgpack.unpackb(msgpack.packb(fields)), info and unpack(info, self._limits)]
            return read_layout(row, [stored_type])
        except LimitError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise UnsupportedTypeError(f"{brief(array)} cannot be stored: {error}") from error


def place_arrays(
    packer: Packer, declarations: Mapping[StoredType, Any], limits: Limits
) -> tuple[dict[str, Any], Placement]:
    """Return the document's fields for a table's arrays, and where their bytes go."""
    layouts = [live.layout for live in packer.arrays]
    placement = Placement([live.array for live in packer.arrays], layouts)
    copied = {  # A load copies the arrays of a framework that has no views.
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
    for index, layout in enumerate(layouts):
        is_gathered = index in placement.gathered
        key: object = (layout,) if is_gathered else layout
        if key not in number_of:
            number_of[key] = len(rows)
            strides = None if is_gathered else layout.strides
            row = [layout.dtype, layout.itemsize, layout.shape, strides, layout.device, layout.info]
            rows.append([packer.type_number(layout.type), *row])
        numbers.append(number_of[key])
    columns = [numbers, placement.buffers, placement.offsets]
    return {"layouts": rows, "arrays": columns, "buffers": placement.sizes}, placement
