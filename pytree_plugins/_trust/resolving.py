"""Turn a stored type into the classes and functions that it names, if a file may use them so."""

import sys
from functools import cache
from typing import Any, NamedTuple

from .._base.placeholder import StoredType
from .._base.text import cause
from .._objects import hooks, object_types
from .._objects.names import Name, is_class, look_up, namespace_of
from .._objects.object_types import TrustRequirement, name_in
from .._objects.reduction import METHOD_DEFINITIONS
from .._types.classes import imported_class
from .._types.rebuilding import ObjectType, Rebuilder
from .finder import ClassFinder, Unknown, import_trusted, is_unimportable, own_name
from .policy import TrustPolicy, is_cython_unpickler


class NamedValue(NamedTuple):
    """A class, a function or a constant that a file has named."""

    value: Any


class _RefusedError(Exception):
    """Carries the reason why a type cannot be built."""

    def __init__(self, reason: str, *lacks: TrustRequirement) -> None:
        self.unknown = Unknown(reason, lacks=lacks)


def untrusted(stored: StoredType, policy: TrustPolicy, finder: ClassFinder) -> Unknown | None:
    """Explain why `trust=` does not allow constructing values of the type `stored`.

    The result is `None` if all the names are trusted. Nothing is imported.
    """
    lacks = [need for need in policy.lacks(stored) if not has_moved(need, policy, finder)]
    if not lacks:
        return None
    calls = [str(need.name) for need in lacks if need.use == "call"]
    advice = f"it would call {' and '.join(calls)}" if calls else "it is not trusted"
    return Unknown(advice + policy.why_not_covered(lacks), lacks=tuple(lacks))


def has_moved(need: TrustRequirement, policy: TrustPolicy, finder: ClassFinder) -> bool:
    """Tell whether a saved class or function now lives in another module, and is trusted there.

    The user must have passed it to the load.
    """

    def is_allowed(value: Any) -> bool:
        return policy.allows(need._replace(name=own_name(value)))

    found = finder.find(need.name, is_allowed, list)
    return callable(found) and is_allowed(found)


def resolve_trusted(
    stored: StoredType, policy: TrustPolicy, finder: ClassFinder
) -> ObjectType | NamedValue | Unknown:
    """Import the trusted class or function that a saved type names, and return a loader for it."""
    if stored.version > 1:
        return Unknown(f"it is stored in version {stored.version}; upgrade pytree-plugins", True)
    if (unknown := untrusted(stored, policy, finder)) is not None:
        return unknown
    try:
        return _Importer(stored, policy, finder).resolve()
    except _RefusedError as error:
        return error.unknown


