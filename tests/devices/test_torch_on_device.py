"""torch's tensors and training state, on the device under test."""

import pickle
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import pytree_plugins as pt
import pytree_plugins_torch
import ranks
from support import run_python

MIB = 1 << 20
DTYPES = sorted(
    {
        dtype
        for dtype in vars(torch).values()
        if isinstance(dtype, torch.dtype) and not str(dtype).startswith(("torch.qi", "torch.qu"))
    },
    key=str,
)


def save_in_background(tree, path):
    pt.save_async(tree, path).result()


def bits(tensor):
    integer = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    return tensor.detach().view(integer.get(tensor.itemsize, tensor.dtype)).cpu()


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("save", [pt.save, save_in_background])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, path, save, dtype):
    raw = torch.arange(12 * dtype.itemsize) % (2 if dtype is torch.bool else 61)
    whole = raw.to(torch.uint8).to(device).view(dtype).view(3, 4)
    for tensor in (whole, whole.T, whole[:, ::2], whole[1, 1], whole[:0]):
        save(tensor, path)
        loaded = pt.load(path)
        assert (loaded.dtype, loaded.device) == (dtype, device)
        assert torch.equal(bits(loaded), bits(tensor))


@pytest.mark.parametrize("save", [pt.save, save_in_background])
def test_ties_and_views(device, path, save):
    weight = torch.nn.Parameter(torch.rand(40, 50, device=device))
    data = weight.detach()
    tree = {
        "w": weight,
        "tied": data,
        "t": data.T,
        "rows": data[10:20],
        "wide": data[0].expand(3, 50),
    }
    save(tree, path)
    loaded = pt.load(path)
    assert pt.tree_diff(loaded, tree) == []
    assert all(loaded[name].stride() == tree[name].stride() for name in tree)
    loaded["tied"].fill_(7)
    assert all(bool((tensor == 7).all()) for tensor in loaded.values())


def test_a_generator_goes_on_where_it_was(device):
    generator = torch.Generator(device).manual_seed(1)
    torch.rand(5, generator=generator, device=device)
    loaded = pt.loads(pt.dumps(generator))
    assert loaded.device.type == device.type
    assert torch.equal(*(torch.rand(9, generator=g, device=device) for g in (generator, loaded)))


def test_a_resume_with_amp_and_a_fused_optimizer_is_bit_identical(device, path):
    def start(seed):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(16, 16), torch.nn.Dropout(), torch.nn.Linear(16, 1)
        model = torch.nn.Sequential(*layers).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)
        scaler = torch.amp.GradScaler(device.type, init_scale=4.0, growth_interval=2)
        return {"model": model, "optimizer": optimizer, "scaler": scaler}

    def train(model, optimizer, scaler):
        losses = []
        for _ in range(5):
            with torch.autocast(device.type, torch.float16):
                loss = model(torch.rand(8, 16, device=device)).float().square().mean()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            losses.append(loss.item())
        return losses

    random = torch if device.type == "cpu" else torch.get_device_module(device)
    train(**(first := start(0)))
    state = {name: part.state_dict() for name, part in first.items()}
    future = pt.save_async(state | {"random": random.get_rng_state()}, path)
    expected = train(**first)
    future.result()
    second, state = start(1), pt.load(path)
    for name, part in second.items():
        part.load_state_dict(state[name])
    random.set_rng_state(state["random"])
    assert train(**second) == expected


@pytest.mark.filterwarnings("error")  # Such as cuDNN's, of weights that are no longer contiguous.
def test_an_lstm_whose_weights_cudnn_keeps_in_one_buffer(device, path):
    saved, other = (torch.nn.LSTM(8, 8, num_layers=2).to(device) for _ in range(2))
    addresses, batch = [p.data_ptr() for p in other.parameters()], torch.rand(3, 2, 8).to(device)
    pt.save({"weights": saved.state_dict(), "whole": saved}, path, trust="torch")
    pt.load_into(other.state_dict(), path, select="weights")
    assert [p.data_ptr() for p in other.parameters()] == addresses
    whole = pt.load(path, select="whole", trust="torch")
    whole.flatten_parameters()
    assert all(torch.equal(model(batch)[0], saved(batch)[0]) for model in (other, whole))


@pytest.mark.parametrize("save", [pt.save, pt.save_async])
def test_copies_come_after_the_work_that_is_queued_on_a_side_stream(device, path, save):
    module, size = torch.get_device_module(device), 64 if device.type == "cpu" else 4096
    with module.stream(module.Stream()):
        tensor, ones = torch.zeros(size, size, device=device), torch.ones(size, size, device=device)
        for _ in range(20):  # On a GPU, this is still running when the save begins.
            tensor += ones @ ones
        future = save(tensor, path)
        tensor += ones @ ones
        if future is not None:
            future.result()
        pt.load_into(tensor, path)
        assert bool((tensor == 20 * size).all())


