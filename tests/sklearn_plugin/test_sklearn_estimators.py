"""Fitted estimators give the same output after a load, with only `trust="sklearn"`."""

import re

import numpy as np
import pytest

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from support import ROOT, assert_same, run_python

pytest.importorskip("sklearn")

import sklearn
from sklearn import cluster, ensemble, neighbors, preprocessing, tree
from sklearn.compose import make_column_transformer
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline

from golden.of_sklearn import check, examples
from pytree_plugins_sklearn import TYPES
from sklearn_plugin.sklearn_fitting import LABELS, TARGET, TEXTS, X, fitted, outputs

IS_BEFORE_1_9 = sklearn.__version__.startswith(("1.6.", "1.7.", "1.8."))
TRUST = ["sklearn", "_loss"] if IS_BEFORE_1_9 else ["sklearn"]
ANSWER = """
import warnings
warnings.simplefilter("ignore")
loaded = pt.load(sys.argv[1], trust=sys.argv[3:])
from sklearn_plugin.sklearn_fitting import outputs
pt.save({name: outputs(*pair) for name, pair in loaded.items()}, sys.argv[2])
"""


def rt(value, trust="sklearn"):
    return pt.loads(pt.dumps(value, trust=trust), trust=trust)


def assert_same_in_a_new_process(models, folder):
    pt.save(models, folder / "models", trust=TRUST)
    run_python(ANSWER, folder / "models", folder / "answers", *TRUST)
    answers = pt.load(folder / "answers")
    assert list(answers) == list(models)
    for name, pair in models.items():
        assert answers[name], name
        assert pt.tree_diff(answers[name], outputs(*pair)) == [], name


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_all_estimators(tmp_path):
    models = fitted()
    assert len(models) > 200
    assert_same_in_a_new_process(models, tmp_path)


@pytest.mark.slow
def test_pipelines_column_transformers_and_searches(tmp_path):
    table = np.column_stack([X.astype(object), np.array(TEXTS, object)])
    columns = make_column_transformer(
        (preprocessing.SplineTransformer(sparse_output=True), slice(0, 2)),
        (preprocessing.OneHotEncoder(), [4]),
        (TfidfVectorizer(), 4),
        remainder=preprocessing.StandardScaler(),
    )
    pipeline = make_pipeline(columns, LogisticRegression())
    grid = GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1]}, cv=2, scoring="roc_auc")
    forest = ensemble.RandomForestRegressor(3)
    drawn = RandomizedSearchCV(forest, {"max_depth": range(1, 9)}, n_iter=2, cv=2)
    mixed = np.column_stack([X[:, 1], np.arange(40) % 2])
    boosted = ensemble.HistGradientBoostingClassifier(categorical_features=[1], min_samples_leaf=2)
    models = {
        "search of a pipeline": (grid.fit(table, LABELS), table),
        "random search": (drawn.fit(X, TARGET), X),
        "categories": (boosted.fit(mixed, LABELS), mixed),
    }
    assert boosted._predictors[0][0].nodes["is_categorical"].any()
    assert_same_in_a_new_process(models, tmp_path)


def test_the_kit():
    check_plugin(TYPES, examples(), same=check)


@pytest.mark.parametrize("cls", [tree.DecisionTreeRegressor, tree.ExtraTreeClassifier])
@pytest.mark.parametrize("target", [LABELS, np.zeros(40), np.c_[LABELS, np.arange(40) % 3]])
@pytest.mark.parametrize(
    "options", [{}, {"max_leaf_nodes": 2}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.02}]
)
def test_each_way_to_grow_a_tree(cls, target, options):
    data = np.where(X > 0.2, X, np.nan)
    model = cls(random_state=0, **options).fit(data, target)
    loaded = rt(model)
    check(loaded.tree_, model.tree_)
    assert pt.tree_diff(loaded.decision_path(data), model.decision_path(data)) == []
    assert pt.dumps(loaded.tree_) == pt.dumps(model.tree_)


def test_a_tree_that_was_pruned_by_hand():
    model = tree.DecisionTreeRegressor().fit(X, TARGET)
    model.tree_.children_left[1] = model.tree_.children_right[1] = -1
    assert_same(rt(model).predict(X), model.predict(X))


