"""Import a package's names on first use, as its `__init__.pyi` lists them for type checkers."""

import re
import sys
from collections.abc import Callable
from os.path import dirname, join
from typing import Any

import lazy_loader

from .signals import deferring


def lazy_names(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return a package's `__getattr__`, `__dir__` and `__all__`."""
    # Read `__init__.pyi` through the module's loader, so that this also works when the package is
    # in a zip file.
    module: Any = sys.modules[package]
    stub = module.__loader__.get_data(join(dirname(module.__file__), "__init__.pyi")).decode()
    names: dict[str, list[str]] = {}
    for source, name in re.findall(r"(?m)^from \.(\S+) import (\w+)", stub):
        names.setdefault(source, []).append(name)
    import_name, list_names, all_names = lazy_loader.attach(package, submod_attrs=names)

    # Postpone signal handlers during the import, so that a handler never sees a half-imported
    # module.
    @deferring
    def get(name: str) -> Any:
        value = vars(module)[name] = import_name(name)
        return value

    return get, list_names, all_names
