"""What `DistanceMetric.get_metric` returns, and neighbour trees hold."""

from functools import partial
from typing import Any

import numpy as np

import pytree_plugins as pt

from ._arrays import checked_array
from ._private import METRIC_STATE, DistanceMetric32, DistanceMetric64


def _is_metric(cls: type) -> bool:
    is_sklearns = cls.__module__ == DistanceMetric64.__module__
    return is_sklearns and issubclass(cls, DistanceMetric32 | DistanceMetric64)


def _checked_state(cls: type, payload: Any) -> tuple[Any, ...]:
    pt.expect(payload, {"p": float})
    vec = checked_array(payload.get("vec"), "vec", np.float64, [None])
    mat = checked_array(payload.get("mat"), "mat", np.float64, [None, None])
    pt.expect(mat, mat.shape[0] == mat.shape[1], "its matrix is not square")
    if not cls.__name__.startswith("PyFunc"):
        return payload["p"], vec, mat
    pt.expect(payload, {"kwargs": dict[str, object]})
    return payload["p"], vec, mat, payload.get("func"), payload["kwargs"]


def _encode(metric: Any) -> dict[str, Any]:
    payload = dict(zip(METRIC_STATE, metric.__getstate__(), strict=False))
    _checked_state(type(metric), payload)
    return payload


def _decode(cls: Any, payload: Any) -> Any:
    metric = cls.__new__(cls)
    metric.__setstate__(_checked_state(cls, payload))
    return metric


def _declare(cls: type, **named: Any) -> pt.LeafType:
    return pt.LeafType(cls, encode=_encode, decode=partial(_decode, cls), **named)


TYPES = [
    pt.Family(
        serialized_type_name="sklearn.metrics.DistanceMetric",
        claims=_is_metric,
        declare=_declare,
        fallback=True,
    )
]
