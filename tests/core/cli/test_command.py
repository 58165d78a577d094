"""The command, as a real process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import TREES, Level, Point
from distributions import install_plugin
from support import command

HOSTILE = "[bold]x[/bold]\x1b]0;title\x07"


def test_show(path):
    pt.save(
        {"a": {"w": np.ones((2, 3), "f4")}, "n": 1}, path, metadata={"x": float("nan"), "t": (1,)}
    )
    assert "└─ w: float32[2, 3] numpy.ndarray" in command("show", path).stdout
    assert "float32" not in command("show", "--depth", 1, path).stdout
    shown = json.loads(command("show", "--json", path).stdout, parse_constant=pytest.fail)
    assert shown["metadata"] == {"x": "nan", "t": [1]}
    assert {"path": "['a']['w']", "shape": [2, 3], "nbytes": 24}.items() <= shown["items"][
        2
    ].items()
    assert len(json.loads(command("show", "--json", "--depth", 1, path).stdout)["items"]) == 3


@pytest.mark.posix
def test_the_console_script_is_installed():
    script = Path(sys.executable).with_name("pytree-plugins")
    assert "convert" in subprocess.check_output([script, "--help"], text=True)


def test_verify_names_the_damaged_paths(path):
    pt.save({"a": np.ones(99_999), HOSTILE: np.ones(99_999)}, path)
    assert command("verify", path).stdout == f"{path}: intact\n"
    path.write_bytes((data := path.read_bytes())[:-999] + b"?" + data[-998:])
    assert command("verify", path, status=1).stdout.endswith(f"\ndamaged: [{HOSTILE!r}]\n")


def test_diff(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    for name in (a, b):
        pt.save(TREES, name)
    assert command("diff", a, b).stdout == ""
    pt.save({Level.LOW: Point(np.array([1.0, np.nan]), 1), "i": np.array([-(2**63), 0]), "x": 0}, a)
    pt.save({Level.LOW: Point(np.array([1.5, np.nan]), 2), "i": np.array([1, 0])}, b)
    key = "[<Placeholder corpus.Level 'LOW'>]"
    assert command("diff", a, b, status=1).stdout.splitlines() == [
        f"{key}.x: the values of float64[2] differ; largest difference 0.5",
        f"{key}.y: 1 against 2",
        f"['i']: the values of int64[2] differ; largest difference {2**63 + 1}",
        "['x']: only in the first tree",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "missing"], "missing: No such file or directory"),
        (["verify", "page"], "HTML page"),
        (["diff", "deep", "page"], "HTML page"),
        (["show", "."], "without an index.pytree"),
        (["show", "deep", "--limits", '{"max_nodes": 1}'], "max_nodes=1"),
        (["convert", "page", "out.pytree"], "HTML page"),
        (["convert", "deep", "out.csv"], "cannot write .csv"),
        (["show", "nonesuch://bucket/key"], "nonesuch"),
    ],
)
def test_an_expected_error_is_one_line(tmp_path, arguments, message):
    (tmp_path / "page").write_text("<html>")
    pt.save([[[]]], tmp_path / "deep")
    (line,) = command(*arguments, status=2, cwd=tmp_path).stderr.splitlines()
    assert message in line


@pytest.mark.slow
def test_plugins(tmp_path):
    install_plugin(tmp_path)
    install_plugin(tmp_path, "bad", before="raise RuntimeError('no licence')")
    install_plugin(tmp_path, "rival", type_name="builtins.set")
    output = command("plugins", env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout
    assert "geo: loaded  [geo 1.0, on demand]\n    geo.Thing\n" in output
    assert "bad: broken  [bad 1.0, on demand]\n    RuntimeError: no licence\n" in output
    assert "rival: in conflict" in output


@pytest.mark.posix
def test_a_closed_pipe_ends_quietly(path):
    pt.save(list(range(50_000)), path)
    arguments = [sys.executable, "-m", "pytree_plugins", "show", "--depth", "1", path]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def on_a_terminal(*arguments):
    ours, theirs = os.openpty()
    arguments = [sys.executable, "-m", "pytree_plugins", *arguments]
    environment = os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen(arguments, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                output += terminal.read(4096)
    return output.decode()


@pytest.mark.posix
def test_a_terminal_gets_a_progress_bar_and_nothing_from_the_file(path):
    pt.save({HOSTILE: np.ones(1_000_000)}, path, metadata=HOSTILE)
    assert "8.0/8.0 MB" in on_a_terminal("verify", path)
    assert command("verify", path).stderr == ""
    shown = on_a_terminal("show", path)
    assert ("[bold]x[/bold]" in shown, "\x1b" in shown, "\x07" in shown) == (True, False, False)


def test_diff_compares_the_metadata(tmp_path):
    for step in (1, 2):
        pt.save({"w": 1}, tmp_path / str(step), metadata={"step": step})
    output = command("diff", 1, 2, status=1, cwd=tmp_path).stdout
    assert output == "<metadata>['step']: 1 against 2\n"


def test_a_runs_directory_and_many_files(tmp_path):
    checkpoints = pt.Checkpoints(run := tmp_path / "run")
    for step in (5, 10):
        checkpoints.save(step, {"step": step})
    assert command("show", run).stdout.startswith("steps: 5, 10. This is 10:\n")
    assert json.loads(command("show", "--json", run).stdout)["steps"] == [5, 10]
    assert command("diff", checkpoints.path(5), run, status=1).stdout == "['step']: 5 against 10\n"
    assert command("verify", run, checkpoints.path(5)).stdout.count(": intact\n") == 3
    (run / "step-00000011").mkdir()
    assert command("verify", run).stdout.endswith("11: unfinished, so no load uses it\n")
    (run / "step-00000011").rmdir()
    os.truncate(checkpoints.path(5), 50)
    first, second = command("verify", run, status=1).stdout.splitlines()
    assert "step-00000005" in first and "cut short" in first and second.endswith(": intact")
    assert command("verify", "missing", checkpoints.path(10), status=2).stdout.endswith("intact\n")
