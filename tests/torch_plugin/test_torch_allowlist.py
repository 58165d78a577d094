"""What `trust="torch"` covers."""

import pytest

import pytree_plugins as pt
from allowlists import assert_covers_what_was_reviewed, assert_needs_its_exact_name, rt

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.ao import quantization  # noqa: E402
from torch.nn.utils import prune  # noqa: E402
from torch.optim import lr_scheduler, swa_utils  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.linspace(-1, 1, 8).reshape(2, 4)


@pytest.mark.slow
def test_what_the_list_covers():
    assert_covers_what_was_reviewed("torch", "torch")


@pytest.mark.parametrize(
    "name",
    [
        *("load", "save", "hub.load", "jit.load", "compile", "from_file", "set_default_dtype"),
        *("jit.ScriptModule", "fx.GraphModule", "fx.graph_module.reduce_graph_module"),
        *("storage._load_from_bytes", "nn.parallel.DistributedDataParallel"),
        *("nn.functional.handle_torch_function", "nn.functional.triplet_margin_with_distance_loss"),
        "nn.modules.module.register_module_forward_hook",
    ],
)
def test_the_rest_needs_its_exact_name(name):
    assert_needs_its_exact_name(f"torch.{name}")


def test_every_layer_optimizer_and_scheduler_is_listed():
    bases = (nn.Module, torch.optim.Optimizer, lr_scheduler.LRScheduler)
    for module in (nn, torch.optim, lr_scheduler):
        classes = [c for c in vars(module).values() if isinstance(c, type) and issubclass(c, bases)]
        assert rt(classes, module if module is nn else "torch.optim") == classes


@pytest.mark.parametrize("activation", ["relu", "gelu", nn.functional.logsigmoid, nn.SiLU()])
def test_torch_nn_covers_the_functions_that_its_layers_hold(activation):
    layer = nn.TransformerEncoderLayer(4, 2, 8, activation=activation).eval()
    assert torch.equal(rt(layer, "torch.nn")(X), layer(X))


def test_torch_nn_does_not_cover_optimizers():
    with pytest.raises(pt.UnsupportedTypeError, match="trust="):
        pt.dumps(torch.optim.SGD, trust="torch.nn")


@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        nn.DataParallel,
    ],
)
def test_hooks_and_wrappers(wrap):
    layer = wrap(nn.Linear(4, 2)).eval()
    assert torch.equal(rt(layer, "torch.nn")(X), layer(X))


def test_static_quantization():
    model = quantization.QuantWrapper(nn.Sequential(nn.Linear(4, 2), nn.ReLU())).eval()
    model.qconfig = quantization.default_qconfig
    model = quantization.prepare(rt(model, "torch"))
    model(X)
    model = quantization.convert(model)
    assert torch.equal(rt(model, "torch")(X), model(X))


def test_fake_quantization():
    layer = quantization.default_fake_quant()
    assert torch.equal(rt(layer, "torch")(X), layer(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [1, 2]),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 1, 9),
        lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.1, 1),
        lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.1, 1, mode="triangular2"),
        lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.1, 1, mode="exp_range"),
        lambda optimizer: lr_scheduler.ChainedScheduler([lr_scheduler.LinearLR(optimizer)]),
        lambda optimizer: swa_utils.SWALR(optimizer, 0.5),
        lambda optimizer: swa_utils.SWALR(optimizer, 0.5, anneal_strategy="linear"),
    ],
)
def test_schedulers(make):
    scheduler = make(torch.optim.SGD(nn.Linear(4, 2).parameters(), 0.1))
    loaded = rt(scheduler, "torch.optim")
    for each in (loaded, scheduler):
        each.optimizer.step()
        each.step()
    assert loaded.get_last_lr() == scheduler.get_last_lr()


def test_an_averaged_model():
    model = swa_utils.AveragedModel(nn.Linear(4, 2))
    assert torch.equal(rt(model, "torch")(X), model(X))


def test_no_error_advises_trust_in_the_unpickler_of_storages():
    for storage in (X.untyped_storage(), X.storage()):
        with pytest.raises(pt.UnsupportedTypeError, match="save a tensor on it"):
            pt.dumps(storage, trust="torch.storage._load_from_bytes")
