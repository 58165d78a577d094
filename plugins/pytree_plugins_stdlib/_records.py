"""Classes that describe their own fields, and so need no declaration."""

import enum
from dataclasses import is_dataclass

import pytree_plugins as pt


def _is_namedtuple(cls: type) -> bool:
    return issubclass(cls, tuple) and type(getattr(cls, "_fields", None)) is tuple


def _is_enum(cls: type) -> bool:
    return issubclass(cls, enum.Enum)


def _is_attrs_class(cls: type) -> bool:
    return any("__attrs_attrs__" in vars(base) for base in cls.__mro__)


# An enum may mix in a dataclass or a namedtuple, so it comes first.
TYPES = [
    pt.Family(serialized_type_name="stdlib.enum", claims=_is_enum, declare=pt.record),
    pt.Family(serialized_type_name="stdlib.namedtuple", claims=_is_namedtuple, declare=pt.record),
    pt.Family(serialized_type_name="stdlib.dataclass", claims=is_dataclass, declare=pt.record),
    pt.Family(serialized_type_name="stdlib.attrs", claims=_is_attrs_class, declare=pt.record),
]
