"""Tensors that wrap a `TensorProto`: the elements as an array, the rest as a small protobuf."""

from typing import Any

import onnx
import onnx_ir as ir

import pytree_plugins as pt

from ._elements import late_array, loaded_bytes, whole
from ._payloads import NOTES, leaf_type, notes_of, with_notes

# In the order in which onnx-ir looks for the elements.
_TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")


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
    if tensor.dtype != ir.DataType.STRING:
        array = late_array(tensor, tensor.tobytes)
        whole(tensor, tensor.tobytes())  # Now, while the core knows where in the tree this is.
        if not array.nbytes and not proto.HasField("raw_data"):
            array = None
        filled = (name for name in _TYPED_FIELDS if getattr(proto, name))
        source: Any = "raw_data" if proto.HasField("raw_data") else next(filled, "raw_data")
        header.ClearField(source)
    return header.SerializeToString(deterministic=True), array, notes_of(tensor)


def _make(header: bytes, array: pt.Array | None, notes: Any) -> Any:
    proto = onnx.TensorProto.FromString(header)
    is_external = proto.data_location == onnx.TensorProto.EXTERNAL
    pt.expect(proto, not is_external, "an ONNX tensor points to another file")
    tensor = ir.TensorProtoTensor(proto)
    if array is not None:
        proto.raw_data = bytes(loaded_bytes(array, tensor.dtype, tensor.shape))
    else:
        needs_none = not tensor.size or tensor.dtype == ir.DataType.STRING
        pt.expect(tensor, needs_none, "an ONNX tensor lacks its elements")
    tensor.metadata_props.clear()  # They began as the protobuf's, but may have been edited since.
    return with_notes(tensor, notes)


TYPE = leaf_type(ir.TensorProtoTensor, (bytes, pt.Array | None, NOTES), _describe, _make)
