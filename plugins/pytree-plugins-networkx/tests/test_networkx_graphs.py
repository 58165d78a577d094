"""The plugin's tests. Run this file as a script to add the installed release to `released/`."""

import importlib.metadata
import random
from pathlib import Path

import networkx as nx
import pytest
from pytree_plugins_networkx import TYPES

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin

CLASSES = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
RELEASED = Path(__file__).parent / "released"


def sample(cls):
    graph = cls(name="roads")
    graph.add_nodes_from([3, "a", (0, 1), frozenset({2}), b"alone"], size=1.5)
    graph.add_edge(frozenset({2}), "a", weight=2.0)
    graph.add_edge("a", "a")
    graph.add_edge(3.0, "a", weight=4.0, via=["x"])  # Equal to the node 3, yet another key.
    graph.add_edge("a", (0, 1))
    if graph.is_multigraph():
        graph.add_edge(3, "a", key="ferry", weight=8.0)
    graph.source = "survey"
    return graph


EXAMPLES = {
    **{cls.__name__: sample(cls) for cls in CLASSES},
    "empty": nx.Graph(),
    "frozen": nx.freeze(sample(nx.MultiDiGraph)),
}


def same(a, b):
    """Compare through NetworkX's own views. Their reprs show order and types too."""

    def contents(graph):
        extras = nx.is_frozen(graph), getattr(graph, "source", None), getattr(graph, "pred", None)
        return repr((type(graph), graph.graph, graph.nodes(data=True), graph.adj, extras))

    return contents(a) == contents(b)


def round_trip(tree):
    return pt.loads(pt.dumps(tree))


def test_the_plugin_and_the_files_of_earlier_releases():
    check_plugin(TYPES, EXAMPLES, same=same, released=RELEASED)


@pytest.mark.parametrize("cls", CLASSES)
def test_any_history_of_edits_keeps_its_order(cls):
    rng, graph = random.Random(0), cls()
    for step in range(200):
        u, v = rng.choices(range(7), k=2)
        if graph.has_edge(u, v) and rng.random() < 0.5:
            graph.remove_edge(u, v)
        elif u in graph and rng.random() < 0.1:
            graph.remove_node(u)
        else:
            graph.add_edge(u, v, step=step)
        assert same(graph, round_trip(graph))


@pytest.mark.parametrize("cls", CLASSES)
def test_a_loaded_graph_behaves_as_the_saved_one(cls):
    graphs = sample(cls), round_trip(sample(cls))
    for graph in graphs:
        graph.add_edge(3, "a", weight=0.0)
        graph.remove_node((0, 1))
    assert same(*graphs)


def test_attribute_dicts_stay_shared():
    original = sample(nx.Graph)
    graph, node, edge = round_trip([original, original.nodes["a"], original.edges[3, "a"]])
    assert graph.nodes["a"] is node and graph.edges["a", 3] is edge


def test_tree_operations_reach_attributes_by_key():
    graph = nx.MultiDiGraph([("a", "b", "ferry", {"km": 3})], year=1)
    graph.nodes["a"]["size"] = 2
    paths = [pt.keystr(path) for path, _ in pt.tree_flatten_with_path(graph)[0]]
    assert paths == [".graph['year']", ".nodes['a']['size']", ".edges[('a', 'b', 'ferry')]['km']"]
    doubled = pt.tree_map(lambda x, y: x + y, graph, graph)
    assert (doubled.pred["b"]["a"]["ferry"]["km"], graph["a"]["b"]["ferry"]["km"]) == (6, 3)


def test_a_value_in_the_place_of_a_cache_is_kept():
    graph = nx.path_graph(2)
    graph.degree = dict(graph.degree)
    assert round_trip(graph).degree == {0: 1, 1: 1}


def test_a_frozen_graph_stays_frozen():
    with pytest.raises(nx.NetworkXError, match="Frozen"):
        round_trip(EXAMPLES["frozen"]).add_node(0)


class Roads(nx.Graph):
    pass


@pytest.mark.parametrize(
    ("graph", "complaint"),
    [
        (sample(nx.Graph).subgraph([3]), "copy"),
        (sample(nx.DiGraph).reverse(copy=False), "copy"),
        (nx.Graph([(float("nan"), 1)]), "NaN"),
        (nx.Graph([(object(), 1)]), "object"),
        (Roads(), "Roads"),
    ],
)
def test_what_cannot_be_kept_is_refused(graph, complaint):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['g'\].*{complaint}"):
        pt.dumps({"g": graph})


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        ({1: {}}, {(1, 2): {}}),
        ({1: {}, 2: {}, 3: {}}, {(1, 2): {}}),
        ({1: {}, 2: {}}, {}),
        ({1: {}, 2: {}}, {(1, 2): {}, (1, 1): {}}),
        ({1: {}, 2: {}}, {(1, 2): {}, (2, 1): {}}),
        ({1: {}, 2: {}}, {(1, 2): None}),
    ],
)
def test_inconsistent_contents_are_an_error(nodes, edges):
    declaration = TYPES[0]
    _, context = declaration.flatten_with_keys(nx.Graph([(1, 2)]))
    with pytest.raises(pt.StructureError):
        declaration.unflatten([{}, nodes, edges], context)


if __name__ == "__main__":
    pt.save(EXAMPLES, RELEASED / f"{importlib.metadata.version('pytree-plugins-networkx')}.pytree")
