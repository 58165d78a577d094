"""What `trust="scipy"` covers."""

import numpy as np
import pytest

import forge
import pytree_plugins as pt
from allowlists import assert_covers_what_was_reviewed, assert_needs_its_exact_name, rt
from support import run_python

pytest.importorskip("scipy")

from scipy import interpolate, special, stats

X = np.arange(6.0)


@pytest.mark.slow
def test_what_the_list_covers():
    assert_covers_what_was_reviewed("scipy", "scipy")


@pytest.mark.parametrize(
    "name",
    [
        *("io.loadmat", "sparse.load_npz", "sparse.linalg.cg", "optimize.minimize"),
        *("LowLevelCallable", "special.seterr", "interpolate.Rbf", "stats.bootstrap"),
    ],
)
def test_the_rest_needs_its_exact_name(name):
    assert_needs_its_exact_name(f"scipy.{name}")


@pytest.mark.slow
def test_the_list_is_in_force_before_scipy_is_imported_and_imports_no_subpackage(path):
    from scipy.io import loadmat

    pt.save(loadmat, path, trust=loadmat)
    code = """
        assert "scipy" not in sys.modules
        try:
            pt.load(sys.argv[1], trust="scipy")
        except pt.UnknownTypeError as error:
            print(error)
        assert "scipy.io" not in sys.modules and "scipy.stats" not in sys.modules
    """
    assert "only its reviewed list" in run_python(code, path).stdout
    code = """
        import scipy
        before = set(sys.modules)
        pt.dumps([scipy.__version__, range(3)])
        assert "pytree_plugins_scipy._allowlist" in sys.modules
        assert not [name for name in sys.modules.keys() - before if name.startswith("scipy")]
    """
    run_python(code)


@pytest.mark.slow
def test_in_a_new_process(path):
    spline = interpolate.CubicSpline(X, X)
    pt.save([special.expit, spline, stats.norm(1, 2)], path, trust="scipy")
    code = """
        expit, spline, normal = pt.load(sys.argv[1], trust="scipy")
        assert expit(0) == spline(0.5) == normal.cdf(1) == 0.5
    """
    run_python(code, path)


@pytest.mark.parametrize(
    "spline",
    [
        interpolate.make_interp_spline(X, X**2),
        interpolate.PchipInterpolator(X, X**2),
        interpolate.UnivariateSpline(X, X**2),
        interpolate.BPoly([[1], [2]], [0, 1]),
    ],
)
def test_splines(spline):
    assert rt(spline, "scipy")(0.5) == spline(0.5)


@pytest.mark.slow
def test_every_univariate_distribution():
    for name, value in vars(stats).items():
        if isinstance(value, stats.rv_continuous | stats.rv_discrete):
            is_discrete = isinstance(value, stats.rv_discrete)
            loaded = rt(value, ["scipy", "numpy.vectorize"] if is_discrete else "scipy")
            assert (type(loaded), loaded.shapes) == (type(value), value.shapes), name


@pytest.mark.parametrize(
    "distribution",
    [
        stats.loguniform(0.1, 10),
        stats.rv_discrete(values=([1, 2], [0.25, 0.75])),
        stats.rv_histogram(np.histogram(X)),
        stats.multivariate_normal([0, 1]),
        stats.dirichlet([1, 2]),
    ],
)
def test_distributions_draw_the_same_numbers(distribution):
    loaded = rt(distribution, "scipy")
    assert np.array_equal(loaded.rvs(random_state=0), distribution.rvs(random_state=0))


@pytest.mark.parametrize("family", [stats.gamma, stats.poisson])
@pytest.mark.parametrize(
    "change",
    [
        lambda state: state.update(_parse_arg_template=state["_parse_arg_template"] + "# marker"),
        lambda state: state.update(_parse_arg_template=state["_parse_arg_template"].encode()),
        lambda state: state.update(shapes="marker=0"),
        lambda state: state.update(shapes="marker, marker"),
        lambda state: state.pop("_parse_arg_template"),
    ],
)
def test_a_distribution_runs_only_the_source_that_scipy_writes(family, change):
    distribution, trust = family(2).dist, ["scipy", "numpy.vectorize"]
    change(vars(distribution))
    with pytest.raises(pt.UnsupportedTypeError, match="SciPy did not write"):
        pt.dumps(distribution, trust=trust)
    data = pt.dumps(distribution, trust=[*trust, type(distribution)])
    with pytest.raises(pt.CorruptFileError, match="SciPy did not write"):
        pt.loads(data, trust=trust)


def test_source_cannot_be_set_as_a_plain_attribute():
    # The load would not run it, but a later `copy.deepcopy` or `sklearn.clone` would.
    document, segments = forge.split(data := pt.dumps(stats.norm, trust="scipy"))
    children, names = document["entries"][-1][1:3]
    children[names.index("_parse_arg_template")] += "# marker"
    children.append(None)
    names.append("__state__")
    with pytest.raises(pt.CorruptFileError, match="SciPy did not write"):
        pt.loads(forge.join(document, segments, features=forge.marker(data)[2]), trust="scipy")
