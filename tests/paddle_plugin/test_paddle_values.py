"""Sparse tensors, small values, refusals, and files that hold what Paddle must not be given."""

import dataclasses

import numpy as np
import pytest

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from support import rt, used_by

paddle = pytest.importorskip("paddle")
TYPES = pytest.importorskip("pytree_plugins_paddle").TYPES


def coo(**options):
    return paddle.sparse.sparse_coo_tensor([[1, 0, 1], [1, 2, 1]], [1.0, 2, 3], [2, 3], **options)


SPARSE = {
    "coo": coo,
    "trainable": lambda: coo(stop_gradient=False),
    "coalesced": lambda: coo().coalesce(),
    "hybrid": lambda: paddle.eye(3).to_sparse_coo(1),
    "empty": lambda: paddle.zeros([2, 3]).to_sparse_coo(2),
    "csr": lambda: paddle.sparse.sparse_csr_tensor([0, 1, 2], [1, 2], [1, 2], [2, 3]),
    "batched csr": lambda: paddle.arange(12.0).reshape([2, 2, 3]).to_sparse_csr(),
}


@pytest.mark.parametrize("make", SPARSE.values(), ids=SPARSE)
def test_sparse_tensors(make):
    def contents(t):
        parts = [t.indices()] if t.is_sparse_coo() else [t.crows(), t.cols()]
        flags = t.shape, t.stop_gradient, t.is_sparse_coo() and t.is_coalesced()
        return flags, [(part.dtype, part.tolist()) for part in (*parts, t.values())]

    tensor = make()
    assert contents(rt(tensor)) == contents(tensor)


def test_a_csr_tensor_of_zeros_has_no_rows_left_to_chance():
    loaded = rt(paddle.zeros([2, 3]).to_sparse_csr())
    assert (loaded.shape, loaded.crows().tolist(), loaded.nnz()) == ([2, 3], [0, 0, 0], 0)


def test_dtypes_places_and_sizes():
    tensor = paddle.ones([2, 3])
    for value in (paddle.bfloat16, paddle.uint16, paddle.CPUPlace(), tensor.place, tensor.shape):
        assert type(rt(value)) is type(value) and rt(value) == value
    device = rt(paddle.device("cuda:3"))
    assert (type(device), device.type, device.index) == (paddle.device.Device, "cuda", 3)
    assert rt(paddle.float32) is paddle.float32
    assert type(rt(paddle.topk(tensor, 1))) is type(paddle.topk(tensor, 1))


def test_random_state_draws_the_same_numbers():
    paddle.rand([5])
    data = pt.dumps(paddle.get_rng_state())
    expected = paddle.rand([700]).tolist()
    paddle.set_rng_state(pt.loads(data))
    assert paddle.rand([700]).tolist() == expected


def test_the_plugin_passes_the_kit():
    examples = [
        paddle.ones([2, 3], "bfloat16").T,
        coo(),
        paddle.nn.Linear(2, 3).weight,
        paddle.float16,
        paddle.device("cpu"),
        paddle.ones([2]).shape,
        paddle.ones([2]).place,
        paddle.CPUPlace(),
        paddle.get_rng_state()[0],
        paddle.regularizer.L1Decay(0.5),
        paddle.regularizer.L2Decay(0.5),
    ]
    check_plugin(used_by(TYPES, examples), examples)


def selected_rows():
    embedding = paddle.nn.Embedding(4, 2, sparse=True)
    embedding(paddle.to_tensor([1])).sum().backward()
    return embedding.weight.grad


def with_lod():
    tensor = paddle.ones([3, 1])
    tensor.get_tensor().set_lod([[0, 1, 3]])
    return tensor


def distributed():
    mesh = paddle.distributed.ProcessMesh([0], dim_names=["x"])
    return paddle.Tensor(
        paddle.ones([2]), process_mesh=mesh, placements=[paddle.distributed.Replicate()]
    )


class Subclass(paddle.Tensor):
    pass


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: paddle.nn.Linear(1, 1), r"save its state_dict\(\)"),
        (selected_rows, "selected rows"),
        (with_lod, "LoD"),
        (distributed, "distributed"),
        (lambda: paddle.pstring, "not a number type"),
        (lambda: Subclass(np.ones(1)), "Subclass"),
        (lambda: paddle.sparse.sparse_coo_tensor([[-1]], [1.0], [2]), "do not fit"),
    ],
)
def test_refusals_name_the_path(make, advice):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['x'\].*{advice}"):
        pt.dumps({"x": make()})


def test_a_layer_is_refused_even_where_code_is_omitted():
    with pytest.raises(pt.UnsupportedTypeError, match="state_dict"):
        pt.dumps([paddle.nn.ReLU()], omit=callable)


@dataclasses.dataclass
class Forged:
    contents: object


def forge(name, contents):
    """Return a well-formed file in which the type `name` has these contents."""
    if isinstance(contents, pt.Array):
        declaration = pt.ArrayType(
            Forged,
            serialized_type_name=name,
            framework="paddle",
            to_array=lambda value: value.contents,
            from_array=lambda array, device: None,
        )
    else:
        declaration = pt.LeafType(
            Forged, serialized_type_name=name, encode=lambda value: value.contents, decode=Forged
        )
    registry = pt.Registry(exclude=["paddle"])
    registry.register(declaration)
    return pt.dumps({"x": Forged(contents)}, registry=registry)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("paddle.Tensor", pt.Array("uint8", (1,), b"a", info={"name": 3})),
        ("paddle.Parameter", pt.Array("uint8", (1,), b"a", info={"data": None})),
        ("paddle.Tensor", pt.Array("raw", (1,), b"a", itemsize=1)),
        ("paddle.Tensor", None),
        ("paddle.dtype", "Tensor"),
        ("paddle.Size", [1.5]),
        ("paddle.CUDAPlace", "cpu"),
        ("paddle.CUDAPlace", "cuda:99"),
        ("paddle.Place", "npu:-1"),
        ("paddle.Place", 0),
        ("paddle.device", 0),
        ("paddle.GeneratorState", (-1, 0, 0, b"1 2 3")),
        ("paddle.GeneratorState", (-1, 2**70, 0, b"1" + b" 1" * 312)),
    ],
)
def test_bad_contents_are_errors_with_a_path(name, contents):
    data = forge(name, contents)
    with pytest.raises(pt.PytreeError, match=r"\['x'\]"):
        pt.loads(data)


@pytest.mark.parametrize(
    ("kind", "indices"),
    [
        ("coo", [[[0, 2], [0, 0]]]),
        ("coo", [[[0, -1], [0, 0]]]),
        ("coo", [[[0], [0]]]),
        ("coalesced", [[[0, 1], [0, 1], [0, 1]]]),
        ("coo", [[[0.0, 1.0], [0.0, 1.0]]]),
        ("csr", [[0, 1, 2], [0, 3]]),
        ("csr", [[0, 9, 2], [0, 1]]),
        ("csr", [[0, 1, 1], [0, 1]]),
        ("csr", [[0, 2], [0, 1]]),
        ("csc", [[0, 1, 2], [0, 1]]),
    ],
)
def test_sparse_indices_from_a_file_are_checked(kind, indices):
    parts = kind, [2, 3], list(map(paddle.to_tensor, indices)), paddle.ones([2])
    with pytest.raises(pt.CorruptFileError, match="do not fit"):
        TYPES[0].decode((parts, {}))


def test_a_device_keeps_its_instance_attributes():
    device = paddle.device.Device("gpu", 1)
    device.role = "teacher"
    assert vars(rt(device)) == vars(device)
