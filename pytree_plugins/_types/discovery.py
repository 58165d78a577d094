"""Find plugins' entry points, and import them so that a broken one harms no other."""

import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._base.errors import PluginError
from .._base.signals import deferring
from .._base.text import brief, cause, class_name
from .._objects.names import namespace_of
from .declarations import ClassDeclaration, Declaration, Named

ALWAYS = "pytree_plugins"
ON_DEMAND = "pytree_plugins.on_demand"
BUNDLED = "pytree-plugins"
"""Our own distribution. Its plugins declare only type names that start with their entry's name."""


class PluginInfo(NamedTuple):
    """An installed plugin.

    Attributes:
        name: The entry point's name.
        group: The entry point's group.
        target: The `module:attribute` that holds the declarations.
        distribution: The name of the distribution, if its metadata gives one.
        version: The distribution's version.
        state: `"loaded"`, `"not loaded"`, `"broken"`, or `"unused"` if the package that it
            waits for is not installed.
        declarations: What a loaded plugin declares.
        error: Why a broken plugin is broken.
    """

    name: str
    group: str
    target: str
    distribution: str | None
    version: str | None
    state: str = "not loaded"
    declarations: tuple[Declaration, ...] = ()
    error: str | None = None

    def __str__(self) -> str:
        if not self.group:
            return self.name
        return f"plugin {self.name!r} of {self.distribution or 'a nameless distribution'} " + (
            self.version or "(unknown version)"
        )


@deferring
def scan() -> list[PluginInfo]:
    """List the installed plugins, in an order that does not depend on how they were installed."""
    # Imported late, because it is slow to import and a tree of built-in types needs no plugin.
    import importlib_metadata

    found: list[PluginInfo] = []
    seen: set[str] = set()
    for distribution in importlib_metadata.distributions():
        plugins = list(_plugins_of(distribution))
        if plugins:
            # If a distribution is installed twice, use the first copy on `sys.path`, as imports do.
            identity = re.sub(r"[-_.]+", "-", plugins[0].distribution or plugins[0].target).lower()
            if identity not in seen:
                seen.add(identity)
                found += plugins
    return sorted(found, key=lambda plugin: (plugin.name, plugin.distribution or "", plugin.target))


def _plugins_of(distribution: Any) -> Iterator[PluginInfo]:
    text = ""
    try:
        text = distribution.read_text("entry_points.txt") or ""
        entries = list(distribution.entry_points) if ALWAYS in text else []
    except Exception as error:
        if f"[{ALWAYS}" in text:
            name, version = _identity(distribution)
            problem = f"its entry_points.txt is malformed: {cause(error)}"
            yield PluginInfo(name or "?", ALWAYS, "", name, version, "broken", error=problem)
        return
    entries = [entry for entry in entries if entry.group in (ALWAYS, ON_DEMAND)]
    if entries:
        name, version = _identity(distribution)
        for entry in entries:
            yield PluginInfo(entry.name, entry.group, entry.value, name, version)


def _identity(distribution: Any) -> tuple[str | None, str | None]:
    # Parse the headers directly: `distribution.metadata` would import `email.policy`, which adds 5
    # ms to a first load.
    from email.parser import HeaderParser

    with suppress(Exception):  # Missing or unreadable metadata does not make the code unusable.
        text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO")
        headers = HeaderParser().parsestr(text.partition("\n\n")[0])
        return headers["Name"], headers["Version"]
    return None, None


@deferring
def load(plugin: PluginInfo) -> PluginInfo | None:
    """Import a plugin, and return a `PluginInfo` that says whether that worked.

    The result is `None` if the plugin's import is still in progress.

    No lock of ours is held here: Python's own import locks order the threads, and detect the
    deadlocks that a plugin which calls the library during its import could cause.
    """
    module_name, _, attribute = plugin.target.partition("[")[0].partition(":")
    module_name = module_name.strip()
    try:
        target: Any = importlib.import_module(module_name)
        if _is_being_imported(target):
            return None
        for name in filter(None, attribute.strip().split(".")):
            target = getattr(target, name)
        return plugin._replace(state="loaded", declarations=validate(target))
    except (Exception, SystemExit) as error:
        packages = {module_name.partition(".")[0], plugin.name.partition(".")[0]}
        if any(
            name.partition(".")[0] in packages and _is_being_imported(module)
            for name, module in sys.modules.copy().items()
        ):
            # The error comes from a circular import, so try again once the package is fully
            # imported.
            return None
        if plugin.group == ON_DEMAND and isinstance(error, ImportError) and _is_absent(plugin.name):
            return plugin._replace(state="unused")
        return plugin._replace(state="broken", error=cause(error))


def _is_absent(package: str) -> bool:
    from importlib.util import find_spec

    top = package.partition(".")[0]
    return sys.modules[top] is None if top in sys.modules else find_spec(top) is None


def _is_being_imported(module: object) -> bool:
    # `_initializing` is private to importlib, which offers no public way to ask.
    return bool(getattr(namespace_of(module).get("__spec__"), "_initializing", False))


def validate(declarations: object) -> tuple[Declaration, ...]:
    """Check that a plugin's `TYPES` list is well formed and has no duplicates; return it."""
    if not isinstance(declarations, Sequence) or isinstance(declarations, str):
        raise PluginError(f"a plugin is a sequence of declarations, not {brief(declarations)}")
    seen: set[object] = set()
    for declaration in declarations:
        if not isinstance(declaration, Declaration):
            raise PluginError(f"{brief(declaration)} is not a declaration")
        for claim in claims_of(declaration):
            if claim in seen:
                raise PluginError(f"{describe_claim(claim)} is declared twice")
            seen.add(claim)
    return tuple(declarations)


def claims_of(declaration: Declaration) -> list[str | type]:
    """List what a plugin's declaration registers: type names, a class, or both.

    The names are those under which the type is saved in files.
    """
    claims: list[str | type] = list(declaration.names) if isinstance(declaration, Named) else []
    return [*claims, declaration.cls] if isinstance(declaration, ClassDeclaration) else claims


def describe_claim(claim: object) -> str:
    """Format a class or a serialized type name for use in an error message."""
    return f"the class {class_name(claim)}" if isinstance(claim, type) else f"the name {claim!r}"
