"""Tell PyInstaller what it cannot find by following import statements.

- The package imports most of its modules on first use, from the lists in its `.pyi` files.
- PyInstaller cannot see what a compiled module imports.
- Plugins are found through entry points, which lie in their distributions' metadata.
"""

import ast
from pathlib import Path
from typing import Any

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

import pytree_plugins
from pytree_plugins._types.discovery import ALWAYS, scan

_PACKAGE = Path(pytree_plugins.__file__).parent


def hook(api: Any) -> None:
    """Add this library and the plugins that the app needs to a PyInstaller build."""
    api.add_imports(*collect_submodules(_PACKAGE.name, lambda name: "_pyinstaller" not in name))
    api.add_imports(*_imported_by_binaries())
    api.add_datas(
        collect_data_files(_PACKAGE.name, includes=["**/*.pyi", "*.sources", "*.not-compiled"])
    )
    for plugin in scan():
        # Add a plugin only if the application imports its library. Otherwise every build would pull
        # in torch, JAX and whatever else is installed.
        library = api.module_graph.find_node(plugin.name)
        is_needed = plugin.group == ALWAYS or getattr(library, "filename", None) is not None
        if is_needed and plugin.target:
            api.add_imports(plugin.target.partition(":")[0].strip())
        if plugin.distribution is not None:
            api.add_datas(copy_metadata(plugin.distribution))


def _imported_by_binaries() -> set[str]:
    """Return the third-party and standard modules that our compiled modules import."""
    found = set()
    for source in _PACKAGE.rglob("*.py"):
        if any(path.suffix in (".so", ".pyd") for path in source.parent.glob(f"{source.stem}.*")):
            for node in ast.walk(ast.parse(source.read_bytes())):
                if isinstance(node, ast.Import):
                    found |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    found.add(str(node.module))
    return found
