"""Tensors: what is kept, what is shared, and what is refused."""

import gc
import sys
import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
from torch import nn

import pytree_plugins as pt
from support import assert_same, rt, run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|prototype|experimental|deprecated)")

DTYPES = sorted(
    {
        d
        for d in vars(torch).values()
        if type(d) is torch.dtype and not str(d).startswith("torch.q")
    },
    key=str,
)


def bits(tensor):
    return tensor.view(
        {1: torch.uint8, 2: torch.int16, 4: torch.int32}.get(tensor.itemsize, torch.int64)
    )


def storage_of(tensor):
    return tensor.untyped_storage().data_ptr()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("rows", [4, 5000])
def test_every_dtype_keeps_its_bits(dtype, rows):
    noise = torch.randint(2 if dtype is torch.bool else 256, (rows, 3 * dtype.itemsize))
    tensor = noise.to(torch.uint8).view(dtype)
    for view in (tensor, tensor[::2], tensor[:0]):
        loaded = rt(view)
        assert (type(loaded), loaded.dtype, loaded.shape) == (torch.Tensor, dtype, view.shape)
        assert torch.equal(bits(loaded), bits(view))


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor(2.5),
        torch.tensor([1 + 2j]).conj(),
        torch.tensor([1 + 2j, 3 - 4j]).conj().imag,
        torch.tensor([[1 + 2j, 3j], [4, 5j]]).mH,
        torch.arange(24).reshape(2, 3, 4)[:, 1:, ::2],
        torch.arange(8.0).unfold(0, 3, 1),
        torch.zeros(6, 0),
        torch.ones(3, requires_grad=True),
        nn.Parameter(torch.ones(2, dtype=torch.bfloat16)),
        nn.Parameter(torch.ones(2), requires_grad=False),
        nn.Parameter(torch.arange(2), requires_grad=False),
        nn.Buffer(torch.ones(2), persistent=False),
    ],
)
def test_exact(tensor):
    assert_same(tensor, rt(tensor))


@pytest.mark.parametrize(
    "tensor",
    [
        torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        torch.randn(8, 3, 1, 1).to(memory_format=torch.channels_last),
        torch.randn(300, 200).T,
        torch.randn(3).expand(1000, 3),
    ],
)
def test_strides_are_kept(tensor):
    loaded = rt(tensor)
    assert_same(tensor, loaded)
    assert loaded.stride() == tensor.stride()


def test_a_result_comes_back_as_a_leaf_without_its_grad():
    weight = nn.Parameter(torch.ones(2))
    result = weight * 2
    result.sum().backward()
    loaded_weight, loaded_result = rt([weight, result])
    assert loaded_weight.grad is None
    assert loaded_result.requires_grad and loaded_result.is_leaf
    loaded_result.detach_()  # Which a view would refuse.


def test_attributes():
    weight = nn.Parameter(torch.ones(2))
    weight.group = ("decay", 0.1)
    assert rt(weight).group == ("decay", 0.1)
    weight.hook = print
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['w'\]\.hook"):
        pt.dumps({"w": weight})


@pytest.mark.parametrize("size", [4, 100_000])
@pytest.mark.parametrize("mmap", [False, True])
def test_tied_tensors_share_one_storage(path, size, mmap):
    w = torch.arange(float(size))
    tree = [w.detach(), nn.Parameter(w), w[2:], w.view(2, -1).T, w.view(torch.uint8)[1:]]
    pt.save(tree, path)
    assert path.stat().st_size < w.nbytes + 6000
    loaded = pt.load(path, mmap=mmap)
    assert_same(tree, loaded)
    assert len(set(map(id, loaded))) == len(tree)
    assert len(set(map(storage_of, loaded))) == 1
    loaded[0][2] = -1
    assert loaded[1][2] == loaded[2][0] == -1


def test_ties_survive_a_move_to_another_device():
    w = torch.ones(6)
    whole, part, other = rt([w, w[2:], torch.ones(6)], device="meta")
    assert whole.is_meta and part.storage_offset() == 2
    assert whole.untyped_storage() is part.untyped_storage() is not other.untyped_storage()


def test_a_slice_stores_only_its_own_elements():
    assert len(pt.dumps(torch.zeros(2_000_000)[:3])) < 600
    assert len(pt.dumps(torch.zeros(3, 500_000)[:, 0])) < 600


