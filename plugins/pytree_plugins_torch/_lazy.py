"""The parameters and buffers of a lazy module that has not run yet."""

from functools import partial
from typing import Any

import torch

import pytree_plugins as pt


def _encode(tensor: torch.Tensor) -> dict[str, Any]:
    pt.expect(tensor, tensor.size() == (0,), "an uninitialized tensor holds data")
    # A tensor carries the dtype and the device, so that `device=` and `map_location` apply.
    empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return {"empty": empty, "requires_grad": tensor.requires_grad}


def _decode(cls: Any, payload: Any) -> torch.Tensor:
    pt.expect(payload, {"empty": torch.Tensor, "requires_grad": bool})
    empty, requires_grad = payload["empty"], payload["requires_grad"]
    pt.expect(empty, type(empty) is torch.Tensor, "an uninitialized tensor holds a subclass")
    fits = not requires_grad or empty.is_floating_point() or empty.is_complex()
    pt.expect(empty, fits, "requires_grad does not suit a tensor of this dtype")
    tensor: torch.Tensor = cls(requires_grad, empty.device, empty.dtype)
    vars(tensor).clear()  # A buffer's constructor sets attributes, and the file has the real ones.
    return tensor


TYPES: list[pt.Declaration] = [
    pt.LeafType(
        cls,
        serialized_type_name=f"torch.nn.{cls.__name__}",
        encode=_encode,
        decode=partial(_decode, cls),
        attributes=vars,
    )
    for cls in (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer)
]
