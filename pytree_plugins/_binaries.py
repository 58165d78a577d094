"""Choose between the compiled loops and their source.

Python prefers a binary to the source beside it, so an edit to that source would have no effect.
The build therefore records a checksum of each source that it has compiled. If one differs now, or
`PYTREE_PLUGINS_PURE=1` is set, the whole package is imported from its source.
"""

import os
import sys
import zlib
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, FileFinder, SourceFileLoader

_PACKAGE = os.path.dirname(__file__)
_RECORD = os.path.join(_PACKAGE, f"_loops{EXTENSION_SUFFIXES[0]}.sources")


def _line_for(module: str) -> str:
    with open(os.path.join(_PACKAGE, f"{module}.py"), "rb") as source:
        return f"{module} {zlib.crc32(source.read())}\n"


def record_sources(modules: list[str]) -> str:
    """Note what has been compiled, each as its path within the package. Return the new file."""
    with open(_RECORD, "w") as record:
        record.writelines(map(_line_for, modules))
    return _RECORD


def _choose() -> str:
    """Settle which form will be imported, and return a few words about it."""
    try:
        with open(_RECORD) as record:
            lines = record.readlines()
    except OSError:
        return "not compiled: it was installed without a C compiler, or with PYTREE_PLUGINS_PURE=1"
    modules = [line.split()[0] for line in lines]
    if os.environ.get("PYTREE_PLUGINS_PURE") == "1":
        reason = "PYTREE_PLUGINS_PURE=1 is set"
    elif not _are_current(modules, lines):
        reason = "the source has changed since; install it again"
    else:
        return "compiled"
    for folder in {os.path.join(_PACKAGE, *module.split("/")[:-1]) for module in modules}:
        sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))
    return f"not compiled: {reason}"


def _are_current(modules: list[str], lines: list[str]) -> bool:
    try:
        return list(map(_line_for, modules)) == lines
    except OSError:
        return False


FORM = _choose()
"""`"compiled"`, or why not."""
