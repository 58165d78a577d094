"""Every use of what onnx-ir keeps private."""

from typing import Any

import onnx_ir as ir
from onnx_ir._core import TensorBase
from onnx_ir._graph_containers import Attributes, GraphInitializers, GraphInputs, GraphOutputs

__all__ = [
    "METADATA_PROPS_SLOT",
    "Attributes",
    "GraphInitializers",
    "GraphInputs",
    "GraphOutputs",
    "TensorBase",
    "added_attributes",
    "graph_of",
    "install",
    "invalid_keys",
]

# What the containers and shapes keep in their `__dict__`. All else is in slots.
_OWN_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    GraphInputs: ("data", "_graph", "_ref_counter"),
    GraphOutputs: ("data", "_graph", "_ref_counter"),
    GraphInitializers: ("data", "_graph"),
    Attributes: ("data", "_owner"),
    ir.Shape: ("_denotations",),
}
METADATA_PROPS_SLOT = "_metadata_props"


def added_attributes(owner: Any) -> list[str]:
    """Return the names of the instance attributes that a user has set."""
    own = _OWN_ATTRIBUTES.get(type(owner), ())
    return [name for name in vars(owner) if name not in own]


def graph_of(container: Any) -> ir.Graph:
    """Return the graph whose inputs, outputs or initializers these are."""
    graph: ir.Graph = container._graph
    return graph


def install(container: Any, graph: ir.Graph, role: str) -> None:
    """Make `container` itself the graph's inputs, outputs or initializers, with their contents."""
    vars(container).update(vars(getattr(graph, role)))
    setattr(graph, f"_{role}", container)


def invalid_keys(meta: Any) -> list[str]:
    """Return the keys that were invalidated in a `meta` store, which need not be in it."""
    return sorted(meta._invalid_keys)
