"""Decide which declaration, if any, each of a file's types stands for."""

import copy
import sys
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cache, partial
from typing import Any

from ..._base.errors import UnknownTypeError
from ..._base.locks import cached_property
from ..._base.placeholder import StoredType
from ..._base.signals import deferring
from ..._base.text import brief, class_name, printable
from ..._document.document import Document
from ..._objects.object_types import NAMED, NEW, TrustRequirement, is_by_trust, name_in, object_type
from ..._trees.nodes import Walker
from ..._trust.callbacks import call_need, called_during_load
from ..._trust.finder import ClassFinder, Unknown, is_unimportable
from ..._trust.policy import TrustPolicy
from ..._trust.resolving import NamedValue, has_moved, resolve_trusted, untrusted
from ..._types.catalog import Catalog, FamilyRegistration, Registration
from ..._types.classes import has_finalizer, imported_class
from ..._types.declarations import ArrayType, NodeType, Refusal, TypeDeclaration
from ..._types.ordinary_records import OrdinaryRecord
from ..._types.records import RecordLeaf, RecordNode
from ..._types.registry import (
    DEFAULT_REGISTRY,
    Registry,
    broken_plugins_note,
    catalog_of,
    load_plugins_of,
)
from ..options import Request


class Resolver:
    """Finds the declaration, or the trusted class, for each type that one file names.

    Args:
        walker: Has the registry.
        document: The file's document.
        request: Has `types=`, `trust=` and `registered_only=`.
        templates: The classes that the caller's template or state holds.
    """

    def __init__(
        self,
        walker: Walker,
        document: Document,
        request: Request = Request(),  # noqa: B008 (It is immutable.)
        templates: Iterable[type] = (),
    ) -> None:
        self.walker, self.document, self._request = walker, document, request
        self.has_objects = any(map(is_by_trust, document.types))
        self._finder = ClassFinder(document.types, request.types, request.trust.objects, templates)
        self._answers: dict[StoredType, Any] = {}
        self._policy = TrustPolicy(walker.registry, request.trust, document.types)
        self._declared_class = cache(partial(_declared_class, walker.registry))

    def copy(self) -> "Resolver":
        """Return a copy of this resolver that can be modified without affecting the original."""
        twin = copy.copy(self)
        twin._finder, twin._answers = copy.copy(self._finder), dict(self._answers)
        twin._finder.offered = dict(self._finder.offered)
        return twin

    def resolve(self, stored: StoredType) -> TypeDeclaration | Unknown:
        """Find out how to build a type that the file names, or return an `Unknown` with the reason.

        For a trusted name, the result is a `NamedValue`, which only holds the class, function or
        constant.
        """
        answer = self._by_itself(stored)
        need = call_need(stored, answer)
        if need is not None and not self._may_call(need) and stored in self._called_during_load:
            advice = "it is a default factory or hides a method, so the load itself could call it"
            return Unknown(advice, lacks=(need,))
        return answer  # type: ignore[no-any-return]

    def _by_itself(self, stored: StoredType) -> Any:
        """Find the plugin or the trusted class for a type that the file names, with caching.

        The check for callables that lie inside an object's state is left to the caller.
        """
        if stored not in self._answers:
            claim = self._declared_class(stored) if is_by_trust(stored) else self._claim(stored)
            if claim is None:
                answer: Any = resolve_trusted(stored, self._policy, self._finder)
            else:
                answer = claim if isinstance(claim, Unknown) else _usable(stored, claim)
            self._answers[stored] = answer
        return self._answers[stored]

    def _may_call(self, need: TrustRequirement) -> bool:
        return self._policy.allows(need) or has_moved(need, self._policy, self._finder)

    @cached_property
    def _called_during_load(self) -> Container[StoredType]:
        return called_during_load([self.document.tree, self.document.metadata], self._by_itself)

    def learn(self, declarations: Mapping[StoredType, TypeDeclaration]) -> None:
        """Add `declarations` to the cache that says how to load each type."""
        self._answers = {**declarations, **self._answers}

    def trusts(self, cls: type) -> bool:
        """Tell whether a class is trusted."""
        return self._policy.trusts(cls)

    def allows_callable(self, stored: StoredType, cls: type) -> bool:
        """Tell whether `trust=` allows the load to call the class `cls` or its instances."""
        return self._policy.allows_callable(stored, cls)

    def untrusted(self, stored: StoredType) -> Unknown | None:
        """Explain why `trust=` does not allow loading the type `stored`.

        The result is `None` if the type needs no further trust.

        Nothing is imported.
        """
        if not is_by_trust(stored) or self._declared_class(stored) is not None:
            return None
        return untrusted(stored, self._policy, self._finder)

    def offer(self, stored: StoredType, cls: object) -> None:
        """Offer `cls` as the class to use when loading the saved type `stored`.

        `cls` comes from the `like=` template, and is used only if the two names match.
        """
        if self._finder.offer(stored, cls):
            self._answers.pop(stored, None)

    def is_opaque(self, stored: StoredType) -> bool:
        """Tell whether `tree_map` treats values of a saved type as leaves.

        A data frame is an example of such a type.
        """
        if is_by_trust(stored):
            return self._declared_class(stored) is None
        declaration = self.resolve(stored)
        return isinstance(declaration, NodeType) and declaration.opaque

    def is_outdated(self, stored: StoredType) -> bool:
        """Tell whether a type was saved by an older version of its plugin, and needs upgrading.

        If the installed plugin is the release that wrote the file, the answer is no, and the plugin
        is not imported.
        """
        if is_by_trust(stored) and self._declared_class(stored) is None:
            return False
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
        """Return the registered `ArrayType` for a framework name such as `"torch"`.

        The name is a value of the `arrays=` option.
        """
        return default_array_type(framework, self.walker.registry)

    def _claim(self, stored: StoredType) -> Registration | Unknown:
        if stored.name.startswith("pytree_plugins.") and (own := _own_claim(stored, self.walker)):
            return own
        for only_names in (True, False):
            catalog = catalog_of(self.walker.registry, stored.name, only_names=only_names)
            claim = catalog.by_stored_type(stored)
            if isinstance(claim, Registration):
                return claim
        if claim is None:
            load_plugins_of(self.walker.registry, stored.distribution)
            catalog = catalog_of(self.walker.registry)
            if isinstance(claim := catalog.by_stored_type(stored), Registration):
                return claim
        if isinstance(claim, FamilyRegistration) and stored.qualname is not None:
            return self._member(stored, claim, catalog)
        if stored.distribution is None:
            return Unknown("run the pt.register call that declares it")
        absent = [
            plugin.name
            for plugin in self.walker.registry.plugins()
            if plugin.state == "unused" and stored.name.startswith(plugin.name + ".")
        ]
        advice = f"install {absent[0] if absent else stored.distribution}"
        if not absent and any(
            p.distribution == stored.distribution for p in self.walker.registry.plugins()
        ):
            advice = f"the {stored.distribution} here lacks it; upgrade that, its library or Python"
        advice += f" and import {printable(stored.module)}" if stored.module else ""
        other = "another framework as arrays=" if stored.framework else "unknown='keep'"
        if self.walker.registry is not DEFAULT_REGISTRY:
            other += "; or if it is installed, a registry= that has it"
        return Unknown(f"{advice}, or pass {other}")

    def _member(
        self, stored: StoredType, family: FamilyRegistration, catalog: Catalog
    ) -> Registration | Unknown:
        # A class that was saved undeclared may since have been declared, with its old name as an
        # alias.
        former = catalog.by_name(stored.label)
        cls = (
            former.declaration.cls
            if isinstance(former, Registration)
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
            isinstance(declared, Registration)
            and declared.family is None
            and type(member.declaration) in (RecordNode, RecordLeaf, OrdinaryRecord)
            and type(getattr(declared.declaration, "by_fields", declared.declaration))
            is type(member.declaration)
        ):
            # The class has been registered since the save, so use that registration, which may have
            # upgrades.
            return declared
        return member

    def _find(
        self, stored: StoredType, family: FamilyRegistration, catalog: Catalog
    ) -> type | Unknown:
        problem = Unknown("it is not found")

        def by_name() -> list[type]:
            nonlocal problem
            if declared := catalog.classes_called(stored.label):
                return declared
            found = self._imported(stored)
            if isinstance(found, Unknown):
                problem = found
                return []
            return [found]

        found = self._finder.find(name_in(stored), partial(catalog.is_member, family), by_name)
        return problem if found is None else found

    def _imported(self, stored: StoredType) -> type | Unknown:
        """Find an unregistered class, such as a dataclass, by its module and its name.

        Only trust allows an import.
        """
        name = name_in(stored)
        cls = imported_class(*name)
        if cls is not None and not self._request.registered_only and not has_finalizer(cls):
            return cls
        if self._policy.allows(TrustRequirement(name)):
            answer = resolve_trusted(object_type(NAMED, name), self._policy, self._finder)
            if isinstance(answer, NamedValue) and isinstance(answer.value, type):
                return answer.value
            if isinstance(answer, Unknown) and not is_unimportable(name):
                return answer
        # The trust check has just imported the class's module, so look for the class again.
        elif cls is None and imported_class(*name):
            return self._imported(stored)
        if self._request.registered_only:
            return Unknown("with registered_only=True, declare it or pass it in types=")
        if cls is not None and has_finalizer(cls):
            return Unknown("it has a __del__ method, so declare it or pass it in types=")
        if is_unimportable(name):
            return Unknown("define it first, or pass it in types=")
        if name.module in sys.modules:
            return Unknown(f"{printable(name.module)} has no such class now; pass it in types=")
        return Unknown(f"import {printable(name.module)} first, or pass it in types= or trust=")


