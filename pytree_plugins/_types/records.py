"""Declarations for classes that describe their own fields, rebuilt without running their code."""

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .._base.errors import NeedsCopyProtocolError, StructureError, UnsupportedTypeError
from .._base.keys import GetAttrKey, bare
from .._base.payloads import expect
from .._base.text import brief, class_name, listing
from .._objects import hooks
from .._objects.attributes import class_attribute
from .codecs import Pairs
from .declarations import LeafType, NodeType, T
from .fields import Defaults, ObjectFields, TupleFields
from .ordinary_records import hooked_record, ordinary_record, without_declared_names


class RecordNode(NodeType):
    """A `NodeType` with the layout of `record`, so it also reads what a family of records wrote."""


class RecordLeaf(LeafType):
    """A `LeafType` with the layout of `record` for an enum, which also reads undeclared enums."""


def record(
    cls: type[T],
    *,
    serialized_type_name: str,
    aliases: Sequence[str] = (),
    version: int = 1,
    upgrades: Mapping[int, Callable[[Any], Any]] | None = None,
    fallback: bool = False,
) -> NodeType[T] | LeafType[T]:
    """Declare a namedtuple, dataclass, attrs class, enum or ordinary class under a stable name.

    Fields are stored by name, and enum members too. An upgrade maps a dict of one version's
    fields (for an enum, a member's name) to the next version's. An alias of the form
    `"module.Class"` also reads files that were saved while the class was undeclared. With
    `fallback=True`, any other declaration of the class or of the name wins.

    An ordinary class becomes a node whose fields are its attributes, or the dict that its
    `__getstate__` gives. It needs no trust then. The same holds for a dataclass or an attrs class
    that has its own `__getstate__`, `__reduce__` or `__new__`.

    Examples:
        >>> import pytree_plugins as pt
        >>> class Optimizer:
        ...     def __init__(self, rate):
        ...         self.rate = rate
        >>> pt.register(pt.record(Optimizer, serialized_type_name="demo.Optimizer"))
        >>> pt.loads(pt.dumps(Optimizer(0.1))).rate
        0.1
    """
    named: dict[str, Any] = {
        "serialized_type_name": serialized_type_name,
        "aliases": aliases,
        "version": version,
        "fallback": fallback,
    }
    if not isinstance(cls, type):
        raise UnsupportedTypeError(f"record() takes a class, not {brief(cls)}")
    if issubclass(cls, enum.Enum):
        decode = partial(_decode_member, cls)
        return RecordLeaf(
            cls, encode=_encode_member, decode=decode, upgrades=upgrades or {}, **named
        )
    named["upgrades"] = {
        old: partial(upgrade_fields, step) for old, step in (upgrades or {}).items()
    }
    if not _has_fields(cls):
        return ordinary_record(cls, named)
    fields: TupleFields | ObjectFields
    if issubclass(cls, tuple):
        fields = TupleFields(cls, _tuple_defaults(cls))
        empty = None
    else:
        fields = ObjectFields(cls, _object_defaults(cls))
        empty = partial(object.__new__, cls)
    by_fields = RecordNode(
        cls, attributes=fields.attributes, empty=empty, **fields.functions(), **named
    )
    return hooked_record(by_fields, named) if hooks.written_hooks(cls) else by_fields


def _has_fields(cls: type) -> bool:
    if issubclass(cls, tuple) and type(class_attribute(cls, "_fields")) is tuple:
        return True
    return dataclasses.is_dataclass(cls) or class_attribute(cls, "__attrs_attrs__") is not None


def upgrade_fields(step: Callable[[Any], Any], pairs: Pairs, context: Any) -> tuple[Pairs, Any]:
    """Pass a record's fields to the upgrade function `step` as a dict.

    `step` was given to `pt.record`, and its result is converted back to `(key, child)` pairs.
    """
    fields = step({bare(key): child for key, child in pairs})
    return [(GetAttrKey(name), child) for name, child in fields.items()], without_declared_names(
        context
    )


def _encode_member(member: Any) -> Any:
    if type(member).__members__.get(member._name_) is member:
        return member._name_
    if not isinstance(member, enum.Flag):
        raise UnsupportedTypeError(f"{brief(member)} is not a named member of its enum")
    # Store a combination of flags as the flags' names, plus any remaining unnamed bits.
    parts = [part for part in type(member) if part in member]
    payload = [[part.name for part in parts], member.value & ~sum(part.value for part in parts)]
    return expect(
        payload,
        _decode_member(type(member), payload) == member,
        "its enum would make another member of these flags",
    )


def _decode_member(cls: Any, payload: Any) -> Any:
    if issubclass(cls, enum.Flag) and type(payload) is list:
        names, bits = expect(tuple(payload), tuple[list[str], int])
        for name in names:
            bits |= _decode_member(cls, name).value
        return cls(bits)
    if type(payload) is not str or payload not in cls.__members__:
        raise StructureError(
            f"{class_name(cls)} has no member {brief(payload)}; it has "
            f"{listing(list(cls.__members__))}. Add the old name as an alias of a member"
        )
    return cls.__members__[payload]


def _tuple_defaults(cls: type) -> Defaults:
    names = class_attribute(cls, "_fields")
    if type(names) is not tuple:
        raise _holds_more(cls, tuple)
    defaults = class_attribute(cls, "_field_defaults") or {}
    return {name: _constant(defaults[name]) if name in defaults else None for name in names}


def _object_defaults(cls: type) -> Defaults:
    if base := next(filter(hooks.is_built_in, cls.__mro__), None):
        raise _holds_more(cls, base)
    if dataclasses.is_dataclass(cls):
        return {field.name: _dataclass_default(field) for field in dataclasses.fields(cls)}
    attributes = class_attribute(cls, "__attrs_attrs__")
    return {field.name: _attrs_default(field.default) for field in attributes}


def _constant(default: Any) -> Callable[[Any], Any]:
    return lambda _: default


def _dataclass_default(field: Any) -> Callable[[Any], Any] | None:
    if field.default_factory is not dataclasses.MISSING:
        return lambda _: field.default_factory()
    return None if field.default is dataclasses.MISSING else _constant(field.default)


def _attrs_default(default: Any) -> Callable[[Any], Any] | None:
    # This import costs nothing, because defining an attrs class already imported `attr`.
    import attr

    if type(default) is attr.Factory:
        return default.factory if default.takes_self else lambda _: default.factory()
    return None if default is attr.NOTHING else _constant(default)


def _holds_more(cls: type, base: type) -> UnsupportedTypeError:
    return NeedsCopyProtocolError(
        f"{class_name(cls)} is also a {class_name(base)}, so its fields are not all that it holds; "
        "declare it with pt.NodeType"
    )
