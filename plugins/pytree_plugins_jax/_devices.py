"""Name devices in files, and put arrays on them."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import AbstractMesh, NamedSharding, Sharding

import pytree_plugins as pt

from ._internals import NO_MESH, current_mesh

_LABEL = re.compile(r"([A-Za-z]+)(?::([0-9]{1,9}))?")
_BACKENDS = {"cpu": "cpu", "cuda": "gpu", "gpu": "gpu", "tpu": "tpu"}


@dataclass(frozen=True)
class Uncommitted:
    """A device that JAX is free to move an array from, as it is for a newly made array."""

    device: Any


@contextmanager
def eagerly() -> Iterator[None]:
    """Step out of the caller's trace, and of its mesh, which rejects arrays on other devices."""
    with jax.core.eval_context(), jax.set_mesh(NO_MESH):
        yield


def label_of(device: Any) -> str:
    """Name a device as other frameworks do, by its place among this process's devices."""
    platform = "cuda" if device.platform == "gpu" else device.platform
    return f"{platform}:{jax.local_devices(backend=device.platform).index(device)}"


def stored_label(sharding: Sharding) -> str | None:
    """Return what a file says of an array's place: nothing for the first CPU, or for several."""
    device, *others = sharding.device_set
    label = None if others else label_of(device)
    return None if label == "cpu:0" else label


def find(label: str) -> Any:
    """Return the device of this name; `None` if this process has none."""
    if (match := _LABEL.fullmatch(label)) is None:
        return None
    name, index = match[1], int(match[2] or 0)
    if name not in _BACKENDS and name != jax.default_backend():
        return None
    try:
        return jax.local_devices(backend=_BACKENDS.get(name, name))[index]
    except (RuntimeError, IndexError):
        return None


def template_place(sharding: Any, committed: bool = True) -> Any:
    """Return where to load an array whose template has this sharding."""
    if isinstance(sharding, NamedSharding) and isinstance(sharding.mesh, AbstractMesh):
        # What `eval_shape` gives under `set_mesh`: only the current mesh knows the devices.
        mesh = current_mesh()
        if mesh.abstract_mesh != sharding.mesh or mesh.empty:
            return None
        return NamedSharding(mesh, sharding.spec, memory_kind=sharding.memory_kind)
    if not committed and len(sharding.device_set) == 1:
        return Uncommitted(*sharding.device_set)
    return sharding


def place_for(asked: Any, stored: str | None) -> Any:
    """Settle where an array goes, given `device=` or the template's place, and the file's."""
    if type(asked).__module__ == "torch":  # One `device=` serves a tree of several frameworks.
        asked = str(asked)
    if isinstance(asked, str):
        if (device := find(asked)) is None:
            raise pt.StructureError(
                f"JAX has no device {asked!r} here; pass a name such as 'cpu' or 'cuda:0', "
                "a jax.Device or a sharding"
            )
    elif asked is not None:
        return asked
    elif (device := find(stored or "cpu")) is None:
        device = find("cpu") or jax.local_devices()[0]
        if stored is not None:
            warnings.warn(
                f"JAX has no device {stored!r:.40} here, so arrays saved from it are loaded on "
                f"the {device.platform.upper()}; pass device= to choose",
                stacklevel=2,
            )
    # A committed array cannot be used together with sharded ones, so commit only to a choice.
    chosen = (asked or stored) is not None and device != jax.local_devices()[0]
    return device if chosen else Uncommitted(device)
