"""Look up declarations in a fixed set of plugins. The plugins' order never affects the answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._base.errors import NeedsCopyProtocolError, PluginError, UnsupportedTypeError, from_plugin
from .._base.locks import cached_property
from .._base.placeholder import StoredType
from .._base.text import brief, cause, class_name
from .._objects.allowlist import Allowlist
from .._objects.names import Name
from .._objects.redefinitions import is_same_class, newer_definition
from .._objects.trust import Trust
from .declarations import (
    ArrayType,
    ClassDeclaration,
    Constants,
    Declaration,
    Family,
    NodeType,
    Refusal,
    TypeDeclaration,
)
from .discovery import PluginInfo, claims_of, describe_claim
from .ordinary_records import HookedRecord, OrdinaryRecord
from .records import RecordNode, upgrade_fields

_MOST_CACHED_MEMBERS = 4096


class Registration(NamedTuple):
    """A class's declaration, the plugin that made it, and the `Family` it came from, if any."""

    declaration: TypeDeclaration
    owner: PluginInfo
    family: Family | None = None

    @property
    def is_undeclared_record(self) -> bool:
        """Whether the class is a dataclass, namedtuple or the like that nobody registered."""
        return self.family is not None and type(self.declaration) is RecordNode

    def stored_type(self) -> StoredType:
        """Return the name, version and package that a file records for this type."""
        declaration, cls = self.declaration, self.declaration.cls
        return StoredType(
            declaration.serialized_type_name,
            declaration.version,
            self.owner.distribution,
            self.owner.version,
            framework=declaration.framework if isinstance(declaration, ArrayType) else None,
            module=Name.of_class(cls).module if self.family else None,
            qualname=cls.__qualname__ if self.family else None,
        )


class FamilyRegistration(NamedTuple):
    """A `Family` declaration, and the plugin that made it."""

    declaration: Family
    owner: PluginInfo


