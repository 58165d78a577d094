"""torch's own containers, and the classes that it treats as constants."""

from functools import partial
from typing import Any

import torch
from torch.fx.immutable_collections import immutable_dict, immutable_list

import pytree_plugins as pt

from . import _internals


def _size(children: list[Any]) -> Any:
    # A Size holds only integers. Mapped to anything else it becomes a tuple, as in torch.
    whole = all(type(child) in (int, torch.SymInt) for child in children)
    return torch.Size(children) if whole else tuple(children)


def _result(cls: Any, children: list[Any]) -> Any:
    pt.expect(children, len(children) == cls.n_sequence_fields, f"{cls.__name__} has other fields")
    return cls(children)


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
]
