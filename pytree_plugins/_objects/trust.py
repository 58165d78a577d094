"""`Trust`: the classes and functions that a file may use, though nobody has declared them."""

from collections.abc import Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeAlias

from .._base.text import brief
from . import hooks
from .names import Name, has_own_name, is_class, name_of_constant, name_of_function, parents_name
from .redefinitions import current

Trusted: TypeAlias = Any
"""What `trust=` takes: a dotted name, a module, a class or a function, or several of those."""


class Trust:
    """Declares packages, modules, classes and functions as trusted, as `trust=` does for one call.

    A file can get whatever is trusted called, with arguments of its choice. A package or a module
    covers all that it defines; or only its `Allowlist`, if a plugin declares one. The standard
    library can be trusted only name by name.

    Args:
        trusted: Dotted names, or the modules, classes and functions themselves.

    Attributes:
        names: All of them, as dotted names.
        objects: The classes and functions that were given as such.

    Examples:
        >>> import textwrap, pytree_plugins as pt
        >>> registry = pt.Registry()
        >>> registry.register(pt.Trust("textwrap.TextWrapper"))
        >>> data = pt.dumps(textwrap.TextWrapper(40), registry=registry)
        >>> pt.loads(data, registry=registry).width
        40
    """

    names: frozenset[str]
    objects: tuple[Any, ...]

    def __init__(self, *trusted: Trusted) -> None:
        names: set[str] = set()
        objects: list[Any] = []
        pending = list(trusted)
        for item in pending:
            if isinstance(item, Trust):
                names |= item.names
                objects += item.objects
            elif isinstance(item, Iterable) and not isinstance(item, str | bytes | type):
                pending += item
            elif item is not None:
                names.add(_dotted_name(item))
                objects += [item] if has_own_name(item) else []
        self.names, self.objects = frozenset(names), tuple(objects)

    def __repr__(self) -> str:
        return f"Trust({', '.join(map(repr, sorted(self.names)))})"


def _dotted_name(item: Any) -> str:
    if isinstance(item, ModuleType):
        return parents_name(item.__name__)
    if is_class(item):
        return str(Name.of_class(item))
    if isinstance(item, str):
        if not all(item.split(".")) or "*" in item:
            raise ValueError(f"trust= takes dotted names, such as 'torch.nn', not {brief(item)}")
        first, dot, rest = item.partition(".")
        return parents_name(first) + dot + rest
    if (name := defined_name(item)) is None:
        raise TypeError(
            "trust= takes dotted names, modules, classes, and functions that a name leads to; "
            f"not {brief(item)}"
        )
    return str(name)


def defined_name(value: Any) -> Name | None:
    """Return the importable name of a class, a function or a singleton; `None` if it has none."""
    name = name_of_function(current(value))
    if name is None and not is_class(value):
        with suppress(Exception):  # A value whose `__reduce__` raises is not a named singleton.
            if type(reduced := hooks.reduce_ex(value)) is str:
                return name_of_constant(value, reduced)
    return name
