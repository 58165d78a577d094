"""The core's own types, and the smallest case of the standard library's.

`format-1.pytree` has the rest of the standard library and the immutable containers.
"""

from collections import OrderedDict, deque

import pytree_plugins as pt
from corpus import Config, Point
from pytree_plugins_immutable import immutable_dict, immutable_list
from support import assert_same


def examples():
    nodes = [Point(1, 2), Config(0.5, [3]), OrderedDict(b=1, a=2), deque([1], maxlen=2)]
    return {
        "keys": [pt.SequenceKey(1), pt.MappingKey(("a", 2)), pt.GetAttrKey("b")],
        "spec of a leaf": pt.tree_structure(1),
        "spec of containers": pt.tree_structure({"b": [1, (2, None)], 4: {}}),
        "spec of nodes": pt.tree_structure([*nodes, immutable_dict(a=immutable_list([1]))]),
        "nodes": nodes,
        "omitted": Config(0.5, [abs, 3]),
    }


def check(loaded, example):
    if isinstance(example, pt.TreeSpec):
        assert loaded == example
        leaves = range(example.num_leaves)
        loaded, example = (pt.tree_unflatten(leaves, spec) for spec in (loaded, example))
    assert_same(loaded, example)
