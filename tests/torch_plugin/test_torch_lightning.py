"""Lightning's checkpoints, with real trainers."""

import os
import re

import fsspec
import pytest
import torch
from torch import nn

import pytree_plugins as pt
from support import ROOT, assert_same, run_python

lightning = pytest.importorskip("lightning")

from lightning.pytorch.callbacks import ModelCheckpoint  # noqa: E402
from lightning.pytorch.plugins import AsyncCheckpointIO  # noqa: E402

from pytree_plugins_torch.lightning import PytreeCheckpointIO, load_from_checkpoint  # noqa: E402
from torch_plugin.lightning_runs import Configured, Data, Model, fit, trainer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def saved(path, trust=(), **hyperparameters):
    fitter = fit(PytreeCheckpointIO(trust=trust), **hyperparameters)
    fitter.save_checkpoint(path, weights_only=False)
    return fitter.lightning_module


def assert_same_weights(a, b):
    assert_same(a.state_dict(), b.state_dict())


@pytest.mark.parametrize("weights_only", [False, True])
@pytest.mark.parametrize("is_remote", [False, True])
def test_model_checkpoint_keeps_the_best_and_the_last(tmp_path, is_remote, weights_only):
    folder = f"{'memory:/' if is_remote else ''}{tmp_path}/not/made/yet"
    keeper = ModelCheckpoint(
        folder, "{epoch}", "loss", save_top_k=2, save_last=True, save_weights_only=weights_only
    )
    fitter = fit(PytreeCheckpointIO(), 4, keeper)
    system, name = fsspec.core.url_to_fs(folder)
    names = sorted(map(os.path.basename, system.ls(name, detail=False)))
    assert names == ["epoch=2.ckpt", "epoch=3.ckpt", "last.ckpt"]
    assert ("optimizer_states" not in pt.load(keeper.last_model_path)) == weights_only
    assert_same_weights(load_from_checkpoint(Model, keeper.best_model_path), fitter.model)
    expected = [{"loss": keeper.best_model_score.item()}]
    for evaluate in (trainer(PytreeCheckpointIO()).validate, trainer(PytreeCheckpointIO()).test):
        found = evaluate(Model(), Data(), ckpt_path=keeper.best_model_path, verbose=False)
        assert found == expected


@pytest.mark.slow
@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_a_run_resumes_bit_for_bit_in_a_new_process(tmp_path, package):
    pytest.importorskip(package)
    # Both are new processes: what other tests import can change this one's number of threads.
    first = """
        import torch
        from lightning.fabric.utilities.data import AttributeDict
        from pytree_plugins_torch.lightning import PytreeCheckpointIO
        from torch_plugin.lightning_runs import fit, pl

        keeper = pl.callbacks.ModelCheckpoint(".", "{epoch}", save_top_k=-1)
        whole = fit(PytreeCheckpointIO(), 5, keeper, extra=AttributeDict(a=1))
        torch.save([whole.model.state_dict(), whole.optimizers[0].state_dict()], "whole.pt")
    """
    second = """
        from pytree_plugins_torch.lightning import PytreeCheckpointIO, load_from_checkpoint
        from torch_plugin.lightning_runs import Model, fit

        resumed = fit(PytreeCheckpointIO(), 5, seed=1, resume="epoch=1.ckpt")
        resumed.save_checkpoint("resumed.ckpt")
        assert load_from_checkpoint(Model, "epoch=1.ckpt").hparams.extra.a == 1
    """
    for code in (first, second):
        run_python(code, cwd=tmp_path, env={"LIGHTNING": package})
    resumed = pt.load(tmp_path / "resumed.ckpt")
    weights, optimizer = torch.load(tmp_path / "whole.pt")
    assert resumed["global_step"] == 20
    assert_same(resumed["state_dict"], weights)
    assert_same(resumed["optimizer_states"], [optimizer])


def test_saves_in_the_background(tmp_path):
    keeper = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    whole = fit(AsyncCheckpointIO(PytreeCheckpointIO()), 3, keeper)
    pt.verify(tmp_path / "epoch=0.ckpt")
    resumed = fit(
        AsyncCheckpointIO(PytreeCheckpointIO()), 3, seed=1, resume=tmp_path / "epoch=0.ckpt"
    )
    assert_same_weights(resumed.model, whole.model)


def test_a_link_to_the_best_checkpoint_is_replaced_not_written_through(tmp_path):
    keeper = ModelCheckpoint(tmp_path, "best", save_last="link")
    fit(io := PytreeCheckpointIO(), 1, keeper)
    assert (tmp_path / "last.ckpt").is_symlink()
    io.save_checkpoint({"epoch": 9}, tmp_path / "last.ckpt")
    assert {file.name: pt.load(file)["epoch"] for file in tmp_path.iterdir()} == {
        "best.ckpt": 0,
        "last.ckpt": 9,
    }


def test_classes_and_modules_among_the_hyperparameters(path):
    given = {"optimizer": torch.optim.SGD, "activation": nn.PReLU()}
    with pytest.raises(pt.UnsupportedTypeError, match=r"(?s)\['hyper_parameters'\].*add trust="):
        saved(path, **given)
    model = saved(path, "torch", **given)
    with pytest.raises(pt.UnknownTypeError, match="add trust="):
        load_from_checkpoint(Model, path)
    loaded = load_from_checkpoint(Model, path, trust="torch")
    assert loaded.hparams.optimizer is torch.optim.SGD and type(loaded.layers[2]) is nn.PReLU
    assert_same_weights(loaded, model)


