"""Instances of one class as a table, with a column for each attribute, so that C does the loops."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import itemgetter
from types import MemberDescriptorType
from typing import Any, TypeAlias

from .._objects.attributes import class_attribute, set_state, slots_of
from .declarations import NodeType

Table: TypeAlias = dict[str, list[Any]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tabular(NodeType):
    """A node that can do for many values at once what flattening and unflattening do for one.

    Either function returns `None` unless that would give the very same result.

    Attributes:
        to_columns: Takes values that then need no context and no instance attributes.
        from_columns: Is given at least one column.
    """

    to_columns: Callable[[list[Any]], Table | None] = lambda values: None
    from_columns: Callable[[Table], Iterable[Any] | None] = lambda table: None


def attribute_columns(values: list[Any], names: Sequence[str]) -> Table | None:
    """Return the attributes of some instances of one class, if each has those and no others."""
    cls = type(values[0])
    slots = slots_of(cls)
    if not slots.keys() <= set(names):
        return None
    states: list[Any] = list(map(vars, values)) if cls.__dictoffset__ else [{}]
    if set(map(len, states)) != {len(names) - len(slots)}:
        return None
    try:
        return {
            name: list(
                map(slots[name].__get__, values) if name in slots else map(itemgetter(name), states)
            )
            for name in names
        }
    except (KeyError, AttributeError):
        return None


def tuple_columns(values: list[Any], names: Sequence[str]) -> Table | None:
    """Do the same for the items of namedtuples."""
    if set(map(tuple.__len__, values)) != {len(names)} or attribute_columns(values, ()) is None:
        return None
    items = list(chain.from_iterable(map(tuple.__iter__, values)))
    return {name: items[position :: len(names)] for position, name in enumerate(names)}


def instances(cls: type, table: Mapping[str, list[Any]]) -> list[Any]:
    """Make an instance for each row, without running any of its class's code."""
    values: list[Any] = list(map(object.__new__, repeat(cls, len(next(iter(table.values()))))))
    for name, column in table.items():
        deque(map(_setter(cls, name), values, repeat(name), column), maxlen=0)
    return values


def _setter(cls: type, name: str) -> Callable[[Any, str, Any], None]:
    """Return the quickest function that does what `set_state` would."""
    member = class_attribute(cls, name)
    is_slot = type(member) is MemberDescriptorType and name in slots_of(cls)
    if not is_slot and (hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")):
        return set_state
    is_usual = class_attribute(cls, "__setattr__") is vars(object)["__setattr__"]
    return setattr if is_usual else object.__setattr__
