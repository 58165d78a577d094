"""Real entry points, in fresh processes."""

import numpy as np
import pytest

import pytree_plugins as pt
from distributions import install, install_plugin
from support import run_python

SAVE = "import geo; pt.save({'t': [geo.Thing(5)], 'n': 1}, sys.argv[1])"
ROUND_TRIP = "import geo; print(pt.loads(pt.dumps(geo.Thing(5))).value)"


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


def failure(code, *arguments, path):
    return run_python(code, *arguments, path=path, check=False).stderr.split("\npytree_plugins.")[
        -1
    ]


@pytest.mark.parametrize("group", ["pytree_plugins", "pytree_plugins.on_demand"])
def test_a_fresh_process_loads_a_plugins_type_with_no_import(site, path, group):
    install_plugin(site, group=group)
    run_python(SAVE, path, path=[site])
    assert (
        run_python("print(pt.load(sys.argv[1])['t'][0].value)", path, path=[site]).stdout == "5\n"
    )


def test_an_on_demand_plugin_waits_for_its_package_and_a_lookup(site, path):
    install_plugin(site)
    run_python(SAVE, path, path=[site])
    code = """
        assert pt.loads(pt.dumps([{"a": (1,)}])) and "importlib.metadata" not in sys.modules
        assert pt.inspect(sys.argv[1]).plugins == {"geo 1.0": ["geo.Thing"]}
        assert pt.load(sys.argv[1], select=("n",)) == 1
        assert "pytree_plugins_stdlib" not in sys.modules
        pt.dumps({1})
        assert "geo" not in sys.modules
        import geo
        assert "geo.pytree" not in sys.modules
        print(len(pt.dumps(geo.Thing(1))) > 0)
    """
    assert run_python(code, path, path=[site]).stdout == "True\n"


def test_a_numpy_user_imports_no_other_framework(path):
    pt.save({"w": np.ones(2), "s": {1}}, path)
    code = """
        pt.dumps(pt.load(sys.argv[1]))
        others = {"torch", "jax", "paddle", "onnx_ir", "ml_dtypes", "rich", "fsspec"}
        print(*{"numpy", *others} & set(sys.modules))
    """
    assert run_python(code, path).stdout == "numpy\n"


def test_a_missing_plugin_is_named_with_its_distribution(site, path):
    run_python(SAVE, path, path=[install_plugin(site, version="2.5")])
    with pytest.raises(pt.UnknownTypeError, match=r"geo.Thing at \['t'\]\[0\], written by geo 2.5"):
        pt.load(path)
    assert "geo.Thing" in repr(pt.inspect(path))
    assert pt.dumps(pt.load(path, unknown="keep")) == path.read_bytes()


def test_a_file_newer_than_the_plugin_names_both_versions(tmp_path, path):
    run_python(
        SAVE, path, path=[install_plugin(tmp_path / "new", version="2.0", options="version=3")]
    )
    error = failure("pt.load(sys.argv[1])", path, path=[install_plugin(tmp_path / "old")])
    assert "FormatError" in error
    assert (
        "written by geo 2.0: the file has version 3 of it, but geo 1.0 declares version 1" in error
    )


def test_one_plugin_visible_twice_is_no_conflict(tmp_path):
    one, two = install_plugin(tmp_path / "one"), install_plugin(tmp_path / "two", version="0.9")
    (tmp_path / "link").symlink_to(one)
    code = ROUND_TRIP + "; print([p.version for p in pt.Registry().plugins() if p.name == 'geo'])"
    assert run_python(code, path=[one, tmp_path / "link", two]).stdout == "5\n['1.0']\n"


