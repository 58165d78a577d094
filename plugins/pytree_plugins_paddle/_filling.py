"""What `cast=` and `load_into` need of tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

import pytree_plugins as pt

from . import _dtypes, _memory


def cast(array: pt.Array, dtype: str) -> pt.Array:
    """Return a loaded array's values in another dtype."""
    source = _memory.tensor_on(array, paddle.CPUPlace())
    tensor = _converted(source, _dtypes.from_name(dtype))
    if "int" not in array.dtype and array.dtype != "bool" and array.nbytes:
        _check_range(source, tensor, dtype)
    memory = memoryview(bytearray(_memory.describe(tensor).contiguous()))
    return pt.Array(dtype, array.shape, memory, device=array.device, info=array.info)


def _check_range(source: Any, converted: Any, dtype: str) -> None:
    """Raise if a value is too large. Paddle makes an infinity of it, or the largest float."""
    wide = paddle.complex128 if source.is_complex() or converted.is_complex() else paddle.float64
    before, after = (_converted(tensor, wide).numpy() for tensor in (source, converted))
    info = paddle.finfo(converted.dtype)
    with np.errstate(invalid="ignore"):
        size = np.maximum(abs(before.real), abs(before.imag))
        is_rounded = (
            np.isfinite(after) & np.isfinite(size) & (size <= info.max * (1 + info.eps / 2))
        )
        lost = ~(is_rounded | np.isnan(before) | (before == after))
    if lost.any():
        raise pt.StructureError(
            f"the value {before[lost][0]} does not fit {dtype}; use a wider dtype"
        )


def filler(target: Any) -> Callable[[Any], None]:
    """Return a function that copies into a tensor, having checked that it can."""
    if target.is_sparse():
        raise pt.StructureError("a sparse Paddle tensor cannot be filled in place; use load")
    _memory.describe(target)  # It raises for a tensor without memory.
    return partial(_copy_into, target)


def _converted(tensor: Any, dtype: Any) -> Any:
    with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
        return tensor.detach().contiguous().astype(dtype)


def _copy_into(target: Any, source: Any) -> None:
    if not target.size:
        return
    source = source.detach().contiguous()
    with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
        if target.is_contiguous():
            target.detach().copy_(source, True)
        else:  # `copy_` would ignore the strides.
            target.detach()[...] = source.to(target.place)
