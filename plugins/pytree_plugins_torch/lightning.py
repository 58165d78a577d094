"""Lightning's checkpoints as pytree-plugins files, for `lightning` and for `pytorch_lightning`."""

import importlib
import os
import sys
from contextlib import suppress
from typing import IO, Any, TypeVar

import torch
from fsspec.core import url_to_fs

import pytree_plugins as pt

from ._map_location import MapLocation
from ._options import Options

__all__ = ["PytreeCheckpointIO", "load_from_checkpoint"]

_T = TypeVar("_T")
_Path = str | os.PathLike[str]

# Lightning is published twice, with separate classes: each trainer's package, and its Fabric's.
_FABRICS = {"lightning.pytorch": "lightning.fabric", "pytorch_lightning": "lightning_fabric"}
_CONTAINERS = [f"{fabric}.utilities.data.AttributeDict" for fabric in _FABRICS.values()]
_FORMER_KEYS = ("hparams", "module_arguments")  # Lightning looks for hyperparameters there too.
_ROUNDINGS = ((torch.float32, torch.float64), (torch.complex64, torch.complex128))


class PytreeCheckpointIO:
    """Lightning's `CheckpointIO`, with files that are exact, checksummed and never unpickled.

    Args:
        trust: What the hyperparameters and the other state need, as in `pytree_plugins.save`.
            Lightning's own containers need none.
        options: Other options of `pytree_plugins.save` and `pytree_plugins.load`. Each goes to
            the calls that take it.

    Example:
        >>> import lightning
        >>> trainer = lightning.Trainer(plugins=[PytreeCheckpointIO(trust="torch.optim")])
    """

    def __init__(self, *, trust: Any = (), **options: Any) -> None:
        self._options = Options({"device": "cpu", "trust": [trust, _CONTAINERS], **options})

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: _Path, storage_options: Any = None
    ) -> None:
        """Save to a path or a URL, making its folder. `storage_options` go to fsspec."""
        options = dict(self._options.saving)
        if storage_options is not None:
            options["storage_options"] = storage_options
        system, name = _locate(path, options)
        system.makedirs(os.path.dirname(name), exist_ok=True)
        if not os.path.islink(path):
            pt.save(checkpoint, path, **options)
            return
        # `save_last="link"` leaves a link to the best checkpoint, which a save would write through.
        beside = f"{os.fspath(path)}.{os.getpid()}.pytree-tmp"
        pt.save(checkpoint, beside, **options)
        os.replace(beside, path)

    def load_checkpoint(
        self, path: _Path, map_location: MapLocation = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        """Load a checkpoint, on the CPU unless `map_location` or `device=` says otherwise.

        `weights_only` has no effect: `trust=` alone says what a file may hold.
        """
        checkpoint: dict[str, Any] = self._options.load(path, map_location)
        return pt.expect(checkpoint, dict, "a checkpoint of Lightning is a dict")

    def remove_checkpoint(self, path: _Path) -> None:
        """Delete a checkpoint, if it exists."""
        system, name = _locate(path, self._options.saving)
        with suppress(FileNotFoundError):
            system.rm_file(name)

    def teardown(self) -> None:
        """Do nothing, as no file stays open."""


def load_from_checkpoint(
    cls: type[_T],
    path: _Path | IO[bytes],
    *,
    trust: Any = (),
    map_location: MapLocation = None,
    strict: bool | None = None,
    **overrides: Any,
) -> _T:
    """Do what `cls.load_from_checkpoint` does, which itself reads only pickles.

    Args:
        cls: A `LightningModule` or a `LightningDataModule`.
        path: A path, a URL or a binary file object.
        trust: What the file may use, as in `pytree_plugins.load`.
        map_location: As in `torch.load`. By default the weights go where they were saved from.
        strict: As in `load_state_dict`. By default it is the module's `strict_loading`.
        overrides: Hyperparameters that replace the stored ones, or that were not stored.
    """
    package = _package_of(cls)
    if "hparams_file" in overrides:  # Lightning's own option would pass for a hyperparameter.
        raise TypeError("hparams_file= is not supported; pass its entries as keyword arguments")
    migration = importlib.import_module(f"{package}.utilities.migration")
    checkpoint = Options({"trust": [trust, _CONTAINERS]}).load(path, map_location)
    entries = {"pytorch-lightning_version": str, "state_dict": dict}
    pt.expect(checkpoint, entries, "it is no checkpoint of a Trainer")
    checkpoint, _ = migration.migrate_checkpoint(checkpoint)
    _check_hyperparameters(cls, checkpoint)
    checkpoint.setdefault(cls.CHECKPOINT_HYPER_PARAMS_KEY, {}).update(overrides)  # type: ignore[attr-defined]

    # Private, but nothing public makes a module from a checkpoint that is already in memory.
    load_state = importlib.import_module(f"{package}.core.saving")._load_state
    loaded: _T = load_state(cls, checkpoint, strict=strict, **overrides)
    if isinstance(loaded, torch.nn.Module):
        _keep_double_precision(loaded, checkpoint["state_dict"])
        tensors = (v for v in checkpoint["state_dict"].values() if isinstance(v, torch.Tensor))
        if (first := next(tensors, None)) is not None:
            loaded.to(first.device)
    return loaded


def _keep_double_precision(module: torch.nn.Module, saved: dict[str, Any]) -> None:
    """Undo the rounding of weights that a trainer had widened, as `precision="64-true"` does.

    A new module has torch's default dtype, to which `load_state_dict` rounds what it is given.
    """
    tensors = {name: each for name, each in saved.items() if isinstance(each, torch.Tensor)}
    own = module.state_dict(keep_vars=True)
    rounded = [
        name
        for name, tensor in tensors.items()
        if (getattr(own.get(name), "dtype", None), tensor.dtype) in _ROUNDINGS
    ]
    floats = {tensor.dtype for tensor in tensors.values() if tensor.is_floating_point()}
    if rounded and floats == {torch.float64}:
        module.double()  # Also the buffers that are not saved, and Lightning's `dtype`.
        own = module.state_dict(keep_vars=True)
    for name in rounded:
        own[name].data = tensors[name].to(own[name].device)


def _package_of(cls: type) -> str:
    for package in _FABRICS:
        module = sys.modules.get(package)
        if module and issubclass(cls, (module.LightningModule, module.LightningDataModule)):
            return package
    raise TypeError(f"{cls.__name__} is neither a LightningModule nor a LightningDataModule")


def _check_hyperparameters(cls: Any, checkpoint: dict[str, Any]) -> None:
    """Lightning calls the file's type of hyperparameters, so that must not be just any code."""
    config = getattr(sys.modules.get("omegaconf"), "DictConfig", dict)
    kind = checkpoint.get(cls.CHECKPOINT_HYPER_PARAMS_TYPE)
    is_known = kind is None or type(kind) is str or kind is dict or kind is config
    pt.expect(kind, is_known, "the hyperparameters' type is neither dict nor DictConfig")
    for key in (cls.CHECKPOINT_HYPER_PARAMS_KEY, *_FORMER_KEYS):
        stored = checkpoint.get(key, {})
        pt.expect(stored, isinstance(stored, (dict, config)), f"its {key} are no mapping")


def _locate(path: _Path, options: dict[str, Any]) -> tuple[Any, str]:
    """Return a path's file system, and its name there."""
    system, name = url_to_fs(os.fspath(path), **(options.get("storage_options") or {}))
    return system, name


def _register() -> None:
    """Make the class a `CheckpointIO` of each Lightning that is installed."""
    found = []
    for fabric in _FABRICS.values():
        with suppress(ImportError):
            found.append(importlib.import_module(f"{fabric}.plugins").CheckpointIO)
    if not found:
        raise ImportError("pytree_plugins_torch.lightning needs lightning or pytorch_lightning")
    for base in found:
        base.register(PytreeCheckpointIO)


_register()
