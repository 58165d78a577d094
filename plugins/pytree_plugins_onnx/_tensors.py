"""Tensors. Each payload ends with the fields that all of them have."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.tensor_adapters import TorchTensor

import pytree_plugins as pt

from . import _protos
from ._elements import late_array, tensor_on
from ._payloads import NOTES, TEXT, leaf_type, notes_of, with_notes


def _tensor_type(
    cls: type,
    kind: Any,
    contents_of: Callable[[Any], Any],
    make: Callable[[Any, ir.DataType, ir.Shape], Any],
) -> pt.LeafType:
    is_in_memory = cls not in (ir.ExternalTensor, ir.LazyTensor)

    def describe(tensor: Any) -> tuple[Any, ...]:
        common = tensor.dtype, tensor.shape, tensor.name, tensor.doc_string, notes_of(tensor)
        contents = contents_of(tensor)
        if is_in_memory:  # It costs nothing to make again, and its array may have been changed.
            make(contents, tensor.dtype, tensor.shape)
        return contents, *common

    def rebuild(contents: Any, dtype: Any, shape: Any, name: Any, doc: Any, notes: Any) -> Any:
        tensor = make(contents, dtype, shape)
        tensor.name, tensor.doc_string = name, doc
        return with_notes(tensor, notes)

    return leaf_type(cls, (kind, ir.DataType, ir.Shape, TEXT, TEXT, NOTES), describe, rebuild)


def _fills(raw: Any, shape: ir.Shape) -> bool:
    sizes = (len(raw),) if type(raw) in (list, tuple) else getattr(raw, "shape", None)
    return shape.is_static() and (sizes is None or prod(sizes) == prod(shape.numpy()))


def _raw_of(tensor: Any) -> Any:
    """Return the array that a tensor wraps, for its own framework's plugin to store."""
    raw = tensor.raw
    if type(tensor) is ir.StringTensor and not isinstance(raw, np.ndarray | list | tuple):
        raw = list(raw)  # A field of the protobuf that the model was read from.
    if not _fills(raw, tensor.shape):
        raise pt.UnsupportedTypeError(
            f"the elements of the tensor {tensor.name!r} do not fill its shape {tensor.shape}"
        )
    return raw


def _filling(raw: Any, shape: ir.Shape) -> Any:
    return pt.expect(
        raw, _fills(raw, shape), "the elements of an ONNX tensor do not fill its shape"
    )


def _read_external(tensor: ir.ExternalTensor) -> Any:
    # A twin of plain bytes goes through onnx-ir's checks on the path, needs no unpacking, and
    # leaves no mapping open on the user's tensor.
    shape = ir.Shape([tensor.nbytes])
    twin = ir.ExternalTensor(
        tensor.location,
        tensor.offset,
        None,
        ir.DataType.UINT8,
        shape=shape,
        name="",
        base_dir=tensor.base_dir,
    )
    return twin.numpy()


def _external_contents(tensor: ir.ExternalTensor) -> pt.Array:
    array = late_array(tensor, lambda: _read_external(tensor))
    try:
        if not tensor.valid():
            raise ValueError("it was invalidated")
        if tensor.length and tensor.length != array.nbytes:
            raise ValueError(f"its length is {tensor.length:,}, not {array.nbytes:,}")
        _read_external(tensor)  # Maps the file without reading it, so that a fault has a path.
    except (OSError, ValueError) as error:
        raise pt.UnsupportedTypeError(
            f"cannot read the external tensor {tensor.name!r} from {tensor.path}: {error}"
        ) from error
    return array


def _make_lazy(contents: Any, dtype: ir.DataType, shape: ir.Shape) -> ir.LazyTensor:
    array, cache = contents
    tensor = tensor_on(array, dtype, shape)
    return ir.LazyTensor(lambda: tensor, dtype, shape, cache=cache)


TYPES: list[pt.Declaration] = [
    _protos.TYPE,
    _tensor_type(
        ir.Tensor,
        object,
        _raw_of,
        lambda raw, dtype, shape: ir.Tensor(_filling(raw, shape), dtype, shape=shape),
    ),
    _tensor_type(
        TorchTensor, object, _raw_of, lambda raw, _, shape: TorchTensor(_filling(raw, shape))
    ),
    _tensor_type(
        ir.PackedTensor,
        object,
        lambda tensor: tensor.raw,
        lambda raw, dtype, shape: ir.PackedTensor(raw, dtype, shape=shape),
    ),
    _tensor_type(
        ir.StringTensor,
        np.ndarray | list | tuple,
        _raw_of,
        lambda raw, _, shape: ir.StringTensor(_filling(raw, shape), shape=shape),
    ),
    # The location is left out, so that a file has no way to name a path.
    _tensor_type(ir.ExternalTensor, pt.Array, _external_contents, tensor_on),
    _tensor_type(
        ir.LazyTensor,
        tuple[pt.Array, bool],
        lambda tensor: (late_array(tensor, tensor.tobytes), bool(tensor.cache)),
        _make_lazy,
    ),
]
