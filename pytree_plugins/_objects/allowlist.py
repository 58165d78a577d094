"""`Allowlist`: the reviewed part of a library, which is all that trusting its name covers."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from .._base.errors import PluginError
from .._base.signals import deferring
from .names import Name, has_own_name, is_class, is_within, look_up, namespace_of
from .trust import defined_name

_SCRIPTS_AND_TESTS = frozenset({"__main__", "conftest", "tests"})
"""Modules with these names run code when imported, so no allowlist covers or imports them."""


@dataclass(frozen=True, eq=False)
class Allowlist:
    """Declares what `trust=` covers when it names a package, or a module of that package.

    All else in the package then needs its exact name. A file may make a listed class's objects, and
    may name a listed function, which a `__setstate__` could then call. So list nothing that opens a
    file or a connection, imports, compiles, evaluates, unpickles, or calls its arguments. Read each
    class's constructor, `__setstate__`, `__reduce__` and `__del__`. A load calls a listed function
    to make an object only if the `__reduce__` of a listed class mentions that function.

    Ship the names that you have reviewed, as `names`. The rules `subclasses` and `functions` also
    cover whatever a later release of the package adds, so they are best used only to propose names:
    make a list of rules, review what its `covered()` returns, and ship that.

    Attributes:
        package: The outermost package. Name the plugin's on-demand entry point after it.
        subclasses: `{module: [base, ...]}`: the classes that are defined in that module or below
            it, and extend one of those bases. A base is a dotted name, so that it is imported only
            when a file needs it. A load may import anything under these modules, except
            their tests.
        functions: Modules whose public functions are listed, wherever those are defined.
        names: Classes, functions and constants, by their dotted names.
        excluding: Modules, classes and functions that the rules above are not to cover.
        check_state: `(cls, state) -> None`, called at a save and at a load before a listed class's
            `__setstate__` would get that state. Use `expect` in it to refuse a state. It is not
            called for a class that is trusted by its exact name.

    Examples:
        >>> import pytree_plugins as pt
        >>> pt.Allowlist("xxhash", names=["xxhash.xxh64_intdigest"]).covered()
        ['xxhash._xxhash.xxh64_intdigest']
    """

    package: str
    _: KW_ONLY
    subclasses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    functions: Sequence[str] = ()
    names: Sequence[str] = ()
    excluding: Sequence[str] = ()
    check_state: Callable[[type, Any], object] | None = None

    def __post_init__(self) -> None:
        lists = [*self.subclasses.values(), self.functions, self.names, self.excluding]
        if any(isinstance(each, str) or set(map(type, each)) - {str} for each in lists):
            raise PluginError(f"{self!r} is invalid: its rules are lists of dotted names")
        modules = [*self.subclasses, *self.functions]
        if "." in self.package or not all(is_within(name, self.package) for name in modules):
            raise PluginError(f"{self!r} is invalid: its modules must lie in that one package")

    def __repr__(self) -> str:
        return f"Allowlist({self.package!r})"

    def covered(self) -> list[str]:
        """List the dotted names of all the classes and functions that this allowlist allows.

        The modules that the allowlist mentions are imported.
        """
        values = [_resolved(name) for name in self.names]
        for module in (*self.functions, *_with_submodules(list(self.subclasses), self.excluding)):
            values += namespace_of(_imported(module)).values()
        names = set(filter(None, map(_name_of, values)))
        return sorted(str(name) for name in names if homes_of(self, name))


def homes_of(allowlist: Allowlist, name: Name) -> list[str]:
    """List the modules where an allowlisted class or function is defined or exported.

    The list is empty if the allowlist does not allow `name`.

    Only modules that the allowlist mentions are imported.
    """
    if _is_script_or_test(name.module) or _is_under(str(name), allowlist.excluding):
        return []
    if _is_under(name.module, [*allowlist.subclasses]):
        _imported(name.module)
    named = {each: _resolved(each) for each in _ending_in(name.last, allowlist.names)}
    modules = [] if is_class(look_up(name)) else allowlist.functions
    namespaces = {module: namespace_of(_imported(module)) for module in modules}
    if (value := look_up(name)) is None or (real := _name_of(value)) is None:
        return []
    spellings = [spelling for spelling, candidate in named.items() if candidate is value]
    if _is_function(value):
        # Compare functions by identity, because the listed name may differ from the function's
        # `__name__`.
        spellings += [each for each in allowlist.names if _if_imported(each) is value]
    if _is_function(value) and real.package == allowlist.package:
        spellings += [
            f"{module}.{key}"
            for module, namespace in namespaces.items()
            for key, candidate in namespace.copy().items()
            if candidate is value and not key.startswith("_")
        ]
    if any(_is_under(each, allowlist.excluding) for each in (str(real), *spellings)):
        return []
    if any(_resolved(each) is value for each in _ending_in(real.last, allowlist.excluding)):
        return []
    homes = [spelling.rpartition(".")[0] for spelling in spellings]
    is_subclass = is_class(value) and any(
        _extends(value, base)
        for module, bases in allowlist.subclasses.items()
        if is_within(real.module, module)
        for base in bases
    )
    return [*homes, real.module] if homes or is_subclass else []


def _if_imported(dotted: str) -> Any:
    module, _, last = dotted.rpartition(".")
    return namespace_of(sys.modules.get(module)).get(last)


def _ending_in(last: str, names: Sequence[str]) -> list[str]:
    return [name for name in names if name.endswith(last) and name.rpartition(".")[2] == last]


def _extends(cls: type, base: str) -> bool:
    """Tell whether `cls` is a subclass of the class with the dotted name `base`.

    The base is imported only if an ancestor of `cls` has the same short name.
    """
    namesakes = [each for each in cls.__mro__ if each.__name__ == base.rpartition(".")[2]]
    return bool(namesakes) and _resolved(base) in namesakes


def _is_script_or_test(module: str) -> bool:
    return not _SCRIPTS_AND_TESTS.isdisjoint(module.split("."))


def _is_under(name: str, others: Sequence[str]) -> bool:
    return any(is_within(name, other) for other in others)


def _is_function(value: Any) -> bool:
    return has_own_name(value) and not is_class(value)


def _name_of(value: Any) -> Name | None:
    return Name.of_class(value) if is_class(value) else defined_name(value)


@deferring
def _resolved(dotted: str) -> Any:
    """Import the object with a dotted name, or return `None` if the installed release lacks it."""
    with suppress(Exception):
        return pkgutil.resolve_name(dotted)
    return None


@deferring
def _imported(module: str) -> Any:
    """Import a module by name, or return `None` if that fails.

    `pkgutil.resolve_name` would not do: given `excluded:x` from a file, it would import `excluded`.
    """
    with suppress(Exception):
        return importlib.import_module(module)
    return None


def _with_submodules(modules: list[str], excluding: Sequence[str]) -> Iterator[str]:
    for module in modules:
        if not _is_under(module, excluding) and not _is_script_or_test(module):
            yield module
            path = namespace_of(_imported(module)).get("__path__", [])
            modules += [info.name for info in pkgutil.iter_modules(path, module + ".")]
