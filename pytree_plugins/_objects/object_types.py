"""The stored types of ordinary objects, which say how a load creates each object.

The stored type alone determines which names the load has to trust.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from .._base.placeholder import StoredType
from .attributes import TYPE_HINT
from .names import Name, parents_name

NEW = "pytree_plugins.new"
"""The object is created by its class's `__new__`."""
SUBCLASS = "pytree_plugins.subclass"
"""The object is created by its standard library base class, without running its own code."""
CALL = "pytree_plugins.call"
"""The object is created by calling its class, or by calling the stored type's `maker`."""
RESULT = "pytree_plugins.result"
"""The object is what the stored type's `maker` returns, and no state is set on it."""
METHOD = "pytree_plugins.method"
"""A method, bound to its only child."""
NAMED = "pytree_plugins.named"
"""The value is the class, function or constant with the stored name. It has no children."""

_TYPE_NAMES = frozenset({NEW, SUBCLASS, CALL, RESULT, METHOD, NAMED})

ARGUMENTS, KEYWORDS, SELF = "__args__", "__kwargs__", "__self__"
STATE, DICT = "__state__", "__dict__"
RESERVED = frozenset({ARGUMENTS, KEYWORDS, SELF, STATE, DICT})
"""The names of the children that are not attributes."""
ADDRESS_ATTRIBUTES = ("__array_interface__", "__cuda_array_interface__")
"""The attributes from which array libraries take the address of memory to read."""
NOT_PLAIN = RESERVED | {"__class__", *ADDRESS_ATTRIBUTES, TYPE_HINT}
"""Attributes with these names need special handling, so they are never set as plain attributes."""


class TrustRequirement(NamedTuple):
    """A name that a load has to trust.

    Attributes:
        name: The name of a class, a function or a constant.
        use: Whether the load would only refer to the name, or could also call it.
        rebuilds: If the load calls the function to make an object or to set its state, the class
            that the file gives for that object.
    """

    name: Name
    use: Literal["name", "call"] = "name"
    rebuilds: Name | None = None


def is_by_trust(stored: StoredType) -> bool:
    """Tell whether a type in a file has no plugin, so that loading it needs `trust=`."""
    return stored.name in _TYPE_NAMES and stored.qualname is not None


def object_type(
    how: str, name: Name, maker: Name | None = None, setter: Name | None = None
) -> StoredType:
    """Return a `StoredType` that records an object's class and how to construct the object.

    `how` is a constant such as `NEW` or `CALL`.
    """
    maker_text, setter_text = (function and ":".join(function) for function in (maker, setter))
    return StoredType(
        how, 1, module=name.module, qualname=name.qualname, maker=maker_text, setter=setter_text
    )


def name_in(stored: StoredType) -> Name:
    """Return the import path that a file has recorded for a class, function or singleton."""
    return Name(parents_name(str(stored.module)), str(stored.qualname))


def needs_of(stored: StoredType) -> list[TrustRequirement]:
    """List the classes and functions that must be trusted in order to load this type.

    The user trusts them with `trust=`.
    """
    if not is_by_trust(stored):
        return []
    functions = map(Name.parse, filter(None, (stored.maker, stored.setter)))
    needs = [TrustRequirement(function, "call", name_in(stored)) for function in functions]
    if stored.name == RESULT and stored.maker:
        return needs
    return [TrustRequirement(name_in(stored)), *needs]


def exact_names(needs: Iterable[TrustRequirement]) -> list[str]:
    """Return the sorted dotted names of the given classes and functions, for use in `trust=`."""
    return sorted({str(need.name) for need in needs})
