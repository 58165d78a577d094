"""Describe a tensor's memory as an `Array`, without copying it and without NumPy."""

import ctypes
import sys
from functools import lru_cache, partial

import torch

import pytree_plugins as pt

from ._dtypes import INTEGER_OF_SIZE, NAMES


class _Window(ctypes.Array[ctypes.c_char]):
    """Memory from some address on. One class serves every size, as making a class is slow."""

    _type_ = ctypes.c_char
    _length_ = sys.maxsize // 2
    owner: torch.UntypedStorage


def to_array(tensor: torch.Tensor) -> pt.Array | None:
    """Describe a dense tensor; return `None` for a sparse, a quantized or a meta one."""
    _refuse_special_kinds(tensor)
    if tensor.layout is not torch.strided or tensor.is_meta or tensor.is_quantized:
        return None
    dtype, shape = tensor.dtype, tuple(tensor.shape)
    array = pt.Array(
        NAMES[dtype],
        shape,
        b"",
        itemsize=dtype.itemsize,
        device=None if tensor.is_cpu else str(tensor.device),
        info={"requires_grad": True} if tensor.requires_grad else None,
        copies=not tensor.is_cpu,
    )
    if 0 in shape:
        return array
    strides, size = _geometry(shape, tensor.stride(), dtype.itemsize)
    address = _address(tensor, size)
    if tensor.is_conj() or tensor.is_neg():  # Its memory does not hold its values.
        array.data = partial(elements, tensor)
        return array
    array.data, array.strides, array.address = partial(_span, tensor, size), strides, address
    if strides is not None:
        array.gather = partial(elements, tensor)
    return array


def _refuse_special_kinds(tensor: torch.Tensor) -> None:
    if tensor.is_nested:
        kind, advice = "a nested", "save list(tensor.unbind())"
    elif tensor.is_mkldnn:
        kind, advice = "an MKL-DNN", "save tensor.to_dense()"
    elif _MAY_HAVE_NAMES and any(tensor.names):  # type: ignore[attr-defined, unused-ignore]
        kind, advice = "a named", "save tensor.rename(None), and its names beside it"
    else:
        return
    raise pt.UnsupportedTypeError(f"{kind} tensor cannot be kept exactly; {advice}")


_MAY_HAVE_NAMES = hasattr(torch.Tensor, "names")  # Recent releases have no named tensors.


@lru_cache(maxsize=1024)
def _geometry(
    shape: tuple[int, ...], steps: tuple[int, ...], itemsize: int
) -> tuple[tuple[int, ...] | None, int]:
    """Return the strides in bytes, or `None` if row-major, and the bytes from first to last."""
    # `is_contiguous` ignores axes of size 1, whose strides mark a 1x1 kernel as channels-last.
    row_major, expected, last = True, 1, 0
    for size, step in zip(reversed(shape), reversed(steps), strict=True):
        row_major &= step == expected
        expected *= size
        last += (size - 1) * step
    return None if row_major else tuple(step * itemsize for step in steps), (last + 1) * itemsize


def _address(tensor: torch.Tensor, size: int) -> int:
    """Return where a tensor starts, having checked that it has `size` bytes from there on."""
    start = int(tensor.storage_offset()) * tensor.itemsize
    try:
        storage = tensor.untyped_storage()
        base = storage.data_ptr() if start + size <= storage.nbytes() else 0
    except RuntimeError:
        base = 0
    if not base:
        raise pt.UnsupportedTypeError(
            "this tensor has no memory of its own to read: its storage was freed, or it is inside "
            "a transform such as vmap, or on a lazy device; save an ordinary tensor with its values"
        )
    # Some devices give handles rather than addresses, so keep their storages far apart.
    return (base if tensor.is_cpu else base << 64) + start


def _span(tensor: torch.Tensor, size: int) -> memoryview:
    """Return the bytes from a tensor's first element to its last, fetching a device's."""
    if not tensor.is_cpu:
        tensor = _as_integers(tensor).as_strided((size // tensor.itemsize,), (1,)).cpu()
    # `numpy()` would forbid resizing the user's storage for good.
    window = _Window.from_address(_address(tensor, size))
    window.owner = tensor.untyped_storage()
    return memoryview(window).cast("B")[:size]


def elements(tensor: torch.Tensor) -> memoryview:
    """Return the bytes of a tensor's values, in row-major order."""
    dense = _as_integers(tensor.detach().resolve_conj().resolve_neg()).contiguous().cpu()
    return _span(dense, dense.nbytes)


def _as_integers(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().view(INTEGER_OF_SIZE.get(tensor.itemsize, tensor.dtype))