def default_array_type(framework: str, registry: Registry) -> ArrayType:
    """Return a framework's ordinary array type, such as `torch.Tensor` for `"torch"`."""
    claim = catalog_of(registry, framework + ".").by_framework(framework)
    if claim is None or not isinstance(claim.declaration, ArrayType):
        raise UnknownTypeError(
            f"no plugin here makes arrays of the framework {brief(framework)}; install it, "
            f"or choose another with arrays={broken_plugins_note(registry)}"
        )
    return claim.declaration


def upgrades_for(declaration: TypeDeclaration, stored: StoredType) -> list[Callable[..., Any]]:
    """Return the upgrade functions that lead from a type's stored version to its current one."""
    return [declaration.upgrades[old] for old in range(stored.version, declaration.version)]


def _declared_class(registry: Registry, stored: StoredType) -> Registration | None:
    """Find the plugin that now handles a class that was saved without a plugin."""
    if stored.name != NEW or stored.maker or stored.setter:
        return None
    catalog = catalog_of(registry, stored.label)
    claims = [catalog.by_name(stored.label)]
    claims += map(catalog.by_class, catalog.classes_called(stored.label))  # type: ignore[arg-type]
    for claim in claims:
        if isinstance(claim, Registration) and type(claim.declaration) is OrdinaryRecord:
            return claim
    return None


@deferring
def _own_claim(stored: StoredType, walker: Walker) -> Registration | None:
    """Return the loading functions for one of this library's own types, such as `TreeSpec`."""
    # Imported late, because few files hold a `TreeSpec`, and the import would add 7 ms to a first
    # load.
    from ..._trees.core_types import CORE_CLASS_OF_NAME, core_claim

    cls = CORE_CLASS_OF_NAME.get(stored.name)
    return None if cls is None else core_claim(cls, walker)


def _usable(stored: StoredType, claim: Registration) -> TypeDeclaration | Unknown:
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
