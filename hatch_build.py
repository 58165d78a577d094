"""The build hook: compile the core's loops with mypyc, where there is a C compiler.

Without one, or with `PYTREE_PLUGINS_PURE=1`, the wheel has only the source, which runs as it is.
"""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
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


class CompileLoops(BuildHookInterface[Any]):
    """Adds the binaries to a wheel; or for an editable install, puts them beside their source."""

    _scratch: Path | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile, before the wheel is put together."""
        if os.environ.get("PYTREE_PLUGINS_PURE") == "1":
            return
        self._scratch = Path(tempfile.mkdtemp())
        try:
            files = _compile(Path(self.root), self._scratch, self.config["modules"])
        except subprocess.CalledProcessError as error:
            self.app.display_warning(f"{error.stdout[-4000:]}\nIt will run uncompiled, and slower.")
            return
        for name in files:
            if version == "editable":
                Path(self.root, name).unlink(missing_ok=True)  # A process may have it mapped.
                shutil.copy(self._scratch / name, Path(self.root, name))
            else:
                build_data["force_include"][str(self._scratch / name)] = name.as_posix()
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Delete what the compiler has left."""
        if self._scratch is not None:
            shutil.rmtree(self._scratch)


def _compile(root: Path, scratch: Path, modules: list[str]) -> list[Path]:
    """Compile a fresh copy of the source, so that no earlier build can get in. List the results."""
    old_builds = shutil.ignore_patterns("__pycache__", "*.so", "*.pyd", "*.sources")
    shutil.copytree(root / PACKAGE, scratch / PACKAGE, ignore=old_builds)
    sources = [f"{PACKAGE}/{module}.py" for module in modules]
    (scratch / "setup.py").write_text(_SETUP.format(sources=sources))
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "--inplace", "-j", str(os.cpu_count())],
        cwd=scratch,
        check=True,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    record = runpy.run_path(str(scratch / PACKAGE / "_binaries.py"))["record_sources"](modules)
    binaries = (scratch / PACKAGE).rglob("*" + sysconfig.get_config_var("EXT_SUFFIX"))
    return [Path(path).relative_to(scratch) for path in (*binaries, record)]
