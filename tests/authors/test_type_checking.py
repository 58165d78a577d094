"""A type checker sees the mistakes in a plugin, and the type that a load returns."""

import os
import re
import subprocess
import sys

from support import ROOT

PLUGIN = """
from dataclasses import dataclass
from typing import assert_type

import pytree_plugins as pt
from pytree_plugins_jax import distributed

@dataclass
class Angle:
    degrees: float

class Route(list[int]):
    pass

def length(text: str) -> int:
    return len(text)

def degrees(angle: Angle) -> float:
    return angle.degrees

TYPES = [
    pt.LeafType(Angle, serialized_type_name="a.A", encode=degrees, decode=Angle),
    pt.LeafType(Route, serialized_type_name="a.R", encode=list, decode=Route),
]
pt.register(*TYPES)
pt.LeafType(Angle, serialized_type_name="a.A", encode=length, decode=Angle)  # wrong
pt.LeafType(Angle, serialized_type_name="a.A", encode=degrees, decode=length)  # wrong
pt.LeafType(Angle, serialized_type_name="a.A", encode=lambda a: a.radians, decode=Angle)  # wrong
assert_type(pt.load("a", like=Angle(1)), Angle)
assert_type(pt.loads(b"", like=Angle(1)), Angle)
assert_type(pt.Reader("a").load(like=Angle(1)), Angle)
assert_type(pt.Checkpoints("a").load(like=Angle(1)), Angle)
assert_type(distributed.load("a", like=Angle(1), timeout=60), Angle)
assert_type(distributed.Checkpoints("a").load(like=Angle(1)), Angle)
pt.load("a")["anything"]
distributed.load("a")["anything"]
distributed.load("a", timeout="soon")  # wrong
"""


def test_mypy_reports_exactly_the_wrong_lines(tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    monkeypatch.setenv("MYPYPATH", os.pathsep.join([str(ROOT), str(ROOT / "plugins")]))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "plugin.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    reported = {int(line) for line in re.findall(r"^plugin.py:(\d+): error", report, re.MULTILINE)}
    wrong = {n for n, line in enumerate(PLUGIN.splitlines(), 1) if line.endswith("# wrong")}
    assert reported == wrong, report
