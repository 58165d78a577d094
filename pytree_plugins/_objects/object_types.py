"""How a file says what makes an ordinary object. Its type alone tells which trust that takes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from .._base.placeholder import StoredType
from .attributes import TYPE_HINT
from .names import Name, parents_name

NEW = "pytree_plugins.new"
"""Made by its class's `__new__`."""
SUBCLASS = "pytree_plugins.subclass"
"""Made as its base in the standard library would be, without its own class's code."""
CALL = "pytree_plugins.call"
"""Made by calling its class, or the type's `maker`."""
RESULT = "pytree_plugins.result"
"""What the type's `maker` returns, with nothing set on it."""
METHOD = "pytree_plugins.method"
"""A method, bound to its only child."""
NAMED = "pytree_plugins.named"
"""No node, but the class, function or constant of that name."""

_TYPE_NAMES = frozenset({NEW, SUBCLASS, CALL, RESULT, METHOD, NAMED})

ARGUMENTS, KEYWORDS, SELF = "__args__", "__kwargs__", "__self__"
STATE, DICT = "__state__", "__dict__"
RESERVED = frozenset({ARGUMENTS, KEYWORDS, SELF, STATE, DICT})
"""The names of the children that are not attributes."""
ADDRESS_ATTRIBUTES = ("__array_interface__", "__cuda_array_interface__")
"""The attributes from which array libraries take the address of memory to read."""
NOT_PLAIN = RESERVED | {"__class__", *ADDRESS_ATTRIBUTES, TYPE_HINT}
"""The names that are not simply stored as children and set again as attributes."""


class TrustRequirement(NamedTuple):
    """A name that a load has to trust.

    Attributes:
        name: That of a class, a function or a constant.
        use: Whether the load would only refer to the name, or could also call it.
        rebuilds: If the load calls the function to make an object or to set its state, the class
            that the file gives for that object.
    """

    name: Name
    use: Literal["name", "call"] = "name"
    rebuilds: Name | None = None


def is_by_trust(stored: StoredType) -> bool:
    """Tell whether a type stands for an ordinary object or a name, and not for a declaration."""
    return stored.name in _TYPE_NAMES and stored.qualname is not None


def object_type(
    how: str, name: Name, maker: Name | None = None, setter: Name | None = None
) -> StoredType:
    """Return what a file records of such a type."""
    maker_text, setter_text = (function and ":".join(function) for function in (maker, setter))
    return StoredType(
        how, 1, module=name.module, qualname=name.qualname, maker=maker_text, setter=setter_text
    )


def name_in(stored: StoredType) -> Name:
    """Return the name of a type's class, or of what it stands for."""
    return Name(parents_name(str(stored.module)), str(stored.qualname))


def needs_of(stored: StoredType) -> list[TrustRequirement]:
    """Return what a load has to trust for a type."""
    if not is_by_trust(stored):
        return []
    functions = map(Name.parse, filter(None, (stored.maker, stored.setter)))
    needs = [TrustRequirement(function, "call", name_in(stored)) for function in functions]
    if stored.name == RESULT and stored.maker:
        return needs
    return [TrustRequirement(name_in(stored)), *needs]


def exact_names(needs: Iterable[TrustRequirement]) -> list[str]:
    """Return the names that allow all of some needs, and nothing more."""
    return sorted({str(need.name) for need in needs})
