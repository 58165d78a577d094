"""Tensors that are not one piece of strided memory: sparse ones, and those with no data."""

from typing import Any

import torch

import pytree_plugins as pt

from ._checks import counts, field, invalid
from ._dtypes import NAMES, from_name
from ._internals import coo_members
from ._loading import with_grad

_COMPRESSED = {
    "sparse_csr": torch.sparse_csr,
    "sparse_csc": torch.sparse_csc,
    "sparse_bsr": torch.sparse_bsr,
    "sparse_bsc": torch.sparse_bsc,
}


def encode(tensor: torch.Tensor) -> dict[str, Any]:
    """Describe a sparse tensor by its dense members, and a meta tensor by its geometry."""
    layout = str(tensor.layout).removeprefix("torch.")
    payload = {"layout": layout, "shape": list(tensor.shape), "requires_grad": tensor.requires_grad}
    tensor = tensor.detach()
    if tensor.is_meta and layout == "strided":
        return {**payload, "dtype": NAMES[tensor.dtype], "strides": list(tensor.stride())}
    if tensor.is_meta or layout not in ("sparse_coo", *_COMPRESSED):
        raise pt.UnsupportedTypeError(
            f"a tensor of layout {layout} on {tensor.device} cannot be kept; save a dense one"
        )
    if layout == "sparse_coo":
        indices, values = coo_members(tensor)
        payload |= {"indices": indices.contiguous(), "coalesced": tensor.is_coalesced()}
    else:
        by_rows, values = layout.endswith("r"), tensor.values()
        payload |= {
            "compressed": (tensor.crow_indices() if by_rows else tensor.ccol_indices()),
            "indices": (tensor.col_indices() if by_rows else tensor.row_indices()),
        }
    payload["values"] = values
    try:  # torch does not check the tensors that it makes, and the load will.
        _sparse(payload)
    except (RuntimeError, pt.CorruptFileError) as error:
        raise pt.UnsupportedTypeError(f"this sparse tensor is not valid: {error}") from error
    return payload


def decode(payload: Any) -> torch.Tensor:
    """Rebuild what `encode` described."""
    try:
        tensor = _meta(payload) if field(payload, "layout", str) == "strided" else _sparse(payload)
    except RuntimeError as error:
        raise invalid(f"torch rejects a tensor: {error}") from error
    return with_grad(tensor, field(payload, "requires_grad", bool))


def _meta(payload: Any) -> torch.Tensor:
    dtype = from_name(field(payload, "dtype", str))
    shape, strides = counts(payload, "shape"), counts(payload, "strides")
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


def _sparse(payload: Any) -> torch.Tensor:
    # Unchecked indices would let later operations read and write out of bounds.
    layout, shape = payload["layout"], counts(payload, "shape")
    values = _member(payload, "values")
    indices = _indices(payload, "indices", values.device)
    options: dict[str, Any] = {"device": values.device, "check_invariants": not values.is_meta}
    if layout == "sparse_coo":
        coalesced = field(payload, "coalesced", bool)
        if indices.dtype is not torch.int64 or indices.dim() != 2:
            raise invalid("the indices of a COO tensor are not a matrix of int64")
        if coalesced and not len(indices) and indices.shape[1] > 1:  # Checking would allocate.
            raise invalid("a coalesced tensor repeats an index")
        return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=coalesced, **options)
    if layout not in _COMPRESSED:
        raise invalid(f"there is no layout {layout!r:.40}")
    compressed = _indices(payload, "compressed", values.device)
    return torch.sparse_compressed_tensor(
        compressed, indices, values, shape, layout=_COMPRESSED[layout], **options
    )


def _member(payload: Any, name: str) -> torch.Tensor:
    tensor = field(payload, name, torch.Tensor)
    if tensor.layout is not torch.strided:
        raise invalid(f"the {name} of a sparse tensor are not dense")
    return tensor.detach()


def _indices(payload: Any, name: str, device: torch.device) -> torch.Tensor:
    tensor = _member(payload, name)
    # Checking broadcast indices could take any amount of memory.
    if not tensor.is_contiguous() or tensor.dtype not in (torch.int32, torch.int64):
        raise invalid(f"the {name} of a sparse tensor are not contiguous integers")
    if tensor.device != device:
        raise invalid(f"the {name} and the values of a sparse tensor are on different devices")
    return tensor
