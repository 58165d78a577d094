"""Tensors that wrap a `TensorProto`: the elements as an array, the rest as a small protobuf."""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

import pytree_plugins as pt

from ._elements import late_array, loaded_bytes, whole
from ._payloads import NOTES, leaf_type, notes_of, with_notes

# The item of each field that can hold the elements, in the order in which onnx-ir looks for them.
_TYPED_FIELDS = {
    "float_data": "<f4",
    "int32_data": "<i4",
    "int64_data": "<i8",
    "double_data": "<f8",
    "uint64_data": "<u8",
}
_RAW = "raw_data"


def _fill(proto: onnx.TensorProto, field: str, data: Any) -> None:
    """Put elements that are laid out as in `raw_data` into a field."""
    if field == _RAW:
        proto.raw_data = bytes(data)
        return
    dtype, item = ir.DataType(proto.data_type), np.dtype(_TYPED_FIELDS[field])
    size = max(dtype.bitwidth // 8, 1)
    if size < item.itemsize:  # Each small element, or byte of packed ones, has a whole item.
        is_signed = dtype in (ir.DataType.INT8, ir.DataType.INT16)
        item = np.dtype(f"<{'i' if is_signed else 'u'}{size}")
    getattr(proto, field).extend(np.frombuffer(data, item).tolist())


def _can_refill(header: onnx.TensorProto, field: str, tensor: ir.TensorProtoTensor) -> bool:
    """Tell whether `_fill` gives a typed field back as it is."""
    refilled = onnx.TensorProto()
    refilled.CopyFrom(header)
    _fill(refilled, field, tensor.tobytes())
    return _serialized(refilled) == _serialized(tensor.raw)


def _serialized(proto: onnx.TensorProto) -> bytes:
    return bytes(proto.SerializeToString(deterministic=True))


def _describe(tensor: ir.TensorProtoTensor) -> tuple[Any, ...]:
    proto = tensor.raw
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise pt.UnsupportedTypeError(
            "this TensorProtoTensor only points to a file; make it with ir.from_proto instead"
        )
    # Copying the whole and clearing a field keeps even the fields that this onnx does not know.
    header = onnx.TensorProto()
    header.CopyFrom(proto)
    array = None
    filled = (name for name in _TYPED_FIELDS if getattr(proto, name))
    field: Any = _RAW if proto.HasField(_RAW) else next(filled, _RAW)
    if tensor.dtype != ir.DataType.STRING:
        array = late_array(tensor, tensor.tobytes)
        whole(tensor, tensor.tobytes())  # Now, while the core knows where in the tree this is.
        if not array.nbytes and not proto.HasField(_RAW):
            array = None
        header.ClearField(field)
        if field != _RAW and not _can_refill(header, field, tensor):
            header, array = proto, None  # Such as -1 for a float16, whose bits read as 65535.
    return _serialized(header), array, notes_of(tensor), field


def _make(header: bytes, array: pt.Array | None, notes: Any, field: str) -> Any:
    pt.expect(field, field in (_RAW, *_TYPED_FIELDS), "an ONNX tensor has no such field")
    proto = onnx.TensorProto.FromString(header)
    is_external = proto.data_location == onnx.TensorProto.EXTERNAL
    pt.expect(proto, not is_external, "an ONNX tensor points to another file")
    tensor = ir.TensorProtoTensor(proto)
    if array is not None:
        _fill(proto, field, loaded_bytes(array, tensor.dtype, tensor.shape))
    elif getattr(proto, field):
        fits = len(tensor.tobytes()) == tensor.nbytes
        pt.expect(tensor, fits, "the elements of an ONNX tensor do not fill its shape")
    else:
        needs_none = not tensor.size or tensor.dtype == ir.DataType.STRING
        pt.expect(tensor, needs_none, "an ONNX tensor lacks its elements")
    tensor.metadata_props.clear()  # They began as the protobuf's, but may have been edited since.
    return with_notes(tensor, notes)


def _with_field(payload: Any) -> tuple[Any, ...]:
    return *pt.expect(payload, tuple), _RAW


TYPE = leaf_type(
    ir.TensorProtoTensor,
    (bytes, pt.Array | None, NOTES, str),
    _describe,
    _make,
    version=2,
    upgrades={1: _with_field},
)
