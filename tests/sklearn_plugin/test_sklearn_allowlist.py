"""What `trust="sklearn"` covers. `test_sklearn_estimators.py` fits every estimator."""

import inspect

import numpy as np
import pytest

import forge
import pytree_plugins as pt
from allowlists import assert_covers_what_was_reviewed, assert_needs_its_exact_name, rt
from support import run_python

pytest.importorskip("sklearn")

import sklearn
from scipy import stats
from sklearn import compose, ensemble, impute, linear_model, metrics, model_selection
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.gaussian_process import kernels
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_plugin.sklearn_fitting import LABELS, TARGET, X, outputs
from sklearn_plugin.test_sklearn_estimators import TRUST

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.slow
def test_what_the_list_covers():
    assert_covers_what_was_reviewed("sklearn", "scikit-learn")


@pytest.mark.parametrize(
    "name",
    [
        *("set_config", "datasets.fetch_openml", "datasets.load_files", "utils.parallel.Parallel"),
        *("neighbors._kd_tree.newObj", "metrics._dist_metrics.newObj", "tree.export_graphviz"),
        *("neighbors._kd_tree.KDTree64", "metrics.pairwise_distances", "base.clone"),
        "model_selection.cross_val_score",
    ],
)
def test_the_rest_needs_its_exact_name(name):
    assert_needs_its_exact_name(f"sklearn.{name}")


def test_the_monitor_that_opens_a_connection_needs_its_exact_name():
    # Only the class is stored, as an instance would open that connection.
    pytest.importorskip("sklearn.callback")
    assert_needs_its_exact_name("sklearn.callback.ScoringMonitor")


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", ["sklearn.experimental.enable_iterative_imputer", "sklearn.conftest"]
)
@pytest.mark.parametrize("suffix", ["", ":x"])
def test_a_file_cannot_get_an_excluded_module_imported(module, suffix, path):
    document, _ = forge.split(pt.dumps(StandardScaler, trust="sklearn"))
    (stored,) = document["types"]
    stored["module"] = module + suffix
    path.write_bytes(forge.join(document))
    code = """
        try:
            pt.load(sys.argv[1], trust="sklearn")
        except pt.UnknownTypeError:
            print(sys.argv[2] in sys.modules)
    """
    assert run_python(code, path, module).stdout == "False\n"


def test_every_splitter():
    required = {"p": 2, "n_groups": 2, "test_fold": LABELS}
    splitters = [model_selection.check_cv([([0], [1])])]
    for cls in vars(model_selection).values():
        if hasattr(cls, "split") and inspect.isclass(cls) and not inspect.isabstract(cls):
            names = inspect.signature(cls).parameters
            splitters.append(cls(**{key: required[key] for key in required if key in names}))
    assert len(splitters) > 15
    assert list(map(repr, rt(splitters, "sklearn"))) == list(map(repr, splitters))


def test_every_scorer():
    scorers = list(map(metrics.get_scorer, metrics.get_scorer_names()))
    scorers.append(metrics.check_scoring(linear_model.Ridge(), ["r2", "explained_variance"]))
    assert list(map(repr, rt(scorers, "sklearn"))) == list(map(repr, scorers))


def test_every_kernel():
    simple = [kernels.ConstantKernel(), kernels.DotProduct(), kernels.ExpSineSquared()]
    simple += [kernels.Matern(), kernels.PairwiseKernel(), kernels.RationalQuadratic()]
    kernel = kernels.CompoundKernel([*simple, (2 * kernels.RBF() + kernels.WhiteKernel()) ** 2])
    assert np.array_equal(rt(kernel, "sklearn")(X), kernel(X))


@pytest.mark.parametrize(
    "model",
    [
        impute.IterativeImputer(max_iter=2),
        MLPRegressor(hidden_layer_sizes=2, solver="sgd", max_iter=2, early_stopping=True),
        ensemble.GradientBoostingClassifier(n_estimators=2),
        ensemble.GradientBoostingRegressor(n_estimators=2, loss="huber"),
        ensemble.HistGradientBoostingClassifier(
            max_iter=2, early_stopping=True, scoring="f1_macro"
        ),
        ensemble.HistGradientBoostingRegressor(max_iter=2, loss="quantile", quantile=0.5),
        linear_model.SGDClassifier("log_loss"),
        linear_model.SGDClassifier("modified_huber"),
        model_selection.HalvingGridSearchCV(linear_model.Ridge(), {"alpha": [1, 2]}, cv=2),
        model_selection.GridSearchCV(
            linear_model.Ridge(), {"alpha": [1]}, scoring=["r2", "explained_variance"], refit="r2"
        ),
    ],
)
def test_what_estimators_hold_with_other_options(model):
    model.fit(X, np.arange(40) % 3)
    assert pt.tree_diff(outputs(rt(model, TRUST), X), outputs(model, X)) == []


def test_a_column_selector_and_a_numpy_function():
    selector = compose.make_column_selector("^a")
    assert vars(rt(selector, "sklearn")) == vars(selector)
    assert rt(FunctionTransformer(np.log1p), ["sklearn", "numpy"]).func is np.log1p


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(linear_model.Ridge().set_fit_request(sample_weight=True))
        loaded, router = rt([model, model.get_metadata_routing()], "sklearn")
        assert str(loaded.get_metadata_routing()) == str(router)


def test_a_search_over_scipys_distributions():
    space = {"alpha": stats.loguniform(0.1, 10), "max_iter": stats.randint(5, 9)}
    search = model_selection.RandomizedSearchCV(linear_model.Ridge(), space, n_iter=2, cv=2)
    loaded = rt(search.fit(X, TARGET), ["sklearn", "scipy", "numpy.vectorize"])
    assert np.array_equal(loaded.predict(X), search.predict(X))
    assert 5 <= loaded.fit(X, TARGET).best_params_["max_iter"] < 9
