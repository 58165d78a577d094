"""Decision trees, and the trees of histogram gradient boosting. Neither checks its own indices."""

import sys
from typing import Any

import numpy as np

import pytree_plugins as pt

from ._arrays import (
    any_of,
    are_below,
    checked_array,
    checked_columns,
    checked_int,
    columns_of,
    joined,
    nodes_from,
)
from ._private import NODE_DTYPE, PREDICTOR_RECORD_DTYPE, Tree, TreePredictor

_NO_CHILD = -1
_BITSETS = ("binned_left_cat_bitsets", "raw_left_cat_bitsets")
_BITSET_WORDS = 8  # A bit for each of 256 categories.


def _checked_parents(left: Any, right: Any, is_split: Any) -> Any:
    """Return each node's parent, if the links make a tree. A node with none is its own parent.

    Nodes that nothing leads to are allowed, as pruning a tree by hand leaves them.
    """
    count, splits = len(is_split), is_split.nonzero()[0]
    children = np.concatenate([left[splits], right[splits]])
    owners = np.concatenate([splits, splits])
    pt.expect(children, are_below(children, count), "a child lies outside the tree")
    # This rules out loops.
    pt.expect(children, not any_of(children <= owners), "a child does not come after its parent")
    # A walk down both sides of each split could otherwise take exponential time.
    is_shared = any_of(np.bincount(children) > 1)
    pt.expect(children, not is_shared, "a node has two parents")
    parents = np.arange(count)
    parents[children] = owners
    return parents


def _depth(parents: Any) -> int:
    """Return the longest way down. Each round doubles the stride, so a chain takes few rounds."""
    ancestors = parents
    distances = (parents != np.arange(len(parents))).astype(np.intp)
    while any_of(further := distances[ancestors]):
        distances, ancestors = distances + further, ancestors[ancestors]
    return int(distances.max())


def _checked_tree(
    payload: dict[str, Any], nodes: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments and the state of a `Tree`, given its nodes as checked columns."""
    n_features = checked_int(payload.get("n_features"), "n_features", 0, sys.maxsize)
    n_classes = checked_array(payload.get("n_classes"), "n_classes", np.intp, [None])
    classes = n_classes.tolist()
    pt.expect(n_classes, min(classes, default=0) > 0, "its n_classes must be positive")
    is_split = nodes["left_child"] != _NO_CHILD
    shape = [count := len(is_split), len(classes), max(classes)]
    values = checked_array(payload.get("values"), "values", np.float64, shape)

    parents = _checked_parents(nodes["left_child"], nodes["right_child"], is_split)
    are_features = are_below(nodes["feature"][is_split], n_features)
    pt.expect(nodes, are_features, "a node splits on a feature that the tree does not have")
    # `decision_path` writes into a buffer whose size it takes from this.
    max_depth = checked_int(payload.get("max_depth"), "max_depth", _depth(parents), count)
    state = {"max_depth": max_depth, "node_count": count, "nodes": nodes, "values": values}
    return (n_features, n_classes, len(n_classes)), state


def _encode_tree(tree: Any) -> dict[str, Any]:
    # These can be assigned to, and the arrays of the state are as long as `node_count` says.
    checked_int(tree.node_count, "node_count", 1, tree.capacity)
    state = tree.__getstate__()
    payload = {
        "n_features": tree.n_features,
        "n_classes": tree.n_classes,
        "max_depth": tree.max_depth,
        "nodes": columns_of(state["nodes"]),
        "values": state["values"],
    }
    _checked_tree(payload, payload["nodes"])
    return payload


def _decode_tree(payload: Any) -> Any:
    nodes = checked_columns(pt.expect(payload, dict).get("nodes"), NODE_DTYPE)
    arguments, state = _checked_tree(payload, nodes)
    tree = Tree(*arguments)
    tree.__setstate__(state | {"nodes": joined(state["nodes"], NODE_DTYPE)})
    return tree


def _decode_predictor(payload: Any) -> Any:
    nodes = nodes_from(pt.expect(payload, dict).get("nodes"), PREDICTOR_RECORD_DTYPE)
    binned, raw = (
        checked_array(payload.get(name), name, np.uint32, [None, _BITSET_WORDS])
        for name in _BITSETS
    )
    is_split = nodes["is_leaf"] == 0
    _checked_parents(nodes["left"], nodes["right"], is_split)
    splits = nodes[is_split]
    # Only the estimator knows how many features there are.
    pt.expect(nodes, bool((splits["feature_idx"] >= 0).all()), "a node's feature is negative")
    used = splits["bitset_idx"][splits["is_categorical"] != 0]
    pt.expect(used, are_below(used, min(len(binned), len(raw))), "a node's categories are missing")
    return TreePredictor(nodes, binned, raw)


def _encode_predictor(predictor: Any) -> dict[str, Any]:
    # With `attributes=`, a file could replace the nodes after their check.
    others = sorted(vars(predictor).keys() - {"nodes", *_BITSETS})
    pt.expect(others, not others, f"it has attributes that are not stored: {others}")
    payload = {"nodes": columns_of(predictor.nodes)}
    payload |= {name: getattr(predictor, name) for name in _BITSETS}
    _decode_predictor(payload)
    return payload


TYPES = [
    pt.LeafType(
        Tree,
        serialized_type_name="sklearn.tree.Tree",
        encode=_encode_tree,
        decode=_decode_tree,
        fallback=True,
    ),
    pt.LeafType(
        TreePredictor,
        serialized_type_name="sklearn.ensemble.TreePredictor",
        encode=_encode_predictor,
        decode=_decode_predictor,
        fallback=True,
    ),
]
