"""A tensor's bytes, laid out as in ONNX's `raw_data`, as an array of the core."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

import pytree_plugins as pt


def _layout(dtype: ir.DataType, shape: ir.Shape) -> tuple[str, tuple[int, ...], int] | None:
    """Return the array's dtype, shape and item size; `None` if such a tensor has no raw bytes."""
    if dtype in (ir.DataType.STRING, ir.DataType.UNDEFINED) or not shape.is_static():
        return None
    sizes = shape.numpy()
    if any(size < 0 for size in sizes):
        return None
    if dtype.bitwidth < 8:
        return "uint8", (-(-prod(sizes) * dtype.bitwidth // 8),), 1
    return dtype.numpy().name, sizes, dtype.bitwidth // 8


def late_array(tensor: Any, read: Callable[[], Any]) -> pt.Array:
    """Describe a tensor's bytes, which `read` fetches only when they are about to be written."""
    layout = _layout(tensor.dtype, tensor.shape)
    if layout is None:
        raise pt.UnsupportedTypeError(
            f"a {type(tensor).__name__} of {tensor.dtype.name}{tensor.shape} has no raw bytes"
        )
    dtype, shape, itemsize = layout
    return pt.Array(dtype, shape, lambda: whole(tensor, read()), itemsize=itemsize)


def whole(tensor: Any, data: Any) -> Any:
    """Return `data`, if it has just as many bytes as the tensor's shape needs."""
    if len(data) != tensor.nbytes:
        raise pt.UnsupportedTypeError(
            f"the tensor {tensor.name!r} holds {len(data):,} bytes, "
            f"but {tensor.dtype.name}{tensor.shape} needs {tensor.nbytes:,}"
        )
    return data


def loaded_bytes(array: pt.Array, dtype: ir.DataType, shape: ir.Shape) -> memoryview:
    """Return the bytes of a loaded array, if `late_array` could have described it."""
    found = array.dtype, tuple(array.shape), array.itemsize
    fits = array.strides is None and _layout(dtype, shape) == found
    pt.expect(array, fits, "this array does not hold the ONNX tensor's elements")
    return array.span()


def tensor_on(array: pt.Array, dtype: ir.DataType, shape: ir.Shape) -> Any:
    """Make an in-memory tensor on the bytes of a loaded array."""
    data = np.frombuffer(loaded_bytes(array, dtype, shape), np.uint8)
    if dtype.bitwidth < 8:
        return ir.PackedTensor(data, dtype, shape=shape)
    return ir.Tensor(data.view(dtype.numpy()).reshape(shape.numpy()), dtype)
