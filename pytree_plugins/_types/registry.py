"""The registry: which plugins are in effect, and when each is loaded."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._base.errors import PluginError
from .._base.locks import Lock
from .._base.text import class_name
from .._objects.allowlist import Allowlist
from .._objects.trust import Trust
from . import discovery
from .catalog import Catalog
from .declarations import ClassDeclaration, Constants, Declaration, Family, Named
from .discovery import PluginInfo, claims_of, describe_claim

_SCRIPT = PluginInfo("pt.register", "", "", None, None, "loaded")


class _Cached(NamedTuple):
    """A cached `Catalog`, with the state of the registry at the time when it was built.

    Attributes:
        settled: How many plugins had been loaded, or had failed to load.
        script: What had been registered.
        awaited: The packages that the other plugins wait for.
        prefixes: How the names start that would need one of those plugins. The empty string stands
            for a plugin that is always needed, and that was still being imported.
    """

    settled: int
    script: PluginInfo
    catalog: Catalog
    awaited: frozenset[str]
    prefixes: tuple[str, ...]

    def serves(self, registry: "Registry", type_name: str) -> bool:
        """Tell whether this cached list of plugins is still valid for looking up `type_name`.

        The cache cannot be used if the name belongs to an on-demand plugin that has not been
        loaded.
        """
        is_current = self.settled == len(registry._settled) and self.script is registry._script
        is_needed = type_name.startswith(self.prefixes)
        return is_current and not is_needed and sys.modules.keys().isdisjoint(self.awaited)


class Registry:
    """A set of declarations. Every operation takes one as `registry=`.

    Args:
        discover: Use the installed plugins. Without them, only the core's types are known.
        exclude: Names of entry points or of distributions to leave out.

    Examples:
        >>> import pytree_plugins as pt
        >>> from collections import deque
        >>> pt.tree_leaves(deque([1]), registry=pt.Registry(discover=False))
        [deque([1])]
    """

    def __init__(self, *, discover: bool = True, exclude: Iterable[str] = ()) -> None:
        self._exclude = {exclude} if isinstance(exclude, str) else set(exclude)
        self._installed: list[PluginInfo] | None = None if discover else []
        # Reading needs no lock: this dict only grows, and other attributes are swapped atomically.
        self._settled: dict[PluginInfo, PluginInfo] = {}
        self._script = _SCRIPT
        self._cached: _Cached | None = None
        # Everything passed to `register`, indexed by class and by serialized name.
        self._registered: dict[object, Declaration] = {}
        self._registering = Lock()

    def register(self, *declarations: Declaration) -> None:
        """Register the given types. If any of them is invalid, register none.

        A redefined class replaces its old one.
        """
        new = discovery.validate(declarations)
        identities = set(map(_identity, new))
        claims = {claim: declaration for declaration in new for claim in _claims(declaration)}
        with self._registering.held:
            replaced = {self._registered[claim] for claim in claims if claim in self._registered}
            for old in replaced:
                if _identity(old) not in identities:
                    claim = next(claim for claim in _claims(old) if claim in claims)
                    raise PluginError(
                        f"{describe_claim(claim)} is already registered for {_identity(old)}, "
                        f"so it cannot also be for {_identity(claims[claim])}; choose another"
                    )
            kept = self._script.declarations
            if replaced:
                kept = tuple(old for old in kept if old not in replaced)
                self._registered = {c: d for c, d in self._registered.items() if d not in replaced}
            self._registered |= claims
            self._script = _SCRIPT._replace(declarations=kept + new)

    def plugins(self, *, load: bool = False) -> list[PluginInfo]:
        """List the installed plugins. With `load`, first import every one of them."""
        if load:
            for plugin in self._scan():
                self._settle(plugin)
        return [self._settled.get(plugin, plugin) for plugin in self._scan()]

    def _scan(self) -> list[PluginInfo]:
        if self._installed is None:
            self._installed = [
                plugin
                for plugin in discovery.scan()
                if self._exclude.isdisjoint((plugin.name, plugin.distribution))
            ]
        return self._installed

    def _settle(self, plugin: PluginInfo) -> None:
        if plugin not in self._settled:
            settled = plugin if plugin.state == "broken" else discovery.load(plugin)
            if settled is not None:
                self._settled.setdefault(plugin, settled)


def catalog_of(registry: Registry, type_name: str = "", *, only_names: bool = False) -> Catalog:
    """Load any plugins that are now needed, and return an index of all registered types.

    A plugin is needed once its package is imported, or if `type_name` starts with that package's
    name.

    With `only_names`, the catalog is only used to look up `type_name`, so unrelated bundled plugins
    are not loaded.
    """
    if (cached := registry._cached) is not None and cached.serves(registry, type_name):
        return cached.catalog
    # Repeat, because a plugin may import a package whose own plugin must then be loaded.
    while True:
        settled = len(registry._settled)
        for plugin in registry._scan():
            is_spared = only_names and plugin.distribution == discovery.BUNDLED
            if (
                plugin.group == discovery.ALWAYS
                or (sys.modules.get(plugin.name) is not None and not is_spared)
                or type_name.startswith(plugin.name + ".")
            ):
                registry._settle(plugin)
        if settled == len(registry._settled):
            break
    cached, script = registry._cached, registry._script
    if cached is None or cached.settled != settled or cached.script is not script:
        plugins = registry.plugins()
        waiting = [plugin for plugin in plugins if plugin.state == "not loaded"]
        awaited = frozenset(plugin.name for plugin in waiting)
        prefixes = tuple("" if p.group == discovery.ALWAYS else f"{p.name}." for p in waiting)
        cached = _Cached(settled, script, Catalog([script, *plugins]), awaited, prefixes)
        registry._cached = cached
    return cached.catalog


def load_plugins_of(registry: Registry, distribution: str | None) -> None:
    """Load all the plugins of one distribution, even those whose packages are not imported.

    A package that has been renamed keeps its types' names, which then fall under no entry's name.
    """
    for plugin in registry._scan():
        if plugin.distribution == distribution != discovery.BUNDLED:
            registry._settle(plugin)


def broken_plugins_note(registry: Registry) -> str:
    """Return lines that list the broken plugins, to add to an error about a missing type."""
    faults = {str(plugin): plugin.error for plugin in registry.plugins() if plugin.error}
    faults.update(catalog_of(registry).faults)
    return "".join(f"\nThe {plugin} is broken: {fault}" for plugin, fault in faults.items())


def _identity(declaration: Declaration) -> str:
    if isinstance(declaration, Trust | Allowlist | Constants):
        return repr(declaration)
    if isinstance(declaration, Family):
        return f"the family {declaration.serialized_type_name}"
    refusing = "" if isinstance(declaration, ClassDeclaration) else "the refusal of "
    return refusing + class_name(declaration.cls)


def _claims(declaration: Declaration) -> Sequence[object]:
    """Return the keys that identify a registered type: its serialized names and its class.

    A later `register` call with one of those keys replaces the registration if it is for a class of
    the same name, and otherwise raises.

    A class's qualified name is used only for a declaration that has no serialized name, because
    classes from one factory share a qualified name.
    """
    if isinstance(declaration, Named) and declaration.fallback:
        return [f"{describe_claim(claim)} as a fallback" for claim in claims_of(declaration)]
    return claims_of(declaration) or [("unnamed", _identity(declaration))]


DEFAULT_REGISTRY = Registry()