@pytest.mark.parametrize(
    ("rival", "claim"),
    [({"package": "geo"}, "class geo.Thing"), ({"type_name": "geo.Thing"}, "name 'geo.Thing'")],
)
def test_two_owners_are_both_named_and_stop_nothing_else(tmp_path, rival, claim):
    sites = [
        install_plugin(tmp_path / "a"),
        install_plugin(tmp_path / "b", "rival", group="pytree_plugins", **rival),
    ]
    errors = {failure("pt.dumps({1});" + ROUND_TRIP, path=order) for order in (sites, sites[::-1])}
    (error,) = errors
    assert f"{claim} is declared by plugin 'geo' of geo 1.0" in error
    assert "plugin 'rival' of rival 1.0" in error
    code = """
        import geo
        registry = pt.Registry(exclude=["rival"])
        assert pt.loads(pt.dumps(geo.Thing(1), registry=registry), registry=registry).value == 1
    """
    run_python(code, path=sites)


def test_a_contested_name_fails_the_save_and_not_only_the_load(tmp_path, path):
    install_plugin(tmp_path, "rival", group="pytree_plugins", type_name="geo.Thing")
    assert "is declared by" in failure(SAVE, path, path=[install_plugin(tmp_path)])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"before": "import missing_module"}, "No module named 'missing_module'"),
        ({"before": "raise SystemExit(3)"}, "SystemExit: 3"),
        ({"before": "def ("}, "SyntaxError"),
        ({"more": "42"}, "42 is not a declaration"),
        ({"options": "version=0"}, "version starts at 1"),
        ({"more": "pt.LeafType(Thing, serialized_type_name='x', encode=id, decode=id)"}, "twice"),
    ],
)
@pytest.mark.slow
def test_a_broken_plugin_stops_nothing_else_and_shows_its_cause(tmp_path, path, fault, cause):
    run_python(SAVE, path, path=[install_plugin(tmp_path / "good")])
    code = """
        import geo
        assert pt.loads(pt.dumps({1j})) == {1j}
        for use in (lambda: pt.dumps(geo.Thing(1)), lambda: pt.load(sys.argv[1])):
            try:
                use()
            except pt.PluginError as error:
                print(str(error).splitlines()[-1])
    """
    lines = run_python(
        code, path, path=[install_plugin(tmp_path / "bad", **fault)]
    ).stdout.splitlines()
    assert len(lines) == 2
    assert all("plugin 'geo' of geo 1.0 is broken" in line and cause in line for line in lines)


def test_malformed_metadata_of_neighbours(site):
    install_plugin(site, metadata="")
    install(site, "junk", {}, "[console_scripts]\nno equals sign\n")
    install(site, "ours", {}, "[pytree_plugins]\nno equals sign\n")
    install(site, "nameless", {}, "[pytree_plugins]\nx = not a target!\n", metadata="\0")
    install(site, "binary", {}, "")
    (site / "binary-1.0.dist-info/entry_points.txt").write_bytes(b"\xff\xfe[")
    code = ROUND_TRIP + "; print([p.distribution for p in pt.Registry().plugins() if p.error])"
    value, broken = run_python(code, path=[site]).stdout.splitlines()
    assert (value, "'ours'" in broken, "junk" in broken) == ("5", True, False)


def test_first_use_from_many_threads(site):
    install_plugin(site, before="import time; time.sleep(0.3); pt.dumps({1})")
    code = """
        import geo, threading
        from concurrent.futures import ThreadPoolExecutor
        barrier = threading.Barrier(8)
        def use(n):
            barrier.wait()
            if n % 4 == 0:
                import geo.pytree as _
            return pt.loads(pt.dumps(geo.Thing(n))).value
        print(list(ThreadPoolExecutor(8).map(use, range(8))))
    """
    assert run_python(code, path=[site], timeout=60).stdout == f"{list(range(8))}\n"


@pytest.mark.parametrize("first", ["pass", "import geo.pytree"])
def test_a_plugin_that_calls_the_library_while_being_imported(site, first):
    install_plugin(site, before="TYPES = []; assert pt.tree_leaves([Thing(1), {2}])")
    assert run_python(f"{first}; {ROUND_TRIP}", path=[site]).stdout == "5\n"


def test_a_package_that_calls_the_library_before_defining_its_types(site):
    install_plugin(site)
    init = site / "geo/__init__.py"
    init.write_text("import pytree_plugins as pt; pt.dumps({1})\n" + init.read_text())
    assert run_python(ROUND_TRIP, path=[site]).stdout == "5\n"
