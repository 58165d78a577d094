"""What the tests of the plugins' allowlists share."""

import io
import pkgutil
from importlib.metadata import version

import pytest

import pytree_plugins as pt
from support import ROOT, run_python

_COVERED = """
from pytree_plugins_{}._allowlist import ALLOWLIST
print(*ALLOWLIST.covered(), sep="\\n")
"""


def assert_covers_what_was_reviewed(package, distribution):
    """Compare a list with `covered.txt`, whose first line names the release that was read.

    After an upgrade, read the hooks of each new name before adding it to that file.
    """
    release, *reviewed = (ROOT / f"tests/{package}_plugin/covered.txt").read_text().splitlines()
    assert release in (ROOT / "requirements/test.txt").read_text(), "review the new release"
    if release != f"{distribution}=={version(distribution).partition('+')[0]}":
        pytest.skip(f"the list was reviewed for {release}")
    assert run_python(_COVERED.format(package)).stdout.split() == reviewed


def assert_needs_its_exact_name(dotted):
    """Check that a class or a function is refused under its package's name, but not its own."""
    value, package = pkgutil.resolve_name(dotted), dotted.partition(".")[0]
    with pytest.raises(pt.UnsupportedTypeError, match="trust="):
        pt.dumps(value, trust=package)
    data = pt.dumps(value, trust=dotted)
    (needed,) = pt.inspect(io.BytesIO(data)).needs_trust
    for trust in (package, dotted.rpartition(".")[0]):
        with pytest.raises(pt.UnknownTypeError, match=needed):
            pt.loads(data, trust=trust)
    assert pt.loads(data, trust=dotted) is pt.loads(data, trust=needed) is value


def rt(value, trust):
    return pt.loads(pt.dumps(value, trust=trust), trust=trust)
