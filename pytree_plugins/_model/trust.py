"""`Trust`: the classes and functions that a file may use, though nobody has declared them."""

import pkgutil
from collections.abc import Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeAlias

from . import hooks
from .names import Name, is_class, module_of, name_of, name_of_constant
from .object_types import Need
from .text import brief

Trusted: TypeAlias = Any
"""What `trust=` takes: a dotted name, a module, a class or a function, or several of those."""

_CYTHON_PREFIX = "__pyx_unpickle_"
_MOST_NAMES_ADVISED = 4


class Trust:
    """Declares packages, modules, classes and functions as trusted, as `trust=` does for one call.

    A package or a module covers all that is defined in it, except that a file may call a function
    only if it is named itself. The standard library can be trusted only name by name.

    Args:
        trusted: Dotted names, or the modules, classes and functions themselves.

    Attributes:
        names: All of them, as dotted names.
        classes: The classes that were given as such.

    Examples:
        >>> import textwrap, pytree_plugins as pt
        >>> registry = pt.Registry()
        >>> registry.register(pt.Trust("textwrap.TextWrapper"))
        >>> data = pt.dumps(textwrap.TextWrapper(40), registry=registry)
        >>> pt.loads(data, registry=registry).width
        40
    """

    names: frozenset[str]
    classes: tuple[type, ...]

    def __init__(self, *trusted: Trusted) -> None:
        names: set[str] = set()
        classes: list[type] = []
        pending = list(trusted)
        for item in pending:
            if isinstance(item, Trust):
                names |= item.names
                classes += item.classes
            elif is_class(item):
                names.add(str(Name.of_class(item)))
                classes.append(item)
            elif isinstance(item, Iterable) and not isinstance(item, str | bytes):
                pending += item
            elif item is not None:
                names.add(_dotted_name(item))
        self.names, self.classes = frozenset(names), tuple(classes)
        self._by_last_part: dict[str, list[str]] = {}
        for name in sorted(names):
            self._by_last_part.setdefault(name.rpartition(".")[2], []).append(name)

    def __repr__(self) -> str:
        return f"Trust({', '.join(map(repr, sorted(self.names)))})"


def _dotted_name(item: Any) -> str:
    if isinstance(item, ModuleType):
        return item.__name__
    if isinstance(item, str):
        if not all(item.split(".")) or "*" in item:
            raise ValueError(f"trust= takes dotted names, such as 'torch.nn', not {brief(item)}")
        return item
    if (name := defined_name(item)) is None:
        raise TypeError(
            "trust= takes dotted names, modules, classes, and functions that a name leads to; "
            f"not {brief(item)}"
        )
    return str(name)


def defined_name(value: Any) -> Name | None:
    """Return the name of a class, a function or a constant."""
    name = name_of(value)
    if name is None and not is_class(value):
        with suppress(Exception):  # What cannot be copied is no constant.
            if type(reduced := hooks.reduce_ex(value)) is str:
                return name_of_constant(value, reduced)
    return name


def covers(trust: Trust, name: Name) -> bool:
    """Tell whether a name is trusted itself, or lies in a trusted package or module."""
    return _covers_module(trust, name) or is_named(trust, name)


def covers_class(trust: Trust, cls: type) -> bool:
    """Tell whether a class is trusted."""
    return covers(trust, Name.of_class(cls))


def _covers_module(trust: Trust, name: Name) -> bool:
    module = "" if name.is_standard else name.module
    while module and module not in trust.names:
        module = module.rpartition(".")[0]
    return bool(module)


def is_named(trust: Trust, name: Name) -> bool:
    """Tell whether a name is trusted itself, perhaps in a public spelling such as `np.tanh`'s."""
    if str(name) in trust.names:
        return True
    for spelling in trust._by_last_part.get(name.last, ()):
        if "." in spelling and "__main__" not in spelling.split("."):
            with suppress(ImportError, AttributeError, ValueError):
                if defined_name(pkgutil.resolve_name(spelling)) == name:
                    return True
    return False


def allows(trust: Trust, need: Need) -> bool:
    """Tell whether a file may use a name in this way, as far as names can tell."""
    name, use = need
    if use == "bind":
        return covers(trust, name) or is_named(trust, name.owner)
    if use == "name":
        return covers(trust, name)
    if is_named(trust, name):
        return True
    return is_cython_unpickler(name) and covers(
        trust, Name(name.module, name.qualname.removeprefix(_CYTHON_PREFIX))
    )


def is_cython_unpickler(name: Name) -> bool:
    """Tell whether a name is that of a function which Cython wrote, and which only sets state."""
    return name.qualname.startswith(_CYTHON_PREFIX) and "." not in name.qualname


def is_merely_imported(trust: Trust, need: Need, value: Any) -> bool:
    """Tell whether what a trusted name leads to is defined somewhere that is not trusted."""
    asked = need.name
    home = Name(module_of(value), asked.qualname)
    if not callable(value) and not covers(trust, home):  # Before any of its code is run.
        return True
    if (real := defined_name(value)) is None:
        return True
    if real == asked:  # A class method has its class's name, even if that inherits it.
        return hasattr(value, "__func__") and not (is_named(trust, asked) or covers(trust, home))
    if real.package == asked.package and is_named(trust, asked):  # It has moved since the save.
        return False
    # Whoever has read the file's name for it has not thereby trusted what lies behind that.
    return not allows(Trust(trust.names - {str(asked)}), need._replace(name=real))


def exact_names(needs: Iterable[Need]) -> list[str]:
    """Return the fewest exact names that allow all of some needs."""
    needs = set(needs)
    return sorted(
        {str(name) for name, use in needs if use != "bind" or Need(name.owner) not in needs}
    )


def advised_names(needs: Iterable[Need]) -> list[str]:
    """Return the same; or packages, where there are too many names to read."""
    needs = set(needs)
    if len(names := exact_names(needs)) <= _MOST_NAMES_ADVISED:
        return names
    by_name = {
        need
        for need in needs
        if need.name.is_standard or (need.use == "call" and not is_cython_unpickler(need.name))
    }
    return sorted({need.name.package for need in needs - by_name}) + exact_names(by_name)


def standard_library_note(trust: Trust, needs: Iterable[Need]) -> str:
    """Return a remark for whoever has tried to trust a whole module of the standard library."""
    tried = any(n.is_standard and {n.module, n.package} & trust.names for n, _ in needs)
    return " (the standard library can be trusted only name by name)" if tried else ""