def manhattan(a, b, scale):
    return scale * np.abs(a - b).sum()


@pytest.mark.parametrize("metric", neighbors.BallTree.valid_metrics)
def test_each_metric(metric):
    options = {
        "seuclidean": {"V": np.array([1.0, 2])},
        "mahalanobis": {"VI": np.eye(2)},
        "minkowski": {"p": 3, "w": np.array([1.0, 2])},
        "pyfunc": {"func": manhattan, "scale": 2},
    }
    data = X[:, :2].round(1)
    index = neighbors.BallTree(data, 3, metric, **options.get(metric, {}))
    loaded = rt(index, trust=manhattan if metric == "pyfunc" else ())
    assert_same(loaded.query(data, 3), index.query(data, 3))


@pytest.mark.parametrize("cls", [neighbors.KDTree, neighbors.BallTree])
@pytest.mark.parametrize("leaf_size", [1, 2, 40])
def test_neighbour_trees_of_each_size(cls, leaf_size):
    for count in range(1, 35):
        index = cls(X[:count], leaf_size)
        index.note = count
        loaded = rt(index, trust=())
        assert_same((loaded.note, loaded.query(X)), (count, index.query(X)))


def test_a_mapped_file(path):
    data = np.random.default_rng(0).random((9000, 2))
    models = [neighbors.KNeighborsRegressor(), tree.DecisionTreeRegressor()]
    pt.save([model.fit(data, data[:, 0]) for model in models], path, trust="sklearn")
    for loaded, model in zip(pt.load(path, trust="sklearn", mmap=True), models, strict=True):
        assert_same(loaded.predict(data[:9]), model.predict(data[:9]))


@pytest.mark.parametrize("extrapolation", ["constant", "linear", "continue", "periodic"])
@pytest.mark.parametrize("degree", [1, np.int64(3)])
def test_splines(extrapolation, degree):
    model = preprocessing.SplineTransformer(degree=degree, extrapolation=extrapolation)
    assert vars(rt(model)) == vars(model)
    model.fit(np.c_[X, np.ones(40)])
    data = np.c_[2 * X, np.ones(40)]
    assert_same(rt(model).transform(data), model.transform(data))


def test_another_pooling_function_needs_its_own_trust():
    model = cluster.FeatureAgglomeration(pooling_func=np.median)
    with pytest.raises(pt.UnsupportedTypeError, match=r"pooling_func.*numpy\.median"):
        rt(model)
    assert rt(model, ["sklearn", np.median]).pooling_func is np.median


@pytest.mark.parametrize("name", ["splines", "agglomeration"])
def test_the_declared_estimators_behave_as_the_others_do(name, monkeypatch):
    model = examples()[name]
    data = pt.dumps(model)
    assert pt.loads(data, select="n_features_in_") == 2
    assert vars(pt.loads(data)).keys() == vars(model).keys()
    monkeypatch.setattr("sklearn.base.__version__", "99")
    with pytest.warns(InconsistentVersionWarning):
        pt.loads(data)


def test_the_plugin_trusts_nothing_for_other_values():
    for value in (np.mean, examples()["splines"].bsplines_[0], LogisticRegression()):
        with pytest.raises(pt.UnsupportedTypeError, match="trust="):
            pt.dumps(value)


def test_the_page_runs_and_prints_what_it_shows(tmp_path):
    page = (ROOT / "docs/sklearn.md").read_text()
    code, shown = (re.findall(rf"(?ms)^```{kind}\n(.*?)^```$", page) for kind in ("python", "text"))
    assert run_python("\n".join(code), cwd=tmp_path).stdout == "".join(shown)


def test_an_attribute_of_a_spline_is_refused():
    splines = preprocessing.SplineTransformer().fit(X)
    splines.bsplines_[0].unit = "m"
    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\].*'unit'.*on the estimator"):
        pt.dumps([splines])


def test_a_tree_stores_no_nodes_beyond_its_count():
    nodes = tree.DecisionTreeRegressor(max_depth=2).fit(X, TARGET).tree_
    nodes.value[1:] = np.frombuffer(b"SECRET!!")[0]
    nodes.children_left[0] = nodes.children_right[0] = -1
    nodes.node_count, nodes.max_depth = 1, 0
    assert b"SECRET!!" not in pt.dumps(nodes)
