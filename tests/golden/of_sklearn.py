"""What scikit-learn's plugin declares. Nothing here is left to chance, or to a solver."""

import numpy as np
from sklearn.cluster import FeatureAgglomeration
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeClassifier

from support import assert_same

X = np.array([[0, 1], [1, 3], [2, 7], [3, 0], [4, 5], [5, 2], [6, 6], [7, 4]], "f8")


def _predictor():
    nodes = np.zeros(5, PREDICTOR_RECORD_DTYPE)
    nodes["is_leaf"], nodes["value"] = [0, 1, 0, 1, 1], [0, -1, 0, 2, 3]
    nodes["left"], nodes["right"] = [1, 0, 3, 0, 0], [2, 0, 4, 0, 0]
    nodes["num_threshold"][0], nodes["is_categorical"][2], nodes["feature_idx"][2] = 2.5, 1, 1
    bitsets = np.array([[0b100100, 0, 0, 0, 0, 0, 0, 0]], "u4")
    return TreePredictor(nodes, bitsets, bitsets.copy())


def examples():
    return {
        "tree": DecisionTreeClassifier().fit(X[:, :1], [0, 0, 0, 0, 1, 1, 1, 2]).tree_,
        "predictor": _predictor(),
        "kd tree": KDTree(X, leaf_size=2, sample_weight=np.arange(1.0, 9)),
        "ball tree": BallTree(X, leaf_size=2, metric="seuclidean", V=[1, 4]),
        "metric": DistanceMetric.get_metric("mahalanobis", VI=np.array([[2.0, 1], [1, 2]])),
        "metric of float32": DistanceMetric.get_metric("minkowski", np.float32, p=3),
        "splines": SplineTransformer(n_knots=3, degree=2).fit(X),
        "agglomeration": FeatureAgglomeration(1).fit(X),
    }


def _observe(value):
    if isinstance(value, TreePredictor):
        known = np.full((1, 8), 255, "u4")
        return value.nodes, value.predict(X, known, np.zeros(2, "u4"), 1)
    if isinstance(value, KDTree | BallTree):
        return value.query(X + 0.25, 3), value.kernel_density(X, 1.0), value.get_arrays()
    if isinstance(value, DistanceMetric):
        return value.__getstate__(), value.pairwise(X)
    if isinstance(value, SplineTransformer | FeatureAgglomeration):
        return value.transform(X)
    return value.n_features, value.n_classes, value.__getstate__()


def check(loaded, example):
    assert type(loaded) is type(example)
    assert_same(_observe(loaded), _observe(example))
