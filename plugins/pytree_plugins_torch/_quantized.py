"""Quantized tensors: plain integers on the same memory, and the parameters of their scheme."""

from math import prod
from typing import Any

import torch

import pytree_plugins as pt

from . import _internals
from ._dtypes import NAMES

# For each dtype, the integers that its memory holds, and how many elements share one of them.
_STORED_AS = {
    "qint8": (torch.int8, 1),
    "quint8": (torch.uint8, 1),
    "qint32": (torch.int32, 1),
    "quint4x2": (torch.uint8, 2),
    "quint2x4": (torch.uint8, 4),
}

# For each per-channel scheme, the dtypes of its scales and zero points, and those that it can
# quantize to. With another, torch has no kernels or crashes.
_PER_CHANNEL = {
    "per_channel_affine": (torch.float64, torch.int64, ("qint8", "quint8", "qint32")),
    "per_channel_affine_float_qparams": (
        torch.float32,
        torch.float32,
        ("qint8", "quint8", "quint4x2", "quint2x4"),
    ),
}


def encode(tensor: torch.Tensor) -> dict[str, Any]:
    """Return what a payload has besides the layout, the shape and `requires_grad`."""
    dtype = NAMES[tensor.dtype]
    try:
        scheme = str(tensor.qscheme()).removeprefix("torch.")
    except RuntimeError:  # Such as what `torch.empty` makes.
        raise pt.UnsupportedTypeError("this quantized tensor has no scale or zero point") from None
    payload: dict[str, Any] = {"dtype": dtype, "scheme": scheme, "values": _values(tensor, dtype)}
    if scheme not in _PER_CHANNEL:
        return payload | {"scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    return payload | {
        "scale": tensor.q_per_channel_scales().contiguous(),
        "zero_point": tensor.q_per_channel_zero_points().contiguous(),
        "axis": tensor.q_per_channel_axis(),
    }


def _values(tensor: torch.Tensor, dtype: str) -> torch.Tensor:
    """View a tensor's memory. `int_repr` would copy it, and lose its strides and what it shares."""
    integers, together = _STORED_AS[dtype]
    shape, steps, offset = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
    if together > 1:
        if offset or not tensor.is_contiguous():
            raise pt.UnsupportedTypeError(
                f"a view into a tensor of {dtype} cannot be kept exactly; save the whole tensor"
            )
        shape, steps = (_packed_size(shape, together),), (1,)
    storage = tensor.untyped_storage()
    last = offset + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    if (
        0 not in shape and (last + 1) * integers.itemsize > storage.nbytes()
    ):  # `set_` would grow it.
        raise pt.UnsupportedTypeError("this tensor's storage was freed, or is too small for it")
    values = torch.empty(0, dtype=integers, device=tensor.device)
    values.set_(storage, offset, shape, steps)  # type: ignore[call-overload, unused-ignore]
    return values if together == 1 else _without_slack(values, tensor.numel(), together)


def _without_slack(packed: torch.Tensor, count: int, together: int) -> torch.Tensor:
    """Return the bytes of `count` small elements, with zeros in the bits that follow them.

    torch allocates whole bytes for each row, but packs the elements end to end, from the low bits
    up. The rest is uninitialized memory, or the next elements of the tensor that was sliced.
    """
    if count == len(packed) * together:
        return packed
    whole, rest = divmod(count, together)
    packed = packed.clone()
    packed[whole] &= (1 << rest * 8 // together) - 1
    packed[whole + 1 :] = 0
    return packed


def _packed_size(shape: tuple[int, ...], together: int) -> int:
    """Return the bytes that torch gives a tensor of small elements: whole ones for each row."""
    *rows, columns = shape or (1,)
    return prod(rows) * -(-columns // together)


def decode(payload: Any, shape: tuple[int, ...], values: torch.Tensor) -> torch.Tensor:
    """Make a tensor on the memory of `values`. torch checks none of this, and reads by it."""
    pt.expect(payload, {"dtype": str, "scheme": str})
    dtype = pt.expect(payload["dtype"], payload["dtype"] in _STORED_AS, "no such quantized dtype")
    integers, together = _STORED_AS[dtype]
    pt.expect(values, values.dtype is integers, f"the values of {dtype} are not {integers}")
    if together == 1:
        fits, steps = values.shape == shape, values.stride()
    else:
        steps = torch.empty(shape, device="meta").stride()
        fits = values.shape == (_packed_size(shape, together),) and values.is_contiguous()
    pt.expect(values, fits, "the values of a quantized tensor do not fit its shape")
    if values.is_meta:
        raise pt.StructureError("a quantized tensor cannot be on the meta device")
    if together > 1 and values.storage_offset():  # torch cannot address half a byte.
        values = values.clone()
    if payload["scheme"] == "per_tensor_affine":
        tensor = _per_tensor(payload, values)
    else:
        tensor = _per_channel(payload, shape, values)
    return tensor.set_(values.untyped_storage(), values.storage_offset(), shape, steps)  # type: ignore[call-overload, no-any-return, unused-ignore]


def _per_tensor(payload: Any, values: torch.Tensor) -> torch.Tensor:
    pt.expect(payload, {"scale": float, "zero_point": int})
    zero_point = payload["zero_point"]
    _check_zero_points(zero_point, zero_point, values.dtype)
    dtype = getattr(torch, payload["dtype"])
    return _internals.empty_per_tensor(payload["scale"], zero_point, dtype, values.device)


def _per_channel(payload: Any, shape: tuple[int, ...], values: torch.Tensor) -> torch.Tensor:
    scheme, dtype = payload["scheme"], payload["dtype"]
    pt.expect(scheme, scheme in _PER_CHANNEL, "there is no such scheme of quantization")
    of_scales, of_zero_points, dtypes = _PER_CHANNEL[scheme]
    pt.expect(dtype, dtype in dtypes, f"torch cannot use {scheme} with {dtype}")
    axis = pt.expect(payload.get("axis"), int)
    pt.expect(axis, 0 <= axis < len(shape), "the axis of the channels is out of range")
    scales, zero_points = payload.get("scale"), payload.get("zero_point")
    for part, wanted in ((scales, of_scales), (zero_points, of_zero_points)):
        fits = (
            type(part) in (torch.Tensor, torch.nn.Parameter)
            and (part.layout, part.dtype, part.shape) == (torch.strided, wanted, (shape[axis],))
            and part.is_contiguous()
            and not part.is_meta
        )
        pt.expect(part, fits, "a quantized tensor lacks a scale and a zero point for each channel")
    if of_zero_points is torch.int64 and len(zero_points):
        _check_zero_points(int(zero_points.min()), int(zero_points.max()), values.dtype)
    return _internals.empty_per_channel(
        scales, zero_points, axis, getattr(torch, dtype), values.device
    )


def _check_zero_points(least: int, most: int, integers: torch.dtype) -> None:
    limits = torch.iinfo(integers)
    pt.expect(least, limits.min <= least and most <= limits.max, "a zero point is out of range")
