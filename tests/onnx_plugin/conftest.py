"""Small ONNX models for the tests."""

import numpy as np
import pytest

try:
    import onnx_ir as ir
except ImportError:
    collect_ignore_glob = ["test_*.py"]

_TEXT = """
<ir_version: 10, opset_import: ["" : 20, "local" : 1], producer_name: "tests">
main (float[batch, 2] x, bool flag, float[2] bias) => (float[batch, 2] y) {
    scaled = local.Scale <by: float = 2.0> (x)
    product = Mul(scaled, weight)
    clipped = Clip(product, , top)
    [choose] y = If (flag) <
        then_branch = yes () => (float[batch, 2] sum) {
            partial = Add(clipped, bias)
            sum = Add(partial, inner)
        },
        else_branch = no () => (float[batch, 2] difference) { difference = Sub(clipped, weight) }
    >
}
<domain: "local", opset_import: ["" : 20]>
Scale <by> (a) => (b) {
    factor = Constant <value_float: float = @by> ()
    b = Mul(a, factor)
}
"""


@pytest.fixture
def make_model():
    """Make a model with a function, branches that use outer values, and an overridable input."""
    import onnx

    def make(scale=1):
        def tensor(name, values):
            return onnx.numpy_helper.from_array(np.float32(values) * np.float32(scale), name)

        proto = onnx.parser.parse_model(_TEXT)
        proto.graph.initializer.extend(
            [tensor("weight", [1, 2]), tensor("bias", [3, 4]), tensor("top", 1000)]
        )
        proto.graph.node[-1].attribute[0].g.initializer.append(tensor("inner", [5, 6]))
        onnx.checker.check_model(proto)
        return ir.from_proto(proto)

    return make


@pytest.fixture
def model(make_model):
    return make_model()


@pytest.fixture
def wire():
    """Serialize as onnx-ir does, which owes nothing to the plugin."""
    return lambda part: ir.to_proto(part).SerializeToString()


@pytest.fixture
def links():
    """List who owns, produces and uses each value of a graph, by identity."""

    def list_links(graph):
        values = []
        for each in (graph, *graph.subgraphs()):
            values += [*each.inputs, *each.outputs, *each.initializers.values()]
            values += [value for node in each for value in node.outputs]
        return [
            (v, v.name, v.graph, v.producer(), v.uses(), v.is_graph_input(), v.is_initializer())
            for v in values
        ]

    return list_links


@pytest.fixture
def every_attribute():
    """One attribute of each kind that onnx-ir can serialize."""
    tensor = ir.tensor(np.arange(3), name="t")
    typed = ir.TypeAndShape(ir.SequenceType(ir.TensorType(ir.DataType.FLOAT)), ir.Shape(["n", 2]))

    def graph(name):
        node = ir.node("Identity", [ir.val(f"{name}_in")])
        return ir.Graph(node.inputs, node.outputs, nodes=[node], name=name)

    return [
        ir.AttrInt64("int", -(2**63), doc_string="the least"),
        ir.AttrFloat32("float", -0.0),
        ir.AttrString("string", "é"),
        ir.Attr("bytes", ir.AttributeType.STRING, b"\xff"),
        ir.AttrTensor("tensor", tensor),
        ir.AttrGraph("graph", graph("a")),
        ir.AttrTypeProto("type", typed),
        ir.AttrInt64s("ints", [1, 2]),
        ir.AttrInt64s("no_ints", []),
        ir.AttrFloat32s("floats", [0.5, float("inf")]),
        ir.AttrStrings("strings", ["a", ""]),
        ir.AttrTensors("tensors", [tensor, ir.tensor(["text"])]),
        ir.AttrGraphs("graphs", [graph("b"), graph("c")]),
        ir.AttrGraphs("one_graph", [graph("d")]),
        ir.AttrGraphs("no_graphs", []),
        ir.AttrTypeProtos("types", [typed, ir.TypeAndShape(ir.OpaqueType("d", "n"), None)]),
        ir.RefAttr("reference", "outer", ir.AttributeType.GRAPH),
    ]
