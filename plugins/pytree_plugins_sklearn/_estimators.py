"""The two estimators that, as they come, hold something from outside scikit-learn.

Those are SciPy's splines and `np.mean`. To trust or declare them would change how they are saved
anywhere in a tree, but only in a process that has imported scikit-learn; another could not load
that file. So each is dealt with inside its estimator.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.interpolate import BSpline
from sklearn.cluster import FeatureAgglomeration
from sklearn.preprocessing import SplineTransformer

import pytree_plugins as pt

from ._arrays import checked_array, checked_int

_State: TypeAlias = dict[str, Any]


def _spline_from(parts: Any) -> Any:
    pt.expect(parts, {"k": int | np.integer, "extrapolate": bool | str})
    knots = checked_array(parts.get("t"), "knots", np.float64, [None])
    degree = checked_int(int(parts["k"]), "degree", 0, len(knots) // 2 - 1)
    coefficients = checked_array(parts.get("c"), "coefficients", np.float64, [None, None])
    are_enough = len(coefficients) >= len(knots) - degree - 1
    pt.expect(parts, are_enough, "a spline has too few coefficients")
    # The constructor would refuse the equal knots of a constant feature.
    return BSpline.construct_fast(knots, coefficients, parts["k"], parts["extrapolate"])


def _parts_of(spline: Any) -> _State:
    is_plain = type(spline) is BSpline and spline.axis == 0
    pt.expect(spline, is_plain, "its bsplines_ are not as fit leaves them")
    parts = {"t": spline.t, "c": spline.c, "k": spline.k, "extrapolate": spline.extrapolate}
    if lost := vars(spline).keys() - vars(_spline_from(parts)).keys():
        raise pt.UnsupportedTypeError(
            f"the attribute {min(lost)!r} of a spline would be lost; set it on the estimator"
        )
    return parts


def _store_splines(state: _State) -> None:
    if "bsplines_" in state:
        state["bsplines_"] = list(map(_parts_of, pt.expect(state["bsplines_"], list)))


def _restore_splines(state: _State) -> None:
    if "bsplines_" in state:
        state["bsplines_"] = list(map(_spline_from, pt.expect(state["bsplines_"], list)))


def _store_pooling(state: _State) -> None:
    if state["pooling_func"] is np.mean:
        del state["pooling_func"]


def _restore_pooling(state: _State) -> None:
    state.setdefault("pooling_func", np.mean)


def _declare(
    cls: Any, name: str, store: Callable[[_State], None], restore: Callable[[_State], None]
) -> pt.NodeType:
    """Store an estimator's state by name, as trust would, with one part of it replaced."""

    def checked(state: _State) -> _State:
        for key in state:  # As for records, since these need no trust either.
            hides = key.startswith("__") or callable(getattr(cls, key, None))
            pt.expect(key, not hides, f"the attribute {key!r:.60} is special, or hides a method")
        return state

    def flatten(estimator: Any) -> tuple[list[tuple[pt.GetAttrKey, Any]], None]:
        state = checked(dict(estimator.__getstate__()))
        store(state)
        return [(pt.GetAttrKey(key), part) for key, part in state.items()], None

    def unflatten(pairs: list[tuple[Any, Any]], context: Any) -> Any:
        pt.expect(context, None)
        state = checked({pt.expect(key, pt.GetAttrKey).name: part for key, part in pairs})
        restore(state)
        estimator = cls.__new__(cls)
        estimator.__setstate__(state)
        return estimator

    return pt.NodeType(
        cls,
        serialized_type_name=name,
        flatten_with_keys=flatten,
        unflatten_with_keys=unflatten,
        opaque=True,
        fallback=True,
    )


TYPES = [
    _declare(
        SplineTransformer,
        "sklearn.preprocessing.SplineTransformer",
        _store_splines,
        _restore_splines,
    ),
    _declare(
        FeatureAgglomeration,
        "sklearn.cluster.FeatureAgglomeration",
        _store_pooling,
        _restore_pooling,
    ),
]
