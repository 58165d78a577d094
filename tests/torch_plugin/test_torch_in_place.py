"""`load_into`, `cast=` and `device=` with torch."""

import dataclasses
import io

import pytest
import torch

import pytree_plugins as pt
from support import assert_same, load_into, rt, run_python


def trained(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 3)).square().sum().backward()
    optimizer.step()
    return model, optimizer


def test_a_model_and_its_optimizer():
    old, new = trained(0), trained(1)
    load_into([part.state_dict() for part in new], [part.state_dict() for part in old])
    assert_same(*([part.state_dict() for part in pair] for pair in (old, new)))


def test_tensors_that_need_care():
    with torch.inference_mode():
        frozen = torch.zeros(2)
    state = [torch.nn.Parameter(torch.zeros(2)), frozen, torch.zeros(2).to_sparse()]
    load_into(
        state.copy(), [torch.ones(2), torch.ones(2, requires_grad=True), torch.ones(2).to_sparse()]
    )
    assert [tensor.to_dense().tolist() for tensor in state] == [[1, 1]] * 3
    assert [tensor.requires_grad for tensor in state] == [True, False, False]


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.zeros(2, device="meta"), "to_empty"),
        (torch.zeros(1).expand(2), "expanded"),
        (torch.zeros(2).to_sparse(), "dense"),
    ],
)
def test_a_tensor_that_cannot_be_filled_is_found_first(tensor, message):
    first = torch.zeros(2)
    with pytest.raises(pt.StructureError, match=rf"\[1\].*{message}"):
        load_into([first, tensor], [torch.ones(2), torch.ones(2)])
    assert not first.any()


def test_a_cast_keeps_a_parameter_and_its_memory_format():
    saved = torch.nn.Parameter(torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last))
    loaded = rt(saved, like=saved.bfloat16(), cast=True)
    assert_same(loaded, torch.nn.Parameter(saved.bfloat16()))
    assert loaded.stride() == saved.stride()


def test_a_slice_of_a_parameter_is_a_tensor():
    with pt.Reader(io.BytesIO(pt.dumps(torch.nn.Parameter(torch.eye(3))))) as file:
        part = file.array(())[1]
    assert (type(part), part.tolist()) == (torch.Tensor, [0, 1, 0])


def test_an_outdated_node_does_not_import_torch_for_numpy(path):
    layer = dataclasses.make_dataclass("Layer", ["w"])
    registry = pt.Registry()
    registry.register(pt.record(layer, serialized_type_name="t.Layer"))
    pt.save(layer(torch.ones(2)), path, registry=registry)
    code = """
        import dataclasses
        layer = dataclasses.make_dataclass("Layer", ["v"])
        upgrades = {1: lambda old: {"v": old["w"]}}
        pt.register(pt.record(layer, serialized_type_name="t.Layer", version=2, upgrades=upgrades))
        assert pt.load(sys.argv[1], select="v", arrays="numpy").tolist() == [1, 1]
        assert "torch" not in sys.modules
    """
    run_python(code, path)


@pytest.mark.parametrize("options", [{"arrays": "numpy"}, {"device": "meta"}])
def test_an_upgrade_gets_the_tensors_that_were_saved(options):
    def upgrade(old):
        assert old["w"].sum().item() == 6
        return {"w": old["w"].transpose(0, 1)}

    layer, old, new = dataclasses.make_dataclass("Layer", ["w"]), pt.Registry(), pt.Registry()
    old.register(pt.record(layer, serialized_type_name="t.Layer"))
    new.register(pt.record(layer, serialized_type_name="t.Layer", version=2, upgrades={1: upgrade}))
    data = pt.dumps(layer(torch.ones(2, 3)), registry=old)
    loaded = pt.loads(data, select="w", registry=new, **options)
    assert (loaded.shape, str(loaded.device)) == ((3, 2), options.get("device", "cpu"))
    assert isinstance(loaded, torch.Tensor) == ("device" in options)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", ["to_sparse", "to_sparse_csr", "to_sparse_csc"])
def test_a_sparse_tensor_takes_another_number_of_values(form):
    for old, new in [(torch.eye(3), torch.ones(3, 3)), (torch.ones(3, 3), torch.eye(3))]:
        target = getattr(old, form)()
        load_into([target], [getattr(new, form)()])
        assert torch.equal(target.to_dense(), new)


class TestGenerators:
    @pytest.fixture(autouse=True)
    def two_gpus(self, monkeypatch):
        class Generator:
            def __init__(self, device):
                self.device = str(device)

            def set_state(self, state):
                self.state = bytes(state.tolist())

        self.on_the_cpu = pt.dumps(torch.Generator())
        self.stored = pt.loads(
            self.on_the_cpu, registry=pt.Registry(exclude=["torch"]), unknown="keep"
        )
        self.stored.context.update(device="cuda:3", state=b"sixteen bytes...")
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
        monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
        monkeypatch.setattr(torch, "Generator", Generator)

    def test_it_follows_device(self):
        loaded = rt(self.stored, device="cuda:1")
        assert (loaded.device, loaded.state) == ("cuda:1", b"sixteen bytes...")

    @pytest.mark.parametrize("device", [None, "cpu"])
    def test_it_keeps_its_kind_of_device(self, device):
        with pytest.warns(UserWarning, match="cuda:3.* is loaded on cuda"):
            assert rt(self.stored, device=device).device == "cuda"
        assert pt.loads(self.on_the_cpu, device="cuda:1").device == "cpu"
