"""The package as it is installed: uncompiled, with stale binaries, in a zip, and frozen."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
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


LARGE_TREES = """
import pytree_plugins as pt
pt.dumps([[n] for n in range(100)])
print("small", file=__import__("sys").stderr)
for _ in range(2):
    pt.loads(pt.dumps([{"a": n, "b": [n]} for n in range(20_000)]))
"""
WITHOUT_PURE = {name: text for name, text in os.environ.items() if name != "PYTREE_PLUGINS_PURE"}


@pytest.fixture(scope="module")
def compiler_without_headers(tmp_path_factory):
    """Return a C compiler that is never told where Python's headers are."""
    script = tmp_path_factory.mktemp("bin") / "cc"
    script.write_text(
        f"#!{sys.executable}\nimport os, sys\n"
        f"kept = [a for a in sys.argv[1:] if {sysconfig.get_path('include')!r} not in a]\n"
        "os.execvp('cc', ['cc', *kept])\n"
    )
    script.chmod(0o755)
    return script


@pytest.mark.slow
@pytest.mark.parametrize("cause", [None, "no C compiler", "C headers were missing"])
def test_an_uncompiled_wheel_works_alone_and_tells_its_cause_once(
    tmp_path, cause, compiler_without_headers
):
    compiler = "no-such-compiler" if cause == "no C compiler" else str(compiler_without_headers)
    variables = {"CC": compiler} if cause else {"PYTREE_PLUGINS_PURE": "1"}
    venv.create(tmp_path / "venv")
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path / "venv")}))
    pip = [sys.executable, "-m", "pip", "-q"]
    build = [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT]
    subprocess.run(build, check=True, env=WITHOUT_PURE | variables)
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
    options = {"capture_output": True, "text": True, "env": WITHOUT_PURE, "check": True}
    said = subprocess.run([*python, "-W", "always", "-c", LARGE_TREES], **options).stderr
    if cause is None:
        assert said == "small\n"
    else:
        assert said.startswith("small\n") and said.count("UserWarning") == 1
        assert cause in said and cause in listed and "--no-cache-dir" in said


@pytest.mark.skipif(pt._binaries.FORM != "compiled", reason="run `make compile` first")
@pytest.mark.parametrize("edited", ["_document/wire.py", "_load/resolve/planning.py"])
def test_an_edit_is_never_hidden_by_a_binary(tmp_path, edited):
    """The second module is not compiled, but a binary knows the order of its `Plan`'s fields."""
    shutil.copytree(ROOT / "pytree_plugins", tmp_path / "pytree_plugins")
    code = (
        "import pytree_plugins as pt, sys; assert pt.loads(pt.dumps([1])) == [1];"
        "print(pt._binaries.FORM, sys.modules['pytree_plugins._save.walk'].__file__)"
    )

    def run():
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)

    assert run().startswith(f"compiled {tmp_path}") and run().endswith(".so\n")
    with open(tmp_path / "pytree_plugins" / edited, "a") as source:
        source.write("print('edited')\n")
    assert run().startswith("edited\nnot compiled: the source has changed")
    assert run().endswith("walk.py\n")


def test_from_a_zip(tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "lib.zip", "w") as library:
        for file in (ROOT / "pytree_plugins").rglob("*"):
            library.write(file, file.relative_to(ROOT))
    code = LARGE_TREES + "assert pt.loads(pt.dumps({1j}), like={2j}) == {1j}; print(pt.__file__)"
    environment = WITHOUT_PURE | {"PYTHONPATH": str(archive)}
    options = {"capture_output": True, "text": True, "env": environment, "cwd": tmp_path}
    process = subprocess.run([sys.executable, "-c", code], check=True, **options)
    assert process.stdout.startswith(str(archive)) and "from a zip file" in process.stderr


@pytest.mark.slow
def test_frozen_by_pyinstaller_with_its_plugins(tmp_path):
    (tmp_path / "app.py").write_text(
        "import collections, pyarrow, pytree_plugins as pt, pytree_plugins._binaries as binaries\n"
        "tree = collections.OrderedDict(column=pyarrow.array([1, 2]), seen={1j})\n"
        "pt.Checkpoints('run').save(1, tree)\n"
        "assert pt.Checkpoints('run').load(like=tree) == tree\n"
        "states = {plugin.name: plugin.state for plugin in pt.Registry().plugins(load=True)}\n"
        "print(binaries.FORM, states['pyarrow'], states['torch'])\n"
    )
    # The optional imports of other libraries would add gigabytes from the tests' environment.
    heavy = "pandas scipy fsspec matplotlib IPython setuptools pytest yaml psutil PIL polars"
    command = [sys.executable, "-m", "PyInstaller", "app.py"]
    command += [f"--exclude-module={name}" for name in heavy.split()]
    environment = os.environ | {"PYINSTALLER_CONFIG_DIR": str(tmp_path)}
    subprocess.run(command, check=True, capture_output=True, cwd=tmp_path, env=environment)
    said = subprocess.check_output([tmp_path / "dist/app/app"], cwd=tmp_path, text=True)
    assert said == "compiled loaded unused\n"


def test_the_version_is_that_of_the_distribution():
    assert pt.__version__ == importlib.metadata.version("pytree-plugins")
