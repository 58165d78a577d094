"""What differs between the releases of JAX that are supported."""

from typing import Any

import jax

import pytree_plugins as pt

_sharding: Any = jax.sharding
# jax 0.12 deprecates the class in favour of two functions.
_HAS_SINGLE_DEVICE_FUNCTIONS = hasattr(_sharding, "is_single_device_sharding")


def is_single_device(sharding: Any) -> bool:
    """Tell whether a sharding is of the kind that names just one device."""
    if _HAS_SINGLE_DEVICE_FUNCTIONS:
        return bool(_sharding.is_single_device_sharding(sharding))
    return type(sharding) is _sharding.SingleDeviceSharding


def single_device(device: Any, memory_kind: str | None) -> Any:
    """Make such a sharding."""
    if _HAS_SINGLE_DEVICE_FUNCTIONS:
        return _sharding.make_single_device_sharding(device, memory_kind=memory_kind)
    return _sharding.SingleDeviceSharding(device, memory_kind=memory_kind)


def has_manual_axes(struct: Any) -> bool:
    """Tell whether a `ShapeDtypeStruct` is for use within `shard_map`."""
    name = "manual_axis_type" if hasattr(struct, "manual_axis_type") else "vma"
    return getattr(struct, name, None) is not None


def partitions_of(spec: Any) -> list[Any]:
    """Return the axes of a `PartitionSpec`. Later releases refuse to iterate over some."""
    return list(spec.partitions if hasattr(spec, "partitions") else spec)


def unreduced_kind_of(spec: Any) -> str | None:
    """Name the reduction that a `PartitionSpec` awaits, unless that is the default, a sum."""
    kind = getattr(spec, "unreduced_kind", None)
    return None if kind is None or (kind.name == "sum" and spec.unreduced) else str(kind.name)


def unreduced_kind(name: str) -> Any:
    """Return the reduction of this name."""
    kinds = _sharding.UnreducedKind.__members__ if hasattr(_sharding, "UnreducedKind") else {}
    if name not in kinds:
        raise pt.UnknownTypeError(
            f"jax {jax.__version__} has no unreduced_kind {name!r:.40}; upgrade JAX"
        )
    return kinds[name]
