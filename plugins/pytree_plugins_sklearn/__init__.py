"""What scikit-learn's estimators hold that trust alone would refuse, or would not check.

The plugin trusts nothing. In particular not `newObj`, by which scikit-learn's neighbour trees and
metrics are pickled: it calls the `__new__` attribute of any object, which a file can set.
"""

import sklearn

import pytree_plugins as pt

pt.require_version(sklearn, "1.6")  # Before the modules that rely on it.

from . import _estimators, _metrics, _neighbors, _trees

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    *_trees.TYPES,
    *_neighbors.TYPES,
    *_metrics.TYPES,
    *_estimators.TYPES,
]
"""The plugin's declarations."""
