"""Find what a file names, among the classes at hand or, if it is trusted, by an import."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .._base.locks import cached_property
from .._base.placeholder import StoredType
from .._base.signals import deferring
from .._base.text import cause, listing, printable
from .._objects.names import Name, is_class, look_up, name_of_function
from .._objects.object_types import TrustRequirement, name_in, needs_of

_IF_MOVED = "install it, or if it was renamed, put the class or function itself in trust="


class Unknown(NamedTuple):
    """Says why a stored type cannot be built, and lists the trust that it `lacks`, if any."""

    advice: str
    too_new: bool = False
    lacks: tuple[TrustRequirement, ...] = ()


@deferring
def import_trusted(module: str) -> Unknown | None:
    """Import a trusted module. Return `None` on success, or else the reason for the failure."""
    parts = module.split(".")
    if "__main__" in parts or not all(parts):
        return Unknown(f"a load never imports {printable(module)}; define the name first")
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        return Unknown(f"importing {printable(module)} failed ({cause(error)}); {_IF_MOVED}")
    return None


class ClassFinder:
    """Finds a stored class among those that the caller passed in `types=`, `trust=` or `like=`.

    Args:
        stored_types: All the file's types.
        passed: `types=`.
        trusted: The classes and functions in `trust=`.
        templates: The classes that the caller's template or state holds. The template may be large,
            so this iterable is read only as far as is needed to find a name.

    Attributes:
        offered: A template's classes, for the types that the file has in the same place.
    """

    def __init__(
        self,
        stored_types: Iterable[StoredType],
        passed: Iterable[type],
        trusted: Iterable[Any],
        templates: Iterable[type],
    ) -> None:
        self._stored_types = stored_types
        self._passed, self._trusted = _by_short_name(passed), _by_short_name(trusted)
        self._templates: dict[str, list[type]] = {}
        self._later_templates = iter(templates)
        self.offered: dict[Name, type] = {}

    @cached_property
    def _stored_names(self) -> dict[str, set[Name]]:
        """The import paths that the checkpoint mentions, grouped by the name after the last dot."""
        names: dict[str, set[Name]] = {}
        makers = (need.name for stored in self._stored_types for need in needs_of(stored))
        for name in (*map(name_in, self._stored_types), *makers):
            names.setdefault(name.last, set()).add(name)
        return names

    def _is_stored(self, cls: type) -> bool:
        name = own_name(cls)
        return name in self._stored_names.get(name.last, ())

    def offer(self, stored: StoredType, cls: object) -> bool:
        """Let a class from the `like=` template stand in for a saved class of the same name.

        The result says whether the class was accepted.
        """
        name = name_in(stored)
        if not isinstance(cls, type) or cls.__name__ != name.last:
            return False
        if name in self.offered or self._is_stored(cls):
            return False
        self.offered[name] = cls
        return True

    def _templates_like(self, name: Name) -> list[type]:
        """List the classes in the user's `like=` tree that match the last part of `name`.

        The search stops early at a class that has exactly that full name.
        """
        found = self._templates.setdefault(name.last, [])
        while name not in map(own_name, found):
            if (cls := next(self._later_templates, None)) is None:
                break
            for short in _short_names(cls):
                self._templates.setdefault(short, []).append(cls)
        return found

    def find(
        self,
        name: Name,
        is_eligible: Callable[[type], bool],
        by_name: Callable[[], list[type]],
    ) -> type | Unknown | None:
        """Return the class or function that a name in the file stands for, if there is one.

        Args:
            name: The name in the file.
            is_eligible: Whether a class of the same short name from another module may be used.
            by_name: Gives the classes of that very name, once the caller's have been tried.
        """
        passed, trusted = self._passed.get(name.last, []), self._trusted.get(name.last, [])
        templates = self._templates_like(name)
        known = list({id(cls): cls for cls in passed + trusted + templates}.values())

        def namesakes(classes: list[type]) -> list[type]:
            # If the file has two classes of this short name, use the caller's class only for the
            # one that cannot be found.
            taken = {name, *map(own_name, known)}
            rivals = self._stored_names.get(name.last, set()) - taken if classes else ()
            if any(look_up(name) is not None or look_up(rival) is None for rival in rivals):
                return []
            found = [
                cls
                for cls in classes
                if cls.__name__ == name.last and not self._is_stored(cls) and is_eligible(cls)
            ]
            return [cls for cls in found if own_name(cls).qualname == name.qualname] or found

        def candidates() -> Iterator[list[type]]:
            yield [cls for cls in known if own_name(cls) == name]
            yield [self.offered[name]] if name in self.offered else []
            yield namesakes(passed)
            yield by_name()
            yield namesakes(trusted) if is_unimportable(name) or look_up(name) is None else []
            yield namesakes(templates)

        for found in candidates():
            if len(found) > 1:
                return Unknown(
                    f"it could be any of {listing([str(own_name(each)) for each in found])}"
                )
            if found:
                return found[0]
        return None


def own_name(value: Any) -> Name:
    """Return a class's or a function's `__module__` and `__qualname__`, even if not importable."""
    if is_class(value):
        return Name.of_class(value)
    return name_of_function(value) or Name("", value.__name__)


def is_unimportable(name: Name) -> bool:
    """Tell whether a class was defined in a script, a notebook or a function."""
    return name.module == "__main__" or "<locals>" in name.qualname


def _by_short_name(classes: Iterable[type]) -> dict[str, list[type]]:
    by_name: dict[str, list[type]] = {}
    for cls in {id(cls): cls for cls in classes}.values():
        for name in _short_names(cls):
            by_name.setdefault(name, []).append(cls)
    return by_name


def _short_names(cls: type) -> set[str]:
    return {cls.__name__, own_name(cls).last}