def test_neighbours_do_not_share_a_storage():
    loaded = rt([torch.ones(n) for n in (2, 3, 2000, 3000)])
    assert [t.untyped_storage().nbytes() for t in loaded] == [t.nbytes for t in loaded]


def test_saving_leaves_the_storage_resizable():
    tensor = torch.ones(100_000)
    pt.dumps(tensor)
    tensor.resize_(200_000)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_mmap_maps_the_file_and_never_writes_to_it(path):
    pt.save({"w": torch.arange(100_000)}, path)
    before = path.read_bytes()
    tensor = pt.load(path, mmap=True)["w"]
    gc.collect()
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if str(path) in line]
    assert any(int(low, 16) <= tensor.data_ptr() < int(high, 16) for low, high in ranges)
    tensor += 1
    assert path.read_bytes() == before
    pt.save(tensor, path)
    assert_same(pt.load(path), torch.arange(1, 100_001))


@pytest.mark.skipif(sys.platform != "linux", reason="takes ru_maxrss to be in KiB")
def test_no_numpy_and_no_copies(path):
    code = """
        import resource
        sys.modules["numpy"] = None
        import torch

        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

        pt.loads(pt.dumps([torch.ones(9)[::2], torch.Generator()]))
        tensor = torch.ones(100_000_000)
        before = peak()
        pt.save(tensor, sys.argv[1], fsync=False)
        assert peak() - before < tensor.nbytes / 4, "the save copied"
        del tensor
        tensor = pt.load(sys.argv[1])
        assert peak() - before < tensor.nbytes / 4, "the load copied"
        assert tensor.min() == tensor.max() == 1
    """
    run_python(code, path)
    path.unlink()


def test_the_default_device_is_not_used():
    tree = [torch.ones(3), torch.ones(0), torch.eye(2).to_sparse()]
    with torch.device("meta"):
        loaded = rt(tree)
    assert_same(tree, loaded)


def test_state_dict_metadata_survives():
    state = nn.BatchNorm1d(2).state_dict()
    assert_same(state, rt(state))
    assert rt(pt.tree_map(torch.clone, state))._metadata == {"": {"version": 2}}


DENSE = torch.tensor([[0.0, 1, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0], [0, 0, 3, 4]])


@pytest.mark.parametrize(
    "tensor",
    [
        DENSE.to_sparse(),
        DENSE.to_sparse(1),
        DENSE.to_sparse_csr(),
        DENSE.to_sparse_csc(),
        DENSE.to_sparse_bsr((2, 2)),
        DENSE.to_sparse_bsc((2, 2)),
        torch.stack([DENSE, DENSE.T]).to_sparse_csr(),
        torch.zeros(2, 3).to_sparse(),
        DENSE.to_sparse().requires_grad_(),
        nn.Parameter(DENSE.to_sparse()),
    ],
    ids=lambda tensor: str(tensor.layout),
)
def test_sparse(tensor):
    assert_same(tensor, rt(tensor))
    assert_same(tensor, rt(tensor, like=tensor, arrays="numpy"))


def test_the_indices_of_a_compressed_tensor_may_be_slices():
    rows, columns = torch.tensor([0, 9, 1, 9, 2])[::2], torch.tensor([1, 9, 0])[::2]
    tensor = torch.sparse_csr_tensor(rows, columns, [3.0, 4.0], (2, 2), check_invariants=False)
    assert rt(tensor).to_dense().tolist() == [[0, 3], [4, 0]]


def test_coalescedness_is_kept():
    embedding = nn.Embedding(5, 2, sparse=True)
    embedding(torch.tensor([3, 1, 3])).sum().backward()
    repeated, merged = rt([embedding.weight.grad, embedding.weight.grad.coalesce()])
    assert (repeated.is_coalesced(), repeated._indices().tolist()) == (False, [[3, 1, 3]])
    assert (merged.is_coalesced(), merged.indices().tolist()) == (True, [[1, 3]])


def test_a_meta_tensor_stays_one():
    loaded = rt(nn.Parameter(torch.empty(10**6, 10**5, dtype=torch.half, device="meta").T))
    assert (type(loaded), loaded.dtype, loaded.is_meta) == (nn.Parameter, torch.half, True)
    assert (loaded.shape, loaded.stride()) == ((10**5, 10**6), (1, 10**5))


