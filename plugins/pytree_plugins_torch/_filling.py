"""What `cast=` and `load_into` need of tensors."""

from collections.abc import Callable
from functools import partial

import torch

import pytree_plugins as pt

from ._dtypes import from_name
from ._loading import from_array
from ._saving import to_array


def cast(array: pt.Array, dtype: str) -> pt.Array:
    """Return a loaded array's values in another dtype. A channels-last one stays so."""
    source = from_array(array, "cpu").detach()
    converted = source.to(from_name(dtype))
    _check_range(source, converted, dtype)
    result = to_array(converted)
    assert result is not None
    return pt.Array(
        dtype, array.shape, result.span(), result.strides, device=array.device, info=array.info
    )


def _check_range(source: torch.Tensor, converted: torch.Tensor, dtype: str) -> None:
    """Raise if a value is too large. torch makes an infinity of it, a NaN, or the largest float."""
    if not source.numel() or not (source.is_floating_point() or source.is_complex()):
        return
    before, after = (torch.view_as_real(t) if t.is_complex() else t for t in (source, converted))
    if before.dtype is not torch.float64:
        before = before.float()
    info = torch.finfo(after.dtype)
    low, high = map(float, torch.aminmax(before))
    if info.min <= low and high <= info.max:
        return
    after = after.to(before.dtype)
    is_rounded = after.isfinite() & (before.abs() <= info.max * (1 + info.eps / 2))
    lost = ~(is_rounded & before.isfinite() | before.isnan() | (before == after))
    if lost.any():
        value = before[lost][0].item()
        raise pt.StructureError(f"the value {value} does not fit {dtype}; use a wider dtype")


def filler(target: torch.Tensor) -> Callable[[torch.Tensor], None]:
    """Return a function that copies into a tensor, having checked that it can."""
    if target.is_meta:
        raise pt.StructureError("the state's tensor is on the meta device; call to_empty() first")
    if target.dtype in (torch.quint4x2, torch.quint2x4):
        raise pt.StructureError(f"torch cannot copy into a tensor of {target.dtype}; use load")
    steps = target.stride() if target.layout is torch.strided else ()
    if any(step == 0 and size > 1 for step, size in zip(steps, target.shape, strict=False)):
        raise pt.StructureError("the state's tensor is expanded, so its elements share memory")
    return partial(copy_into, target)


def copy_into(target: torch.Tensor, source: torch.Tensor) -> None:
    """Overwrite a tensor's values, unseen by autograd."""
    with torch.inference_mode(target.is_inference()), torch.no_grad():
        if target.layout not in (torch.strided, torch.sparse_coo):
            target.resize_as_sparse_(
                source.to(target.device)
            )  # It may store more values, or fewer.
        target.copy_(source)
