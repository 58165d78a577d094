"""A graph, with all its subgraphs, as one node of a tree.

The children are the initializers. The context is `(values, graphs)`: every other value, and the
wiring of each graph, subgraphs first. The wiring refers to a graph by its position, and to a value
by its position or, for an initializer, by `(child's key, name)`. So the context holds no weights,
and is the same for two models of one architecture.
"""

from dataclasses import replace
from typing import Any

import onnx_ir as ir

import pytree_plugins as pt

from ._containers import misfit
from ._internals import GraphInitializers, install
from ._ownership import is_free, names_kept, release
from ._payloads import NOTES, TEXT, fields, notes_of, plain, with_notes
from ._values import ATTR_KINDS, copy_value, make_attr

_ROOT = "initializers"
_REFERENCE: Any = int | tuple[str, str] | None
# Key of the initializers, inputs, outputs, nodes, name, doc string, opset imports, notes.
_GRAPH = (TEXT, list[_REFERENCE], list[_REFERENCE], list, TEXT, TEXT, dict, NOTES)
# Domain, op type, overload, version, name, doc string, inputs, outputs, attributes, devices, notes.
_NODE = (
    str,
    str,
    str,
    int | None,
    TEXT,
    TEXT,
    list[_REFERENCE],
    list[_REFERENCE],
    dict,
    list,
    NOTES,
)


def _subgraphs(attr: ir.Attr) -> tuple[Any, ...]:
    if attr.value is None or attr.type not in (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS):
        return ()
    return (attr.value,) if attr.type == ir.AttributeType.GRAPH else tuple(attr.value)


def _require_plain(part: Any, cls: type) -> None:
    """Refuse what the wiring has no place for."""
    if type(part) is not cls:
        raise pt.UnsupportedTypeError(
            f"the graph holds a {type(part).__name__} in place of an ir.{cls.__name__}"
        )
    plain(part)


class _Flattening:
    def __init__(self, root: ir.Graph) -> None:
        self._children: dict[str, Any] = {_ROOT: root.initializers}
        self._keys: dict[ir.Graph, str] = {root: _ROOT}
        self._numbers: dict[ir.Graph, int] = {}
        self._references: dict[ir.Value, Any] = {}
        self._values: list[ir.Value] = []
        self._find_graphs(root, "", (root,))
        for key, initializers in self._children.items():
            self._references |= {value: (key, name) for name, value in initializers.items()}

    def result(self) -> tuple[list[tuple[Any, Any]], Any]:
        graphs = list(map(self._graph, self._numbers))
        pairs = [
            (pt.GetAttrKey(key) if key == _ROOT else pt.MappingKey(key), initializers)
            for key, initializers in self._children.items()
        ]
        return pairs, (self._values, graphs)

    def _find_graphs(self, graph: ir.Graph, prefix: str, around: tuple[ir.Graph, ...]) -> None:
        for index, node in enumerate(graph):
            _require_plain(node, ir.Node)
            for name, attr in plain(node.attributes).items():
                for subgraph in _subgraphs(attr):
                    _require_plain(attr, ir.Attr)
                    _require_plain(subgraph, ir.Graph)
                    if subgraph in around:
                        raise pt.StructureError(f"the graph {subgraph.name!r} contains itself")
                    if subgraph in self._numbers:
                        continue
                    key = f"{prefix}{node.name or index}/{name}"
                    if subgraph.initializers:
                        if key in self._children:
                            key = f"{key}#{len(self._children)}"
                        self._keys[subgraph], self._children[key] = key, subgraph.initializers
                    self._find_graphs(subgraph, f"{key}/", (*around, subgraph))
        self._numbers[graph] = len(self._numbers)

    def _reference(self, value: ir.Value | None) -> Any:
        if value is None:
            return None
        if value not in self._references:
            self._references[value] = len(self._values)
            self._values.append(value)
        return self._references[value]

    def _graph(self, graph: ir.Graph) -> tuple[Any, ...]:
        description = (
            self._keys.get(graph),
            list(map(self._reference, plain(graph.inputs))),
            list(map(self._reference, plain(graph.outputs))),
            list(map(self._node, graph)),
            graph.name,
            graph.doc_string,
            dict(graph.opset_imports),
            notes_of(graph),
        )
        return fields(description, "graph", *_GRAPH)

    def _node(self, node: ir.Node) -> tuple[Any, ...]:
        description = (
            node.domain,
            node.op_type,
            node.overload,
            node.version,
            node.name,
            node.doc_string,
            list(map(self._reference, node.inputs)),
            list(map(self._reference, node.outputs)),
            {name: self._attribute(attr) for name, attr in node.attributes.items()},
            list(map(self._devices, node.device_configurations)),
            notes_of(node),
        )
        return fields(description, "node", *_NODE)

    def _attribute(self, attr: ir.Attr) -> Any:
        numbers = [self._numbers[subgraph] for subgraph in _subgraphs(attr)]
        if not numbers:
            return attr
        notes = notes_of(attr, props=False)
        description = attr.name, attr.type, numbers, attr.ref_attr_name, attr.doc_string, notes
        return fields(description, "attribute", *ATTR_KINDS)

    def _devices(self, devices: ir.NodeDeviceConfiguration) -> tuple[Any, ...]:
        specs = [
            (replace(spec, value=None), self._reference(spec.value))
            for spec in devices.sharding_specs
        ]
        return replace(devices, sharding_specs=()), specs


