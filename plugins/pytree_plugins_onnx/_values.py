"""The leaves: values and attributes, without their links to nodes and graphs."""

import copy
from typing import Any

import numpy as np
import onnx_ir as ir

import pytree_plugins as pt

from ._internals import TensorBase
from ._payloads import NOTES, TEXT, leaf_type, notes_of, plain, with_notes
from ._types import TYPE

_Kind = ir.AttributeType
_NUMBER = int | float | np.generic
_CONTENTS: dict[ir.AttributeType, Any] = {
    _Kind.INT: _NUMBER,
    _Kind.INTS: tuple[_NUMBER, ...],
    _Kind.FLOAT: _NUMBER,
    _Kind.FLOATS: tuple[_NUMBER, ...],
    _Kind.STRING: str | bytes,
    _Kind.STRINGS: tuple[str | bytes, ...],
    _Kind.TENSOR: TensorBase,
    _Kind.TENSORS: tuple[TensorBase, ...],
    _Kind.GRAPH: ir.Graph,
    _Kind.GRAPHS: tuple[ir.Graph, ...],
    _Kind.TYPE_PROTO: ir.TypeAndShape,
    _Kind.TYPE_PROTOS: tuple[ir.TypeAndShape, ...],
}


def _describe_value(value: ir.Value) -> tuple[Any, ...]:
    return value.name, value.type, value.shape, value.const_value, value.doc_string, notes_of(value)


def _make_value(name: Any, type_: Any, shape: Any, tensor: Any, doc: Any, notes: Any) -> ir.Value:
    value = ir.Value(name=name, type=type_, shape=shape, const_value=tensor, doc_string=doc)
    with_notes(value, notes)
    return value


def copy_value(value: ir.Value, name: str | None = None) -> ir.Value:
    """Return a value that nothing owns or uses. It shares the tensor, as `Graph.clone` does."""
    if type(value) is not ir.Value:
        raise pt.UnsupportedTypeError(f"cannot copy a {type(value).__name__}, only an ir.Value")
    old_name, type_, shape, *rest = _describe_value(plain(value))
    shape = None if shape is None else shape.copy(shape.frozen)
    return _make_value(name or old_name, copy.deepcopy(type_), shape, *rest)


def _check_contents(name: str, kind: ir.AttributeType, contents: Any) -> None:
    if contents is not None:
        pt.expect(contents, _CONTENTS.get(kind, object), f"the attribute {name!r} holds no {kind}")


def _describe_attr(attr: ir.Attr) -> tuple[Any, ...]:
    _check_contents(attr.name, attr.type, attr.value)
    notes = notes_of(attr, props=False)
    return attr.name, attr.type, attr.value, attr.ref_attr_name, attr.doc_string, notes


def make_attr(name: str, kind: Any, contents: Any, reference: Any, doc: Any, notes: Any) -> Any:
    """Make an attribute from its stored fields."""
    _check_contents(name, kind, contents)
    return with_notes(ir.Attr(name, kind, contents, reference, doc_string=doc), notes)


ATTR_KINDS = (str, ir.AttributeType, object, TEXT, TEXT, NOTES)

TYPES: list[pt.Declaration] = [
    leaf_type(
        ir.Value,
        (TEXT, TYPE | None, ir.Shape | None, TensorBase | None, TEXT, NOTES),
        _describe_value,
        _make_value,
    ),
    leaf_type(ir.Attr, ATTR_KINDS, _describe_attr, make_attr),
]
