"""What a file may do with ordinary classes and functions. `docs/safety.md` has the same table."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from .._model import hooks, object_types
from .._model.names import Name, is_class, look_up
from .._model.object_types import Need, name_in, needs_of
from .._model.placeholder import StoredType
from .._model.rebuilding import ObjectType, Rebuilder
from .._model.reduction import METHOD_DEFINITIONS
from .._model.text import class_name
from .._model.trust import (
    Trust,
    allows,
    covers_class,
    is_merely_imported,
    is_named,
    standard_library_note,
)
from .._registry.classes import imported_class
from .class_finder import ClassFinder, Unknown, import_trusted, is_unimportable


class NamedValue(NamedTuple):
    """A class, a function or a constant that a file has named."""

    value: Any


class _RefusedError(Exception):
    """Carries the reason why a type cannot be built."""


def untrusted(stored: StoredType, trust: Trust, finder: ClassFinder) -> Unknown | None:
    """Say which trust a type lacks, as far as names can tell. This imports nothing from a file."""
    lacks = [need for need in needs_of(stored) if not allows(trust, need)]
    own = Need(name_in(stored))
    if own in lacks and _trusted_namesake(stored, trust, finder):
        lacks.remove(own)
    if not lacks:
        return None
    calls = [str(need.name) for need in lacks if need.use == "call"]
    cure = f"it would call {' and '.join(calls)}" if calls else "it is not trusted"
    return Unknown(cure + standard_library_note(trust, lacks), lacks=tuple(lacks))


def _trusted_namesake(stored: StoredType, trust: Trust, finder: ClassFinder) -> bool:
    found = finder.find(stored, partial(covers_class, trust), list)
    return isinstance(found, type) and covers_class(trust, found)


def resolve_trusted(
    stored: StoredType, trust: Trust, finder: ClassFinder, is_refused: Callable[[type], bool]
) -> ObjectType | NamedValue | Unknown:
    """Import what a type needs, if all of it is trusted, and return how to build its values."""
    if stored.version > 1:
        return Unknown(f"it is stored in version {stored.version}; upgrade pytree-plugins", True)
    if (unknown := untrusted(stored, trust, finder)) is not None:
        return unknown
    try:
        return _Importer(stored, trust, finder, is_refused).resolve()
    except _RefusedError as error:
        return Unknown(str(error))


class _Importer:
    """Makes the checks that take the classes and functions themselves."""

    def __init__(
        self,
        stored: StoredType,
        trust: Trust,
        finder: ClassFinder,
        is_refused: Callable[[type], bool],
    ) -> None:
        self._is_refused = is_refused
        self._stored, self._trust, self._finder = stored, trust, finder
        self._name, self._is_trusted = name_in(stored), partial(covers_class, trust)

    def resolve(self) -> ObjectType | NamedValue:
        how = self._stored.name
        if how == object_types.NAMED:
            return NamedValue(self._found())
        if how == object_types.METHOD:
            owner, definition = self._method()
            return Rebuilder(how, owner, self._is_trusted, definition).declaration()
        maker, setter = (
            None if text is None else self._function(Name.parse(text))
            for text in (self._stored.maker, self._stored.setter)
        )
        if maker is None:
            cls = self._class()
        elif how in (object_types.CALL, object_types.RESULT):
            cls = imported_class(*self._name) or object  # Only to know how its instances hash.
        else:
            raise _RefusedError("its type is invalid")
        return Rebuilder(how, cls, cache(self._may_fill), maker, setter).declaration()

    def _may_fill(self, cls: type) -> bool:
        return self._is_trusted(cls) and not self._is_refused(cls)

    def _imported(self, name: Name) -> Any:
        if look_up(name) is None and (failure := import_trusted(name.module)) is not None:
            raise _RefusedError(failure.cure)
        if (value := look_up(name)) is None:
            raise _RefusedError(f"{name.module} has no {name.qualname} now")
        return value

    def _checked(self, need: Need) -> Any:
        value = self._imported(need.name)
        if is_merely_imported(self._trust, need, value):
            raise _RefusedError(
                f"{need.name} is not a class, function or constant that is defined in what is "
                "trusted; trust the place where it is defined"
            )
        return value

    def _found(self) -> Any:
        """Return what the type names. A class can also come from the caller, as a record can."""
        need, failure = Need(self._name), None

        def by_name() -> list[Any]:
            nonlocal failure
            try:
                return [self._checked(need)] if allows(self._trust, need) else []
            except _RefusedError as error:
                failure = error
                return []

        found = self._finder.find(self._stored, self._is_trusted, by_name)
        if isinstance(found, Unknown):
            raise _RefusedError(found.cure)
        if found is None and is_unimportable(self._name) and look_up(self._name) is None:
            raise _RefusedError("define it first, or pass the class in trust= or types=")
        if found is None:
            raise failure or _RefusedError("it is not trusted")
        if is_class(found) and found is not look_up(self._name) and not self._is_trusted(found):
            raise _RefusedError(f"{class_name(found)}, which would stand for it, is not trusted")
        return found

    def _class(self) -> type:
        cls, how = self._found(), self._stored.name
        if not isinstance(cls, type) or issubclass(cls, type):
            raise _RefusedError("it is not a class that a file may make instances of")
        if self._is_refused(cls):
            raise _RefusedError("a plugin refuses it as an ordinary object, whatever is trusted")
        if how == object_types.SUBCLASS and hooks.standard_base(cls) is None:
            raise _RefusedError("it no longer extends a type of the standard library")
        if how in (object_types.CALL, object_types.RESULT) and not hooks.has_own_reduce(cls):
            raise _RefusedError("a file may call only a class that has a __reduce__ of its own")
        return cls

    def _function(self, name: Name) -> Any:
        function = self._checked(Need(name, "call"))
        if is_class(function) or not callable(function):
            raise _RefusedError(f"the file would call {name}, which is not a function")
        is_compiled = type(function).__name__.startswith(("builtin_function", "cython_function"))
        if not is_named(self._trust, name) and not is_compiled:
            raise _RefusedError(f"{name} was not written by Cython, so it must be trusted by name")
        return function

    def _method(self) -> tuple[type, Any]:
        name = self._name.owner
        owner = self._finder.find(
            self._stored._replace(qualname=name.qualname), lambda _: False, list
        ) or self._imported(name)
        definition = vars(owner).get(self._name.last) if is_class(owner) else None
        if not isinstance(owner, type) or not isinstance(definition, METHOD_DEFINITIONS):
            raise _RefusedError(f"{name} defines no such method")
        module, qualname = Name.of_class(owner)
        if not allows(self._trust, Need(Name(module, f"{qualname}.{self._name.last}"), "bind")):
            raise _RefusedError(f"the method is defined in {module}, which is not trusted")
        return owner, definition