class _Importer:
    """Imports the classes and functions that one stored type names, and checks what they are."""

    def __init__(self, stored: StoredType, policy: TrustPolicy, finder: ClassFinder) -> None:
        self._stored, self._policy, self._finder = stored, policy, finder
        self._name = name_in(stored)

    def resolve(self) -> ObjectType | NamedValue:
        how, policy = self._stored.name, self._policy
        if how == object_types.NAMED:
            return NamedValue(self._found(TrustRequirement(self._name)))
        if how == object_types.METHOD:
            owner, definition = self._method()
            return Rebuilder(how, owner, lambda _: False, definition).declaration()
        maker, setter = (
            None if text is None else self._function(Name.parse(text))
            for text in (self._stored.maker, self._stored.setter)
        )
        if maker is None:
            cls = self._class()
        elif how in (object_types.CALL, object_types.RESULT):
            # Look the class up, without calling it, to learn how its instances are hashed.
            cls = imported_class(*self._name) or object
        else:
            raise _RefusedError("its type is invalid")

        @cache
        def may_fill(made: type) -> bool:
            return (maker is None and made is cls) or (
                policy.trusts(made) and not policy.forbids(made)
            )

        return Rebuilder(how, cls, may_fill, maker, setter, policy.check_state).declaration()

    def _imported(self, name: Name) -> Any:
        if look_up(name) is None and (failure := import_trusted(name.module)) is not None:
            raise _RefusedError(failure.advice)
        if (value := look_up(name)) is None and (value := _renamed(name)) is None:
            raise _RefusedError(
                f"{name.module} has no {name.qualname} now. If it has moved, put the class or "
                "function itself in trust=; if it was renamed, keep the old name as an alias"
            )
        return value

    def _by_name(self, need: TrustRequirement) -> Any:
        value = self._imported(need.name)
        if (behind := self._policy.lacks_behind(need, value)) is not None:
            raise _RefusedError(
                f"{need.name} is not a class, function or constant that is defined in what is "
                "trusted; trust the place where it is defined",
                *([behind] if callable(value) else []),
            )
        return value

    def _found(self, need: TrustRequirement) -> Any:
        """Find the class or function that a name in the file refers to.

        It is either one that the caller passed, as in `trust=` or `types=`, or it is imported.
        """
        name, failures, imported = need.name, [], []

        def is_allowed(value: Any) -> bool:
            return self._policy.allows(need._replace(name=own_name(value)))

        def by_name() -> list[Any]:
            try:
                imported.extend([self._by_name(need)] if self._policy.allows(need) else [])
            except _RefusedError as error:
                failures.append(error)
            return imported

        found = self._finder.find(name, is_allowed, by_name)
        if isinstance(found, Unknown):
            raise _RefusedError(found.advice)
        if found is None and is_unimportable(name) and look_up(name) is None:
            raise _RefusedError("define it first, or pass the class in trust= or types=")
        if found is None:
            raise failures[0] if failures else _RefusedError("it is not trusted", need)
        if not imported and not is_allowed(found):
            raise _RefusedError(
                f"{own_name(found)}, which would stand for it, is not trusted",
                need._replace(name=own_name(found)),
            )
        return found

    def _class(self) -> type:
        cls, how = self._found(TrustRequirement(self._name)), self._stored.name
        if not isinstance(cls, type) or issubclass(cls, type):
            raise _RefusedError("it is not a class that a file may make instances of")
        if self._policy.forbids(cls):
            raise _RefusedError("a plugin refuses it as an ordinary object, whatever is trusted")
        if how == object_types.SUBCLASS and hooks.standard_base(cls) is None:
            raise _RefusedError("it no longer extends a type of the standard library")
        if how in (object_types.CALL, object_types.RESULT) and not hooks.has_own_reduce(cls):
            raise _RefusedError("a file may call only a class that has a __reduce__ of its own")
        return cls

    def _function(self, name: Name) -> Any:
        function = self._found(TrustRequirement(name, "call", self._name))
        # `reversed` is a class, but a list's reverse iterator uses it as a function in its
        # `__reduce__`.
        is_callable_class = function is reversed
        if (is_class(function) and not is_callable_class) or not callable(function):
            raise _RefusedError(f"the file would call {name}, which is not a function")
        is_compiled = type(function).__name__.startswith(("builtin_function", "cython_function"))
        if is_cython_unpickler(name) and not is_compiled and not self._policy.is_named(name):
            reason = f"{name} was not written by Cython, so it must be trusted by name"
            raise _RefusedError(reason, TrustRequirement(name, "call"))
        return function

    def _method(self) -> tuple[type, Any]:
        name, last = self._name.owner, self._name.last
        owner = self._finder.find(name, self._policy.trusts, list) or self._imported(name)
        definition = vars(owner).get(last) if is_class(owner) else None
        if not isinstance(owner, type) or not isinstance(definition, METHOD_DEFINITIONS):
            raise _RefusedError(f"{name} defines no such method")
        module, qualname = Name.of_class(owner)
        real = TrustRequirement(Name(module, f"{qualname}.{last}"))
        is_moved = self._policy.is_named(self._name) and self._policy.is_named(real.name.owner)
        if not is_moved and not self._policy.allows(real):
            raise _RefusedError(f"the method is defined in {module}, which is not trusted", real)
        return owner, definition


def _renamed(name: Name) -> Any:
    """Resolve a deprecated or moved name through its module's `__getattr__`."""
    first, *rest = name.qualname.split(".")
    if (ask := namespace_of(sys.modules.get(name.module)).get("__getattr__")) is None:
        return None
    try:
        found = ask(first)
    except AttributeError:
        return None
    except Exception as error:
        raise _RefusedError(f"asking {name.module} for {first} failed ({cause(error)})") from error
    for step in rest:
        found = vars(found).get(step) if is_class(found) else None
    return found