def test_omegaconf_among_the_hyperparameters_and_as_all_of_them(path):
    omegaconf = pytest.importorskip("omegaconf")
    config = omegaconf.OmegaConf.create({"width": 2, "height": "${width}"})
    saved(path, extra=config)
    within = load_from_checkpoint(Model, path).hparams.extra
    assert omegaconf.OmegaConf.to_container(within) == {"width": 2, "height": "${width}"}

    holder = trainer(PytreeCheckpointIO())
    holder.strategy.connect(model := Configured(config))
    holder.save_checkpoint(path)
    loaded = load_from_checkpoint(Configured, path)
    assert type(loaded.hparams) is omegaconf.DictConfig and loaded.hparams == config
    assert_same_weights(loaded, model)


def test_overrides_strictness_and_devices(path):
    saved(path, width=5)
    assert load_from_checkpoint(Model, path, extra=7).hparams.extra == 7
    with pytest.raises(RuntimeError, match="Missing key"):
        load_from_checkpoint(Model, path, activation=nn.PReLU())
    with pytest.warns(UserWarning, match="not in the checkpoint"):
        loose = load_from_checkpoint(Model, path, activation=nn.PReLU(), strict=False)
    assert loose.layers[0].out_features == 5
    assert load_from_checkpoint(Model, path, map_location=torch.device("cpu")).device.type == "cpu"
    with pytest.raises(RuntimeError, match="CUDA"):
        load_from_checkpoint(Model, path, map_location="cuda:99")
    checkpoint = PytreeCheckpointIO().load_checkpoint(path, map_location={"cpu": "meta"})
    assert all(tensor.is_meta for tensor in checkpoint["state_dict"].values())


def test_a_data_module(path):
    fitter = trainer(PytreeCheckpointIO())
    fitter.fit(Model(), data := Data(batch_size=8))
    fitter.save_checkpoint(path)
    loaded = load_from_checkpoint(Data, path)
    assert loaded.hparams.batch_size == 8
    assert_same(loaded.state_dict(), data.state_dict())


def test_fabric(path):
    fabric = lightning.Fabric(accelerator="cpu", plugins=[PytreeCheckpointIO()])
    model, fresh = nn.Linear(2, 2), nn.Linear(2, 2)
    fabric.save(path, {"model": model, "step": 3})
    assert pt.load(path, select="step") == 3
    assert fabric.load(path, {"model": fresh}) == {"step": 3}
    assert_same_weights(fresh, model)


def test_an_old_checkpoint_gets_the_advice_to_convert_it(tmp_path):
    fit(None).save_checkpoint(old := tmp_path / "old.ckpt")
    advice = "written by torch.save.*pytree-plugins convert"
    with pytest.raises(pt.FormatError, match=advice):
        load_from_checkpoint(Model, old)
    with pytest.raises(pt.FormatError, match=advice):
        fit(PytreeCheckpointIO(), resume=old)
    old.write_text("<html>")
    with pytest.raises(pt.FormatError, match="HTML"):
        load_from_checkpoint(Model, old)


@pytest.mark.parametrize(
    "changes",
    [
        {"hparams_type": torch.Generator},
        {"hyper_parameters": range(10**11)},
        {"hparams": range(10**11)},
        {"state_dict": 3},
        {"pytorch-lightning_version": None},
    ],
)
def test_a_file_that_no_trainer_wrote(path, changes):
    pt.save({"pytorch-lightning_version": "2.6.0", "state_dict": {}, **changes}, path)
    with pytest.raises(pt.CorruptFileError):
        load_from_checkpoint(Model, path)


def test_each_option_goes_to_the_calls_that_take_it(path):
    io = PytreeCheckpointIO(metadata={"run": 1}, omit=callable, unknown="keep", fsync=False)
    io.save_checkpoint({"hook": lambda: 0}, path)
    assert pt.inspect(path).metadata == {"run": 1}
    assert io.load_checkpoint(path)["hook"].kind == "omitted"
    io.remove_checkpoint(path)
    io.remove_checkpoint(path)
    with pytest.raises(FileNotFoundError):
        io.load_checkpoint(path)
    with pytest.raises(TypeError, match="fsink"):
        PytreeCheckpointIO(fsink=False)


@pytest.mark.slow
def test_the_page_runs(tmp_path):
    page = (ROOT / "docs/lightning.md").read_text()
    run_python("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), cwd=tmp_path)
    assert pt.load(tmp_path / "checkpoints/last.ckpt", select="epoch") == 3


@pytest.mark.parametrize("is_whole", [True, False])
def test_weights_in_double_precision_are_not_rounded(path, is_whole):
    fitter = fit(PytreeCheckpointIO())
    model = fitter.lightning_module
    (model if is_whole else model.layers[0]).double()
    nn.init.constant_(model.layers[0].weight, 0.1)
    fitter.save_checkpoint(path, weights_only=False)
    loaded = load_from_checkpoint(Model, path)
    assert_same_weights(loaded, model)
    assert loaded.dtype is model.dtype
