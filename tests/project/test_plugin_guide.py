"""Follow the plugin tutorial from an empty folder, then run each example of the reference."""

import importlib.util
import os
import re
import subprocess
import sys
import sysconfig

import pytest

from support import ROOT

TUTORIAL = (ROOT / "docs/plugins.md").read_text()
REFERENCE = (ROOT / "docs/plugin-reference.md").read_text()
# A block, and the `text` block right after it, which holds lines that it must print.
STEP = re.compile(r"^```(\w*)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# (\S+\.(?:py|toml))\n")


def follow(folder, language, code, expected):
    if file := FILE.match(code):
        (folder / file[1]).write_text(code)
        return
    site = str(folder.parent / "site")
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PYTHONPATH": site,
        # So that `pip install .` runs as printed, offline, and leaves this environment alone.
        "PIP_TARGET": site,
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as the value of `build_isolation`.
    }
    command = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}[language]
    process = subprocess.run(
        [*command, code], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert process.returncode == 0, code + process.stdout + process.stderr
    for line in expected.splitlines():
        assert line in process.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide") / "geo"
    folder.mkdir()
    for step in STEP.findall(TUTORIAL):
        follow(folder, *step)
    return folder


def test_the_tutorial_ends_with_an_installed_and_released_plugin(project):
    assert (project.parent / "site/geo-1.0.dist-info/entry_points.txt").exists()
    assert (project / "tests/released/1.0.pytree").exists()


def test_every_block_is_a_step():
    assert "```" not in STEP.sub("", TUTORIAL + REFERENCE)


@pytest.mark.parametrize("step", STEP.findall(REFERENCE))
def test_the_reference(project, step):
    for framework in re.findall(r'(?:import |arrays=")(jax|torch|numpy)\b', step[1]):
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"{framework} is not installed")
    follow(project, *step)
