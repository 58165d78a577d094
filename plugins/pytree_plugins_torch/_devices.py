"""Choose the device that a loaded tensor goes to."""

from typing import Any

import torch

import pytree_plugins as pt

from ._warn import warn

CPU = torch.device("cpu")


def present(name: Any) -> torch.device | None:
    """Return the device that a file or a user names, if this process has it."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):  # Another framework's name, or an unloaded backend's.
        return None
    if device.type == "cpu":
        return CPU
    accelerator = torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type != device.type:
        return None
    try:
        count = torch.accelerator.device_count()
    except RuntimeError:  # torch 2.7, built for CUDA, on a machine without a driver.
        return None
    return device if 0 <= (device.index or 0) < count else None


def choose(asked: Any, stored: str | None) -> torch.device:
    """Return the device that was asked for; or else the stored one, or else the CPU."""
    if asked is not None:
        device = torch.device("meta") if str(asked) == "meta" else present(asked)
        if device is None:
            raise pt.StructureError(f"torch has no device {asked!r} here; pass another as device=")
        return device
    if stored is None:
        return CPU
    found = present(stored)
    if found is None:
        warn(
            f"tensors saved from {stored} are loaded on the CPU, because there is no such device "
            "here; pass device= to choose one"
        )
    return found or CPU
