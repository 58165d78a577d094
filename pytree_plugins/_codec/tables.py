"""The tables of types and arrays, as a save fills them."""

from typing import Any

import msgpack

from .._model.array import Array
from .._model.errors import LimitError, PluginError, UnsupportedTypeError
from .._model.placeholder import StoredType
from .._model.text import brief, cause
from . import wire
from .buffers import Placement, place
from .layouts import read_layout


class Tables:
    """Numbers each type and each array of a tree."""

    def __init__(self, tally: wire.Tally) -> None:
        self._tally = tally
        self.types: dict[StoredType, int] = {}
        self.arrays: list[Array] = []
        self._kinds: list[tuple[Any, ...]] = []
        self._checked: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def type_number(self, stored: StoredType) -> int:
        """Return the number of a type, adding it if it is new."""
        return self.types.setdefault(stored, len(self.types))

    def add_array(self, array: Array, type_number: int | None) -> list[int]:
        """Add an array, and return the slot that refers to it."""
        try:
            info = array.info and msgpack.packb(array.info, strict_types=True)
            kind = (
                type_number,
                array.dtype,
                array.itemsize,
                array.shape,
                array.device,
                info or None,
            )
            known = self._checked.get(signature := (kind, array.strides))
        except (TypeError, ValueError, OverflowError, AttributeError) as error:
            raise PluginError(
                "an array must be a pt.Array with tuples for its shape and strides, and plain "
                f"data for its info: {cause(error)}"
            ) from error
        if known is None:
            self._check(kind, array)
            known = self._checked[signature] = kind
        self.arrays.append(array)
        self._kinds.append(known)
        return [-len(self.arrays)]

    def _check(self, kind: tuple[Any, ...], array: Array) -> None:
        """Have the reader's own check pass a layout, now that the array's path is known."""
        try:
            row = msgpack.unpackb(msgpack.packb(_layout_row(kind, array.strides)))
            read_layout(row, list(self.types), wire.Tally(self._tally.limits))
        except LimitError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise UnsupportedTypeError(f"{brief(array)} cannot be stored: {error}") from error

    def finish(self) -> tuple[dict[str, Any], Placement]:
        """Return the tables' fields of the document, and where the arrays' bytes go."""
        placement = place(self.arrays)
        layouts: dict[tuple[Any, ...], int] = {}
        numbers = [
            layouts.setdefault(layout, len(layouts))
            for layout in zip(self._kinds, placement.strides, strict=True)
        ]
        rows, types = [_layout_row(*layout) for layout in layouts], list(self.types)
        for row in rows:
            read_layout(row, types, self._tally)
        fields = {
            "types": [{k: v for k, v in t._asdict().items() if v is not None} for t in types],
            "layouts": rows,
            "arrays": [numbers, placement.buffers, placement.offsets],
            "buffers": placement.sizes,
        }
        return fields, placement


def _layout_row(kind: tuple[Any, ...], strides: tuple[int, ...] | None) -> list[Any]:
    type_number, dtype, itemsize, shape, device, info = kind
    steps = None if strides is None else list(strides)
    return [
        type_number,
        dtype,
        itemsize,
        list(shape),
        steps,
        device,
        info and msgpack.unpackb(info),
    ]
