"""A graph's inputs, outputs and initializers, and a node's attributes."""

from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

import pytree_plugins as pt

from ._internals import (
    Attributes,
    GraphInitializers,
    GraphInputs,
    GraphOutputs,
    TensorBase,
)
from ._ownership import carry
from ._payloads import plain
from ._values import copy_value


def misfit(what: str, found: Any, expected: str) -> pt.StructureError:
    """Return the error for a child that its ONNX container cannot hold."""
    return pt.StructureError(
        f"{what} must be {expected}, not {type(found).__name__}; to get other results, "
        "map over a list() or a dict() of the container, or use pt.tree_leaves"
    )


def _by_index(container: Any) -> tuple[list[tuple[Any, Any]], None]:
    plain(container)
    return [(pt.SequenceKey(index), value) for index, value in enumerate(container)], None


def _by_name(container: Any) -> tuple[list[tuple[Any, Any]], None]:
    plain(container)
    return [(pt.MappingKey(name), value) for name, value in container.items()], None


def _name(key: Any) -> str:
    if type(key) is not pt.MappingKey or type(key.key) is not str:
        raise pt.StructureError(f"{pt.keystr([key])} is not a name in an ONNX graph")
    return key.key


def _make_values(role: str, children: list[Any], _: None) -> Any:
    for index, child in enumerate(children):
        if not isinstance(child, ir.Value):
            raise misfit(f"a graph's {role}[{index}]", child, "an ir.Value")
    return carry(role, children)


def _initializer(name: str, child: Any) -> ir.Value:
    if isinstance(child, ir.Value):  # Nodes find an initializer by its key, so the key wins.
        return child if child.name == name else copy_value(child, name)
    if isinstance(child, TensorBase):
        tensor: Any = child
    elif hasattr(child, "__array__"):
        # onnx-ir knows the dtypes of NumPy and torch alone.
        is_torch = type(child).__module__.partition(".")[0] == "torch"
        tensor = ir.tensor(child if is_torch else np.asarray(child), name=name)
    else:
        raise misfit(f"the initializer {name!r}", child, "an ir.Value, an ir tensor or an array")
    type_, shape = ir.TensorType(tensor.dtype), tensor.shape.copy(frozen=True)
    return ir.Value(name=name, type=type_, shape=shape, const_value=tensor)


def _make_initializers(pairs: list[tuple[Any, Any]], _: None) -> Any:
    return carry("initializers", [_initializer(_name(key), child) for key, child in pairs])


def _attribute(name: str, child: Any) -> ir.Attr:
    if isinstance(child, ir.Attr):
        return child
    try:
        return ir.convenience.convert_attribute(name, child)
    except (TypeError, ValueError) as error:
        raise misfit(f"the attribute {name!r}", child, "an ir.Attr or its value") from error


def _make_attributes(pairs: list[tuple[Any, Any]], _: None) -> Attributes:
    attributes = ir.Node("", "", [], num_outputs=0).attributes
    for key, child in pairs:
        attributes[_name(key)] = _attribute(key.key, child)
    return attributes


TYPES: list[pt.Declaration] = [
    *(
        pt.NodeType(
            cls,
            serialized_type_name=f"onnx_ir.{cls.__name__}",
            flatten_with_keys=_by_index,
            unflatten=partial(_make_values, role),
        )
        for cls, role in [(GraphInputs, "inputs"), (GraphOutputs, "outputs")]
    ),
    pt.NodeType(
        GraphInitializers,
        serialized_type_name="onnx_ir.GraphInitializers",
        flatten_with_keys=_by_name,
        unflatten_with_keys=_make_initializers,
    ),
    pt.NodeType(
        Attributes,
        serialized_type_name="onnx_ir.Attributes",
        flatten_with_keys=_by_name,
        unflatten_with_keys=_make_attributes,
    ),
]
