"""Another language reads the format. It needs Node.js and npm: `make test-javascript`."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import Point
from ordinary import Plain, double
from support import ROOT

pytestmark = pytest.mark.javascript


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("javascript")
    shutil.copytree(ROOT / "tests/javascript", folder, dirs_exist_ok=True)
    subprocess.run(
        ["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=folder, check=True
    )

    def save_and_read(tree, **options):
        pt.save(tree, folder / "file", **options)
        return json.loads(subprocess.check_output(["node", folder / "read.js", folder / "file"]))

    return save_and_read


def test_msgpack_for_javascript_recovers_the_arrays(read):
    grid, large = np.arange(6, dtype="f4").reshape(2, 3) / 4, np.arange(300_000.0)
    tree = {"p": Point(grid, grid.T[1:]), 7: (np.int16([-2]), {3}), "large": large, "n": [1]}
    assert read(tree) == {
        "p": {"x": grid.tolist(), "y": grid.T[1:].tolist()},
        "7": [[-2], {"builtins.set": [3]}],
        "large": large.tolist(),
        "n": [1],
    }


def test_objects_names_and_cycles(read):
    root = Plain(w=np.ones(1), f=double)
    root.children = [Plain(parent=root)]
    assert read(root, trust="ordinary") == {
        "w": [1],
        "f": "ordinary.double",
        "children": [{"parent": {"link": ["w", "f", "children"]}}],
    }


def test_runs(read):
    rows = [Point(f"p{n % 3}", [np.full(1, n, "f4"), {n}] if n % 2 else None) for n in range(400)]
    assert read(rows) == [
        {"x": f"p{n % 3}", "y": [[n], {"builtins.set": [n]}] if n % 2 else None} for n in range(400)
    ]
