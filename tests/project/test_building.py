"""The wheel, with a compiler and without; and binaries that are older than their source."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import pytree_plugins as pt
from support import ROOT

WHEEL = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]
PACKAGES = [Path(package).name for package in WHEEL["wheel"]["packages"]]
COMPILED = WHEEL["wheel"]["hooks"]["custom"]["modules"]


def requirements_of(name):
    for requirement in map(Requirement, importlib.metadata.requires(name) or ()):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            yield requirement.name
            yield from requirements_of(requirement.name)


@pytest.mark.slow
@pytest.mark.parametrize("variables", [{"PYTREE_PLUGINS_PURE": "1"}, {"CC": "no-such-compiler"}])
def test_the_wheel_works_alone_with_no_extras_and_no_compiler(tmp_path, variables):
    venv.create(tmp_path / "venv")
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path / "venv")}))
    pip = [sys.executable, "-m", "pip", "-q"]
    build = [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT]
    subprocess.run(build, check=True, env=os.environ | variables)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", site, wheel], check=True)
    assert not [*site.rglob("*.so"), *site.rglob("*.sources")]
    for required in requirements_of("pytree-plugins"):
        for file in importlib.metadata.files(required):  # Copied, so that no network is needed.
            if file.parts[0] != ".." and file.locate().exists():
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file.locate(), site / file)
    assert all((site / package / "py.typed").exists() for package in PACKAGES)
    code = (
        "import pytree_plugins as pt, pytree_plugins_immutable as i; tree = i.freeze({1j: [{2}]});"
        "pt.save(tree, 'file'); assert pt.load('file') == tree; print(pt.__file__)"
    )
    python = [tmp_path / "venv/bin/python", "-I"]
    assert str(site) in subprocess.check_output([*python, "-c", code], cwd=tmp_path, text=True)
    listed = subprocess.check_output([*python, "-m", "pytree_plugins", "plugins"], text=True)
    assert "broken" not in listed
    assert all(text in listed for text in ("stdlib: loaded", "torch: unused", "is not compiled"))


@pytest.mark.skipif(pt._binaries.FORM != "compiled", reason="run `make compile` first")
def test_an_edit_is_never_hidden_by_a_binary(tmp_path):
    shutil.copytree(ROOT / "pytree_plugins", tmp_path / "pytree_plugins")
    code = (
        "import pytree_plugins as pt, sys; assert pt.loads(pt.dumps([1])) == [1];"
        "print(pt._binaries.FORM, sys.modules['pytree_plugins._save.walk'].__file__)"
    )

    def run():
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)

    assert run().startswith(f"compiled {tmp_path}") and run().endswith(".so\n")
    with open(tmp_path / "pytree_plugins/_document/wire.py", "a") as source:
        source.write("print('edited')\n")
    assert run().startswith("edited\nnot compiled: the source has changed")
    assert run().endswith("walk.py\n")


def test_no_binary_has_a_copy_of_a_constant_whose_source_is_not_watched():
    package = ROOT / "pytree_plugins"
    users = {path for path in package.rglob("*.py") if ": Final" in path.read_text()}
    assert users and users <= {package / f"{module}.py" for module in COMPILED}
