"""What arrays of one kind have in common, and the checks that make it safe to build them."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from .._base.array import ITEMSIZES
from .._base.geometry import c_strides, extent
from .._base.limits import Limits, past_limit
from .._base.placeholder import StoredType
from . import wire
from .checks import are_counts, is_name, require
from .plain import measure_plain
from .tally import Tally

_ADDRESSABLE = 1 << 63


class ArrayLayout(NamedTuple):
    """A row of the document's layouts, and the bytes that it touches around an array's offset."""

    type: StoredType | None
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    device: str | None
    info: dict[str, Any] | None
    low: int
    high: int
    nbytes: int

    @classmethod
    def of(
        cls,
        stored_type: StoredType | None,
        dtype: str,
        itemsize: int,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        device: str | None = None,
        info: dict[str, Any] | None = None,
    ) -> "ArrayLayout":
        """Make a layout, working out the bytes that it touches."""
        low, high = extent(shape, strides or c_strides(shape, itemsize), itemsize)
        steps = None if strides is None else tuple(strides)
        nbytes = prod(shape) * itemsize
        return cls(
            stored_type, dtype, itemsize, tuple(shape), steps, device, info, low, high, nbytes
        )


def check_copies(copies: list[tuple[int, int]], sizes: Sequence[int], limits: Limits) -> None:
    """Raise if copies of arrays, each given by its size and buffer, far exceed what is stored."""
    stored = sum(sizes[buffer] for buffer in {buffer for _, buffer in copies})
    excess = sum(nbytes for nbytes, _ in copies) - stored
    if excess > limits.max_expansion_bytes:
        what = f"copies of overlapping or broadcast arrays need {excess:,} bytes more"
        raise past_limit(limits, "max_expansion_bytes", what)


def read_layout(row: list[Any], types: Sequence[StoredType], tally: Tally) -> ArrayLayout:
    """Check a row of the document's layouts."""
    number, dtype, itemsize, shape, strides, device, info = row
    require(number is None or are_counts([number]), "a layout has no valid type")
    require(is_name(dtype) and are_counts([itemsize]), "a layout has no valid dtype")
    require(ITEMSIZES.get(dtype, itemsize) == itemsize, f"the item size of {dtype} is wrong")
    require(are_counts(shape) and len(shape) <= wire.MOST_DIMENSIONS, "a shape is invalid")
    require(prod(filter(None, [*shape, itemsize])) < _ADDRESSABLE, "a shape is too large")
    require(
        strides is None
        or (
            type(strides) is list
            and len(strides) == len(shape)
            and all(type(step) is int and abs(step) < _ADDRESSABLE for step in strides)
        ),
        "an array's strides do not fit its shape",
    )
    require(device is None or is_name(device), "a device is invalid")
    if info is not None:
        require(type(info) is dict, "an array's info is not a map")
        tally.count(measure_plain(info, tally)[1])
    return ArrayLayout.of(
        None if number is None else types[number], dtype, itemsize, shape, strides, device, info
    )
