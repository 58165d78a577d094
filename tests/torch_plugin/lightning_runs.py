"""A small model and its data. `LIGHTNING` in the environment chooses the package."""

import importlib
import os

import torch
from torch import nn

pl = importlib.import_module(os.environ.get("LIGHTNING", "lightning.pytorch"))


class Model(pl.LightningModule):
    def __init__(self, width=4, optimizer=None, activation=None, extra=None):
        super().__init__()
        self.save_hyperparameters(logger=False)
        activation = activation or nn.Tanh()
        self.layers = nn.Sequential(nn.Linear(3, width), nn.BatchNorm1d(width), activation)

    def training_step(self, batch):
        return (self.layers(batch) - 0.5).square().mean()

    def validation_step(self, batch):
        self.log("loss", self.training_step(batch))

    test_step = validation_step

    def configure_optimizers(self):
        optimizer = (self.hparams.optimizer or torch.optim.AdamW)(self.parameters(), lr=0.05)
        return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5)]


class Configured(pl.LightningModule):
    def __init__(self, config):
        super().__init__()
        self.save_hyperparameters(config)
        self.layer = nn.Linear(config.width, config.height)


class Data(pl.LightningDataModule):
    def __init__(self, batch_size=4):
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.shuffler = torch.Generator().manual_seed(3)
        self.rows = torch.arange(48.0).reshape(16, 3).sin()

    def train_dataloader(self):
        return torch.utils.data.DataLoader(
            self.rows, self.hparams.batch_size, shuffle=True, generator=self.shuffler
        )

    def val_dataloader(self):
        return torch.utils.data.DataLoader(self.rows, 16)

    test_dataloader = val_dataloader

    def state_dict(self):
        return {"shuffler": self.shuffler.get_state()}

    def load_state_dict(self, state):
        self.shuffler.set_state(state["shuffler"])


def trainer(io, epochs=1, keeper=None):
    return pl.Trainer(
        plugins=[io] if io else None,
        callbacks=[keeper] if keeper else None,
        max_epochs=epochs,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=keeper is not None,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def fit(io, epochs=1, keeper=None, *, seed=0, resume=None, **hyperparameters):
    torch.manual_seed(seed)
    fitter = trainer(io, epochs, keeper)
    fitter.fit(Model(**hyperparameters), Data(), ckpt_path=resume)
    return fitter
