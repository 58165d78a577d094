"""torch's small types and containers, and the nodes that are registered with its pytree."""

import collections
import dataclasses

import pytest
import torch
from torch.fx.immutable_collections import immutable_dict, immutable_list
from torch.utils import _pytree
from transformers.modeling_outputs import BaseModelOutput

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from pytree_plugins_torch import TYPES
from support import assert_same, rt, used_by

X = torch.tensor([[3.0, 1.0], [2.0, 5.0]])
Point = collections.namedtuple("Point", "x y")

VALUES = [
    torch.Size([2, 3]),
    torch.Size([]),
    torch.bfloat16,
    torch.qint8,
    torch.device("cpu"),
    torch.device("cuda", 3),
    torch.sparse_csr,
    torch.channels_last,
    torch.__version__,
    X.topk(1),
    X.max(0),
    torch.linalg.qr(X),
    immutable_list([1, X]),
    immutable_dict({"b": X, 2: immutable_list()}),
    {torch.float16: "half", torch.Size([1]): "one"},
]


@dataclasses.dataclass
class Batch:
    tokens: object
    mask: object = None


@dataclasses.dataclass(frozen=True)
class Setting:
    width: int


class Pair:
    def __init__(self, items, act):
        self.items, self.act = items, act


torch.export.register_dataclass(Batch)
_pytree.register_constant(Setting)
_pytree._register_namedtuple(Point, serialized_type_name="tests.Point")
_pytree.register_pytree_node(Pair, lambda pair: (pair.items, pair.act), Pair)


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_exact(value):
    assert_same(value, rt(value, registered_only=True))


def test_the_kit_passes():
    tensors = [X, X.T, X.to_sparse(), torch.nn.Parameter(X), torch.Generator()]
    examples = [*VALUES, *tensors, Batch(X), BaseModelOutput(X)]
    check_plugin(used_by(TYPES, examples), examples)


def test_a_generator_draws_the_same_numbers():
    generator = torch.Generator().manual_seed(7)
    for draws in (0, 1, 622, 1, 1, 3):  # Around the point where the state is refilled.
        torch.rand(draws, generator=generator)
        loaded, clone = rt(generator, arrays="numpy"), generator.clone_state()
        assert loaded.initial_seed() == 7
        assert_same(torch.randn(5, generator=loaded), torch.randn(5, generator=clone))


@pytest.mark.parametrize("cls", [immutable_list, immutable_dict])
def test_names_are_torchs_own(cls):
    stored = rt(cls(), registry=pt.Registry(exclude=["torch"]), unknown="keep")
    assert stored.type_name == _pytree.SUPPORTED_SERIALIZED_TYPES[cls].serialized_type_name


def test_paths_and_leaves_agree_with_torch():
    tree = {
        "z": [1, (None, X), Point(2, {"b": 3, "a": 4})],
        7: collections.OrderedDict(y=X, x=collections.deque([5, 6])),
        ("t", 0): collections.defaultdict(list, k=[7]),
        "torch": [X.topk(1), immutable_list([8]), immutable_dict(q=9), torch.Size([4, 5])],
        "constant": [Setting(3), 10],
        "leaves": [torch.half, "text", b"bytes", torch.nn.ReLU()],
    }
    ours, theirs = pt.tree_flatten_with_path(tree)[0], _pytree.tree_flatten_with_path(tree)[0]
    assert [(pt.keystr(path), id(leaf)) for path, leaf in ours] == [
        (_pytree.keystr(path), id(leaf)) for path, leaf in theirs
    ]
    kinds = [[type(key).__name__ for path, _ in pairs for key in path] for pairs in (ours, theirs)]
    assert kinds[0] == kinds[1]


def test_mapping_a_size():
    assert_same(pt.tree_map(lambda n: n * 2, torch.Size([1, 2])), torch.Size([2, 4]))
    assert_same(pt.tree_map(str, torch.Size([1, 2])), ("1", "2"))


def test_a_model_output_needs_no_declaration():
    output = BaseModelOutput(last_hidden_state=X, attentions=(X + 1,))
    loaded = rt(output)
    assert_same(output, loaded)
    assert loaded.attentions is loaded["attentions"]
    paths = [pt.keystr(path) for path, _ in pt.tree_flatten_with_path(output)[0]]
    assert paths == ["['last_hidden_state']", "['attentions'][0]"]
    assert_same(pt.tree_map(torch.neg, output).last_hidden_state, -X)
    with pytest.raises(pt.UnknownTypeError, match="BaseModelOutput"):
        rt(output, registered_only=True)


def test_a_registered_dataclass_has_the_children_that_torch_gives_it():
    assert_same(Batch(X), rt(Batch(X)))
    pairs, _ = pt.tree_flatten_with_path(Batch(1))
    assert pairs == [((pt.GetAttrKey("tokens"),), 1)]  # torch leaves out fields that are None.


@pytest.mark.parametrize("value", [Point(1, 2), Setting(3)])
def test_namedtuples_and_constants_stay_records(value):
    assert_same(value, rt(value, registry=pt.Registry(exclude=["torch"])))


def test_code_in_a_context_comes_from_the_template():
    data = pt.dumps(Pair([X, 2], torch.relu))
    with pytest.raises(pt.UnknownTypeError, match="like="):
        pt.loads(data)
    loaded = pt.loads(data, like=Pair([..., ...], torch.relu))
    assert_same(loaded.items, [X, 2])
    assert loaded.act is torch.relu
