"""Models and functions, whose children are their graphs."""

from typing import Any

import onnx_ir as ir

import pytree_plugins as pt

from ._containers import misfit
from ._internals import METADATA_PROPS_SLOT
from ._payloads import NOTES, fields, notes_of, plain, with_notes

_MODEL = (int, tuple | list, NOTES)
_FUNCTION = (str, str, str, dict)
_LABELS = ("producer_name", "producer_version", "domain", "model_version", "doc_string")


def _graph(child: Any) -> ir.Graph:
    if not isinstance(child, ir.Graph):
        raise misfit("the graph of a model or a function", child, "an ir.Graph")
    return child


def _check_functions(functions: Any) -> None:
    for function in functions.values() if type(functions) is dict else [None]:
        if not isinstance(function, ir.Function):
            raise misfit("each of a model's functions", function, "an ir.Function")


def _flatten_model(model: ir.Model) -> tuple[list[tuple[Any, Any]], Any]:
    _check_functions(model.functions)
    children = [
        (pt.GetAttrKey("graph"), _graph(plain(model).graph)),
        (pt.GetAttrKey("functions"), model.functions),
    ]
    context = model.ir_version, model.device_configurations, notes_of(model, props=False)
    return children, fields(context, "model", *_MODEL)


def _labels(model: ir.Model) -> dict[str, Any]:
    # Outside the context, so that models that differ only in these can be mapped together.
    labels = {name: getattr(model, name) for name in _LABELS if getattr(model, name) is not None}
    if model.metadata_props:
        labels[METADATA_PROPS_SLOT] = dict(model.metadata_props)
    return labels


def _make_model(children: list[Any], context: Any) -> Any:
    ir_version, devices, notes = fields(context, "model", *_MODEL)
    graph, functions = children
    _check_functions(functions)
    model = ir.Model(_graph(graph), ir_version=ir_version, device_configurations=devices)
    model.functions.update(functions)
    return with_notes(model, notes)


def _checked_function(context: Any) -> tuple[Any, ...]:
    *_, attributes = fields(context, "function", *_FUNCTION)
    problem = "an ONNX function lists something else among its attributes"
    pt.expect(attributes, dict[str, ir.Attr], problem)
    return tuple(context)


def _flatten_function(function: ir.Function) -> tuple[list[tuple[Any, Any]], Any]:
    context = *plain(function).identifier(), dict(plain(function.attributes))
    return [(pt.GetAttrKey("graph"), function.graph)], _checked_function(context)


def _make_function(children: list[Any], context: Any) -> ir.Function:
    domain, name, overload, attributes = _checked_function(context)
    (graph,) = children
    function = ir.Function(domain, name, overload, graph=_graph(graph), attributes=[])
    function.attributes.update(attributes)
    return function


TYPES: list[pt.Declaration] = [
    pt.NodeType(
        ir.Model,
        serialized_type_name="onnx_ir.Model",
        flatten_with_keys=_flatten_model,
        unflatten=_make_model,
        attributes=_labels,
    ),
    pt.NodeType(
        ir.Function,
        serialized_type_name="onnx_ir.Function",
        flatten_with_keys=_flatten_function,
        unflatten=_make_function,
    ),
]
