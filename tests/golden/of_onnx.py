"""A model of onnx-ir, its containers, and each kind of tensor, attribute and type."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from support import assert_same

FLOAT = ir.DataType.FLOAT
NOTES = {"name": "t", "doc_string": "about", "metadata_props": {"k": "v"}}


def _weight(name, values):
    return ir.val(name, FLOAT, [2], const_value=ir.tensor(np.float32(values), name=name))


def _model():
    x, flag = ir.val("x", FLOAT, ["batch", 2]), ir.val("flag", ir.DataType.BOOL, [])
    weight, inner = _weight("weight", [1, 2]), _weight("inner", [5, 6])
    scale = ir.node("Scale", [x, weight], {"by": 2.0}, domain="local")

    def branch(op, other, initializers):
        node = ir.node(op, [scale.outputs[0], other], outputs=[ir.val(op.lower())])
        return ir.Graph([], node.outputs, nodes=[node], initializers=initializers, name=op)

    branches = {
        "then_branch": branch("Add", inner, [inner]),
        "else_branch": branch("Sub", weight, []),
    }
    choose = ir.node("If", [flag], branches, name="choose", doc_string="a node")
    graph = ir.Graph(
        [x, flag],
        choose.outputs,
        nodes=[scale, choose],
        initializers=[weight],
        opset_imports={"": 20, "local": 1},
        name="main",
        metadata_props={"k": "v"},
    )
    by = ir.RefAttr("alpha", "by", ir.AttributeType.FLOAT)
    gemm = ir.Node("", "Gemm", [ir.val("a"), ir.val("b")], [by])
    body = ir.Graph(gemm.inputs, gemm.outputs, nodes=[gemm], opset_imports={"": 20})
    function = ir.Function("local", "Scale", graph=body, attributes=[ir.AttrFloat32("by", 1.0)])
    model = ir.Model(graph, ir_version=11, producer_name="tests", functions=[function])
    devices = model.add_device_configuration("pair", num_devices=2)
    scale.shard(weight, configuration=devices, axis=0, num_shards=2, device_indices=[0, 1])
    return model


def _attributes():
    tensor = ir.tensor(np.arange(3), name="t")
    typed = ir.TypeAndShape(ir.SequenceType(ir.TensorType(FLOAT)), ir.Shape(["n", 2]))
    attributes = [
        ir.AttrInt64("int", -(2**63), doc_string="the least"),
        ir.AttrFloat32("float", -0.0),
        ir.AttrString("string", "é"),
        ir.AttrTensor("tensor", tensor),
        ir.AttrGraph("graph", _model().graph),
        ir.AttrTypeProto("type", typed),
        ir.AttrInt64s("ints", [1, 2]),
        ir.AttrFloat32s("floats", [0.5]),
        ir.AttrStrings("strings", ["a", ""]),
        ir.AttrTensors("tensors", [tensor]),
        ir.AttrGraphs("graphs", [_model().graph]),
        ir.AttrTypeProtos("types", [typed]),
    ]
    return ir.Node("", "Op", [], attributes).attributes


def examples():
    import torch

    tensor = ir.Tensor(np.float32([[1, 2], [3, 4]]), **NOTES)
    sparse = ir.SparseTensorType(ir.DataType.INT8, denotation="IMAGE")
    shape = ir.Shape(["n", None, 3], denotations=["DATA_BATCH", None, None])
    here = Path(__file__).parent
    found = {
        "model": _model(),
        "inputs": _model().graph.inputs,
        "outputs": _model().graph.outputs,
        "initializers": _model().graph.initializers,
        "attributes": _attributes(),
        "typed value": ir.Value(name="a", shape=shape, type=ir.OptionalType(sparse)),
        "opaque value": ir.Value(name="b", type=ir.OpaqueType("domain", "name")),
        "proto tensor": ir.from_proto(ir.to_proto(tensor)),
        "lazy tensor": ir.LazyTensor(lambda: tensor, FLOAT, tensor.shape, **NOTES),
        "packed tensor": ir.PackedTensor(np.uint8([0x21, 3]), ir.DataType.INT4, shape=[3]),
        "string tensor": ir.StringTensor([b"a\0", b"\xff"], shape=ir.Shape([2]), **NOTES),
        "torch tensor": ir.tensor(torch.arange(4, dtype=torch.bfloat16), name="t"),
        "external tensor": ir.ExternalTensor(
            "weights.txt", 4, 4, ir.DataType.UINT8, shape=ir.Shape([4]), base_dir=here, **NOTES
        ),
        "device group": ir.IndexToDeviceGroupMapEntry(-1, (0, 1)),
        "attribute type": ir.AttributeType.GRAPHS,
    }
    for dtype in ir.DataType:
        if dtype not in (ir.DataType.UNDEFINED, ir.DataType.STRING):
            found[dtype.name] = ir.Tensor(np.array([1, 0, 1]).astype(dtype.numpy()))
    return found


def _observe(value):
    """Serialize as onnx-ir does, which owes nothing to the plugin."""
    if isinstance(value, ir.IndexToDeviceGroupMapEntry | ir.AttributeType):
        return value
    if isinstance(value, Mapping):
        return {key: _observe(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return list(map(_observe, value))
    weight = getattr(value, "const_value", None)
    return ir.to_proto(value).SerializeToString(), None if weight is None else _observe(weight)


def check(loaded, example):
    if isinstance(example, ir.ExternalTensor):  # Its bytes moved into the file.
        assert not isinstance(loaded, ir.ExternalTensor)
        example = ir.Tensor(np.frombuffer(b"4567", np.uint8), **NOTES)
    else:
        assert type(loaded) is type(example)
    assert_same(_observe(loaded), _observe(example))
