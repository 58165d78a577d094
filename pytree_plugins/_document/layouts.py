"""What describes an array in a table, and the checks that make it safe to build one."""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

from mypy_extensions import mypyc_attr

from .._base.array import ITEMSIZES, Array
from .._base.geometry import c_strides, extent
from .._base.limits import Limits, past_limit
from .._base.placeholder import StoredType
from .._base.sharded import ShardedArray
from . import wire
from .checks import are_counts, is_name, require
from .plain import check_plain

_ADDRESSABLE = 1 << 63


class ArrayLayout:
    """The type, dtype, shape and strides that similar arrays share: one of a document's layouts.

    Attributes:
        low: The first byte that an array touches, counted from its offset.
        high: The end of those bytes.
        nbytes: The size of the elements alone.
    """

    def __init__(
        self,
        stored_type: StoredType | None,
        dtype: str,
        itemsize: int,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        device: str | None = None,
        info: dict[str, Any] | None = None,
    ) -> None:
        self.type = stored_type
        self.dtype = dtype
        self.itemsize = itemsize
        self.shape = tuple(shape)
        self.strides = None if strides is None else tuple(strides)
        self.device = device
        self.info = info
        self.low, self.high = extent(shape, strides or c_strides(shape, itemsize), itemsize)
        self.nbytes: int = prod(shape) * itemsize


# A tree may have millions of these, and `acyclic` spares the garbage collector from visiting them.
@mypyc_attr(acyclic=True)
class StoredArray:
    """An array at `offset` in one of the file's buffers."""

    def __init__(self, layout: ArrayLayout, buffer: int, offset: int) -> None:
        self.layout = layout
        self.buffer = buffer
        self.offset = offset


class StoredShards:
    """An array that is spread over other files."""

    def __init__(self, layout: ArrayLayout, sharded: ShardedArray) -> None:
        self.layout = layout
        self.sharded = sharded


@mypyc_attr(acyclic=True)
class LiveArray:
    """An array in memory: one that is being saved, or that an upgrade has returned.

    Attributes:
        index: Its place in the file's table of arrays, once it has one.
    """

    def __init__(self, layout: ArrayLayout, array: Array, value: Any) -> None:
        self.layout = layout
        self.array = array
        self.value = value
        self.index = 0


AnyArray: TypeAlias = StoredArray | StoredShards | LiveArray


def check_copies(copies: list[tuple[int, int]], sizes: Sequence[int], limits: Limits) -> None:
    """Raise `LimitError` if copying overlapping or broadcast arrays needs too much memory.

    Each item of `copies` is an array's size in bytes and the number of its buffer.
    """
    stored = sum(sizes[buffer] for buffer in {buffer for _, buffer in copies})
    excess = sum(nbytes for nbytes, _ in copies) - stored
    if excess > limits.max_expansion_bytes:
        what = f"copies of overlapping or broadcast arrays need {excess:,} bytes more"
        raise past_limit(limits, "max_expansion_bytes", what)


def read_layout(row: Any, types: Sequence[StoredType]) -> ArrayLayout:
    """Validate an array's dtype, shape and strides from a file, and return an `ArrayLayout`."""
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
        check_plain(info)
    return ArrayLayout(
        None if number is None else types[number], dtype, itemsize, shape, strides, device, info
    )
