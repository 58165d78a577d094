"""The declarations of tensors and parameters."""

from typing import Any

import torch

import pytree_plugins as pt

from ._dtypes import NAMES
from ._filling import cast, filler
from ._loading import from_array
from ._payloads import decode, encode
from ._saving import to_array


def array_spec(tensor: torch.Tensor) -> pt.ArraySpec | None:
    """Return what a tensor asks for as a template."""
    if tensor.is_nested:
        return None
    # A meta tensor gives a shape without taking memory, and is no place to put data.
    device = "cpu" if tensor.is_meta else str(tensor.device)
    return pt.ArraySpec(tensor.shape, NAMES[tensor.dtype], "torch", device)


def _parameter(tensor: torch.Tensor) -> torch.nn.Parameter:
    return torch.nn.Parameter(tensor, requires_grad=tensor.requires_grad)


def _tensor(array: pt.Array, device: Any) -> torch.Tensor:
    # A sharded checkpoint's index has one type for all tensors, and flags the parameters.
    tensor = from_array(array, device)
    return _parameter(tensor) if array.info and array.info.get("parameter") else tensor


_COMMON: dict[str, Any] = {
    "framework": "torch",
    "to_array": to_array,
    "encode": encode,
    "attributes": vars,
    "array_spec": array_spec,
    "cast": cast,
    "filler": filler,
}

TYPES: list[pt.Declaration] = [
    pt.ArrayType(
        torch.Tensor,
        serialized_type_name="torch.Tensor",
        from_array=_tensor,
        decode=decode,
        **_COMMON,
    ),
    pt.ArrayType(
        torch.nn.Parameter,
        serialized_type_name="torch.nn.Parameter",
        from_array=lambda array, device: _parameter(from_array(array, device)),
        decode=lambda payload: _parameter(decode(payload)),
        default=False,
        **_COMMON,
    ),
]
