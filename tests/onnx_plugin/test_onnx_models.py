import numpy as np
import onnx_ir as ir
import pytest

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from pytree_plugins_onnx import TYPES
from support import rt, run_python, used_by


def mapped(tree):
    return pt.tree_map(lambda leaf: leaf, tree)


both_ways = pytest.mark.parametrize("rebuild", [rt, mapped])


def run(model, flag):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    return session.run(None, {"x": np.ones((1, 2), np.float32), "flag": np.array(flag)})[0].tolist()


@both_ways
def test_a_model_comes_back_whole(model, wire, links, rebuild):
    before, expected = links(model.graph), wire(model)
    result = rebuild(model)
    assert wire(result) == expected
    assert (run(result, True), run(result, False)) == ([[10, 14]], [[1, 2]])
    assert links(model.graph) == before
    assert {row[0] for row in links(result.graph)}.isdisjoint(row[0] for row in before)

    graph = result.graph
    assert graph.inputs[2] is graph.initializers["bias"]
    assert graph.initializers["bias"].graph is graph
    branch = graph[-1].attributes.get_graph("else_branch")
    assert branch[0].inputs == (graph[2].outputs[0], graph.initializers["weight"])


@both_ways
def test_a_rebuilt_graph_can_be_edited(model, rebuild):
    graph = rebuild(model).graph
    graph.initializers["top"].name = "ceiling"
    graph.register_initializer(ir.val("new", const_value=ir.tensor([1])))
    assert list(graph.initializers) == ["weight", "bias", "ceiling", "new"]
    assert graph.initializers["new"].graph is graph


def test_tree_map_reaches_initializers_by_name(model):
    seen = []

    def double(path, value):
        seen.append(pt.keystr(path))
        return value.const_value.numpy() * 2

    result = pt.tree_map_with_path(double, model)
    assert seen == [
        ".graph.initializers['weight']",
        ".graph.initializers['bias']",
        ".graph.initializers['top']",
        ".graph['choose/then_branch']['inner']",
    ]
    assert (run(result, True), run(model, True)) == ([[20, 28]], [[10, 14]])


def test_two_models_of_one_architecture_are_mapped_together(make_model):
    first, second = make_model(1), make_model(3)
    first.metadata_props["epoch"], second.metadata_props["epoch"] = "1", "2"
    second.producer_version = "later"
    second.graph.initializers.add(second.graph.initializers.pop("weight"))
    mean = pt.tree_map(
        lambda a, b: (a.const_value.numpy() + b.const_value.numpy()) / 2, first, second
    )
    assert run(mean, True) == [[20, 28]]
    assert mean.metadata_props == {"epoch": "1"}
    assert mean.metadata_props is not first.metadata_props

    second.graph[1].op_type = "Div"
    with pytest.raises(pt.StructureError, match=r"\.graph"):
        pt.tree_map(lambda a, b: a, first, second)


def test_tree_diff_names_the_weight(make_model):
    first, second = make_model(), make_model()
    assert pt.tree_diff(first, second) == []
    second.graph.initializers["bias"].const_value = make_model(2).graph.initializers.get_tensor(
        "bias"
    )
    differences = [pt.keystr(difference.path) for difference in pt.tree_diff(first, second)]
    assert differences == [".graph.initializers['bias']"]


def test_one_structure_is_unflattened_twice(model, wire):
    leaves, spec = pt.tree_flatten(model)
    leaves, spec = rt((leaves, spec))
    first, second = (pt.tree_unflatten(leaves, spec) for _ in range(2))
    assert wire(first) == wire(second) == wire(model)
    assert set(first.graph.inputs).isdisjoint(second.graph.inputs)


@both_ways
def test_every_kind_of_attribute(every_attribute, wire, rebuild):
    node = ir.Node("custom", "Op", [None], every_attribute, overload="o", version=3, num_outputs=2)
    graph = ir.Graph([], node.outputs, nodes=[node])
    result = rebuild(graph)
    assert wire(result) == wire(graph)
    assert result[0].version == 3
    assert result[0].attributes.get_graph("graph") is not node.attributes.get_graph("graph")


@both_ways
def test_metadata_at_every_level(model, wire, rebuild):
    def parts(model):
        graph = model.graph
        weight = graph.initializers["weight"]
        (function,) = model.functions.values()
        branch = graph[-1].attributes["then_branch"]
        attrs = [graph[0].attributes["by"], branch]
        return [model, graph, function, graph[1], graph[1].outputs[0], weight, branch.value, *attrs]

    for number, part in enumerate(parts(model)):
        part.doc_string = f"part {number}"
        part.meta["number"] = (number, {1.5})
        part.meta.invalidate("stale")
        if not isinstance(part, ir.Attr):
            part.metadata_props.update(z="1", a=str(number))
    result = rebuild(model)
    assert wire(result) == wire(model)
    for number, part in enumerate(parts(result)):
        assert dict(part.meta) == {"number": (number, {1.5})}
        assert not part.meta.is_valid("stale")
        assert isinstance(part, ir.Attr) or list(part.metadata_props) == ["z", "a"]