class Catalog:
    """An index of the loaded plugins' declarations, by class, by name and by framework.

    A declaration with `fallback=True` has the lowest priority: any other of its class or name wins.

    Attributes:
        trust: All that the plugins trust.
        allowlists: The plugins' `Allowlist` declarations, by package.
        faults: For each plugin whose `Family.claims` raised an exception, a description of it.
    """

    def __init__(self, plugins: Sequence[PluginInfo]) -> None:
        self.trust = Trust(d for p in plugins for d in p.declarations if isinstance(d, Trust))
        self._claims: dict[object, list[Registration | FamilyRegistration]] = {}
        self._families: list[FamilyRegistration] = []
        self._refusals: list[Refusal] = []
        self._constants: list[Constants] = []
        self._members: dict[tuple[Family, type], Registration | Refusal] = {}
        self.allowlists: dict[str, list[Allowlist]] = {}
        self.faults: dict[str, str] = {}
        # A declaration object that two plugins both list is added once, and is not a conflict.
        owners = {d: plugin for plugin in reversed(plugins) for d in plugin.declarations}
        for declaration in dict.fromkeys(d for plugin in plugins for d in plugin.declarations):
            self._add(declaration, owners[declaration])

    def _add(self, declaration: Declaration, plugin: PluginInfo) -> None:
        if isinstance(declaration, Refusal):
            self._refusals.append(declaration)
        elif isinstance(declaration, Constants):
            self._constants.append(declaration)
        elif isinstance(declaration, Allowlist):
            self.allowlists.setdefault(declaration.package, []).append(declaration)
        elif not isinstance(declaration, Trust):
            claim: Registration | FamilyRegistration
            if isinstance(declaration, Family):
                self._families.append(claim := FamilyRegistration(declaration, plugin))
            else:
                claim = Registration(declaration, plugin)
            for key in claims_of(declaration):
                self._claims.setdefault(key, []).append(claim)
            if isinstance(declaration, ArrayType) and declaration.default:
                self._claims.setdefault(("framework", declaration.framework), []).append(claim)

    def _sole(self, key: object, fallback: bool) -> Registration | FamilyRegistration | None:
        """Return the one registration for `key`, or `None`; raise if there are several.

        `key` is a class, a type name or a framework.
        """
        claims = [c for c in self._claims.get(key, ()) if c.declaration.fallback == fallback]
        if len(claims) > 1:
            what = f"arrays={key[1]!r}" if isinstance(key, tuple) else describe_claim(key)
            owners = " and by ".join(f"{claim.owner} ({claim.declaration!r})" for claim in claims)
            raise PluginError(
                f"{what} is declared by {owners}; uninstall one, or leave it out with "
                "registry=pt.Registry(exclude=[...])"
            )
        return claims[0] if claims else None

    def by_name(
        self, name: str, *, only_fallback: bool = False
    ) -> Registration | FamilyRegistration | None:
        """Find the registered type that has a given serialized name or alias, or else `None`."""
        return (None if only_fallback else self._sole(name, False)) or self._sole(name, True)

    def by_framework(self, framework: str) -> Registration | None:
        """Look up the plugin entry for a framework's usual array class, such as `torch.Tensor`."""
        claim = self._sole(("framework", framework), False)
        return claim if isinstance(claim, Registration) else None

    def by_class(self, cls: type) -> Registration | Refusal | None:
        """Return the registration that says how to save `cls` or forbids saving it, or `None`."""
        claim = self._own(cls, False) or self._of_other_run(cls) or self.refusal_of(cls)
        claim = claim or self._by_family(cls, False)
        if claim is None:
            claim = self._own(cls, True) or self._by_family(cls, True)
            if isinstance(claim, Registration) and self._sole(claim.declaration.names[0], False):
                # Another type has taken this fallback's name, so a saved value would load as that
                # type.
                return None
        if claim is None:
            self._check_not_redefined(cls)
        return claim

    def _of_other_run(self, cls: type) -> Registration | None:
        """Find a registration for the same class from an earlier run of a notebook's cell."""
        for other in self.classes_called(class_name(cls)):
            if other is not cls and is_same_class(cls, other):
                return self._own(other, False) or self._own(other, True)
        return None

    def _check_not_redefined(self, cls: type) -> None:
        """Raise if a registered container class was edited and defined again, as in a notebook.

        Tree operations would otherwise silently treat its values as leaves.
        """
        for other in self.classes_called(class_name(cls)):
            is_redefined = newer_definition(cls) is other or newer_definition(other) is cls
            claim = self._own(other, False) if is_redefined and other not in cls.__mro__ else None
            if claim is not None and isinstance(claim.declaration, NodeType):
                raise UnsupportedTypeError(
                    f"{class_name(cls)} has been redefined, and this value's class is not the one "
                    "that is declared; make the value again, or declare the new class"
                )

    def _own(self, cls: type, fallback: bool) -> Registration | None:
        if not isinstance(claim := self._sole(cls, fallback), Registration):
            return None
        # Raise now if two plugins use this serialized name, because a load could not choose between
        # them.
        self._sole(claim.declaration.names[0], fallback)
        return claim

    def _by_family(self, cls: type, fallback: bool) -> Registration | Refusal | None:
        families = (f for f in self._families if f.declaration.fallback == fallback)
        claimants = [family for family in families if self.is_member(family, cls)]
        if not claimants:
            return None
        beaten = {name for family in claimants for name in self._goes_before(family.declaration)}
        for family in claimants:
            if beaten.isdisjoint(family.declaration.names):
                self._sole(family.declaration.names[0], fallback)
                return self.member(family, cls)
        raise PluginError(
            f"the families that claim {class_name(cls)} each ask to go before the other: "
            + ", ".join(f"{family.declaration!r} of {family.owner}" for family in claimants)
        )

    def by_stored_type(self, stored: StoredType) -> Registration | FamilyRegistration | None:
        """Find the plugin's registration for a type name in a file, or return `None`.

        If a fallback plugin wrote this type, it also reads it, even if another now has the name.
        """
        claim = self.by_name(stored.name)
        if claim is not None and claim.owner.distribution != stored.distribution:
            fallback = self._sole(stored.name, True)
            if fallback is not None and fallback.owner.distribution == stored.distribution:
                return fallback
        return claim

    def refusal_of(self, cls: type, *, fallback: bool = False) -> Refusal | None:
        """Return a plugin's rule against saving `cls`, or `None` if there is no such rule.

        A rule for a base class also applies to `cls`.

        Only refusals whose `fallback` flag equals the argument `fallback` are considered.
        """
        covering = (r for r in self._refusals if r.fallback == fallback and r.cls in cls.__mro__)
        return next(covering, None)

    def is_constant(self, cls: type) -> bool:
        """Tell whether a plugin wants `tree_map` to keep a class's instances unchanged."""
        try:
            return not self._sole(cls, False) and any(each.claims(cls) for each in self._constants)
        except Exception as error:
            raise from_plugin(error, "tell whether constants include", class_name(cls))

    def classes_called(self, label: str) -> list[type]:
        """List the registered classes whose `module.Class` name equals `label`."""
        return self._classes_by_name.get(label, [])

    @cached_property
    def _classes_by_name(self) -> dict[str, list[type]]:
        classes: dict[str, list[type]] = {}
        for key in self._claims:
            if isinstance(key, type):
                classes.setdefault(class_name(key), []).append(key)
        return classes

    def _goes_before(self, family: Family) -> set[str]:
        names, pending = set(), list(family.before)
        while pending:
            if (name := pending.pop()) not in names:
                names.add(name)
                for claim in self._claims.get(name, ()):
                    pending += getattr(claim.declaration, "before", ())
        return names

    def is_member(self, family: FamilyRegistration, cls: type) -> bool:
        """Ask a plugin whether it handles the class `cls`.

        If the plugin's predicate raises an exception, the result is false.
        """
        try:
            return bool(family.declaration.claims(cls))
        except Exception as error:
            self.faults[str(family.owner)] = f"{family.declaration!r} raised {cause(error)}"
            return False

    def member(self, family: FamilyRegistration, cls: type) -> Registration | Refusal:
        """Ask a plugin that covers many classes, such as all dataclasses, how to save `cls`."""
        key = (family.declaration, cls)
        member = self._members.get(key)
        if member is None:
            # Empty the cache when it is full, or it would keep every class alive forever.
            if len(self._members) >= _MOST_CACHED_MEMBERS:
                self._members.clear()
            member = self._members[key] = _declare_member(family, cls)
        return member


def _declare_member(claim: FamilyRegistration, cls: type) -> Registration | Refusal:
    family, name = claim.declaration, claim.declaration.serialized_type_name
    try:
        member = family.declare(cls, serialized_type_name=name)
    except UnsupportedTypeError as error:
        unless_trusted = isinstance(error, NeedsCopyProtocolError)
        return Refusal(
            cls, advice=str(error), fallback=family.fallback, unless_trusted=unless_trusted
        )
    except Exception as error:
        raise from_plugin(error, f"declare {class_name(cls)} in", name)
    if not isinstance(member, ClassDeclaration) or member.cls is not cls:
        raise PluginError(f"{family!r} declared {brief(member)} for {class_name(cls)}")
    # Store the class by its fields: no plugin declared it, so a load must not run its
    # `__setstate__`.
    if isinstance(member, HookedRecord):
        member = member.by_fields
    upgrades = family.upgrades
    if type(member) in (RecordNode, OrdinaryRecord):
        upgrades = {old: partial(upgrade_fields, step) for old, step in upgrades.items()}
    member = replace(
        member,
        serialized_type_name=name,
        version=family.version,
        upgrades=upgrades,
        fallback=family.fallback,
    )
    return Registration(member, claim.owner, family)
