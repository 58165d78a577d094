"""Compare a stored array with the shape and dtype that a template asks for."""

import enum
from collections.abc import Sequence
from typing import Any

from ..._base.array import Array, ArraySpec
from ..._base.casts import can_cast
from ..._base.errors import from_plugin
from ..._base.text import class_name
from ..._trees.lazy import LazyArray
from ..._trees.nodes import Walker
from ..._types.declarations import ArrayType, LeafType
from ..options import Request


class Verdict(enum.Enum):
    """What a load does with a stored array, after comparing it with the template's array."""

    SAME = "take it"
    CAST = "take it in the other dtype"
    SKIP = "keep the caller's"
    LOSSY = "fail, though cast=True"
    MISMATCH = "fail"


def is_array_like(declaration: object) -> bool:
    """Tell whether a plugin's type has a shape and a dtype, as dense and sparse arrays do."""
    return isinstance(declaration, ArrayType) or (
        isinstance(declaration, LeafType) and declaration.array_spec is not None
    )


def spec_of(value: Any, walker: Walker) -> ArraySpec | None:
    """Return the shape and dtype of an array-like value, or `None` for any other value.

    Values that only describe an array, such as an `ArraySpec`, count as array-like.
    """
    if isinstance(value, ArraySpec):
        return value
    if isinstance(value, Array):
        return ArraySpec(value.shape, value.dtype)
    if type(value) is LazyArray:
        return ArraySpec(value.shape, value.dtype, value.framework)
    declaration = walker.declaration(type(value))
    try:
        if isinstance(declaration, LeafType | ArrayType) and declaration.array_spec:
            return declaration.array_spec(value)
        if isinstance(declaration, ArrayType) and (array := declaration.to_array(value)):
            return ArraySpec(array.shape, array.dtype, declaration.framework, array.device or "cpu")
    except Exception as error:
        raise from_plugin(error, "describe", class_name(type(value)))
    return None


def compare(spec: ArraySpec, dtype: str, shape: Sequence[int], request: Request) -> Verdict:
    """Decide whether to load, cast, skip or reject an array, given what `like=` expects."""
    if not _has_shape(spec, shape):
        return Verdict.SKIP if request.skip_mismatch else Verdict.MISMATCH
    if spec.dtype in (None, dtype):
        return Verdict.SAME
    if not request.cast:
        return Verdict.MISMATCH
    return Verdict.CAST if can_cast(dtype, spec.dtype) else Verdict.LOSSY


def accepts(spec: ArraySpec, dtype: str, shape: Sequence[int]) -> bool:
    """Tell whether a dtype and a shape are exactly what an `ArraySpec` asks for."""
    return spec.dtype in (None, dtype) and _has_shape(spec, shape)


def _has_shape(spec: ArraySpec, shape: Sequence[int]) -> bool:
    return len(spec.shape) == len(shape) and all(
        wanted in (-1, size) for wanted, size in zip(spec.shape, shape, strict=True)
    )
