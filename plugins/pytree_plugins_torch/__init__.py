"""PyTorch's tensors, small value types and containers."""

import torch

import pytree_plugins as pt

pt.require_version(torch, "2.7")  # Before the modules that rely on it.

from . import _lazy, _nodes, _packed, _registered, _subclasses, _tensors, _values
from ._allowlist import ALLOWLIST
from ._export import export_nodes
from ._patching import patched

__all__ = ["TYPES", "export_nodes", "patched"]

TYPES: list[pt.Declaration] = [
    *_tensors.TYPES,
    *_lazy.TYPES,
    *_subclasses.TYPES,
    *_packed.TYPES,
    *_values.TYPES,
    *_nodes.TYPES,
    *_registered.TYPES,
    ALLOWLIST,
    pt.Refusal(
        torch.nn.Module,
        advice="a module holds code, so save its state_dict() instead",
        unless_trusted=True,
    ),
    pt.Refusal(torch.optim.Optimizer, advice="save its state_dict() instead", unless_trusted=True),
    *(  # By the copy protocol, a storage is a pickle that its loader would run.
        pt.Refusal(
            storage, advice="save a tensor on it instead, which keeps its bytes and its ties"
        )
        for storage in (torch.UntypedStorage, torch.TypedStorage)
    ),
]
"""The plugin's declarations."""
