"""`export_nodes`, against the tree functions of JAX, torch and optree."""

from functools import partial
from types import ModuleType, SimpleNamespace

import jax
import numpy as np
import optree
import pytest
import torch.utils._pytree as torch_tree

import pytree_plugins as pt
import pytree_plugins_jax
import pytree_plugins_optree
import pytree_plugins_torch

LIBRARIES = {
    "jax": SimpleNamespace(export=pytree_plugins_jax.export_nodes, map=jax.tree.map),
    "torch": SimpleNamespace(export=pytree_plugins_torch.export_nodes, map=torch_tree.tree_map),
    "optree": SimpleNamespace(
        export=partial(pytree_plugins_optree.export_nodes, namespace="demo"),
        map=partial(optree.tree_map, namespace="demo"),
    ),
}


@pytest.fixture(params=LIBRARIES)
def library(request):
    return LIBRARIES[request.param]


@pytest.fixture
def node(request):
    class Labelled:
        def __init__(self, data, coords):
            self.data, self.coords = data, coords

    return pt.NodeType(
        Labelled,
        serialized_type_name=f"demo.{request.node.name}".replace("[", "_").replace("]", ""),
        flatten_with_keys=lambda value: ([(pt.GetAttrKey("data"), value.data)], value.coords),
        unflatten=lambda children, coords: Labelled(*children, coords),
    )


def test_a_plugins_module_is_exported_and_a_context_may_hold_arrays(library, node):
    plugin = ModuleType("plugin")
    plugin.TYPES = [node]
    library.export(plugin)
    total = library.map(lambda a, b: a + b, node.cls(1, np.arange(2)), node.cls(2, np.arange(2)))
    assert (type(total), total.data, total.coords.tolist()) == (node.cls, 3, [0, 1])


def test_nodes_with_different_contexts_do_not_match(library, node):
    library.export(node)
    with pytest.raises(ValueError, match=r"(?i)mismatch|different pytree metadata"):
        library.map(lambda a, b: a + b, node.cls(1, np.arange(2)), node.cls(2, np.ones(2)))


def test_a_family_is_refused_and_nothing_is_exported(library, node):
    family = pt.Family(serialized_type_name="demo.F", claims=callable, declare=pt.mapping)
    with pytest.raises(TypeError, match="cannot be exported"):
        library.export([node, family])
    assert library.map(lambda leaf: "a leaf", node.cls(1, None)) == "a leaf"


def test_optree_gets_the_keys_in_its_namespace_alone(node):
    pytree_plugins_optree.export_nodes(node, namespace="demo")
    tree = {"x": node.cls(7, "m")}
    (accessor,) = optree.tree_accessors(tree, namespace="demo")
    assert (accessor.path, accessor.codify(), accessor(tree)) == (("x", "data"), "*['x'].data", 7)
    assert optree.tree_leaves(tree) == [tree["x"]]