def test_meta_tensors_are_templates():
    state = nn.Linear(2, 3).state_dict()
    assert_same(state, rt(state, like=nn.Linear(2, 3, device="meta").state_dict()))
    with pytest.raises(pt.StructureError, match=r"\['weight'\].*float32\[3, 2\].*float32\[3, 4\]"):
        rt(state, like=nn.Linear(4, 3, device="meta").state_dict())


class Tagged(torch.Tensor):
    pass


def freed():
    tensor = torch.ones(1000)
    tensor.untyped_storage().resize_(0)  # As FSDP does between steps.
    return tensor


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.nested.nested_tensor([DENSE, DENSE[:2]]), "nested.*unbind"),
        (lambda: torch.nested.nested_tensor([DENSE, DENSE[:2]], layout=torch.jagged), "subclass"),
        (lambda: DENSE.as_subclass(Tagged), "Tagged.*subclass"),
        (freed, "storage was freed"),
        (lambda: torch.sparse_coo_tensor([[7]], [1.0], (2,), check_invariants=False), "not valid"),
        (lambda: nn.Linear(1, 1), r"Linear.*save its state_dict\(\)"),
    ],
)
def test_refused(make, message):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['x'\]\[0\].*{message}"):
        pt.dumps({"x": [make()]}, omit=callable)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch lacks MKL-DNN")
def test_mkldnn_is_refused():
    with pytest.raises(pt.UnsupportedTypeError, match="to_dense"):
        pt.dumps(DENSE.to_mkldnn())


def test_a_tensor_inside_vmap_is_refused():
    with pytest.raises(pt.UnsupportedTypeError, match="vmap"):
        torch.vmap(pt.dumps)(DENSE)


@pytest.mark.parametrize("device", ["cuda:99", "gpu:0", "meta"])
def test_an_absent_device_gives_the_cpu_and_a_warning(device):
    stored = rt(DENSE, registry=pt.Registry(exclude=["torch"]), unknown="keep")
    stored.context.device = device
    with pytest.warns(UserWarning, match=f"{device} are loaded on the CPU") as caught:
        assert_same(rt(stored), DENSE)
    assert caught[0].filename.endswith("support.py")
    with warnings.catch_warnings(action="error"):
        assert_same(rt(stored, device="cpu"), DENSE)
        assert_same(rt(stored, like=DENSE), DENSE)


GRID = np.arange(6000, dtype="i4").reshape(60, 100)


@pytest.mark.parametrize(
    "arrays",
    [
        [GRID.T],
        [GRID.astype(">i4").T, np.array([1.5], ">f2"), np.array(1 - 2j, ">c16")],
        [GRID, GRID[::-1, ::-2], np.broadcast_to(GRID[0, ::-1], (7, 100))],
        [GRID, GRID.ravel().view("u1")[1:4097].view("i2"), GRID.view(">u4")],
        [GRID, np.ndarray((50,), "i4", GRID, strides=(6,))],
    ],
)
def test_numpy_arrays_as_tensors(arrays):
    for array, tensor in zip(arrays, rt(arrays, arrays="torch"), strict=True):
        assert str(tensor.dtype) == f"torch.{array.dtype.name}"
        assert tensor.tolist() == array.tolist()
        assert tensor.data_ptr() % tensor.itemsize == 0


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_cross_to_numpy_and_back(name):
    tensor = torch.tensor([0.5, -3.0]).to(getattr(torch, name))
    array = rt(tensor, arrays="numpy")
    assert_same(array, np.array([0.5, -3.0], getattr(ml_dtypes, name)))
    assert_same(rt(array, arrays="torch"), tensor)


def test_a_dtype_that_torch_lacks():
    with pytest.raises(pt.UnknownTypeError, match=r"\['when'\].*datetime64.*arrays='numpy'"):
        rt({"when": np.array([1], "M8[s]")}, arrays="torch")


def test_a_file_of_tensors_does_not_load_the_numpy_plugin(path):
    pt.save(torch.nn.Linear(1, 1).state_dict(), path)
    code = """
        import numpy, torch
        assert pt.load(sys.argv[1])["bias"].shape == (1,)
        assert "pytree_plugins_numpy" not in sys.modules
    """
    run_python(code, path)
