"""Find the class that a file names, among those at hand or, if it is trusted, by an import."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .._model.locks import cached_property
from .._model.names import Name
from .._model.object_types import Need, name_in
from .._model.placeholder import StoredType
from .._model.signals import deferring
from .._model.text import cause, class_name, listing, printable
from .._registry.classes import imported_class


class Unknown(NamedTuple):
    """Why a type cannot be built, what to do about it, and the trust that it `lacks`."""

    cure: str
    too_new: bool = False
    lacks: tuple[Need, ...] = ()


@deferring
def import_trusted(module: str) -> Unknown | None:
    """Import a module that lies in a trusted package or holds a trusted name; or say why not."""
    parts = module.split(".")
    if "__main__" in parts or not all(parts):
        return Unknown(f"a load never imports {printable(module)}; define the name first")
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        return Unknown(f"importing {printable(module)} failed ({cause(error)})")
    return None


class ClassFinder:
    """Knows the classes that a caller has supplied.

    Args:
        stored_types: All the file's types.
        passed: `types=`.
        trusted: The classes in `trust=`.
        templates: The classes that the caller's template or state holds.

    Attributes:
        offered: A template's classes, for the types that the file has in the same place.
    """

    def __init__(
        self,
        stored_types: Iterable[StoredType],
        passed: Iterable[type],
        trusted: Iterable[type],
        templates: Iterable[type],
    ) -> None:
        self._stored_types = stored_types
        self._passed, self._trusted, self._templates = map(
            _by_short_name, (passed, trusted, templates)
        )
        self.offered: dict[StoredType, type] = {}

    @cached_property
    def _stored_names(self) -> dict[str, set[Name]]:
        """The names of the file's classes, by their last part."""
        names: dict[str, set[Name]] = {}
        for name in map(name_in, self._stored_types):
            names.setdefault(name.last, set()).add(name)
        return names

    def _is_stored(self, cls: type) -> bool:
        name = Name.of_class(cls)
        return name in self._stored_names.get(name.last, ())

    def offer(self, stored: StoredType, cls: object) -> bool:
        """Let a template's class stand for its namesake. Tell whether it now does."""
        is_new = (
            isinstance(cls, type)
            and stored not in self.offered
            and cls.__name__ == name_in(stored).last
            and not self._is_stored(cls)
        )
        if is_new:
            self.offered[stored] = cls  # type: ignore[assignment]
        return is_new

    def find(
        self,
        stored: StoredType,
        is_eligible: Callable[[type], bool],
        by_name: Callable[[], list[type]],
    ) -> type | Unknown | None:
        """Return the class for a type, if there is one.

        Args:
            stored: The type.
            is_eligible: Whether a namesake from another module may stand for it.
            by_name: Gives the classes of that very name, once the caller's have been tried.
        """
        name = name_in(stored)
        passed, trusted, templates = (
            classes.get(name.last, []) for classes in (self._passed, self._trusted, self._templates)
        )
        known = list(dict.fromkeys(passed + trusted + templates))

        def namesakes(classes: list[type]) -> list[type]:
            # One class must not stand for two, so among namesakes it goes to the one that is lost.
            taken = {name, *map(Name.of_class, known)}
            rivals = self._stored_names.get(name.last, set()) - taken if classes else ()
            if any(imported_class(*name) or not imported_class(*rival) for rival in rivals):
                return []
            found = [
                cls
                for cls in classes
                if cls.__name__ == name.last and not self._is_stored(cls) and is_eligible(cls)
            ]
            return [cls for cls in found if cls.__qualname__ == name.qualname] or found

        def candidates() -> Iterator[list[type]]:
            yield [cls for cls in known if Name.of_class(cls) == name]
            yield [self.offered[stored]] if stored in self.offered else []
            yield namesakes(passed)
            yield by_name()
            yield namesakes(trusted) if is_unimportable(name) else []
            yield namesakes(templates)

        for found in candidates():
            if len(found) > 1:
                return Unknown(f"it could be any of {listing(list(map(class_name, found)))}")
            if found:
                return found[0]
        return None


def is_unimportable(name: Name) -> bool:
    """Tell whether a class was defined in a script, a notebook or a function."""
    return name.module == "__main__" or "<locals>" in name.qualname


def _by_short_name(classes: Iterable[type]) -> dict[str, list[type]]:
    by_name: dict[str, list[type]] = {}
    for cls in dict.fromkeys(classes):
        for name in {cls.__name__, Name.of_class(cls).last}:
            by_name.setdefault(name, []).append(cls)
    return by_name
