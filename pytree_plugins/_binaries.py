"""Choose between the compiled core and its source, and know why if it is the source.

Python prefers a binary to the source beside it, so an edit to that source would have no effect.
A binary also has built in what it knows of the modules that it imports, such as the order of a
NamedTuple's fields. The build therefore records a checksum of each of those sources. If one
differs now, or `PYTREE_PLUGINS_PURE=1` is set, the whole package is imported from its source.

The build loads this file by itself, so it imports nothing from the package.
"""

import os
import sys
import zlib
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, FileFinder, SourceFileLoader

_PACKAGE = os.path.dirname(__file__)
_CHECKSUMS = os.path.join(_PACKAGE, f"_loops{EXTENSION_SUFFIXES[0]}.sources")
NOTE_NAME = "_loops.not-compiled"
"""The file in which a build that compiled nothing leaves the reason."""
ASKED_FOR_PURE = "it was installed with PYTREE_PLUGINS_PURE=1"
_INSTALL_AGAIN = (
    "install pytree-plugins again, with `pip install --force-reinstall --no-deps --no-cache-dir` "
    "and its path or git URL"
)


def _line_for(module: str) -> str:
    with open(os.path.join(_PACKAGE, f"{module}.py"), "rb") as source:
        return f"{module} {zlib.crc32(source.read())}\n"


def record_sources(modules: list[str]) -> str:
    """Write the checksums of the source modules from which the binaries were compiled.

    Each module is given by its path in the package, without `.py`.

    Returns:
        The path of the new file.
    """
    with open(_CHECKSUMS, "w") as record:
        record.writelines(map(_line_for, modules))
    return _CHECKSUMS


def _choose() -> tuple[str | None, bool]:
    """Decide whether to import the compiled modules or their Python source.

    Return the reason for using the source, if any, and whether to warn the user about it.
    """
    is_pure_wanted = os.environ.get("PYTREE_PLUGINS_PURE") == "1"
    try:
        with open(_CHECKSUMS) as record:
            lines = record.readlines()
    except OSError:
        reason = _why_nothing_is_compiled()
        return reason, not is_pure_wanted and reason != ASKED_FOR_PURE
    modules = [line.split()[0] for line in lines]
    # Use the binaries if they are current. A PyInstaller application has no source, so it always
    # uses them.
    if getattr(sys, "frozen", False) or (not is_pure_wanted and _are_current(modules, lines)):
        return None, False
    for folder in {os.path.join(_PACKAGE, *module.split("/")[:-1]) for module in modules}:
        sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))
    if is_pure_wanted:
        return "PYTREE_PLUGINS_PURE=1 is set", False
    return "the source has changed since it was compiled; install it again", False


def _why_nothing_is_compiled() -> str:
    # Imported late, because it is slow to import and a compiled install never needs it.
    import pkgutil

    try:
        cause = (pkgutil.get_data("pytree_plugins", NOTE_NAME) or b"").decode()
    except OSError:
        if not os.path.isdir(_PACKAGE) and not getattr(sys, "frozen", False):
            return "Python cannot import compiled modules from a zip file; unpack it, or install it"
        return f"it has no binaries for this version of Python; {_INSTALL_AGAIN}"
    return cause if cause == ASKED_FOR_PURE else f"{cause} Then {_INSTALL_AGAIN}"


def _are_current(modules: list[str], lines: list[str]) -> bool:
    try:
        return list(map(_line_for, modules)) == lines
    except OSError:
        return False


# `IS_SLOW_UNASKED` says that the core runs uncompiled although nobody has asked for that.
# The build runs this file outside the package, and has no form to choose.
_reason, IS_SLOW_UNASKED = _choose() if __package__ else (None, False)
FORM = "compiled" if _reason is None else f"not compiled: {_reason}"
"""The text `"compiled"`, or else the reason why the core is not compiled, with the cure."""