class _Rebuilding:
    def __init__(self, pairs: list[tuple[Any, Any]], values: list[Any]) -> None:
        self._values: dict[Any, ir.Value] = {
            number: value if is_free(value) else copy_value(value)
            for number, value in enumerate(values)
        }
        self._initializers: dict[str, tuple[dict[str, ir.Value], Any]] = {}
        self._graphs: list[ir.Graph] = []
        for key, child in pairs:
            if type(child) is not GraphInitializers:
                raise misfit(f"a graph's {pt.keystr([key])}", child, "a graph's initializers")
            label = key.name if type(key) is pt.GetAttrKey else key.key
            named, _ = self._initializers[label] = release(child)
            self._values |= {(label, name): value for name, value in named.items()}

    def result(self, graphs: list[Any]) -> ir.Graph:
        pt.expect(graphs, bool(graphs), "an ONNX graph has no wiring")
        with names_kept(self._values.values()):
            for description in graphs:
                self._graphs.append(self._graph(*fields(description, "graph", *_GRAPH)))
        if self._initializers:
            raise pt.StructureError(f"no subgraph has the initializers {list(self._initializers)}")
        return self._graphs[-1]

    def _value(self, reference: Any) -> ir.Value:
        if type(reference) is tuple and reference not in self._values:
            raise pt.StructureError(f"the graph needs the initializer {reference[-1]!r}")
        pt.expect(
            reference,
            reference in self._values,
            "an ONNX graph refers to a value that it does not have",
        )
        return self._values[reference]

    def _optional_value(self, reference: Any) -> ir.Value | None:
        return None if reference is None else self._value(reference)

    def _graph(self, key: str | None, *description: Any) -> ir.Graph:
        inputs, outputs, nodes, name, doc_string, opset_imports, notes = description
        if key is not None and key not in self._initializers:
            raise pt.StructureError(f"the graph needs the initializers {key!r}")
        named, container = ({}, None) if key is None else self._initializers.pop(key)
        graph = ir.Graph(
            list(map(self._value, inputs)),
            list(map(self._value, outputs)),
            nodes=[],
            initializers=list(named.values()),
            name=name,
            doc_string=doc_string,
            opset_imports=dict(opset_imports),
        )
        if container is not None:
            install(container, graph, "initializers")
        for node in nodes:
            self._add_node(graph, *fields(node, "node", *_NODE))
        with_notes(graph, notes)
        return graph

    def _add_node(self, graph: ir.Graph, domain: str, op_type: str, *description: Any) -> None:
        overload, version, name, doc, inputs, outputs, attributes, devices, notes = description
        node = ir.Node(
            domain,
            op_type,
            list(map(self._optional_value, inputs)),
            outputs=list(map(self._value, outputs)),
            overload=overload,
            version=version,
            name=name,
            doc_string=doc,
            device_configurations=tuple(map(self._devices, devices)),
        )
        node.attributes.update({key: self._attribute(attr) for key, attr in attributes.items()})
        graph.append(with_notes(node, notes))
        node.name = name  # The graph has named it, if it had no name.

    def _attribute(self, attr: Any) -> Any:
        if isinstance(attr, ir.Attr):
            return attr
        name, kind, numbers, *rest = fields(attr, "attribute", *ATTR_KINDS)
        # Only earlier graphs count, so that none can contain itself.
        pt.expect(numbers, list[int])
        pt.expect(
            numbers,
            all(0 <= n < len(self._graphs) for n in numbers),
            "an ONNX node refers to a subgraph that is not there",
        )
        graphs = tuple(self._graphs[number] for number in numbers)
        single = kind == ir.AttributeType.GRAPH and len(graphs) == 1
        return make_attr(name, kind, graphs[0] if single else graphs, *rest)

    def _devices(self, description: Any) -> Any:
        devices, specs = fields(description, "node's devices", ir.NodeDeviceConfiguration, list)
        pairs = [fields(spec, "sharding", ir.ShardingSpec, _REFERENCE) for spec in specs]
        bound = [replace(spec, value=self._optional_value(value)) for spec, value in pairs]
        return replace(devices, sharding_specs=tuple(bound))


def _unflatten(pairs: list[tuple[Any, Any]], context: Any) -> ir.Graph:
    values, graphs = fields(context, "graph", list, list)
    pt.expect(values, list[ir.Value], "an ONNX graph lists something else among its values")
    return _Rebuilding(pairs, values).result(graphs)


TYPES: list[pt.Declaration] = [
    pt.NodeType(
        ir.Graph,
        serialized_type_name="onnx_ir.Graph",
        flatten_with_keys=lambda graph: _Flattening(plain(graph)).result(),
        unflatten_with_keys=_unflatten,
    ),
    pt.Refusal(ir.Node, advice="save its graph, or its attributes"),
    pt.Refusal(ir.GraphView, advice="save the graph that it views, or its clone()"),
]
