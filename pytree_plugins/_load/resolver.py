"""Decide which declaration, if any, each of a file's types stands for."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from .._model.declarations import ArrayType, Refusal, TypeDeclaration
from .._model.errors import UnknownTypeError
from .._model.placeholder import StoredType
from .._model.records import RecordLeaf, RecordNode
from .._model.text import brief, class_name, listing, printable
from .._registry.catalog import Catalog, Claim, FamilyClaim
from .._registry.classes import has_finalizer, imported_class
from .._registry.registry import broken_plugins_note, catalog_of
from .._trees.core_types import CORE_CLASS_OF_NAME, core_claim
from .._trees.nodes import Walker


class Unknown(NamedTuple):
    """Why a type cannot be built, and what to do about it."""

    cure: str
    too_new: bool = False


class Resolver:
    """Answers for the types of one file.

    Args:
        walker: Has the registry.
        stored_types: All the file's types.
        passed: `types=`.
        registered_only: Do not look for undeclared classes in the imported modules.
        templates: The classes that the caller's template or state holds.
    """

    def __init__(
        self,
        walker: Walker,
        stored_types: Iterable[StoredType],
        passed: Iterable[type] = (),
        registered_only: bool = False,
        templates: Iterable[type] = (),
    ) -> None:
        self.walker = walker
        self._stored_types, self._registered_only = stored_types, registered_only
        self._passed, self._templates = _by_short_name(passed), _by_short_name(templates)
        self._offered: dict[StoredType, type] = {}
        self._answers: dict[StoredType, TypeDeclaration | Unknown] = {}

    def copy(self) -> "Resolver":
        """Return a resolver that can be offered classes without changing this one."""
        twin = copy.copy(self)
        twin._offered, twin._answers = dict(self._offered), dict(self._answers)
        return twin

    @cached_property
    def _stored_names(self) -> dict[str, set[tuple[str | None, str | None]]]:
        """The modules and qualified names of the file's classes, by the last part of the name."""
        names: dict[str, set[tuple[str | None, str | None]]] = {}
        for stored in self._stored_types:
            names.setdefault(_last(stored.qualname), set()).add((stored.module, stored.qualname))
        return names

    def _is_stored(self, cls: type) -> bool:
        return _full_name(cls) in self._stored_names.get(_last(cls.__qualname__), ())

    def resolve(self, stored: StoredType) -> TypeDeclaration | Unknown:
        """Return the declaration for a stored type, which can upgrade it if need be."""
        if stored not in self._answers:
            claim = self._claim(stored)
            self._answers[stored] = claim if isinstance(claim, Unknown) else _usable(stored, claim)
        return self._answers[stored]

    def offer(self, stored: StoredType, cls: object) -> None:
        """Let a template's class stand for its namesake, which the file has in the same place."""
        if (
            isinstance(cls, type)
            and stored not in self._offered
            and cls.__name__ == _last(stored.qualname)
            and not self._is_stored(cls)
        ):
            self._offered[stored] = cls
            self._answers.pop(stored, None)

    def is_outdated(self, stored: StoredType) -> bool:
        """Tell whether a type needs upgrades, without importing the very release that wrote it."""
        if any(
            plugin.state == "not loaded"
            and stored.name.startswith(plugin.name + ".")
            and plugin.name not in sys.modules
            and (plugin.distribution, plugin.version)
            == (stored.distribution, stored.distribution_version)
            for plugin in self.walker.registry.plugins()
        ):
            return False
        declaration = self.resolve(stored)
        return not isinstance(declaration, Unknown) and stored.version < declaration.version

    def array_type(self, framework: str) -> ArrayType:
        """Return the type that a framework's arrays are converted to."""
        registry = self.walker.registry
        claim = catalog_of(registry, framework + ".").by_framework(framework)
        if claim is None or not isinstance(claim.declaration, ArrayType):
            raise UnknownTypeError(
                f"no plugin here makes arrays of the framework {brief(framework)}; install it, "
                f"or choose another with arrays={broken_plugins_note(registry)}"
            )
        return claim.declaration

    def _claim(self, stored: StoredType) -> Claim | Unknown:
        if stored.name in CORE_CLASS_OF_NAME:
            return core_claim(CORE_CLASS_OF_NAME[stored.name], self.walker)
        catalog = catalog_of(self.walker.registry, stored.name)
        claim = catalog.by_name(stored.name)
        if isinstance(claim, Claim):
            return claim
        if claim is not None and stored.qualname is not None:
            return self._member(stored, claim, catalog)
        if stored.distribution is None:
            return Unknown("run the pt.register call that declares it")
        absent = [
            plugin.name
            for plugin in self.walker.registry.plugins()
            if plugin.state == "unused" and stored.name.startswith(plugin.name + ".")
        ]
        cure = f"install {absent[0] if absent else stored.distribution}"
        cure += f" and import {printable(stored.module)}" if stored.module else ""
        other = "another framework as arrays=" if stored.framework else "unknown='keep'"
        return Unknown(f"{cure}, or pass {other}")

    def _member(self, stored: StoredType, family: FamilyClaim, catalog: Catalog) -> Claim | Unknown:
        former = catalog.by_name(stored.label)  # A record may give its undeclared self as an alias.
        cls = (
            former.declaration.cls
            if isinstance(former, Claim)
            else self._find(stored, family, catalog)
        )
        if isinstance(cls, Unknown):
            return cls
        member = catalog.member(family, cls) if catalog.is_member(family, cls) else None
        if member is None or isinstance(member, Refusal) or catalog.refusal_of(cls):
            return Unknown(
                f"{class_name(cls)} is no {stored.name} now; pass the old class in types="
            )
        declared = catalog.by_class(cls)
        if (
            isinstance(declared, Claim)
            and declared.family is None
            and type(declared.declaration) in (RecordNode, RecordLeaf)
            and type(declared.declaration) is type(member.declaration)
        ):
            return declared  # It has the same layout, and perhaps upgrades.
        return member

    def _find(self, stored: StoredType, family: FamilyClaim, catalog: Catalog) -> type | Unknown:
        module, qualname = str(stored.module), str(stored.qualname)
        imported = None if self._registered_only else imported_class(module, qualname)
        passed, templates = (
            by_name.get(_last(qualname), []) for by_name in (self._passed, self._templates)
        )
        known = list(dict.fromkeys(passed + templates))

        def namesakes(classes: list[type]) -> list[type]:
            # One class must not stand for two, so among namesakes it goes to the one that is lost.
            taken = {(module, qualname), *map(_full_name, known)}
            rivals = self._stored_names.get(_last(qualname), set()) - taken if classes else ()
            if any(imported or not imported_class(*map(str, name)) for name in rivals):
                return []
            found = [
                cls
                for cls in classes
                if cls.__name__ == _last(qualname)
                and not self._is_stored(cls)
                and catalog.is_member(family, cls)
            ]
            return [cls for cls in found if cls.__qualname__ == qualname] or found

        def candidates() -> Iterator[list[type]]:
            yield [cls for cls in known if _full_name(cls) == (module, qualname)]
            yield [self._offered[stored]] if stored in self._offered else []
            yield namesakes(passed)
            yield catalog.classes_called(stored.label)
            yield [imported] if imported and not has_finalizer(imported) else []
            yield namesakes(templates)

        for found in candidates():
            if len(found) > 1:
                return Unknown(f"it could be any of {listing(list(map(class_name, found)))}")
            if found:
                return found[0]
        if self._registered_only:
            return Unknown("with registered_only=True, declare it or pass it in types=")
        if imported:
            return Unknown("it has a __del__ method, so declare it or pass it in types=")
        if "<locals>" in qualname or module == "__main__":
            return Unknown("define it first, or pass it in types=")
        return Unknown(f"import {printable(module)} first, or pass it in types=")


def _by_short_name(classes: Iterable[type]) -> dict[str, list[type]]:
    by_name: dict[str, list[type]] = {}
    for cls in dict.fromkeys(classes):
        for name in {cls.__name__, _last(cls.__qualname__)}:
            by_name.setdefault(name, []).append(cls)
    return by_name


def _full_name(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def _last(qualname: str | None) -> str:
    return str(qualname).rpartition(".")[2]


def upgrades_for(declaration: TypeDeclaration, stored: StoredType) -> list[Callable[..., Any]]:
    """Return the steps from a stored version to the declared one."""
    return [declaration.upgrades[old] for old in range(stored.version, declaration.version)]


def _usable(stored: StoredType, claim: Claim) -> TypeDeclaration | Unknown:
    declaration = claim.declaration
    versions = (
        f"the file has version {stored.version} of it, but "
        f"{claim.stored_type().origin} declares version {declaration.version}"
    )
    if stored.version > declaration.version:
        return Unknown(f"{versions}; upgrade {stored.distribution or 'the script'}", too_new=True)
    for version in range(stored.version, declaration.version):
        if version not in declaration.upgrades:
            return Unknown(f"{versions}, with no upgrade from version {version}")
    return declaration