def test_load_into_fills_the_same_memory(device, path):
    saved = {"w": torch.rand(30, 20), "half": torch.rand(9)}
    pt.save(saved, path)
    state = {"w": torch.zeros(20, 30, device=device).T, "half": torch.zeros(9).to(device).half()}
    addresses = [tensor.data_ptr() for tensor in state.values()]
    pt.load_into(state, path, cast=True)
    assert [tensor.data_ptr() for tensor in state.values()] == addresses
    assert all(torch.equal(state[name], saved[name].to(state[name])) for name in state)


def test_device_and_map_location(device, path):
    pt.save({"there": torch.ones(3, device=device), "host": torch.ones(3)}, path)

    def devices(tree):
        assert all(tensor.tolist() == [1, 1, 1] for tensor in tree.values())
        return [tensor.device for tensor in tree.values()]

    cpu = torch.device("cpu")
    assert devices(pt.load(path)) == [device, cpu]
    assert devices(pt.load(path, device=device)) == [device, device]
    with pytree_plugins_torch.patched():
        assert devices(torch.load(path, map_location=device)) == [device, device]
        assert devices(torch.load(path, map_location={str(device): "cpu"})) == [cpu, cpu]
        assert devices(torch.load(path, map_location=lambda storage, _: storage)) == [cpu, cpu]


class AllocationLimit(TorchDispatchMode):
    """Stands for a full device on the CPU: no operation gets more than so much new memory."""

    def __init__(self, most_bytes):
        super().__init__()
        self.most_bytes = most_bytes

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        is_new = all(each.alias_info is None for each in operation._schema.returns)
        if is_new and isinstance(result, torch.Tensor) and result.nbytes > self.most_bytes:
            raise torch.OutOfMemoryError(f"out of memory in {operation}")
        return result


@contextmanager
def nearly_full(device, free_bytes):
    if device.type == "cpu":
        with AllocationLimit(free_bytes):
            yield
        return
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + free_bytes) / total)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("save", [pt.save, save_in_background])
def test_a_nearly_full_device_can_be_saved_and_filled(device, path, save):
    state = {"w": torch.ones(4096, 4096, device=device), "t": torch.ones(4096, 4096).to(device).T}
    with nearly_full(device, 8 * MIB):
        save(state, path)
        for tensor in state.values():
            tensor.zero_()
        pt.load_into(state, path)
    assert all(tensor.min().item() == 1 for tensor in state.values())


def test_torchs_own_out_of_memory_error_reaches_the_caller(device, path):
    pt.save({"w": torch.ones(4096, 4096, dtype=torch.float16)}, path)
    like = {"w": pt.ArraySpec((4096, 4096), "float32", "torch", device)}
    with nearly_full(device, 8 * MIB), pytest.raises(torch.OutOfMemoryError, match="'w'") as caught:
        pt.load(path, like=like, cast=True)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), torch.OutOfMemoryError)


def test_a_load_to_the_cpu_leaves_cuda_uninitialized(device, path):
    pt.save({"w": torch.ones(3, device=device)}, path)
    code = """
        import torch, pytree_plugins_torch

        def refuse():  # Every use of CUDA starts here, even in a build of torch that lacks it.
            raise SystemExit("CUDA was initialized")

        torch.cuda._lazy_init = refuse
        assert pt.load(sys.argv[1], device="cpu")["w"].is_cpu
        pt.load_into({"w": torch.zeros(3)}, sys.argv[1])
        with pytree_plugins_torch.patched():
            assert torch.load(sys.argv[1], map_location="cpu")["w"].is_cpu
        print(torch.cuda.is_initialized())
    """
    assert run_python(code, path).stdout == "False\n"


def test_fsdp2_resumes_from_a_background_save(device, tmp_path):
    """On CUDA the ranks use NCCL, which wants a GPU for each, so one GPU means one rank."""
    count = 2 if device.type == "cpu" else min(2, torch.cuda.device_count())
    worker = Path(__file__).with_name("fsdp_worker.py")
    process = ranks.launch(worker, count, tmp_path / "run", tmp_path, device.type)
    assert process.returncode == 0, process.stderr
    for rank in range(count):
        uninterrupted, resumed = pt.load(tmp_path / f"losses-{rank}.pytree")
        assert uninterrupted == resumed and len(set(resumed)) == 3
