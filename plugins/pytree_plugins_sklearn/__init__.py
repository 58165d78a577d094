"""What scikit-learn's estimators hold that trust alone would refuse, or would not check.

The plugin trusts nothing. In particular not `newObj`, by which scikit-learn's neighbour trees and
metrics are pickled: it calls the `__new__` attribute of any object, which a file can set.
"""

from typing import Any

import sklearn

import pytree_plugins as pt

pt.require_version(sklearn, "1.6")  # Before the modules that rely on it.

from . import _estimators, _metrics, _neighbors, _trees
from ._allowlist import ALLOWLIST
from ._private import DistanceMetric32, DistanceMetric64

__all__ = ["TYPES"]

_ADVICE = "its indices could not be checked at a load; declare it with pt.register"
_TREES: list[Any] = [*_trees.TYPES, *_neighbors.TYPES]
_CHECKED = [*(each.cls for each in _TREES), DistanceMetric32, DistanceMetric64]

TYPES: list[pt.Declaration] = [
    *_TREES,
    *_metrics.TYPES,
    # Or a file could get around the checks, by storing one as an ordinary object.
    *(pt.Refusal(cls, advice=_ADVICE, fallback=True) for cls in _CHECKED),
    *_estimators.TYPES,
    ALLOWLIST,
]
"""The plugin's declarations."""
