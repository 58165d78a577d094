"""Check an installed wheel: its core must be compiled, and the demo must run on it."""

import subprocess
import sys
import tempfile
from pathlib import Path

DEMO = Path(__file__).resolve().parents[1] / "docs" / "examples" / "demo.py"

# Outside the checkout, so that only the installed package can be imported.
with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "pytree_plugins", "plugins"]
    listed = subprocess.check_output(command, cwd=folder, encoding="utf-8")
    if not listed.startswith("The core is compiled."):
        sys.exit(listed.partition("\n")[0])
    subprocess.run([sys.executable, DEMO], cwd=folder, check=True)
