"""What the tests of the plugins' allowlists share."""

import importlib
import io
import pkgutil
from importlib.metadata import version

import pytest

import pytree_plugins as pt
from support import ROOT, run_python


def assert_covers_what_was_reviewed(package, distribution):
    """Check that a shipped list was reviewed for the pinned release, and that it lacks nothing."""
    release = importlib.import_module(f"pytree_plugins_{package}._reviewed").RELEASE
    assert release in (ROOT / "requirements/test.txt").read_text(), "run `make review`"
    if release != f"{distribution}=={version(distribution).partition('+')[0]}":
        pytest.skip(f"the list was reviewed for {release}")
    code = "import propose; propose.compare(sys.argv[1], write=False)"
    output = run_python(code, package, path=[ROOT / "tools/review"]).stdout
    assert output.endswith("0 to review, 0 no longer proposed\n"), output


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
