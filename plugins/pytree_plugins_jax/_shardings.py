"""Describe the sharding of a `ShapeDtypeStruct` as plain data, and make it again."""

import dataclasses
import warnings
from math import prod
from typing import Any

import numpy as np
from jax.sharding import (
    AbstractDevice,
    AbstractMesh,
    AxisType,
    Mesh,
    NamedSharding,
    PartitionSpec,
)

import pytree_plugins as pt

from . import _devices, _releases

_DESCRIPTION = {"memory_kind": str | None, "devices": list[str] | None}
_MESH = {
    "axes": list[tuple[object, int, str]],
    "spec": PartitionSpec,
    "abstract_device": dict[str, str | int | None] | None,
}


def describe(sharding: Any) -> dict[str, Any] | None:
    """Return a sharding as saveable data."""
    if sharding is None:
        return None
    if type(sharding) is not NamedSharding and not _releases.is_single_device(sharding):
        raise pt.UnsupportedTypeError(
            f"a {type(sharding).__name__} cannot be stored; use a NamedSharding, or none"
        )
    description: dict[str, Any] = {"memory_kind": sharding.memory_kind, "devices": None}
    devices = None
    if type(sharding) is not NamedSharding:
        devices = list(sharding.device_set)
    else:
        mesh = sharding.mesh
        kinds = [kind.name for kind in mesh.axis_types]
        description["axes"] = list(zip(mesh.axis_names, mesh.axis_sizes, kinds, strict=True))
        description["spec"] = sharding.spec
        if isinstance(mesh, Mesh):
            devices = list(mesh.devices.flat)
        elif mesh.abstract_device is not None:
            description["abstract_device"] = dataclasses.asdict(mesh.abstract_device)
    if devices is not None:
        if not sharding.is_fully_addressable:
            raise pt.UnsupportedTypeError(
                "this sharding spans several processes; save the shape and dtype without it"
            )
        description["devices"] = list(map(_devices.label_of, devices))
    return _checked(description)


def _checked(description: dict[str, Any]) -> dict[str, Any]:
    labels = pt.expect(description, _DESCRIPTION)["devices"]
    if "axes" not in description:
        return pt.expect(description, len(labels or ()) == 1, "a sharding has not one device")
    sizes = [size for _, size, _ in pt.expect(description, _MESH)["axes"]]
    fits = min(sizes, default=1) > 0 and (
        labels is None or len(labels) == len(set(labels)) == prod(sizes)
    )
    return pt.expect(description, fits, "a sharding does not fit its mesh")


def make(description: dict[str, Any] | None) -> Any:
    """Make a sharding from what `describe` returned. If its devices are absent, it has none."""
    if description is None:
        return None
    labels, memory_kind = _checked(description)["devices"], description["memory_kind"]
    devices = None if labels is None else list(map(_devices.find, labels))
    if devices is not None and None in devices:
        warnings.warn(
            f"JAX has no device {labels[devices.index(None)]!r:.40} here, so a ShapeDtypeStruct "
            "is loaded without its devices",
            stacklevel=2,
        )
        if "axes" not in description:
            return None
        devices = None  # An abstract mesh still has the axes that the partition spec names.
    if "axes" not in description:
        (device,) = devices or []
        return _releases.single_device(device, memory_kind)
    axes, spec = description["axes"], description["spec"]
    names, sizes = tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes)
    kinds = tuple(AxisType[axis[2]] for axis in axes)
    if devices is None:
        fields = description.get("abstract_device")
        known = {field.name for field in dataclasses.fields(AbstractDevice)}  # It has gained some.
        device = fields and AbstractDevice(**{name: fields.get(name) for name in known})
        abstract = AbstractMesh(sizes, names, kinds, abstract_device=device)
        return NamedSharding(abstract, spec, memory_kind=memory_kind)
    mesh = Mesh(np.array(devices).reshape(sizes), names, kinds)
    return NamedSharding(mesh, spec, memory_kind=memory_kind)
