"""Sparse tensors, as the dense tensors that they are made of."""

from typing import Any

import numpy as np
import paddle

import pytree_plugins as pt

from . import _private

_INDEX_DTYPES = (paddle.int32, paddle.int64)


def encode(tensor: Any) -> tuple[Any, ...]:
    """Return a sparse tensor's format, shape, indices and values."""
    tensor, shape = tensor.detach(), list(tensor.shape)
    if tensor.is_sparse_coo():
        kind, indices = "coalesced" if tensor.is_coalesced() else "coo", [tensor.indices()]
    else:
        kind, indices = "csr", [tensor.crows(), tensor.cols()]
    values = tensor.values()
    if kind == "csr" and not values.size:  # `to_sparse_csr` then leaves the rows uninitialized.
        indices[0] = paddle.zeros_like(indices[0])
    return _checked((kind, shape, indices, values))


def _checked(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    whole = tuple[str, list[int], list[paddle.Tensor], paddle.Tensor]
    pt.expect(parts, whole, "a sparse tensor's parts do not fit")
    return pt.expect(parts, _fits(*parts), "a sparse tensor's indices do not fit it")


def decode(parts: Any) -> Any:
    """Rebuild a sparse tensor. Paddle's kernels trust the indices, so they are checked here."""
    kind, shape, indices, values = _checked(parts)
    indices, values = [part.contiguous() for part in indices], values.contiguous()
    if kind == "csr":
        crows, cols = indices
        return paddle.sparse.sparse_csr_tensor(crows, cols, values, shape, place=values.place)
    tensor = _private.sparse_coo(indices[0], values, shape)
    return paddle.sparse.coalesce(tensor) if kind == "coalesced" else tensor


def _fits(kind: Any, shape: Any, indices: Any, values: Any) -> bool:
    if not (
        all(size >= 0 for size in shape)
        and all(type(part) is paddle.Tensor and part.is_dense() for part in [*indices, values])
        and all(part.dtype in _INDEX_DTYPES for part in indices)
        and values.ndim >= 1
        # Zero strides would let a few bytes stand for more indices than memory can hold.
        and all(part.is_contiguous() or 0 not in part.strides for part in [*indices, values])
    ):
        return False
    arrays = [part.numpy() for part in indices]
    if kind == "csr":
        return len(arrays) == 2 and _csr_fits(shape, arrays[0], arrays[1], list(values.shape))
    return (
        kind in ("coo", "coalesced")
        and len(arrays) == 1
        and _coo_fits(shape, arrays[0], list(values.shape))
    )


def _coo_fits(shape: list[int], indices: Any, values_shape: list[int]) -> bool:
    return bool(
        indices.ndim == 2
        and 1 <= len(indices) <= len(shape)
        and values_shape == [indices.shape[1], *shape[len(indices) :]]
        and all(_within(row, size) for row, size in zip(indices, shape, strict=False))
    )


def _csr_fits(shape: list[int], crows: Any, cols: Any, values_shape: list[int]) -> bool:
    if len(shape) not in (2, 3) or crows.dtype != cols.dtype or len(values_shape) != 1:
        return False
    batches = shape[0] if len(shape) == 3 else 1
    if crows.shape != (batches * (shape[-2] + 1),) or list(cols.shape) != values_shape:
        return False
    starts = crows.reshape(batches, shape[-2] + 1)
    return bool(
        _within(starts, len(cols) + 1)
        and not starts[:, 0].any()
        and (np.diff(starts) >= 0).all()
        and starts[:, -1].sum() == len(cols)
        and _within(cols, shape[-1])
    )


def _within(indices: Any, size: int) -> bool:
    return bool(((indices >= 0) & (indices < size)).all())