@both_ways
def test_shapes_and_types(wire, rebuild):
    shape = ir.Shape([ir.SymbolicDim("n") * 2, None, 3], denotations=["DATA_BATCH", None, None])
    sparse = ir.SparseTensorType(ir.DataType.INT8, denotation="IMAGE")
    inputs = [
        ir.Value(name="a", shape=shape, type=ir.OptionalType(ir.SequenceType(sparse))),
        ir.Value(name="b", shape=ir.Shape([], frozen=True), type=sparse),
        ir.Value(name="c", type=ir.OpaqueType("domain", "name")),
    ]
    graph = ir.Graph(inputs, [], nodes=[])
    result = rebuild(graph)
    assert wire(result) == wire(graph)
    assert result.inputs[0].shape[0].evaluate({"n": 4}) == 8
    assert [value.shape.frozen for value in result.inputs[:2]] == [False, True]


@both_ways
def test_what_a_protobuf_could_not_hold(rebuild):
    first = ir.node("Neg", [ir.val("same")], outputs=[ir.val("same")])
    second = ir.node("Neg", first.outputs)
    pending = ir.val("pending")
    graph = ir.Graph(first.inputs, second.outputs, nodes=[second, first], initializers=[pending])
    second.name = second.outputs[0].name = None
    result = rebuild(graph)
    assert result[0].inputs[0] is result[1].outputs[0] is not result.inputs[0]
    assert (result[0].name, result.outputs[0].name) == (None, None)
    assert result.initializers["pending"].const_value is None


@both_ways
def test_device_configurations(model, wire, rebuild):
    model.ir_version = 11
    devices = model.add_device_configuration("pair", num_devices=2)
    node = model.graph[1]
    node.shard(node.inputs[1], configuration=devices, axis=0, num_shards=2, device_indices=[0, 1])
    result = rebuild(model)
    assert wire(result) == wire(model)
    (stored,) = result.graph[1].device_configurations
    assert stored.configuration is result.device_configurations[0]
    assert stored.sharding_specs[0].value is result.graph.initializers["weight"]


@both_ways
def test_a_subgraph_alone_gets_stand_ins_for_outer_values(model, wire, links, rebuild):
    before, branch = links(model.graph), model.graph[-1].attributes.get_graph("then_branch")
    result = rebuild(branch)
    assert wire(result) == wire(branch)
    assert [value.graph for value in result[0].inputs] == [None, None]
    assert links(model.graph) == before


@both_ways
def test_branches_of_namesake_nodes_keep_their_own_weights(rebuild):
    def branch(number):
        weight = ir.val("w", const_value=ir.tensor([number]))
        return ir.Graph([], [weight], nodes=[], initializers=[weight])

    shared = branch(2)
    nodes = [ir.node("Op", [], {"g": g}, name="n") for g in (branch(1), shared, shared)]
    graphs = [n.attributes.get_graph("g") for n in rebuild(ir.Graph([], [], nodes=nodes))]
    assert [g.outputs[0].const_value.numpy().item() for g in graphs] == [1, 2, 2]
    assert graphs[1] is graphs[2]


@pytest.mark.parametrize("model_first", [True, False])
def test_parts_saved_beside_their_model(model, wire, model_first):
    graph = model.graph
    parts = [graph, graph.initializers, graph.initializers["top"], graph.inputs[0], graph.outputs]
    loaded = rt([model, parts] if model_first else [parts, model])
    result, parts = loaded if model_first else reversed(loaded)
    graph = result.graph
    assert wire(result) == wire(model)
    expected = [graph, graph.initializers, graph.initializers["top"], graph.inputs[0]]
    assert list(map(id, parts[:4])) == list(map(id, expected))
    assert pt.tree_diff(parts[4], graph.outputs) == []


def test_weights_show_by_name_and_load_alone(model, make_model, wire, tmp_path):
    path = tmp_path / "model.pytree"
    pt.save(model, path)
    items = {pt.keystr(item.path): item for item in pt.inspect(path).items}
    bias = items[".graph.initializers['bias']"]
    assert (bias.dtype, bias.shape, bias.nbytes) == ("float32", (2,), 8)
    assert pt.load(path, select=bias.path).const_value.numpy().tolist() == [3, 4]
    assert wire(pt.load(path, like=make_model(5))) == wire(model)


def test_a_new_process_needs_no_import(model, wire, tmp_path):
    pt.save(model, tmp_path / "model.pytree")
    code = """
        assert "onnx_ir" not in sys.modules
        model = pt.load(sys.argv[1])
        print(sys.modules["onnx_ir"].to_proto(model).SerializeToString().hex())
        print(pt.dumps(model) == open(sys.argv[1], "rb").read())
    """
    output = run_python(code, tmp_path / "model.pytree").stdout.split()
    assert output == [wire(model).hex(), "True"]


def test_check_plugin(model, every_attribute, wire):
    graph = model.graph
    examples = [
        model,
        graph,
        *model.functions.values(),
        graph.inputs,
        graph.outputs,
        graph.initializers,
        ir.Node("", "Op", [], every_attribute).attributes,
    ]

    def same(example, copy):  # The default would compare the owners, which differ on purpose.
        if isinstance(example, ir.Model | ir.Graph | ir.Function):
            return wire(example) == wire(copy)
        return list(map(wire, pt.tree_leaves(example))) == list(map(wire, pt.tree_leaves(copy)))

    check_plugin(used_by(TYPES, examples), examples, same=same)
