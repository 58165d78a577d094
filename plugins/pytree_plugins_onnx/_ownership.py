"""Put values into new graphs, though a value belongs to one graph at most.

A load passes values that nothing owns, and these are used as they are, so that what was shared in
the saved tree stays shared. A tree operation may pass the source graph's own, and these are copied.

A container cannot exist without a graph, so one that is rebuilt alone gets a *carrier*: a graph
without nodes, which gives way to the real one if that is rebuilt next.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import onnx_ir as ir

from ._internals import graph_of, install
from ._values import copy_value

_ROLES = ("inputs", "outputs", "initializers")
_CARRIERS: WeakSet[ir.Graph] = WeakSet()


def is_free(value: ir.Value) -> bool:
    """Tell whether a new graph can take a value without any other graph noticing."""
    return value.graph is None and value.producer() is None and not value.uses()


@contextmanager
def names_kept(values: Iterable[ir.Value]) -> Iterator[None]:
    """Undo the names that a graph gives to the unnamed values that enter it."""
    unnamed = {value: value.const_value for value in values if value.name is None}
    for value in unnamed:
        value.const_value = None  # Naming a value renames its tensor, which may be the source's.
    try:
        yield
    finally:
        for value, tensor in unnamed.items():
            value.name = None
            value.const_value = tensor


def _roles_carried(graph: Any) -> list[str] | None:
    """Return the roles that a carrier has filled; `None` for any other graph."""
    if graph is None or graph not in _CARRIERS or len(graph):
        return None
    return [role for role in _ROLES if getattr(graph, role)]


def _emptied(container: Any) -> list[ir.Value]:
    values = list(container.values() if hasattr(container, "values") else container)
    container.clear()
    return values


def carry(role: str, values: Sequence[ir.Value]) -> Any:
    """Return a graph's container for this role, holding the values or copies of them."""
    # An input that is also an initializer is in the carrier of whichever was rebuilt first. Both
    # containers move to the new carrier, which leaves it one value.
    joined: dict[str, Any] = {}
    for graph in dict.fromkeys(value.graph for value in values):
        roles = _roles_carried(graph)
        if roles and role not in roles and joined.keys().isdisjoint(roles):
            joined |= {other: getattr(graph, other) for other in roles}
    contents = {other: _emptied(container) for other, container in joined.items()}
    taken = {
        value: value if is_free(value) else copy_value(value) for value in dict.fromkeys(values)
    }
    contents[role] = [taken[value] for value in values]
    inputs, outputs, initializers = (contents.get(other, []) for other in _ROLES)
    with names_kept(inputs):
        carrier = ir.Graph(inputs, outputs, nodes=[], initializers=initializers)
    for other, container in joined.items():
        install(container, carrier, other)
    _CARRIERS.add(carrier)
    return getattr(carrier, role)


def release(initializers: Any) -> tuple[dict[str, ir.Value], Any]:
    """Return free values for a new graph, and the container too if that graph can `install` it."""
    if _roles_carried(graph_of(initializers)) in ([], ["initializers"]) and not any(
        value.uses() for value in initializers.values()
    ):
        values = dict(initializers)
        initializers.clear()
        return values, initializers
    return {name: copy_value(value) for name, value in initializers.items()}, None
