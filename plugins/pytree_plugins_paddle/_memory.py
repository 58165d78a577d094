"""A dense tensor's memory as an `Array`, and a tensor on an `Array`'s memory."""

from functools import partial
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle

import pytree_plugins as pt

from . import _dtypes, _places, _private

_MOST_DIMENSIONS = 9
# Paddle can restride only some dtypes, so views are laid out in one of these, then retyped.
_CARRIERS = {1: paddle.uint8, 2: paddle.int16, 4: paddle.int32, 8: paddle.int64}


def describe(tensor: Any) -> pt.Array:
    """Describe a dense tensor's memory. Nothing is copied until the bytes are asked for."""
    if _private.has_hidden_layout(tensor):
        raise pt.UnsupportedTypeError(
            "cannot save a tensor with LoD, or with a oneDNN or autotuned layout; "
            "save paddle.to_tensor(tensor.numpy())"
        )
    array = pt.Array(_dtypes.name_of(tensor.dtype), tuple(tensor.shape), b"")
    if array.nbytes and not tensor.is_contiguous():
        array.strides = tuple(step * array.itemsize for step in tensor.strides)
    start, end = array.bounds()
    if array.nbytes and not _private.holds(tensor, start, end):
        raise pt.UnsupportedTypeError(
            "cannot save a tensor that has no memory for its elements; "
            "a parameter made under LazyGuard needs initialize() first"
        )
    if not (tensor.place.is_cpu_place() or _private.is_unplaced(tensor)):
        array.device, array.copies = _places.name_of(tensor.place), True
    if array.nbytes:
        array.offset, array.address = -start, tensor.data_ptr() + start
        array.data = partial(_span, tensor, start, end)
        array.gather = partial(_gather, tensor, start, end, array.strides)
    return array


def _span(tensor: Any, start: int, end: int) -> Any:
    """Return the bytes around a tensor's first element, on the host."""
    if not tensor.place.is_cpu_place():
        count = (end - start) // tensor.element_size()
        with paddle.amp.auto_cast(enable=False):  # It would round the input of any operator.
            flat = tensor.detach().as_strided([count], [1], tensor.offset + start)
        tensor, start, end = _private.copy_to(flat, paddle.CPUPlace()), 0, end - start
    # `numpy()` would copy. The namespace keeps the tensor alive for as long as the array is.
    interface = {
        "version": 3,
        "typestr": "|u1",
        "shape": (end - start,),
        "data": (tensor.data_ptr() + start, True),
    }
    return np.asarray(SimpleNamespace(owner=tensor, __array_interface__=interface))


def _gather(tensor: Any, start: int, end: int, strides: tuple[int, ...] | None) -> Any:
    item = np.dtype((np.void, tensor.element_size()))
    elements = np.ndarray(tuple(tensor.shape), item, _span(tensor, start, end), -start, strides)
    return np.ascontiguousarray(elements).reshape(-1).view(np.uint8)


def tensor_on(array: pt.Array, place: Any) -> Any:
    """Make a tensor of a loaded array. On the CPU it uses the array's own memory."""
    if not paddle.in_dynamic_mode():  # Paddle would crash the process.
        raise pt.PluginError(
            "Paddle makes no tensors in static graph mode; call paddle.disable_static() first, "
            "or load with arrays='numpy'"
        )
    dtype, shape, size = _dtypes.from_name(array.dtype), list(array.shape), array.itemsize
    if len(shape) > _MOST_DIMENSIONS:
        raise pt.UnknownTypeError(
            f"a Paddle tensor has at most {_MOST_DIMENSIONS} axes, and this array has "
            f"{len(shape)}; load it with arrays='numpy'"
        )
    carrier = _CARRIERS.get(size, dtype)
    if not array.nbytes:
        return paddle.empty(shape, carrier, device=place).view(dtype)
    span, strides = array.span(), array.strides
    offset = array.offset - array.bounds()[0]
    # Paddle counts strides in elements, and its kernels expect them to be aligned.
    address = np.frombuffer(span, np.uint8).ctypes.data
    if address % min(size, 8) or any(step % size for step in strides or ()):
        if array.nbytes > len(span):
            raise pt.UnknownTypeError(
                "Paddle cannot hold an unaligned array that repeats its own bytes; "
                "load it with arrays='numpy'"
            )
        storage, strides, offset = _storage(bytearray(array.contiguous()), place), None, 0
    elif array.shared is not None and not array.offset % size:
        key, offset = ("paddle", str(place)), array.offset
        if key not in array.shared:
            array.shared[key] = _storage(array.data, place)
        storage = array.shared[key]
    else:
        storage = _storage(span, place)
    if strides is None:
        steps = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    else:
        steps = [step // size for step in strides]
    # The offset of `as_strided` counts bytes from the start of the allocation.
    first = storage.as_strided([size], [1], offset).view(carrier)
    return first.as_strided(shape, steps, offset).view(dtype)


def _storage(memory: Any, place: Any) -> Any:
    """Return a tensor of bytes, which keeps `memory` alive rather than copy it on the CPU."""
    # The name spares the counter from which Paddle names the user's own tensors.
    storage = paddle.Tensor(  # type: ignore[call-overload,unused-ignore]
        value=np.frombuffer(memory, np.uint8),
        place=paddle.CPUPlace(),
        zero_copy=True,
        name="storage",
    )
    return storage if place.is_cpu_place() else _private.copy_to(storage, place)
