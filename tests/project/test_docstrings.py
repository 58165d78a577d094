"""Each main function's docstring has an example, which runs as printed."""

import inspect
import re

import pytree_plugins as pt
from support import ROOT, run_python

FUNCTIONS = [name for name in pt.__all__ if inspect.isfunction(getattr(pt, name))]
MAIN = [*FUNCTIONS, "Reader", "Checkpoints", "Registry", "TreeSpec", "Trust", "Leafwise"]


def test_the_api_reference_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    listed = re.findall(r"^::: pytree_plugins\.(\w+)$", page, re.MULTILINE)
    assert sorted(listed) == sorted([*pt.__all__, "nest", "testing"])


def test_each_has_an_example():
    assert [name for name in MAIN if ">>> " not in getattr(pt, name).__doc__] == []


def test_the_examples_run(tmp_path):
    code = """
        import doctest

        runner = doctest.DocTestRunner()
        for name in pt.__all__:
            text, script = getattr(pt, name).__doc__ or "", {"__name__": "__main__"}
            runner.run(doctest.DocTestParser().get_doctest(text, script, name, None, 0))
        sys.exit(runner.failures or runner.tries < int(sys.argv[1]))
    """
    assert run_python(code, len(MAIN), cwd=tmp_path).stdout == ""
