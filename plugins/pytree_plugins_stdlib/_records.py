"""Classes that describe their own fields, and so need no declaration."""

import dataclasses
import enum

import pytree_plugins as pt


def _is_namedtuple(cls: type) -> bool:
    return issubclass(cls, tuple) and type(getattr(cls, "_fields", None)) is tuple


def _is_enum(cls: type) -> bool:
    return issubclass(cls, enum.Enum)


def _is_attrs_class(cls: type) -> bool:
    return any("__attrs_attrs__" in vars(base) for base in cls.__mro__)


# An enum may mix in a dataclass or a namedtuple, so it comes first.
TYPES = [
    pt.Family(serialized_type_name=f"stdlib.{name}", claims=claims, declare=pt.record)
    for name, claims in [
        ("enum", _is_enum),
        ("namedtuple", _is_namedtuple),
        ("dataclass", dataclasses.is_dataclass),
        ("attrs", _is_attrs_class),
    ]
]
