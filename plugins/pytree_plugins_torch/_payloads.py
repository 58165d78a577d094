"""Tensors that are not just strided memory: sparse and quantized ones, and those with no data."""

from typing import Any

import torch

import pytree_plugins as pt

from . import _quantized
from ._dtypes import NAMES, from_name
from ._internals import coo_members
from ._loading import with_grad

_COMPRESSED = {
    "sparse_csr": torch.sparse_csr,
    "sparse_csc": torch.sparse_csc,
    "sparse_bsr": torch.sparse_bsr,
    "sparse_bsc": torch.sparse_bsc,
}
_COMMON = {"layout": str, "shape": list[int], "requires_grad": bool}


def encode(tensor: torch.Tensor) -> dict[str, Any]:
    """Describe a sparse or quantized tensor by its members, and a meta tensor by its geometry."""
    layout = str(tensor.layout).removeprefix("torch.")
    payload = {"layout": layout, "shape": list(tensor.shape), "requires_grad": tensor.requires_grad}
    if tensor.is_quantized:
        payload |= {"layout": "quantized", **_quantized.encode(tensor)}
        decode(payload)
        return payload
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
        compressed = tensor.crow_indices() if by_rows else tensor.ccol_indices()
        indices = tensor.col_indices() if by_rows else tensor.row_indices()
        payload |= {"compressed": compressed.contiguous(), "indices": indices.contiguous()}
    payload["values"] = values
    decode(payload)  # torch does not check the tensors that it makes, and the load will.
    return payload


def decode(payload: Any) -> torch.Tensor:
    """Rebuild what `encode` described."""
    pt.expect(payload, _COMMON)
    try:
        if payload["layout"] == "strided":
            tensor = _meta(payload)
        elif payload["layout"] == "quantized":
            shape = tuple(counts(payload["shape"]))
            tensor = _quantized.decode(payload, shape, _member(payload, "values"))
        else:
            tensor = _sparse(payload)
    except RuntimeError as error:
        pt.expect(payload, False, f"the tensor is not valid: {error}")
    return with_grad(tensor, payload["requires_grad"])


def counts(values: list[int]) -> list[int]:
    """Check sizes or strides from a file."""
    return pt.expect(
        values, all(0 <= value < 1 << 63 for value in values), "a size or a stride is out of range"
    )


def _meta(payload: Any) -> torch.Tensor:
    pt.expect(payload, {"dtype": str, "strides": list[int]})
    shape, strides = counts(payload["shape"]), counts(payload["strides"])
    return torch.empty_strided(shape, strides, dtype=from_name(payload["dtype"]), device="meta")


def _sparse(payload: Any) -> torch.Tensor:
    # Unchecked indices would let later operations read and write out of bounds.
    layout, shape = payload["layout"], counts(payload["shape"])
    values = _member(payload, "values")
    indices = _indices(payload, "indices", values.device)
    options: dict[str, Any] = {"device": values.device, "check_invariants": not values.is_meta}
    if layout == "sparse_coo":
        coalesced = pt.expect(payload.get("coalesced"), bool)
        is_matrix = indices.dtype is torch.int64 and indices.dim() == 2
        pt.expect(indices, is_matrix, "the indices of a COO tensor are not a matrix of int64")
        repeats = coalesced and not len(indices) and indices.shape[1] > 1  # torch would allocate.
        pt.expect(indices, not repeats, "a coalesced tensor repeats an index")
        return torch.sparse_coo_tensor(indices, values, shape, is_coalesced=coalesced, **options)
    pt.expect(layout, layout in _COMPRESSED, "there is no such layout")
    compressed = _indices(payload, "compressed", values.device)
    return torch.sparse_compressed_tensor(
        compressed, indices, values, shape, layout=_COMPRESSED[layout], **options
    )


def _member(payload: Any, name: str) -> torch.Tensor:
    tensor: torch.Tensor = pt.expect(payload.get(name), torch.Tensor)
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_quantized
    pt.expect(tensor, is_plain and tensor.layout is torch.strided, f"the {name} are not dense")
    return tensor.detach()


def _indices(payload: Any, name: str, device: torch.device) -> torch.Tensor:
    tensor = _member(payload, name)
    # Checking broadcast indices could take any amount of memory.
    fits = tensor.is_contiguous() and tensor.dtype in (torch.int32, torch.int64)
    pt.expect(tensor, fits, f"the {name} of a sparse tensor are not contiguous integers")
    return pt.expect(tensor, tensor.device == device, f"the {name} are on another device")
