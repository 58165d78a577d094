"""All that the plugin uses of scikit-learn's private API.

Fitted estimators hold these classes, but no public module has them, and only their pickling state
gives and takes all that they hold.
"""

from typing import Any

from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.metrics._dist_metrics import DistanceMetric32, DistanceMetric64
from sklearn.neighbors._kd_tree import NodeData
from sklearn.tree._tree import NODE_DTYPE, Tree

__all__ = [
    "METRIC_STATE",
    "NEIGHBORS_STATE",
    "NODE_DTYPE",
    "PREDICTOR_RECORD_DTYPE",
    "DistanceMetric32",
    "DistanceMetric64",
    "NodeData",
    "Tree",
    "TreePredictor",
    "check_width",
]

NEIGHBORS_STATE = (
    *("data", "idx_array", "node_data", "node_bounds", "leaf_size", "n_levels", "n_nodes"),
    *("n_trims", "n_leaves", "n_splits", "n_calls", "dist_metric", "sample_weight"),
)
"""The items of the state of a `KDTree` or a `BallTree`."""

METRIC_STATE = ("p", "vec", "mat", "func", "kwargs")
"""The same for a metric. Only one that wraps a function has the last two."""


def check_width(metric: Any, data: Any) -> None:
    """Raise `ValueError` if a metric is for another number of features than the data has."""
    metric._validate_data(data)
