import numpy as np
import onnx
import onnx_ir as ir
import pytest

import pytree_plugins as pt


class OwnNode(ir.Node):
    pass


class OwnValue(ir.Value):
    pass


def _tagged(part):
    part.tag = 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.graph.append(OwnNode("", "Op", [])), "OwnNode"),
        (lambda m: m.graph.inputs.append(OwnValue(name="v")), "OwnValue"),
        (_tagged, r"Model.*\(tag\)"),
        (lambda m: _tagged(m.graph), r"Graph.*\(tag\)"),
        (lambda m: _tagged(m.graph[0]), r"Node.*\(tag\)"),
        (lambda m: _tagged(m.graph.initializers), r"GraphInitializers.*\(tag\)"),
        (lambda m: _tagged(m.graph.initializers["top"]), r"\['top'\].*\(tag\)"),
        (lambda m: _tagged(m.graph.inputs), r"GraphInputs.*\(tag\)"),
        (lambda m: _tagged(m.graph.outputs), r"GraphOutputs.*\(tag\)"),
        (lambda m: _tagged(m.graph[0].attributes), r"Attributes.*\(tag\)"),
        (lambda m: setattr(m.graph.initializers["top"], "data", 1), r"\['top'\].*\(data\)"),
        (lambda m: m.graph[0].meta.update(hook=print), "code is stored by name"),
        (lambda m: setattr(m.graph[0], "doc_string", 5), "int in place of"),
        (lambda m: m.graph[0].attributes.add(ir.AttrString("s", 5)), "'s' holds no STRING"),
    ],
)
def test_what_would_be_lost_fails_the_save(model, spoil, message):
    spoil(model)
    with pytest.raises(pt.UnsupportedTypeError, match=rf"(?s)(?=.*\['model'\]).*{message}"):
        pt.dumps({"model": model})


def test_nodes_and_views_are_refused_with_advice(model):
    with pytest.raises(pt.UnsupportedTypeError, match="save its graph"):
        pt.dumps(model.graph[0])
    with pytest.raises(pt.UnsupportedTypeError, match=r"clone\(\)"):
        pt.dumps(ir.GraphView([], [], nodes=[]))


def test_a_graph_that_contains_itself(model):
    model.graph[0].attributes.add(ir.AttrGraph("again", model.graph))
    with pytest.raises(pt.StructureError, match="contains itself"):
        pt.dumps(model)


def test_dropping_an_initializer_that_nodes_use(model, make_model):
    template = make_model()
    del template.graph.initializers["top"]
    with pytest.warns(UserWarning), pytest.raises(pt.StructureError, match="initializer 'top'"):
        pt.loads(pt.dumps(model), like=template, strict=False)


def forged(name, payload, children=None):
    """Write a file that holds any payload or context under one of the plugin's names."""

    class Forged:
        pass

    registry = pt.Registry(exclude=["onnx_ir"])
    if children is None:
        declaration = pt.LeafType(
            Forged, serialized_type_name=name, encode=lambda _: payload, decode=print
        )
    else:
        declaration = pt.NodeType(
            Forged,
            serialized_type_name=name,
            flatten_with_keys=lambda _: (children, payload),
            unflatten=print,
        )
    registry.register(declaration)
    return pt.dumps(Forged(), registry=registry)


def header(**fields):
    return onnx.TensorProto(data_type=onnx.TensorProto.FLOAT, **fields).SerializeToString()


def graph(*nodes, inputs=()):
    return [], [(None, list(inputs), [], list(nodes), None, None, {}, None)]


@pytest.mark.parametrize(
    ("name", "payload", "children", "message"),
    [
        ("Value", "text", None, "description of an ONNX Value"),
        ("Value", ("v", None, None, np.ones(1), None, None), None, "description"),
        ("Value", ("v", None, None, None, None, (1,)), None, "metadata"),
        ("Shape", ((1.5,), None, False), None, "dimension"),
        ("TensorProtoTensor", (header(data_location=1), None, None), None, "another file"),
        ("TensorProtoTensor", (header(dims=[2**40]), None, None), None, "lacks its elements"),
        (
            "TensorProtoTensor",
            (header(dims=[2]), pt.Array("float32", (1,), bytes(4)), None),
            None,
            "does not hold",
        ),
        ("ExternalTensor", ("weights.bin", 0, 4, None, None, None), None, "description"),
        ("Graph", ([], []), [], "no wiring"),
        ("Graph", ([1], []), [], "among its values"),
        ("Graph", graph(inputs=[-1]), [], "value that it does not have"),
        ("Graph", graph(("Op",)), [], "ONNX node"),
        ("Function", ("d", "f", "", {"a": 1}), [], "among its attributes"),
    ],
)
def test_a_bad_payload_is_an_error(name, payload, children, message):
    data = forged(f"onnx_ir.{name}", payload, children)
    with pytest.raises(pt.CorruptFileError, match=message):
        pt.loads(data)
