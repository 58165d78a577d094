"""Declarations for classes that describe their own fields, rebuilt without running their code."""

import dataclasses
import enum
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

from .._base.errors import NeedsCopyProtocolError, StructureError, UnsupportedTypeError
from .._base.keys import GetAttrKey, bare
from .._base.payloads import expect
from .._base.text import brief, class_name, listing
from .._objects import hooks
from .._objects.attributes import class_attribute, set_state, slots_of, state_of
from .declarations import LeafType, NodeType
from .ordinary_records import hooked_record, ordinary_record, without_declared_names
from .tables import Table, Tabular, attribute_columns, instances, tuple_columns

_Pairs: TypeAlias = list[tuple[Any, Any]]
# Each field's name, and a function from the unfinished instance to its default, if it has one.
_Fields: TypeAlias = dict[str, Callable[[Any], Any] | None]


class RecordNode(Tabular):
    """A `NodeType` with the layout of `record`, so it also reads what a family of records wrote."""


class RecordLeaf(LeafType):
    """The same for an enum."""


def record(
    cls: type,
    *,
    serialized_type_name: str,
    aliases: Sequence[str] = (),
    version: int = 1,
    upgrades: Mapping[int, Callable[[Any], Any]] | None = None,
) -> NodeType | LeafType:
    """Declare a namedtuple, dataclass, attrs class, enum or ordinary class under a stable name.

    Fields are stored by name, and enum members too. An upgrade maps a dict of one version's
    fields (for an enum, a member's name) to the next version's. An alias of the form
    `"module.Class"` also reads files that were saved while the class was undeclared.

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
    }
    if not isinstance(cls, type):
        raise UnsupportedTypeError(f"record() takes a class, not {brief(cls)}")
    if issubclass(cls, enum.Enum):
        decode = partial(_decode_member, cls)
        return RecordLeaf(
            cls, encode=_encode_member, decode=decode, upgrades=upgrades or {}, **named
        )
    named["upgrades"] = {old: partial(_upgrade, step) for old, step in (upgrades or {}).items()}
    if not _has_fields(cls):
        return ordinary_record(cls, named)
    fields = _TupleRecord(cls) if issubclass(cls, tuple) else _ObjectRecord(cls)
    cycles: dict[str, Any] = {}
    if isinstance(fields, _ObjectRecord):
        cycles = {"empty": partial(object.__new__, cls), "fill": fields.fill}
    by_fields = RecordNode(
        cls,
        flatten_with_keys=fields.flatten,
        unflatten_with_keys=fields.unflatten,
        attributes=fields.attributes,
        to_columns=fields.to_columns,
        from_columns=fields.from_columns,
        **cycles,
        **named,
    )
    return hooked_record(by_fields, named) if hooks.written_hooks(cls) else by_fields


def _has_fields(cls: type) -> bool:
    if issubclass(cls, tuple) and type(class_attribute(cls, "_fields")) is tuple:
        return True
    return dataclasses.is_dataclass(cls) or class_attribute(cls, "__attrs_attrs__") is not None


def as_node_upgrade(step: Callable[..., Any]) -> Callable[..., Any]:
    """Return a family's step for its records, which takes either a node's parts or their fields."""
    try:
        inspect.signature(step).bind([], None)
    except TypeError:
        return partial(_upgrade, step)
    except ValueError:  # It has no signature.
        pass
    return step


def _upgrade(step: Callable[[Any], Any], pairs: _Pairs, context: Any) -> tuple[_Pairs, Any]:
    fields = step({bare(key): child for key, child in pairs})
    return [(GetAttrKey(name), child) for name, child in fields.items()], without_declared_names(
        context
    )


def _encode_member(member: Any) -> Any:
    if type(member).__members__.get(member._name_) is member:
        return member._name_
    if not isinstance(member, enum.Flag):
        raise UnsupportedTypeError(f"{brief(member)} is not a named member of its enum")
    # A combination of flags: their names, and the bits that have none.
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


class _Record:
    """The fields of one class."""

    def __init__(self, cls: type, fields: _Fields) -> None:
        self.cls = cls
        self.fields = fields
        self.keys = [GetAttrKey(name) for name in fields]
        self.slots = slots_of(cls)

    def stored_fields(self, pairs: _Pairs, unset: Sequence[str] = ()) -> dict[str, Any]:
        stored = {bare(key): child for key, child in pairs}
        if stored.keys() == self.fields.keys():
            return stored
        lost = [brief(name) for name in stored if name not in self.fields]
        gained = [
            repr(name)
            for name, default in self.fields.items()
            if default is None and name not in stored and name not in unset
        ]
        problems = [f"no longer has the stored field {listing(lost)}"] if lost else []
        if gained:
            problems.append(f"has no default for the new field {listing(gained)}")
        if problems:
            raise StructureError(
                f"{class_name(self.cls)} {' and '.join(problems)}; change the class back, or "
                "declare it with pt.record(..., version=, upgrades=)"
            )
        return stored


class _TupleRecord(_Record):
    def __init__(self, cls: type) -> None:
        names = class_attribute(cls, "_fields")
        if type(names) is not tuple:
            raise _holds_more(cls, tuple)
        defaults = class_attribute(cls, "_field_defaults") or {}
        super().__init__(cls, {n: _constant(defaults[n]) if n in defaults else None for n in names})

    def flatten(self, value: Any) -> tuple[_Pairs, None]:
        return list(zip(self.keys, tuple.__iter__(value), strict=True)), None

    def unflatten(self, pairs: _Pairs, context: None) -> Any:
        stored = self.stored_fields(pairs)
        values = [
            default(None) if default and name not in stored else stored[name]
            for name, default in self.fields.items()
        ]
        return tuple.__new__(self.cls, values)

    def to_columns(self, values: list[Any]) -> Table | None:
        return tuple_columns(values, list(self.fields))

    def from_columns(self, table: Table) -> Iterable[Any] | None:
        if table.keys() != self.fields.keys():
            return None
        rows = zip(*map(table.__getitem__, self.fields), strict=True)
        return map(tuple.__new__, repeat(self.cls), rows)

    def attributes(self, value: Any) -> dict[str, Any]:
        return _without_caches(state_of(value, self.slots))


class _ObjectRecord(_Record):
    """A dataclass or an attrs class. The context lists the fields that were never set."""

    def __init__(self, cls: type) -> None:
        if dataclasses.is_dataclass(cls):
            fields = {field.name: _dataclass_default(field) for field in dataclasses.fields(cls)}
        else:
            attributes = class_attribute(cls, "__attrs_attrs__")
            fields = {field.name: _attrs_default(field.default) for field in attributes}
        if base := next(filter(hooks.is_built_in, cls.__mro__), None):
            raise _holds_more(cls, base)
        super().__init__(cls, fields)

    def flatten(self, value: Any) -> tuple[_Pairs, tuple[str, ...] | None]:
        state = state_of(value, self.slots)
        pairs = [(key, state[key.name]) for key in self.keys if key.name in state]
        return pairs, tuple(name for name in self.fields if name not in state) or None

    def unflatten(self, pairs: _Pairs, unset: tuple[str, ...] | None) -> Any:
        value: Any = object.__new__(self.cls)
        self.fill(value, pairs, unset)
        return value

    def to_columns(self, values: list[Any]) -> Table | None:
        return attribute_columns(values, list(self.fields))

    def from_columns(self, table: Table) -> Iterable[Any] | None:
        is_whole = table.keys() == self.fields.keys()
        return instances(self.cls, {n: table[n] for n in self.fields}) if is_whole else None

    def fill(self, value: Any, pairs: _Pairs, unset: tuple[str, ...] | None) -> None:
        if unset is not None:
            expect(unset, tuple[str, ...])
        stored = self.stored_fields(pairs, unset or ())
        for name, default in self.fields.items():
            if name in stored:
                set_state(value, name, stored[name])
            elif default is not None and name not in (unset or ()):
                set_state(value, name, default(value))

    def attributes(self, value: Any) -> dict[str, Any]:
        state = state_of(value, self.slots)
        return _without_caches({name: state[name] for name in state if name not in self.fields})


def _without_caches(state: dict[str, Any]) -> dict[str, Any]:
    if "_attrs_cached_hash" in state:
        state["_attrs_cached_hash"] = None  # Strings hash differently in every process.
    return state


def _constant(default: Any) -> Callable[[Any], Any]:
    return lambda _: default


def _dataclass_default(field: Any) -> Callable[[Any], Any] | None:
    if field.default_factory is not dataclasses.MISSING:
        return lambda _: field.default_factory()
    return None if field.default is dataclasses.MISSING else _constant(field.default)


def _attrs_default(default: Any) -> Callable[[Any], Any] | None:
    import attr  # Whoever defined the class has imported it already.

    if type(default) is attr.Factory:
        return default.factory if default.takes_self else lambda _: default.factory()
    return None if default is attr.NOTHING else _constant(default)


def _holds_more(cls: type, base: type) -> UnsupportedTypeError:
    return NeedsCopyProtocolError(
        f"{class_name(cls)} is also a {class_name(base)}, so its fields are not all that it holds; "
        "declare it with pt.NodeType"
    )
