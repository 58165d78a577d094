"""What an array in a template asks for."""

from collections.abc import Sequence
from typing import Any

from .._model.array import Array, ArraySpec
from .._model.declarations import ArrayType, LeafType
from .._model.errors import from_plugin
from .._model.text import class_name
from .._trees.nodes import Walker


def is_array_like(declaration: object) -> bool:
    """Tell whether the values of a declaration have a shape and a dtype."""
    return isinstance(declaration, ArrayType) or (
        isinstance(declaration, LeafType) and declaration.array_spec is not None
    )


def spec_of(value: Any, walker: Walker) -> ArraySpec | None:
    """Describe a value that is an array or stands for one; return `None` for any other."""
    if isinstance(value, ArraySpec):
        return value
    if isinstance(value, Array):
        return ArraySpec(value.shape, value.dtype)
    declaration = walker.declaration(type(value))
    try:
        if isinstance(declaration, LeafType | ArrayType) and declaration.array_spec:
            return declaration.array_spec(value)
        if isinstance(declaration, ArrayType) and (array := declaration.to_array(value)):
            return ArraySpec(array.shape, array.dtype, declaration.framework, array.device or "cpu")
    except Exception as error:
        raise from_plugin(error, "describe", class_name(type(value)))
    return None


def accepts(spec: ArraySpec, dtype: str, shape: Sequence[int]) -> bool:
    """Tell whether an array is as a spec asks."""
    return (
        spec.dtype in (None, dtype)
        and len(spec.shape) == len(shape)
        and all(wanted in (-1, size) for wanted, size in zip(spec.shape, shape, strict=True))
    )
