"""Read and restore instance attributes without running the class's own code."""

from collections.abc import Mapping
from functools import partialmethod, singledispatchmethod
from types import MemberDescriptorType
from typing import Any

from .._base.errors import UnsupportedTypeError
from .._base.text import brief, class_name

TYPE_HINT = "__orig_class__"
"""The attribute that `Box[int](...)` leaves on its result."""

_METHOD_WRAPPERS = (classmethod, staticmethod, partialmethod, singledispatchmethod)


def class_attribute(cls: type, name: str) -> Any:
    """Look a name up on a class without calling descriptors; `None` if it is absent."""
    for base in cls.__mro__:
        if name in (members := vars(base)):
            return members[name]
    return None


def slots_of(cls: type) -> dict[str, MemberDescriptorType]:
    """Return the slot descriptors of a class and of its bases, by name."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
    }


def state_of(value: object, slots: Mapping[str, MemberDescriptorType]) -> dict[str, Any]:
    """Return an instance's attributes by name, from its `__dict__` and from the given slots."""
    state = dict(vars(value)) if type(value).__dictoffset__ else {}
    for name, member in slots.items():
        try:
            state[name] = member.__get__(value)
        except AttributeError:  # The slot has no value in this instance.
            continue
        # `slots` belongs to another definition of this class, as after rerunning a notebook cell.
        except TypeError:
            return state_of(value, slots_of(type(value)))
    return state


def type_hint_of(value: object) -> dict[str, Any]:
    """Return `{"__orig_class__": hint}` for an instance made as `Box[int](...)`; otherwise `{}`."""
    state = vars(value) if type(value).__dictoffset__ else {}
    return {TYPE_HINT: state[TYPE_HINT]} if TYPE_HINT in state else {}


def set_state(value: object, name: str, attribute: object) -> None:
    """Set a slot or a `__dict__` entry, bypassing `__setattr__` and properties."""
    member = class_attribute(type(value), name)
    if type(member) is MemberDescriptorType and "__slots__" in vars(member.__objclass__):
        member.__set__(value, attribute)
    else:
        vars(value)[name] = attribute


def is_method(cls: type, name: str) -> bool:
    """Tell whether an instance attribute of this name would hide a method."""
    return callable(found := class_attribute(cls, name)) or isinstance(found, _METHOD_WRAPPERS)


def check_attribute_name(cls: type, name: object) -> None:
    """Raise if `name` is an unsafe attribute name to load into an instance of `cls`.

    Files may not set special names such as `__reduce__`, nor hide a method.
    """
    if type(name) is str and (name == TYPE_HINT or name in slots_of(cls)):
        return
    if type(name) is not str or (name.startswith("__") and name.endswith("__")):
        problem = "is not an ordinary name"
    elif is_method(cls, name):
        problem = "hides a method"
    else:
        return
    raise UnsupportedTypeError(
        f"the attribute {brief(name)} of this {class_name(cls)} {problem}, "
        "and files may not set such attributes; rename or remove it"
    )
