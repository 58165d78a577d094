"""The code in the plugin's page runs as printed."""

import re
import subprocess
import sys

from support import ROOT


def test_the_page_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)
    # Not `run_python`, which would supply an import that the page had forgotten.
    command = [sys.executable, "-c", "\n".join(blocks)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    assert {file.name for file in tmp_path.iterdir()} == {"model.pytree"}
