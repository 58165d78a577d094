"""torch's containers, and the node types that others have registered with its pytree."""

import enum
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch.fx.immutable_collections import immutable_dict, immutable_list

import pytree_plugins as pt

from . import _internals
from ._export import is_exported


def _size(children: list[Any]) -> tuple[Any, ...]:
    # A Size holds only integers. Mapped to anything else it becomes a tuple, as in torch.
    whole = all(type(child) in (int, torch.SymInt) for child in children)
    return torch.Size(children) if whole else tuple(children)


def _result(cls: Any, children: list[Any]) -> Any:
    pt.expect(children, len(children) == cls.n_sequence_fields, f"{cls.__name__} has other fields")
    return cls(children)


def _is_registered(cls: type) -> bool:
    return (
        _internals.is_node(cls)
        # What follows has an exact form of its own, which a registration must not replace.
        and cls.__module__ not in ("builtins", "collections")
        and not issubclass(cls, enum.Enum)
        and not _internals.is_namedtuple(cls)
        and not _internals.is_constant(cls)
        and not is_exported(cls)
    )


def _flatten_registered(value: Any) -> tuple[list[tuple[Any, Any]], Any]:
    # The context is not taken with the keys: for a dataclass, torch gives a wrong one there.
    children, context = _internals.flatten_node(value)
    keys = _internals.node_keys(value)
    is_mapping = keys is None and isinstance(value, Mapping)
    if is_mapping and list(map(id, value.values())) == list(map(id, children)):
        keys = list(map(pt.MappingKey, value.keys()))
    if keys is None or not len(children) == len(keys) == len(set(keys)):
        keys = list(map(pt.SequenceKey, range(len(children))))
    return list(zip(keys, children, strict=True)), context


# The flag that is added here, and the parts that tensordict iterates over, unchecked.
_TENSORDICT_CONTEXT = {
    "is_locked": bool | None,
    "keys": list | None,
    "names": list | None,
    "non_tensor_data": tuple[tuple[object, object], ...]
    | list[tuple[object, object]]
    | dict
    | None,
}


def _flatten_tensordict(value: Any) -> tuple[list[tuple[Any, Any]], Any]:
    pairs, context = _flatten_registered(value)
    # Its own flatten function forgets the lock.
    return pairs, {**context, "is_locked": True} if value.is_locked else context


def _unflatten_tensordict(cls: type, children: list[Any], context: Any) -> Any:
    pt.expect(context, _TENSORDICT_CONTEXT)
    own = {name: part for name, part in context.items() if name != "is_locked"}
    value = _internals.unflatten_node(cls, children, own)
    # It gives `None` where a child has been mapped to `None`.
    return value.lock_() if context.get("is_locked") and value is not None else value


def _declare_registered(cls: type, *, serialized_type_name: str) -> pt.NodeType:
    tensordict = sys.modules.get("tensordict")
    is_tensordict = tensordict is not None and tensordict.is_tensor_collection(cls)
    unflatten = _unflatten_tensordict if is_tensordict else _internals.unflatten_node
    return pt.NodeType(
        cls,
        serialized_type_name=serialized_type_name,
        flatten_with_keys=_flatten_tensordict if is_tensordict else _flatten_registered,
        unflatten=partial(unflatten, cls),
        context_holds_code=True,
    )


_FX = "torch.fx.immutable_collections"
_RESULT_NAMES = {
    cls: name
    for name, cls in vars(torch.return_types).items()
    if isinstance(cls, type) and issubclass(cls, tuple)
}

TYPES: list[pt.Declaration] = [
    pt.sequence(torch.Size, serialized_type_name="torch.Size", build=_size),
    pt.sequence(immutable_list, serialized_type_name=f"{_FX}.immutable_list", attributes=vars),
    pt.mapping(immutable_dict, serialized_type_name=f"{_FX}.immutable_dict", attributes=vars),
    *(
        pt.sequence(
            cls, serialized_type_name=f"torch.return_types.{name}", build=partial(_result, cls)
        )
        for cls, name in _RESULT_NAMES.items()
    ),
    pt.Constants(claims=_internals.is_constant),
    pt.Family(
        serialized_type_name="torch.node",
        claims=_is_registered,
        declare=_declare_registered,
        before=["stdlib.dataclass", "stdlib.namedtuple", "stdlib.attrs"],
    ),
]
