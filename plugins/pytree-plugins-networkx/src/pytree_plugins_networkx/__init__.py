"""NetworkX's graphs as tree nodes: their edges are data, and their attributes are children."""

from functools import partial

import networkx as nx

import pytree_plugins as pt

from ._graphs import flatten, unflatten
from ._private import attributes

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    pt.NodeType(
        cls,
        serialized_type_name=name,
        flatten_with_keys=flatten,
        unflatten=partial(unflatten, cls),
        attributes=attributes,
    )
    # Spelled out, because files keep these names even if the classes are renamed.
    for name, cls in {
        "networkx.Graph": nx.Graph,
        "networkx.DiGraph": nx.DiGraph,
        "networkx.MultiGraph": nx.MultiGraph,
        "networkx.MultiDiGraph": nx.MultiDiGraph,
    }.items()
]
"""The plugin's declarations."""
