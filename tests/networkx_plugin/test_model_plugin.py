"""The model plugin as a third party ships it: installed by pip, and found by its entry point."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT, run_python

pytest.importorskip("networkx")

DISTRIBUTION = "pytree-plugins-networkx"
# The same as not having it, and right in an environment where a developer has installed it.
WITHOUT = f"without = pt.Registry(exclude=[{DISTRIBUTION!r}])\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    copy = tmp_path_factory.mktemp("model") / DISTRIBUTION
    return shutil.copytree(ROOT / "plugins" / DISTRIBUTION, copy)


@pytest.fixture(scope="module")
def site(project):
    target = project.parent / "site"
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, project], check=True)
    return target


@pytest.fixture(scope="module")
def saved(site):
    path = site.parent / "saved.pytree"
    run_python(
        """
        import networkx as nx
        roads = nx.MultiDiGraph([("a", "b", "ferry", {"km": 3})], name="roads")
        roads.source = "survey"
        pt.save({"step": 7, "maps": [roads]}, sys.argv[1])
        """,
        path,
        path=[site],
    )
    return path


def test_its_own_tests_pass(project, site):
    assert (site / "pytree_plugins_networkx/py.typed").exists()
    run_python("import pytest; sys.exit(pytest.main(['-q']))", path=[site], cwd=project)


def test_its_readme_runs(project, site, tmp_path):
    code = (project / "README.md").read_text().split("```python\n")[1].partition("```")[0]
    run_python(code, path=[site], cwd=tmp_path)


def test_a_new_process_loads_its_files_with_no_import(saved, site):
    run_python(
        """
        assert pt.loads(pt.dumps({1, 2})) == {1, 2} and "networkx" not in sys.modules
        roads = pt.load(sys.argv[1])["maps"][0]
        assert type(roads) is sys.modules["networkx"].MultiDiGraph
        assert list(roads.edges(keys=True, data="km")) == [("a", "b", "ferry", 3)]
        """,
        saved,
        path=[site],
    )


def test_without_it_the_error_says_what_to_install(saved):
    process = run_python(WITHOUT + "pt.load(sys.argv[1], registry=without)", saved, check=False)
    error = process.stderr[process.stderr.rindex("UnknownTypeError") :]
    for part in ("networkx.MultiDiGraph", "['maps'][0]", f"{DISTRIBUTION} 0.1.0"):
        assert part in error


def test_without_it_inspect_works(saved):
    code = "print(pt.inspect(sys.argv[1])); assert 'networkx' not in sys.modules"
    assert "networkx.MultiDiGraph" in run_python(code, saved).stdout


def test_without_it_placeholders_lose_nothing(saved, tmp_path):
    again = tmp_path / "again.pytree"
    code = """
tree = pt.load(sys.argv[1], unknown="keep", registry=without)
assert tree["maps"][0]["edges"]["a", "b", "ferry"] == {"km": 3}
pt.save(tree, sys.argv[2], registry=without)
assert "networkx" not in sys.modules
"""
    run_python(WITHOUT + code, saved, again)
    assert again.read_bytes() == saved.read_bytes()
