"""Take a graph apart into children and a context, and put it together again."""

from typing import Any

import networkx as nx

import pytree_plugins as pt

from . import _private


def flatten(graph: Any) -> tuple[list[tuple[pt.GetAttrKey, Any]], Any]:
    """Return the attribute dicts, keyed as NetworkX reaches them, and the graph's shape."""
    if _private.is_view(graph):
        raise pt.UnsupportedTypeError("this is a view of another graph; use its copy()")
    if any(isinstance(node, float) and node != node for node in graph):
        raise pt.UnsupportedTypeError("a node is NaN, which its edges could not find again")
    edges = graph.edges(data=True, keys=True) if graph.is_multigraph() else graph.edges(data=True)
    children = [
        (pt.GetAttrKey("graph"), graph.graph),
        (pt.GetAttrKey("nodes"), dict(graph.nodes(data=True))),
        (pt.GetAttrKey("edges"), {edge[:-1]: edge[-1] for edge in edges}),
    ]
    # The edges alone lose the order of a node's neighbours, which traversals depend on.
    predecessors = _order(graph.pred) if graph.is_directed() else None
    return children, (_order(graph.adj), predecessors, _private.is_frozen(graph))


def _order(adjacency: Any) -> tuple[Any, ...]:
    return tuple((node, tuple(neighbours)) for node, neighbours in adjacency.items())


def unflatten(cls: type, children: list[Any], context: Any) -> Any:
    """Build a graph. The arguments may come from a file, so nothing in them is taken on trust."""
    graph = cls()
    graph.graph, nodes, edges = children
    successors, predecessors, frozen = context
    _require(
        all(isinstance(table, dict) for table in (nodes, edges))
        and all(isinstance(data, dict) for data in (*nodes.values(), *edges.values())),
        "the attributes of nodes and edges must stay in dicts",
    )
    links: dict[Any, Any] = {}
    for edge, data in edges.items():
        if graph.is_multigraph():
            u, v, key = edge
            links.setdefault((u, v), {})[key] = data
        else:
            u, v = edge
            links[u, v] = data
        _require(u in nodes and v in nodes, "an edge ends at a node that the graph lacks")
    # Both ends of an edge hold the same dict, so that a change at one shows at the other.
    backward = {(v, u): link for (u, v), link in links.items()}
    if graph.is_directed():
        tables = _table(successors, links, nodes), _table(predecessors, backward, nodes)
    else:
        _require(all(backward.get(e, d) is d for e, d in links.items()), "an edge is listed twice")
        tables = _table(successors, links | backward, nodes), {}
    _private.fill(graph, {node: nodes[node] for node in tables[0]}, *tables)
    return nx.freeze(graph) if frozen else graph


def _table(order: Any, links: dict[Any, Any], nodes: dict[Any, Any]) -> dict[Any, Any]:
    """Return `{node: {neighbour: link}}` in the given order, which must cover the whole graph."""
    neighbours = dict(order)
    _require(
        neighbours.keys() == nodes.keys()
        and {(u, v) for u in neighbours for v in neighbours[u]} == links.keys(),
        "a graph's nodes or edges do not match its adjacency",
    )
    return {u: {v: links[u, v] for v in neighbours[u]} for u in neighbours}


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise pt.StructureError(complaint)  # The library adds the path.
