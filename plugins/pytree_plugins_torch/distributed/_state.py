"""What saving and loading both need to know about a state and its index."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.distributed.tensor import DTensor
from torch.nn.parameter import is_lazy

import pytree_plugins as pt

from .._dtypes import NAMES

ROOT = "pytree_plugins: the whole state"
"""DCP makes a plain dict of a state's top level, and sorts its keys. Under this key it is safe."""


def unwrap(state: Mapping[str, Any]) -> Any:
    """Return the user's state, given what DCP passes to a planner."""
    return state.get(ROOT, state)


def _is_common(name: str) -> bool:
    try:
        pt.ShardedArray(name, (0,), ())
    except pt.StructureError:
        return False
    return True


_COMMON_DTYPES = {dtype for dtype, name in NAMES.items() if _is_common(name)}


def goes_in_shards(value: Any) -> bool:
    """Tell whether a value is a tensor for the shard files. All else goes into the index."""
    return is_shardable(value) and (isinstance(value, DTensor) or not vars(value))


def is_shardable(value: Any) -> bool:
    """Tell whether a value is a tensor whose elements a shard file can hold."""
    return isinstance(value, DTensor) or (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout is torch.strided
        and value.dtype in _COMMON_DTYPES
        and not value.is_nested
    )


def has_shape(value: Any) -> bool:
    """Tell whether a value is a tensor with a shape, which a nested or a lazy one lacks."""
    return isinstance(value, torch.Tensor) and not (is_lazy(value) or value.is_nested)


def is_sharded(value: Any) -> bool:
    """Tell whether a value of an index stands for a tensor. Tree operations must not open it."""
    return type(value) is pt.ShardedArray


def one_level(
    value: Any, registry: pt.Registry | None
) -> tuple[dict[Any, Any], pt.TreeSpec] | None:
    """Return a container's children by key, and how to rebuild it; `None` for a leaf."""
    pairs, spec = pt.tree_flatten_with_path(
        value, is_leaf=lambda inner: inner is not value or is_sharded(inner), registry=registry
    )
    if pairs and not pairs[0][0]:
        return None
    return {path[0]: child for path, child in pairs}, spec


def is_open_dict(value: Any) -> bool:
    """Tell whether a value is a dict that takes assignments, unlike the immutable subclasses."""
    return isinstance(value, dict) and type(value).__module__ in ("builtins", "collections")
