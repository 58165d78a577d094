"""Decide which declaration, if any, each of a file's types stands for."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._model.declarations import ArrayType, Refusal, TypeDeclaration
from .._model.errors import UnknownTypeError
from .._model.placeholder import StoredType
from .._model.records import RecordLeaf, RecordNode
from .._model.scalars import CORE_TYPES
from .._model.text import brief, class_name, listing, printable
from .._registry.classes import has_finalizer, imported_class
from .._registry.registry import broken_plugins_note, tables_of
from .._registry.tables import Claim, FamilyClaim, Tables
from .._trees.nodes import Walker
from .core_types import CORE_CLASS_OF_NAME, core_claim

BUILTIN_OF_NAME = {f"builtins.{cls.__name__}": cls for cls in CORE_TYPES}


class Unknown(NamedTuple):
    """Why a type cannot be built, and what to do about it."""

    cure: str
    too_new: bool = False


class Resolver:
    """Answers for the types of one file."""

    def __init__(
        self,
        walker: Walker,
        stored_types: Iterable[StoredType],
        passed: Iterable[type],
        registered_only: bool,
        templates: Iterable[type] = (),
    ) -> None:
        self.walker = walker
        self._passed = list(dict.fromkeys(passed))
        for cls in self._passed:
            if not isinstance(cls, type):
                raise TypeError(f"types= takes classes, not {brief(cls)}")
        self._templates = list(templates)
        self._offered: dict[StoredType, type] = {}
        self._stored_names = {(stored.module, stored.qualname) for stored in stored_types}
        self._registered_only = registered_only
        self._answers: dict[StoredType, TypeDeclaration | Unknown] = {}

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
            and _full_name(cls) not in self._stored_names
        ):
            self._offered[stored] = cls
            self._answers.pop(stored, None)

    def is_outdated(self, stored: StoredType) -> bool:
        """Tell whether a type needs upgrades, without importing the very release that wrote it."""
        if any(
            plugin.state == "not loaded"
            and stored.name.startswith(plugin.name + ".")
            and plugin.name not in sys.modules
            and (plugin.distribution, plugin.version) == stored[2:4]
            for plugin in self.walker.registry.plugins()
        ):
            return False
        declaration = self.resolve(stored)
        return not isinstance(declaration, Unknown) and stored.version < declaration.version

    def array_type(self, framework: str) -> ArrayType:
        """Return the type that a framework's arrays are converted to."""
        registry = self.walker.registry
        claim = tables_of(registry, framework + ".").by_framework(framework)
        if claim is None or not isinstance(claim.declaration, ArrayType):
            raise UnknownTypeError(
                f"no plugin here makes arrays of the framework {brief(framework)}; install it, "
                f"or choose another with arrays={broken_plugins_note(registry)}"
            )
        return claim.declaration

    def _claim(self, stored: StoredType) -> Claim | Unknown:
        if stored.name in CORE_CLASS_OF_NAME:
            return core_claim(CORE_CLASS_OF_NAME[stored.name], self.walker)
        tables = tables_of(self.walker.registry, stored.name)
        claim = tables.by_name(stored.name)
        if isinstance(claim, Claim):
            return claim
        if claim is not None and stored.qualname is not None:
            return self._member(stored, claim, tables)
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

    def _member(self, stored: StoredType, family: FamilyClaim, tables: Tables) -> Claim | Unknown:
        former = tables.by_name(stored.label)  # A record may give its undeclared self as an alias.
        cls = (
            former.declaration.cls
            if isinstance(former, Claim)
            else self._find(stored, family, tables)
        )
        if isinstance(cls, Unknown):
            return cls
        member = tables.member(family, cls) if tables.is_member(family, cls) else None
        if member is None or isinstance(member, Refusal) or tables.refusal_of(cls):
            return Unknown(
                f"{class_name(cls)} is no {stored.name} now; pass the old class in types="
            )
        declared = tables.by_class(cls)
        if (
            isinstance(declared, Claim)
            and declared.family is None
            and type(declared.declaration) in (RecordNode, RecordLeaf)
            and type(declared.declaration) is type(member.declaration)
        ):
            return declared  # It has the same layout, and perhaps upgrades.
        return member

    def _find(self, stored: StoredType, family: FamilyClaim, tables: Tables) -> type | Unknown:
        module, qualname = str(stored.module), str(stored.qualname)
        imported = None if self._registered_only else imported_class(module, qualname)
        known = [*self._passed, *self._templates]
        # One class must not stand for two, so among namesakes it goes to the one that is lost.
        taken = {(module, qualname), *map(_full_name, known)}

        def namesakes(classes: list[type]) -> list[type]:
            found = [
                cls
                for cls in classes
                if cls.__name__ == _last(qualname)
                and _full_name(cls) not in self._stored_names
                and tables.is_member(family, cls)
                and not any(
                    _last(name[1]) == cls.__name__
                    and (imported or not imported_class(*map(str, name)))
                    for name in self._stored_names - taken
                )
            ]
            return [cls for cls in found if cls.__qualname__ == qualname] or found

        for found in (
            [cls for cls in dict.fromkeys(known) if _full_name(cls) == (module, qualname)],
            [self._offered[stored]] if stored in self._offered else [],
            namesakes(self._passed),
            [cls for cls in tables.declared_classes() if class_name(cls) == stored.label],
            [imported] if imported and not has_finalizer(imported) else [],
            namesakes(self._templates),
        ):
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
