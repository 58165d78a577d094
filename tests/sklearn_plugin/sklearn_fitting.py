"""Fits each of scikit-learn's estimators to a little data, and says what it then answers."""

import inspect
import warnings

import numpy as np
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators, get_tags

X = np.random.default_rng(0).uniform(0.1, 1, (40, 4))
LABELS = np.arange(40) % 2
X[:, 0] += LABELS
TARGET = X @ [1.0, 2, 3, 4]
TEXTS = ["a red fox", "the red hen", "one lazy dog", "the lazy fox"] * 10
METHODS = ("predict", "predict_proba", "decision_function", "transform", "score_samples")
METHODS += ("kneighbors", "mahalanobis")

_SMALL = {"n_estimators": 3, "max_iter": 5, "n_components": 2, "perplexity": 5, "cv": 2, "k": 2}
_SMALL |= {"min_samples_leaf": 2}
_LEFT_ALONE = {
    "TSNE": "max_iter",
    "OrthogonalMatchingPursuitCV": "max_iter",
    "LinearDiscriminantAnalysis": "n_components",
    "SpectralBiclustering": "n_components",
}


def _arguments(name, cls):
    regresses = "Regress" in name
    inner = Ridge() if regresses else LogisticRegression()
    required = {
        "estimator": inner,
        "base_estimator": inner,
        "estimators": [("a", inner)],
        "transformers": [("a", StandardScaler(), [0, 1])],
        "transformer_list": [("a", StandardScaler())],
        "steps": [("a", StandardScaler()), ("b", inner)],
        "param_grid": {"C": [0.5, 1]},
        "param_distributions": {"C": [0.5, 1]},
        "dictionary": X[:2],
    }
    if name == "FrozenEstimator":
        inner.fit(X, LABELS)
    takes_one = name.endswith("Chain") or name == "SelfTrainingClassifier"
    arguments = {}
    for key, parameter in inspect.signature(cls).parameters.items():
        is_required = parameter.default is parameter.empty
        if key in required and (is_required or (takes_one and key == "estimator")):
            arguments[key] = required[key]
        elif key in _SMALL:
            arguments[key] = _SMALL[key]
        elif key == "random_state":
            arguments[key] = 0
    arguments.pop(_LEFT_ALONE.get(name), None)
    return arguments


def _data(name, estimator):
    tags = get_tags(estimator)
    y = TARGET if is_regressor(estimator) else LABELS
    if "MultiTask" in name or "MultiOutput" in name or name.endswith(("Chain", "CCA", "SVD")):
        y = np.c_[y, y[::-1]]
    if name == "PLSCanonical":
        y = X[:, ::-1] ** 2
    if name in ("LabelEncoder", "LabelBinarizer"):
        return (LABELS,)
    if name == "MultiLabelBinarizer":
        return ([text.split() for text in TEXTS],)
    if name in ("DictVectorizer", "FeatureHasher"):
        return [dict.fromkeys(text.split(), 1) for text in TEXTS], y
    if name.endswith("Vectorizer"):
        return TEXTS, y
    if name == "IsotonicRegression":
        return X[:, 0], y
    if name == "PatchExtractor":
        return np.arange(800.0).reshape(2, 20, 20), None
    return (X @ X.T if tags.input_tags.pairwise else X), y


def fitted():
    """Return `{name: (estimator, input)}` for all that `all_estimators` lists."""
    found = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, cls in all_estimators():
            estimator = cls(**_arguments(name, cls))
            data = _data(name, estimator)
            found[name] = estimator.fit(*data), data[0]
    return found


def outputs(estimator, data):
    """Return the result of each method, or the public attributes of what has no such method."""
    methods = [name for name in METHODS if hasattr(estimator, name)]
    if methods:
        return {name: getattr(estimator, name)(data) for name in methods}
    public = {name: value for name, value in vars(estimator).items() if name.endswith("_")}
    return {name: value for name, value in public.items() if isinstance(value, np.ndarray)}
