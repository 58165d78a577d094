"""Choose the device that a loaded tensor goes to."""

from typing import Any

import torch

from ._warn import warn

CPU = torch.device("cpu")


def present(name: str) -> torch.device | None:
    """Return the device that a file names, if this process has it."""
    try:
        device = torch.device(name)
    except RuntimeError:  # Another framework's name, or that of a backend that is not loaded.
        return None
    if device.type == "cpu":
        return CPU
    accelerator = torch.accelerator.current_accelerator()
    if accelerator is None or accelerator.type != device.type:
        return None
    return device if 0 <= (device.index or 0) < torch.accelerator.device_count() else None


def choose(asked: Any, stored: str | None) -> torch.device:
    """Return the device that was asked for; or else the stored one, or else the CPU."""
    if asked is not None:
        device = torch.device(asked)
        return CPU if device.type == "cpu" else device
    if stored is None:
        return CPU
    found = present(stored)
    if found is None:
        warn(
            f"tensors saved from {stored} are loaded on the CPU, because there is no such device "
            "here; pass device= to choose one"
        )
    return found or CPU
