"""Every use of NetworkX's internals, so that a new release has one file to break."""

from functools import cached_property
from typing import Any

import networkx as nx

_INTERNAL = {"graph", "_node", "_adj", "_succ", "_pred", "__networkx_cache__"}
_FROZEN_METHOD = nx.classes.function.frozen  # What `nx.freeze` puts in place of each mutator.


def is_frozen(graph: Any) -> bool:
    """Tell whether a graph refuses changes; `nx.is_frozen` only reads an attribute."""
    return graph.add_node is _FROZEN_METHOD


def is_view(graph: Any) -> bool:
    """Tell whether a graph is a live window on another."""
    return is_frozen(graph) and "_graph" in vars(graph)


def attributes(graph: Any) -> dict[str, Any]:
    """Return the instance attributes that are neither the graph's tables nor its caches."""
    return {
        name: value
        for name, value in vars(graph).items()
        if name not in _INTERNAL
        and value is not _FROZEN_METHOD
        and not _is_cached_view(graph, name, value)
    }


def _is_cached_view(graph: Any, name: str, value: Any) -> bool:
    """A user may have put a value of their own in a cache's place, as in `G.degree = {...}`."""
    is_cache = isinstance(getattr(type(graph), name, None), cached_property)
    return is_cache and type(value).__module__.startswith("networkx.")


def fill(graph: Any, nodes: Any, successors: Any, predecessors: Any) -> None:
    """Give an empty graph its tables.

    `add_edge` would copy each attribute dict, which the tree may share, and cannot choose the
    order of a node's neighbours.
    """
    graph._node, graph._adj = nodes, successors
    if graph.is_directed():
        graph._pred = predecessors
