"""The node types that others have registered with torch's pytree.

Their functions are written for tracing, which needs only the tensors. A save needs all of a node,
so each kind here also keeps what its functions would lose.
"""

import dataclasses
import enum
import sys
from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Any

import pytree_plugins as pt

from . import _internals, _tensordicts
from ._export import is_exported
from ._node_state import attributes_of, has_own_pickling, lost_attributes

_Pairs = list[tuple[Any, Any]]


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


def _flatten(value: Any) -> tuple[_Pairs, Any]:
    # The context is not taken with the keys: for a dataclass, torch gives a wrong one there.
    children, context = _internals.flatten_node(value)
    keys = _internals.node_keys(value)
    is_mapping = keys is None and isinstance(value, Mapping)
    if is_mapping and list(map(id, value.values())) == list(map(id, children)):
        keys = list(map(pt.MappingKey, value.keys()))
    if keys is None or not len(children) == len(keys) == len(set(keys)):
        keys = list(map(pt.SequenceKey, range(len(children))))
    return list(zip(keys, children, strict=True)), context


# Dataclasses. torch rebuilds one by calling the class, so a `__post_init__` would convert its
# fields a second time. Here they are rebuilt as records are. The context gains a third list: the
# fields that torch leaves out, which travel with the instance's other attributes.


def _flatten_dataclass(value: Any) -> tuple[_Pairs, Any]:
    pairs, (present, absent) = _flatten(value)
    names = [field.name for field in dataclasses.fields(value)]
    return pairs, [present, absent, [name for name in names if name not in (*present, *absent)]]


def _dataclass_attributes(value: Any) -> dict[str, Any]:
    _, (present, absent) = _internals.flatten_node(value)
    # A field that `__init__` does not set may be found only on the class.
    names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
    state = {name: getattr(value, name) for name in names} | attributes_of(value)
    return {name: each for name, each in state.items() if name not in (*present, *absent)}


def _unflatten_dataclass(record: Any, children: list[Any], context: Any) -> Any:
    present, *others = pt.expect(context, list[list[str]])
    if len(others) == 1:  # Version 1 has no attributes, so only `__init__` can set them.
        return _internals.unflatten_node(record.cls, children, context)
    fields = dict(zip(present, children, strict=True))
    fields |= {name: None for names in others for name in names}
    pairs = [(pt.GetAttrKey(name), field) for name, field in fields.items()]
    return record.unflatten_with_keys(pairs, None)


def _unflatten_model_output(cls: Any, children: list[Any], context: Any) -> Any:
    """Rebuild a `ModelOutput` of transformers with its items as they were.

    Its constructor takes only the declared fields, and puts them in their declared order. An item
    that was assigned later, such as a loss, would change the positions of the others.
    """
    items = dict(zip(pt.expect(context, list[str]), children, strict=True))
    declared = {field.name for field in dataclasses.fields(cls)}
    hiding = [name for name in items if name not in declared and hasattr(cls, name)]
    pt.expect(hiding, not hiding, "an item of a ModelOutput hides an attribute of its class")
    value = cls(**{name: item for name, item in items.items() if name in declared})
    OrderedDict.clear(value)
    for name, item in items.items():
        value[name] = item
    return value


def _flatten_tensordict(value: Any) -> tuple[_Pairs, Any]:
    pairs, context = _flatten(value)
    return pairs, _tensordicts.with_lock(value, context)


def _declare(cls: type, *, serialized_type_name: str) -> pt.NodeType:
    declare = partial(
        pt.NodeType, cls, serialized_type_name=serialized_type_name, context_holds_code=True
    )
    if _tensordicts.is_collection(cls):
        return declare(
            flatten_with_keys=_flatten_tensordict,
            unflatten=partial(_tensordicts.unflatten, cls),
            attributes=_tensordicts.attributes,
        )
    has_hooks = has_own_pickling(cls) or any("__new__" in vars(base) for base in cls.__mro__[:-1])
    if _internals.is_registered_dataclass(cls) and not has_hooks:
        record = pt.record(cls, serialized_type_name=serialized_type_name)
        return declare(
            flatten_with_keys=_flatten_dataclass,
            unflatten=partial(_unflatten_dataclass, record),
            attributes=_dataclass_attributes,
        )
    model_output = getattr(sys.modules.get("transformers.utils.generic"), "ModelOutput", ())
    is_model_output = issubclass(cls, model_output) and dataclasses.is_dataclass(cls)
    unflatten = partial(
        _unflatten_model_output if is_model_output else _internals.unflatten_node, cls
    )
    return declare(
        flatten_with_keys=_flatten,
        unflatten=unflatten,
        attributes=partial(lost_attributes, unflatten),
    )


TYPES: list[pt.Declaration] = [
    pt.Family(
        serialized_type_name="torch.node",
        claims=_is_registered,
        declare=_declare,
        version=2,
        # Version 1 has no attributes. A dataclass's shorter context tells its rebuild so.
        upgrades={1: lambda pairs, context: (pairs, context)},
        before=["stdlib.dataclass", "stdlib.namedtuple", "stdlib.attrs"],
    )
]
