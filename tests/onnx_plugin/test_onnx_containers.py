from itertools import permutations

import numpy as np
import onnx_ir as ir
import pytest

import pytree_plugins as pt
from support import rt

ROLES = ("inputs", "outputs", "initializers")


def mapped(tree):
    return pt.tree_map(lambda leaf: leaf, tree)


both_ways = pytest.mark.parametrize("rebuild", [rt, mapped])


def paths(tree):
    return [pt.keystr(path) for path, _ in pt.tree_flatten_with_path(tree)[0]]


def test_keys_and_leaves(model):
    graph = model.graph
    assert paths(graph.inputs) == ["[0]", "[1]", "[2]"]
    assert paths(graph.initializers) == ["['weight']", "['bias']", "['top']"]
    assert paths(graph[-1].attributes) == ["['then_branch']", "['else_branch']"]
    assert pt.tree_leaves(graph.outputs) == [graph.outputs[0]]


@both_ways
@pytest.mark.parametrize("role", ROLES)
def test_values_come_back_and_the_source_is_left_alone(model, wire, links, role, rebuild):
    before, source = links(model.graph), getattr(model.graph, role)
    result = rebuild(source)
    assert type(result) is type(source)
    assert pt.tree_diff(source, result) == []
    for old, new in zip(pt.tree_leaves(source), pt.tree_leaves(result), strict=True):
        assert wire(new) == wire(old)
        assert new.producer() is None
        assert getattr(new.graph, role) is result
    result.clear()
    assert links(model.graph) == before


def test_a_copy_has_its_own_shape_type_and_metadata():
    source = ir.val("x", ir.DataType.FLOAT, [2], metadata_props={"a": "b"})
    (copy,) = mapped(ir.Graph([source], [], nodes=[]).inputs)
    copy.shape[0], copy.dtype, copy.metadata_props["a"] = 3, ir.DataType.INT8, "c"
    assert (source.shape, source.dtype) == ([2], ir.DataType.FLOAT)
    assert source.metadata_props == {"a": "b"}


@both_ways
def test_a_value_listed_twice_stays_one(model, rebuild):
    model.graph.outputs.append(model.graph.outputs[0])
    first, second = rebuild(model.graph.outputs)
    assert first is second


@pytest.mark.parametrize("order", list(permutations(ROLES)))
def test_a_value_in_several_containers_is_loaded_as_one(model, order):
    graph = model.graph
    graph.inputs.pop()
    graph.outputs.extend([graph.inputs[0], graph.initializers["top"]])
    loaded = rt({role: getattr(graph, role) for role in order})
    assert loaded["outputs"][1] is loaded["inputs"][0]
    assert loaded["outputs"][2] is loaded["initializers"]["top"]
    top = loaded["initializers"]["top"]
    assert top.is_initializer() and top.is_graph_output() and not top.is_graph_input()
    assert all(getattr(top.graph, role) is loaded[role] for role in ROLES)


def test_an_input_that_is_an_initializer_is_loaded_as_one(model):
    inputs, initializers = rt((model.graph.inputs, model.graph.initializers))
    assert inputs[2] is initializers["bias"]


def test_mapping_a_loaded_container_leaves_it_alone(model):
    loaded = rt(model.graph.inputs)
    before = list(loaded)
    assert set(mapped(loaded)).isdisjoint(before)
    assert list(loaded) == before and before[0].graph.inputs is loaded


@both_ways
def test_an_unnamed_input_stays_unnamed(rebuild):
    inputs = ir.Graph([], [], nodes=[]).inputs
    inputs.append(ir.Value(const_value=ir.tensor([1], name="kept")))
    (value,) = rebuild(inputs)
    assert (value.name, value.const_value.name) == (None, "kept")


@both_ways
def test_attributes_keep_their_typed_getters(every_attribute, wire, rebuild):
    node = ir.Node("", "Op", [], every_attribute)
    result = rebuild(node.attributes)
    assert type(result) is type(node.attributes) and result is not node.attributes
    assert list(map(wire, result.values())) == list(map(wire, every_attribute))
    assert result.get_int("int") == -(2**63)
    assert result.get_ints("ints") == (1, 2)
    assert result.get_tensor("tensor") is result.get_tensors("tensors")[0]
    assert result.get_graph("graph").name == "a"


def test_an_attribute_can_be_mapped_to_its_value():
    attributes = ir.node("Op", [], {"axis": 1, "alpha": 0.5}).attributes
    result = pt.tree_map(lambda attr: attr.value * 2, attributes)
    assert (result.get_int("axis"), result.get_float("alpha")) == (2, 1.0)
    with pytest.raises(pt.StructureError, match=r"'axis' must be an ir\.Attr"):
        pt.tree_map(lambda attr: object(), attributes)


@pytest.mark.parametrize(
    "convert",
    [lambda a: a, ir.tensor, lambda a: ir.val("other", const_value=ir.tensor(a))],
    ids=["array", "tensor", "value"],
)
def test_an_initializer_can_be_mapped_to(model, convert):
    result = pt.tree_map(
        lambda v: convert(v.const_value.numpy().astype(np.float16)), model.graph.initializers
    )
    assert [value.name for value in result.values()] == ["weight", "bias", "top"]
    assert result["bias"].dtype == ir.DataType.FLOAT16
    assert result.get_tensor("bias").numpy().tolist() == [3, 4]


@pytest.mark.parametrize("role", ROLES)
def test_other_results_are_refused(model, role):
    with pytest.raises(pt.StructureError, match=r"must be an ir\.Value.*not str"):
        pt.tree_map(lambda value: value.name, getattr(model.graph, role))
