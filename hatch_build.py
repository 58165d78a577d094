"""The build hook: compile the core's loops with mypyc, where there is a C compiler.

Without one, or with `PYTREE_PLUGINS_PURE=1`, the wheel has only the source, which runs as it is,
and a note of the reason, which `_binaries.py` reads.
"""

import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "pytree_plugins"
_SETUP = """
from mypyc.build import mypycify
from setuptools import setup

flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
extensions = mypycify(flags + {sources!r}, group_name="pytree_plugins._loops", debug_level="0")
setup(name="loops", packages=[], ext_modules=extensions)
"""
# What a failed build prints for each common cause, and what its user is told later.
_CAUSES = {
    r"Python\.h\W+(No such file|file not found)": "Python's C headers were missing when it was "
    "installed. Install them; Debian and Ubuntu call the package python3-dev.",
    r"Microsoft Visual C\+\+ .* is required": "there was no C compiler when it was installed. "
    "Install Microsoft's C++ Build Tools.",
    r"error: .*No such file or directory: '|xcrun: error|xcode-select": "there was no C compiler "
    "when it was installed. Install one, such as gcc, or on a Mac Xcode's command line tools.",
}


class CompileLoops(BuildHookInterface[Any]):
    """Adds the binaries to a wheel; or for an editable install, puts them beside their source."""

    _scratch: Path | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile, before the wheel is put together."""
        self._scratch = scratch = Path(tempfile.mkdtemp())
        # A fresh copy of the source is compiled, so that no earlier build can get in.
        old_builds = shutil.ignore_patterns("__pycache__", "*.so", "*.pyd", "_loops*")
        shutil.copytree(Path(self.root, PACKAGE), scratch / PACKAGE, ignore=old_builds)
        binaries = runpy.run_path(str(scratch / PACKAGE / "_binaries.py"))
        note, reason = Path(PACKAGE, binaries["NOTE_NAME"]), binaries["ASKED_FOR_PURE"]
        files = [note]
        if os.environ.get("PYTREE_PLUGINS_PURE") != "1":
            try:
                files = _compile(scratch, self.config["modules"], binaries["record_sources"])
                build_data.update(pure_python=False, infer_tag=True)
            except subprocess.CalledProcessError as error:
                self.app.display_warning(
                    f"{error.stdout[-4000:]}\nIt will run uncompiled, and slower."
                )
                reason = _cause_and_cure(error.stdout)
        (scratch / note).write_text(reason, "utf-8")
        if version != "editable":
            build_data["force_include"] |= {str(scratch / name): name.as_posix() for name in files}
            return
        Path(self.root, note).unlink(missing_ok=True)
        for name in files:
            Path(self.root, name).unlink(missing_ok=True)  # A process may have it mapped.
            shutil.copy(scratch / name, Path(self.root, name))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Delete what the compiler has left."""
        if self._scratch is not None:
            shutil.rmtree(self._scratch)


def _compile(
    scratch: Path, modules: list[str], record_sources: Callable[[list[str]], str]
) -> list[Path]:
    """Compile the package in `scratch`, and list the files that belong in the wheel."""
    sources = [f"{PACKAGE}/{module}.py" for module in modules]
    (scratch / "setup.py").write_text(_SETUP.format(sources=sources))
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "--inplace", "-j", str(os.cpu_count())],
        cwd=scratch,
        check=True,
        text=True,
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    record = record_sources(_with_all_that_they_import(scratch / PACKAGE, modules))
    binaries = (scratch / PACKAGE).rglob("*" + sysconfig.get_config_var("EXT_SUFFIX"))
    return [path.relative_to(scratch) for path in (*binaries, Path(record))]


def _with_all_that_they_import(package: Path, modules: list[str]) -> list[str]:
    """Return some modules, and those of the package that they import, directly or not."""
    found = [package / f"{module}.py" for module in modules]
    for source in found:
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = source.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                paths = [
                    path.with_suffix(".py") for path in (base, *(base / a.name for a in node.names))
                ]
                found += [
                    path for path in dict.fromkeys(paths) if _is_module(path) and path not in found
                ]
    return [path.relative_to(package).with_suffix("").as_posix() for path in found]


def _is_module(path: Path) -> bool:
    """Tell whether a file exists under just this name, even where names ignore their case."""
    return path.is_file() and path.name in os.listdir(path.parent)


def _cause_and_cure(output: str) -> str:
    """Say why a build has failed, given what it printed."""
    for pattern, text in _CAUSES.items():
        if re.search(pattern, output):
            return text
    lines = [line for line in output.splitlines() if "error" in line.lower()] or [output[-300:]]
    return f"its compile failed with {lines[0].strip()[:300]!r}. Mend that."
