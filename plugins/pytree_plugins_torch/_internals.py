"""Every use of torch's private API, so that a new release has one file to check."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils import _pytree

import pytree_plugins as pt


def is_skipping_data() -> bool:
    """Tell whether this thread is within `torch.serialization.skip_data()`."""
    return bool(torch.serialization._serialization_tls.skip_data)


def coo_members(tensor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a COO tensor's indices and values. The public getters need it coalesced."""
    return tensor._indices(), tensor._values()


def empty_per_tensor(
    scale: float, zero_point: int, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    """Return a quantized tensor with one scale, and no elements yet."""
    return torch._empty_affine_quantized(
        [0], scale=scale, zero_point=zero_point, dtype=dtype, device=device
    )


def empty_per_channel(
    scales: torch.Tensor,
    zero_points: torch.Tensor,
    axis: int,
    dtype: torch.dtype,
    device: torch.device,
) -> torch.Tensor:
    """Return a quantized tensor with a scale for each channel, and no elements yet."""
    return torch._empty_per_channel_affine_quantized(
        [0], scales=scales, zero_points=zero_points, axis=axis, dtype=dtype, device=device
    )


def script_class(value: Any) -> str:
    """Return the name of a `ScriptObject`'s class."""
    return str(value._type().qualified_name()).removeprefix("__torch__.torch.classes.")


def script_state(value: Any) -> Any:
    """Return what a `ScriptObject`'s class gives as its state."""
    return value.__getstate__()[0]


def own_address(tensor: torch.Tensor) -> int:
    """Return where a subclass's own elements lie; 0 if it only wraps other tensors."""
    with torch._C.DisableTorchFunctionSubclass():
        return torch.Tensor.data_ptr(tensor)


def shares_memory(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Tell whether two tensors of any layout are on one storage."""
    return one is other or torch._C._is_alias_of(one, other)  # type: ignore[attr-defined, unused-ignore]


def is_node(cls: type) -> bool:
    """Tell whether a class has a registration of its own with torch's pytree."""
    return cls in _pytree.SUPPORTED_NODES


def is_constant(cls: type) -> bool:
    """Tell whether a class is registered only so that tracing treats it as a constant."""
    return cls in _pytree.CONSTANT_NODES


def is_namedtuple(cls: type) -> bool:
    """Tell whether torch flattens a class as a namedtuple, whatever is registered for it."""
    # Its own `is_namedtuple_class` is newer than torch 2.7.
    return issubclass(cls, tuple) and isinstance(getattr(cls, "_fields", None), tuple)


def flatten_node(value: Any) -> tuple[list[Any], Any]:
    """Return a registered node's children and context."""
    children, context = _pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)
    return list(children), context


def node_keys(value: Any) -> list[Any] | None:
    """Return a registered node's keys as ours; `None` if it has none, or of its own classes."""
    flatten = _pytree.SUPPORTED_NODES[type(value)].flatten_with_keys_fn
    if flatten is None:
        return None
    keys: list[Any] = []
    for key, _ in flatten(value)[0]:
        if isinstance(key, _pytree.SequenceKey):
            keys.append(pt.SequenceKey(key.idx))
        elif isinstance(key, _pytree.MappingKey):
            keys.append(pt.MappingKey(key.key))
        elif isinstance(key, _pytree.GetAttrKey):
            keys.append(pt.GetAttrKey(key.name))
        else:
            return None
    return keys


def is_registered_dataclass(cls: type) -> bool:
    """Tell whether torch itself wrote the functions of a registered dataclass.

    The context of such a node is two lists: the fields that are children, and those that are None.
    """
    module = getattr(_pytree.SUPPORTED_NODES[cls].unflatten_fn, "__module__", None)
    return module in (_pytree.__name__, "torch._export.utils") and dataclasses.is_dataclass(cls)


def unflatten_node(cls: type, children: list[Any], context: Any) -> Any:
    """Rebuild a registered node."""
    if is_registered_dataclass(cls):
        pt.expect(context, list[list[str]])  # What `register_dataclass` iterates over, unchecked.
    return _pytree.SUPPORTED_NODES[cls].unflatten_fn(children, context)


def register_node(
    cls: type,
    name: str,
    *,
    flatten_with_keys: Callable[[Any], tuple[list[tuple[Any, Any]], Any]],
    unflatten: Callable[[Iterable[Any], Any], Any],
    dump_context: Callable[[Any], str],
    load_context: Callable[[str], Any],
) -> None:
    """Register a node type with torch's pytree. `flatten_with_keys` gives our keys."""
    if is_namedtuple(cls):  # torch has its own functions for these, and lacks only the name.
        _pytree._register_namedtuple(cls, serialized_type_name=name)
        return

    def flatten(value: Any) -> tuple[list[Any], Any]:
        pairs, context = flatten_with_keys(value)
        return [child for _, child in pairs], context

    def flatten_with_torch_keys(value: Any) -> tuple[list[tuple[Any, Any]], Any]:
        pairs, context = flatten_with_keys(value)
        return [(_torch_key(key), child) for key, child in pairs], context

    _pytree.register_pytree_node(
        cls,
        flatten,
        unflatten,
        serialized_type_name=name,
        to_dumpable_context=dump_context,
        from_dumpable_context=load_context,
        flatten_with_keys_fn=flatten_with_torch_keys,
    )


def _torch_key(key: Any) -> Any:
    if isinstance(key, pt.SequenceKey):
        return _pytree.SequenceKey(key.idx)
    if isinstance(key, pt.MappingKey):
        return _pytree.MappingKey(key.key)
    return _pytree.GetAttrKey(key.name)


def gloo_beside(group: Any, name: str) -> Any:
    """Connect a process group's ranks once more, by gloo. They meet in its store, under `name`."""
    dist: Any = torch.distributed
    store = dist.PrefixStore(name, dist.distributed_c10d._get_process_group_store(group))
    return dist.ProcessGroupGloo(store, group.rank(), group.size())
