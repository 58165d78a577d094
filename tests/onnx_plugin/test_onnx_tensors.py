import numpy as np
import onnx
import onnx_ir as ir
import pytest

import pytree_plugins as pt
from support import rt

DTYPES = [d for d in ir.DataType if d not in (ir.DataType.UNDEFINED, ir.DataType.STRING)]
NOTES = {"name": "t", "doc_string": "about", "metadata_props": {"k": "v"}}


def elements(dtype):
    return np.array([[1, 0, 1], [1, 1, 0], [0, 0, 1]]).astype(dtype.numpy())


def external(folder, dtype=ir.DataType.FLOAT, length=None):
    data = ir.Tensor(elements(dtype)).tobytes()
    (folder / "weights.bin").write_bytes(b"pad" + data + b"pad")
    shape = ir.Shape([3, 3])
    return ir.ExternalTensor(
        "weights.bin", 3, length or len(data), dtype, shape=shape, base_dir=folder, **NOTES
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_in_every_kind_of_tensor(dtype, wire, tmp_path):
    tensor = ir.Tensor(elements(dtype), **NOTES)
    lazy = ir.LazyTensor(lambda: tensor, dtype, tensor.shape, cache=True, **NOTES)
    kinds = [tensor, ir.from_proto(ir.to_proto(tensor)), lazy]
    if dtype.bitwidth < 8:
        packed = np.frombuffer(tensor.tobytes(), np.uint8)
        kinds.append(ir.PackedTensor(packed, dtype, shape=[3, 3], **NOTES))
    for source in kinds:
        result = rt(source)
        assert type(result) is type(source)
        assert wire(result) == wire(source)
        assert result.numpy().tobytes() == tensor.numpy().tobytes()
    assert wire(rt(external(tmp_path, dtype))) == wire(tensor)


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalar_and_empty_tensors(shape, wire):
    tensor = ir.Tensor(np.ones(shape, np.float32))
    lazy = ir.LazyTensor(lambda: tensor, tensor.dtype, tensor.shape)
    for source in (tensor, ir.from_proto(ir.to_proto(tensor)), lazy):
        assert wire(rt(source)) == wire(source)


def test_an_empty_tensor_gains_no_raw_data(wire):
    tensor = ir.from_proto(onnx.helper.make_tensor("t", onnx.TensorProto.FLOAT, [0], []))
    assert wire(rt(tensor)) == wire(tensor)


@pytest.mark.parametrize(
    "name",
    [
        *("FLOAT", "DOUBLE", "COMPLEX64", "COMPLEX128", "FLOAT16", "BFLOAT16", "FLOAT8E5M2"),
        *("INT4", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64", "BOOL"),
    ],
)
def test_a_typed_field_comes_back_as_that_field(name):
    dtype = ir.DataType[name]
    values = np.arange(-4, 5).astype(dtype.numpy())
    proto = onnx.helper.make_tensor("t", dtype, [3, 3], values)
    assert not proto.HasField("raw_data")
    data = pt.dumps(tensor := ir.from_proto(proto))
    assert pt.loads(data).raw.SerializeToString() == proto.SerializeToString()
    stored = pt.loads(data, registry=pt.Registry(exclude=["onnx_ir"]), unknown="keep")
    assert stored.context[1].nbytes == tensor.nbytes


def test_a_typed_field_with_bits_that_are_in_no_element():
    proto = onnx.TensorProto(data_type=ir.DataType.FLOAT16, dims=[2], int32_data=[-16384, 1 << 20])
    assert rt(ir.from_proto(proto)).raw == proto


def test_edits_to_a_protobuf_tensors_metadata_are_kept():
    tensor = ir.from_proto(ir.to_proto(ir.Tensor(np.ones(1), metadata_props={"old": "1"})))
    tensor.metadata_props["new"] = tensor.metadata_props.pop("old")
    assert rt(tensor).metadata_props == {"new": "1"}


def test_strings():
    strings = [b"a\0", b"", b"\xff", b"z"]
    proto = onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=[2, 2], string_data=strings)
    for source in [
        ir.from_proto(proto),
        ir.TensorProtoTensor(proto),
        ir.StringTensor(strings, shape=ir.Shape([2, 2]), **NOTES),
        ir.StringTensor(np.array(strings, object)),
        ir.StringTensor(np.array([b"ab", b"c"])),
    ]:
        result = rt(source)
        assert type(result) is type(source)
        assert ir.serde.serialize_tensor(result) == ir.serde.serialize_tensor(source)


def test_a_torch_tensor(wire):
    torch = pytest.importorskip("torch")
    source = ir.tensor(torch.arange(4, dtype=torch.bfloat16), name="t")
    result = rt(source)
    assert (type(result), type(result.raw)) == (type(source), torch.Tensor)
    assert wire(result) == wire(source)


def test_tied_weights_stay_tied():
    weight = np.arange(6.0).reshape(2, 3)
    first, second = rt([ir.Tensor(weight), ir.Tensor(weight.T)])
    assert np.shares_memory(first.numpy(), second.numpy())
    assert second.numpy().tolist() == weight.T.tolist()


def test_external_weights_move_into_the_file(model, tmp_path):
    ir.save(model, tmp_path / "m.onnx", external_data="weights.bin", size_threshold_bytes=0)
    source = ir.load(tmp_path / "m.onnx")
    tensor = source.graph.initializers.get_tensor("bias")
    assert type(tensor) is ir.ExternalTensor
    data = pt.dumps(source)
    assert tensor.raw is None
    assert b"weights.bin" not in data
    (tmp_path / "weights.bin").unlink()
    assert pt.loads(data).graph.initializers.get_tensor("bias").numpy().tolist() == [3, 4]


@pytest.mark.parametrize("fault", ["missing", "short", "invalidated", "length", "outside"])
def test_an_unreadable_external_tensor_fails_the_save(fault, tmp_path):
    tensor = external(tmp_path, length=4 if fault == "length" else None)
    file = tmp_path / "weights.bin"
    if fault == "missing":
        file.unlink()
    elif fault == "short":
        file.write_bytes(b"short")
    elif fault == "invalidated":
        tensor.invalidate()
    elif fault == "outside":
        tensor.base_dir = tmp_path / "model"
        tensor.base_dir.mkdir()
        (tensor.base_dir / "weights.bin").symlink_to(file)
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['w'\].*external tensor 't'"):
        pt.dumps({"w": tensor})


@pytest.mark.parametrize("size", [0, 4, 12])
def test_bytes_that_do_not_fit_the_shape_fail_the_save(size):
    proto = onnx.TensorProto(data_type=onnx.TensorProto.FLOAT, dims=[2], raw_data=bytes(size))
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['w'\].*holds {size} bytes"):
        pt.dumps({"w": ir.from_proto(proto)})


def test_a_lazy_tensor_that_breaks_its_word_fails_the_save():
    lazy = ir.LazyTensor(lambda: ir.tensor([1, 2, 3]), ir.DataType.INT64, ir.Shape([2]), name="z")
    with pytest.raises(pt.UnsupportedTypeError, match="'z' holds 24 bytes"):
        pt.dumps(lazy)


@pytest.mark.large
def test_weights_past_the_cap_of_protobuf(tmp_path):
    size = (1 << 31) + 8
    with open(tmp_path / "weights.bin", "wb") as file:
        file.seek(size - 1)
        file.write(b"\7")
    tensor = ir.ExternalTensor(
        "weights.bin",
        0,
        size,
        ir.DataType.UINT8,
        shape=ir.Shape([size]),
        name="w",
        base_dir=tmp_path,
    )
    weight = ir.val("w", const_value=tensor)
    model = ir.Model(ir.Graph([], [weight], nodes=[], initializers=[weight]), ir_version=10)
    pt.save(model, tmp_path / "model.pytree", fsync=False)
    loaded = pt.load(tmp_path / "model.pytree", mmap=True).graph.outputs[0].const_value.numpy()
    assert (loaded.size, loaded[-1]) == (size, 7)
