"""Another language reads the format. It needs Node.js and npm: `make test-javascript`."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import Point
from support import ROOT


@pytest.mark.javascript
def test_msgpack_for_javascript_recovers_the_arrays(tmp_path, path):
    reader = shutil.copytree(ROOT / "tests/javascript", tmp_path / "reader")
    subprocess.run(
        ["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=reader, check=True
    )
    grid, large = np.arange(6, dtype="f4").reshape(2, 3) / 4, np.arange(300_000.0)
    pt.save(
        {"p": Point(grid, grid.T[1:]), 7: (np.int16([-2]), {3}), "large": large, "n": [1]}, path
    )
    assert json.loads(subprocess.check_output(["node", reader / "read.js", path])) == {
        "p": {"x": grid.tolist(), "y": grid.T[1:].tolist()},
        "7": [[-2], {"builtins.set": [3]}],
        "large": large.tolist(),
        "n": [1],
    }
