"""What `cast=` and `load_into` need of tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import paddle

import pytree_plugins as pt

from . import _dtypes, _memory


def cast(array: pt.Array, dtype: str) -> pt.Array:
    """Return a loaded array's values in another dtype."""
    tensor = _converted(_memory.tensor_on(array, paddle.CPUPlace()), _dtypes.from_name(dtype))
    memory = memoryview(bytearray(_memory.describe(tensor).contiguous()))
    return pt.Array(dtype, array.shape, memory, device=array.device, info=array.info)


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
    source = _converted(source, target.dtype)
    with paddle.no_grad(), paddle.amp.auto_cast(enable=False):
        if target.is_contiguous():
            target.detach().copy_(source, True)
        else:  # `copy_` would ignore the strides.
            target.detach()[...] = source.to(target.place)
