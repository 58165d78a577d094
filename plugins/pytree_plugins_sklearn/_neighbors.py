"""`KDTree` and `BallTree`, which take whatever indices their state has."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.neighbors import BallTree, KDTree

import pytree_plugins as pt

from . import _private
from ._arrays import are_below, checked_array, checked_int, columns_of, nodes_from

_BOUNDS_PER_NODE = {KDTree: 2, BallTree: 1}  # Two corners, or a centre.
_COUNTERS = ("n_trims", "n_leaves", "n_splits", "n_calls")


def _check_nodes(nodes: Any, n_samples: int) -> None:
    """Raise unless the nodes are a full binary tree, in which each splits its parent's samples."""
    start, end, splits = nodes["idx_start"], nodes["idx_end"], len(nodes) // 2
    is_full = np.array_equal(nodes["is_leaf"] != 0, np.arange(len(nodes)) >= splits)
    pt.expect(nodes, is_full, "its leaves are not its last level")
    divides = bool(
        (start[0], end[0]) == (0, n_samples)
        and (start <= end).all()
        and (start[1::2] == start[:splits]).all()
        and (end[1::2] == start[2::2]).all()
        and (end[2::2] == end[:splits]).all()
    )
    pt.expect(nodes, divides, "its nodes do not divide its samples")


def _check_metric(metric: Any, data: Any) -> None:
    pt.expect(metric, _private.DistanceMetric64)
    try:
        _private.check_width(metric, data)
    except ValueError as error:
        pt.expect(metric, False, f"its metric does not fit its data ({error})")


def _checked_state(cls: type, payload: Any) -> tuple[Any, ...]:
    is_whole = pt.expect(payload, dict).keys() == set(_private.NEIGHBORS_STATE)
    state = dict(pt.expect(payload, is_whole, "it has other parts than this scikit-learn's"))

    def array(name: str, dtype: type, *shape: int | None) -> Any:
        state[name] = checked_array(state[name], name, dtype, shape)
        return state[name]

    data = array("data", np.float64, None, None)
    n_samples, n_features = pt.expect(data, data.size > 0, "it has no data").shape
    order = array("idx_array", np.intp, n_samples)
    pt.expect(order, are_below(order, n_samples), "an index lies outside its data")
    if state["sample_weight"] is not None:
        array("sample_weight", np.float64, n_samples)

    nodes = state["node_data"] = nodes_from(state["node_data"], _private.NodeData)
    n_levels = checked_int(state["n_levels"], "n_levels", 1, 31)
    agree = pt.expect(state["n_nodes"], int) == len(nodes) == 2**n_levels - 1
    pt.expect(nodes, agree, "its nodes, n_nodes and n_levels disagree")
    _check_nodes(nodes, n_samples)
    array("node_bounds", np.float64, _BOUNDS_PER_NODE[cls], len(nodes), n_features)

    checked_int(state["leaf_size"], "leaf_size", 1, np.iinfo(np.intp).max)
    for name in _COUNTERS:
        checked_int(state[name], name, -(2**31), 2**31 - 1)
    _check_metric(state["dist_metric"], data)
    return tuple(state[name] for name in _private.NEIGHBORS_STATE)


def _encode(tree: Any) -> dict[str, Any]:
    payload = dict(zip(_private.NEIGHBORS_STATE, tree.__getstate__(), strict=True))
    payload["node_data"] = columns_of(payload["node_data"])
    _checked_state(type(tree), payload)
    return payload


def _decode(cls: Any, payload: Any) -> Any:
    tree = cls.__new__(cls)
    tree.__setstate__(_checked_state(cls, payload))
    return tree


TYPES = [
    pt.LeafType(
        cls,
        serialized_type_name=f"sklearn.neighbors.{cls.__name__}",
        encode=_encode,
        decode=partial(_decode, cls),
        attributes=vars,  # Native code reads none of these.
        fallback=True,
    )
    for cls in _BOUNDS_PER_NODE
]
