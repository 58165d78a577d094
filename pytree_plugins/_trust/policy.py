"""What the entries of `trust=` cover."""

import pkgutil
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .._base.placeholder import StoredType
from .._base.signals import deferring
from .._objects.allowlist import Allowlist, homes_of
from .._objects.hooks import reduces_to
from .._objects.names import Name, is_class, is_within, look_up, module_of
from .._objects.object_types import TrustRequirement, exact_names, needs_of
from .._objects.trust import Trust, defined_name
from .._types.catalog import Catalog
from .._types.registry import DEFAULT_REGISTRY, Registry, catalog_of
from .callables import requirement_for

_CYTHON_PREFIX = "__pyx_unpickle_"
_MOST_NAMES_ADVISED = 4


class TrustPolicy:
    """The trust of one save or load: the caller's, and that which plugins declare.

    A name is trusted in one of three ways: `trust=` lists the name itself; the name is on the
    allowlist of a package that `trust=` lists; or the name lies in a listed package that has no
    allowlist. In the last case a file may refer to it, but the load itself may not call it.

    Args:
        registry: Has the plugins.
        given: The caller's `trust=`.
        file_types: The types of the file that is being loaded. The names in them are what
            `needs_trust` lists, so those are never taken for packages, even if they are.
    """

    def __init__(
        self, registry: Registry, given: Trust, file_types: Iterable[StoredType] = ()
    ) -> None:
        self._registry, self.given = registry, given
        self._never_packages = {
            name for stored in file_types for name in (stored.label, *exact_names(needs_of(stored)))
        }
        self._catalog: Catalog | None = None
        self._entries: frozenset[str] = frozenset()
        self._by_last_part: dict[str, list[str]] = {}
        self._allowed: set[TrustRequirement] = set()
        self._listed: dict[Name, bool] = {}
        self._lists_that_check: dict[Name, list[Allowlist]] = {}

    def plus(self, names: Iterable[str]) -> "TrustPolicy":
        """Return a copy of this policy that also trusts `names`."""
        return TrustPolicy(self._registry, Trust(self.given, names))

    def _catalog_for(self, name: Name) -> Catalog:
        """Return the known types, after loading any plugin for the package that defines `name`.

        A plugin can declare more names as trusted.
        """
        catalog = catalog_of(self._registry, str(name))
        if catalog is not self._catalog:
            self._catalog, self._entries = catalog, self.given.names | catalog.trust.names
            self._by_last_part = {}
            for entry in sorted(self._entries):
                self._by_last_part.setdefault(entry.rpartition(".")[2], []).append(entry)
        return catalog

    def _allowlists(self, name: Name) -> list[Allowlist] | None:
        """Return the allowlists for the package that `name` belongs to, or `None`.

        An allowlist names the classes and functions that are safe to load.

        Neither leaving a plugin out of the registry nor breaking it may widen what is trusted.
        """
        for registry in (self._registry, DEFAULT_REGISTRY):
            if found := catalog_of(registry, str(name)).allowlists.get(name.package):
                return found
        plugins = DEFAULT_REGISTRY.plugins()
        return [] if any(p.name == name.package and p.state == "broken" for p in plugins) else None

    def _has_entry_for(self, module: str) -> bool:
        while module and (module not in self._entries or module in self._never_packages):
            module = module.rpartition(".")[0]
        return bool(module)

    def is_named(self, name: Name, *, besides: str = "") -> bool:
        """Tell whether `trust=` names this very class or function, and not just its package."""
        self._catalog_for(name)
        spellings = [entry for entry in self._by_last_part.get(name.last, ()) if entry != besides]
        return str(name) in spellings or name in map(_defined_name_of, spellings)

    def is_listed(self, name: Name) -> bool:
        """Tell whether `name` is on the allowlist for a package that `trust=` names."""
        self._catalog_for(name)
        if name not in self._listed:
            is_near = any(is_within(entry, name.package) for entry in self._entries)
            lists = self._allowlists(name) if is_near and not name.is_standard else None
            homes = [home for each in lists or () for home in homes_of(each, name)]
            self._listed[name] = any(map(self._has_entry_for, homes))
        return self._listed[name]

    def _is_in_whole_package(self, name: Name) -> bool:
        self._catalog_for(name)
        is_under_an_entry = not name.is_standard and self._has_entry_for(name.module)
        return is_under_an_entry and self._allowlists(name) is None

    def allows(self, need: TrustRequirement) -> bool:
        """Tell whether `trust=` allows a file to use a given class or function name."""
        # Cache only positive answers, because a later import may make an untrusted name trusted.
        if need not in self._allowed and self._works_out_as_allowed(need):
            self._allowed.add(need)
        return need in self._allowed

    def _works_out_as_allowed(self, need: TrustRequirement) -> bool:
        name, use, rebuilt = need
        if self.is_named(name):
            return True
        if use == "call" and is_cython_unpickler(name):
            return self.allows(
                TrustRequirement(Name(name.module, name.qualname.removeprefix(_CYTHON_PREFIX)))
            )
        if use == "name" and self._is_in_whole_package(name):
            return True
        return self.is_listed(name) and (rebuilt is None or self._rebuilds(name, rebuilt))

    def _rebuilds(self, function: Name, cls: Name) -> bool:
        """Tell whether `cls` is an allowlisted class that pickle rebuilds by calling `function`.

        Both must belong to the same package.

        Only then may a file have the load call a listed function, with arguments of its choice.
        """
        is_own = cls.package == function.package and self.is_listed(cls)
        return is_own and is_class(found := look_up(cls)) and reduces_to(found, function.last)

    def allows_callable(self, stored: StoredType, cls: type) -> bool:
        """Tell whether `trust=` lists a class, by its import path or by its serialized name."""
        return self.allows(requirement_for(stored)) or self.trusts(cls)

    def lacks(self, stored: StoredType) -> list[TrustRequirement]:
        """List the classes and functions that a saved type needs but `trust=` does not allow."""
        return [need for need in needs_of(stored) if not self.allows(need)]

    def trusts(self, cls: type) -> bool:
        """Tell whether a class is trusted."""
        return self.allows(TrustRequirement(Name.of_class(cls)))

    def forbids(self, cls: type) -> bool:
        """Tell whether a plugin refuses a class even when the class is trusted."""
        refusal = self._catalog_for(Name.of_class(cls)).refusal_of(cls, fallback=True)
        return refusal is not None and not refusal.unless_trusted

    def check_state(self, cls: type, state: Any) -> None:
        """Validate an object's saved state, if a plugin provides a check for the class `cls`.

        The check does not apply to a class that `trust=` lists by its exact name.
        """
        if not self._listed.get(name := Name.of_class(cls)):
            return
        if name not in self._lists_that_check:
            lists = None if self.is_named(name) else self._allowlists(name)
            self._lists_that_check[name] = lists or []
        for allowlist in self._lists_that_check[name]:
            if allowlist.check_state is not None:
                allowlist.check_state(cls, state)

    def lacks_behind(self, need: TrustRequirement, value: Any) -> TrustRequirement | None:
        """Check that `value`, found in a trusted module, was not imported from an untrusted one.

        The result is the missing requirement, or `None` if nothing is missing.

        The check is needed because a module's namespace includes everything that it imports, and
        its `__getattr__` may return anything.
        """
        asked = need.name
        home = Name(module_of(value), asked.qualname)
        # For a global that is not callable, such as a singleton, require trust in the module of its
        # class.
        if not callable(value) and not self.allows(TrustRequirement(home)):
            return TrustRequirement(home)
        if (real := defined_name(value)) is None:
            return TrustRequirement(home)
        # The name matches. But an inherited class method also needs trust for the module that
        # defines it.
        if real == asked:
            is_inherited = is_class(getattr(value, "__self__", None)) and not self.is_named(asked)
            return (
                TrustRequirement(asked)
                if is_inherited and not self.allows(TrustRequirement(home))
                else None
            )
        # A trusted class or function stays trusted after it moves within its own package.
        if real.package == asked.package and self.is_named(asked):
            return None
        # The name in the file is an alias, so the object's real name must be trusted too.
        is_trusted = (
            self.is_named(real, besides=str(asked))
            or (need.use == "name" and self._is_in_whole_package(real))
            or (self.is_listed(real) and self.allows(need._replace(name=real)))
        )
        return None if is_trusted else need._replace(name=real)

    def advised_names(self, needs: Iterable[TrustRequirement]) -> list[str]:
        """Return the names that an error message should suggest adding to `trust=`.

        A package that has no list is never advised, as all that it defines may include a way to
        run any code.
        """
        needs = set(needs)
        if len(names := exact_names(needs)) <= _MOST_NAMES_ADVISED:
            return names
        packages = {need.name.package for need in needs if self._allowlists(need.name)}
        wider = TrustPolicy(self._registry, Trust(packages))
        covered = set(filter(wider.allows, needs))
        return sorted({need.name.package for need in covered}) + exact_names(needs - covered)

    def why_not_covered(self, needs: Iterable[TrustRequirement]) -> str:
        """Explain why a name is still untrusted although its package is in `trust=`.

        The result is empty if there is nothing to explain.
        """
        for name, _, rebuilt in needs:
            self._catalog_for(name)
            if name.is_standard and not self._entries.isdisjoint((name.module, name.package)):
                return " (the standard library can be trusted only name by name)"
            if self._has_entry_for(name.module) and self._allowlists(name) is not None:
                if rebuilt is not None and self.is_listed(name):
                    return f" (it is listed, but no class of {name.package} is rebuilt by it)"
                return (
                    f" (trusting {name.package} covers only its reviewed list; any other name, "
                    "such as one that a later release has added, must be given exactly)"
                )
        return ""


def is_cython_unpickler(name: Name) -> bool:
    """Tell whether a name is that of a Cython-generated unpickler, which only sets state."""
    return name.qualname.startswith(_CYTHON_PREFIX) and "." not in name.qualname


@deferring
def _defined_name_of(spelling: str) -> Name | None:
    if "." in spelling and "__main__" not in spelling.split("."):
        with suppress(ImportError, AttributeError, ValueError):
            return defined_name(pkgutil.resolve_name(spelling))
    return None
