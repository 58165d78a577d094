"""The code in the plugin's page runs as printed."""

import re

from support import ROOT, run_python


def test_the_page_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "torch.md").read_text(), re.DOTALL)
    run_python("\n".join(blocks), cwd=tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"run.pytree", "whole.pytree", "width.pt2"}
