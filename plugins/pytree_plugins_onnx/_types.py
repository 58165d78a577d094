"""Shapes, the types of values, and the enums and records that describe a model."""

from typing import Any

import onnx_ir as ir

import pytree_plugins as pt

from ._payloads import TEXT, leaf_type

TYPE = ir.TensorType | ir.SparseTensorType | ir.SequenceType | ir.OptionalType | ir.OpaqueType


def _checked_dims(dims: tuple[Any, ...]) -> tuple[Any, ...]:
    problem = "a dimension of an ONNX shape is neither a number nor a symbol"
    return pt.expect(dims, tuple[int | ir.SymbolicDim, ...], problem)


def _describe_shape(shape: ir.Shape) -> tuple[Any, ...]:
    denotations = tuple(map(shape.get_denotation, range(len(shape))))
    any_given = set(denotations) - {None}
    return _checked_dims(shape.dims), denotations if any_given else None, shape.frozen


def _make_shape(dims: tuple[Any, ...], denotations: Any, frozen: bool) -> ir.Shape:
    return ir.Shape(_checked_dims(dims), denotations, frozen)


def _element_type(cls: Any, element: Any) -> pt.LeafType:
    return leaf_type(
        cls,
        (element, TEXT),
        lambda type_: (type_.elem_type, type_.denotation),
        lambda elem_type, denotation: cls(elem_type, denotation=denotation),
    )


_RECORDS = (
    ir.DataType,
    ir.AttributeType,
    ir.TypeAndShape,
    ir.ModelConfiguration,
    ir.NodeDeviceConfiguration,
    ir.ShardingSpec,
    ir.ShardedDim,
    ir.SimpleShardedDim,
    ir.IndexToDeviceGroupMapEntry,
)

TYPES: list[pt.Declaration] = [
    *(pt.record(cls, serialized_type_name=f"onnx_ir.{cls.__name__}") for cls in _RECORDS),
    leaf_type(ir.SymbolicDim, (TEXT,), lambda dim: (dim.value,), ir.SymbolicDim),
    leaf_type(
        ir.Shape,
        (tuple, tuple | None, bool),
        _describe_shape,
        _make_shape,
    ),
    _element_type(ir.TensorType, ir.DataType),
    _element_type(ir.SparseTensorType, ir.DataType),
    _element_type(ir.SequenceType, TYPE),
    _element_type(ir.OptionalType, TYPE),
    leaf_type(
        ir.OpaqueType,
        (TEXT, TEXT, TEXT),
        lambda type_: (type_.domain, type_.name, type_.denotation),
        lambda domain, name, denotation: ir.OpaqueType(domain, name, denotation=denotation),
    ),
]
