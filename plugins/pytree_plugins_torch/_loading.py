"""Make a tensor on the memory of a loaded `Array`."""

from math import prod
from typing import Any

import torch

import pytree_plugins as pt

from . import _devices, _map_location
from ._dtypes import BIG_ENDIAN, from_name

# Below this a copy costs next to nothing, and does not keep its neighbours' memory alive.
_COPIED_BELOW = 4096
_ALIGNMENT = 16
_MOST_GROWTH, _FREE_BYTES = 16, 1 << 20


def from_array(array: pt.Array, device: Any = None) -> torch.Tensor:
    """Make a tensor on `device`; or else where `map_location` says, or on the array's own."""
    dtype = from_name(array.dtype)
    pt.expect(array, dtype.itemsize == array.itemsize, "the item size of a dtype is wrong")
    if device is None and (map_location := _map_location.CURRENT.get()) is not None:
        tensor = _map_location.moved(_dense(array, dtype, _devices.CPU), array, map_location)
    else:
        tensor = _dense(array, dtype, _devices.choose(device, array.device))
    return with_grad(tensor, array.info.get("requires_grad", False)) if array.info else tensor


def with_grad(tensor: torch.Tensor, requires_grad: object) -> torch.Tensor:
    """Set `requires_grad` to what a file says."""
    if requires_grad is False:
        return tensor
    fits = requires_grad is True and (tensor.is_floating_point() or tensor.is_complex())
    pt.expect(tensor, fits, "requires_grad does not suit a tensor of this dtype")
    return tensor.requires_grad_()


def _dense(array: pt.Array, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    shape, itemsize, steps = array.shape, array.itemsize, None
    if 0 in shape:
        return torch.empty(shape, dtype=dtype, device=device)
    if array.strides is not None:
        if any(stride < 0 or stride % itemsize for stride in array.strides):
            return _rearranged(array, dtype, device)
        steps = [stride // itemsize for stride in array.strides]
    if array.shared is None or array.offset % itemsize or array.dtype in BIG_ENDIAN:
        flat, offset = _bytes(array.span()), 0
        if array.dtype in BIG_ENDIAN:
            flat = flat.view(-1, itemsize // (1 + dtype.is_complex)).flip(1)
        storage = flat.to(device).untyped_storage()
    else:
        key, offset = ("torch", device), array.offset // itemsize
        if key not in array.shared:
            array.shared[key] = _bytes(array.data[:], shared=True).to(device).untyped_storage()
        storage = array.shared[key]
    # `set_`, since a view of the bytes would have a `_base`, and refuse `detach_`.
    tensor = torch.empty(0, dtype=dtype, device=device)
    return tensor.set_(storage, offset, shape, steps or ())  # type: ignore[call-overload, no-any-return, unused-ignore]


def _bytes(memory: memoryview, shared: bool = False) -> torch.Tensor:
    # torch keeps the view alive but does not lock it, so it must be one that nobody releases.
    flat = torch.frombuffer(bytearray(memory) if memory.readonly else memory, dtype=torch.uint8)
    small = len(memory) < _COPIED_BELOW and not shared  # Another framework may be on it too.
    return flat.clone() if small or flat.data_ptr() % _ALIGNMENT else flat


def _rearranged(array: pt.Array, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Copy an array whose strides torch cannot express. Broadcast axes stay broadcast."""
    assert array.strides is not None
    shape = tuple(n if stride else 1 for n, stride in zip(array.shape, array.strides, strict=True))
    start, end = array.bounds()
    if prod(shape) * array.itemsize > max(_MOST_GROWTH * (end - start), _FREE_BYTES):
        raise pt.LimitError(
            "torch cannot express this array's strides, and a copy would be many times the size "
            "of its stored bytes; load it with arrays='numpy'"
        )
    memory = pt.Array(
        array.dtype,
        shape,
        array.data,
        strides=array.strides,
        offset=array.offset,
        itemsize=array.itemsize,
    ).contiguous()
    tensor = _dense(pt.Array(array.dtype, shape, memory, itemsize=array.itemsize), dtype, device)
    return tensor.expand(array.shape).detach()
