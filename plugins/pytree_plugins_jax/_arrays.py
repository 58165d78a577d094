"""Arrays and typed PRNG keys."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding
from numpy.typing import NDArray

import pytree_plugins as pt
import pytree_plugins_numpy

from . import _devices, _dtypes, _internals, _releases


def _check_readable(value: Any) -> None:
    if value.is_deleted():
        raise pt.UnsupportedTypeError(
            "this JAX array has been deleted, perhaps by donation to a jitted function; "
            "save what the function returned"
        )
    if not value.is_fully_addressable and not value.is_fully_replicated:
        raise pt.UnsupportedTypeError(
            "this JAX array spans several processes, and a save reads only local devices; call "
            "pytree_plugins_jax.distributed.save in every process"
        )


def _host_bytes(value: Any) -> NDArray[np.uint8]:
    _check_readable(value)
    if not value.is_fully_addressable:
        value = value.addressable_data(0)
    devices = value.sharding.device_set
    if len(devices) > 1 or next(iter(devices)).platform != "cpu":
        # JAX keeps a host copy for as long as the array that was read lives, so read a twin.
        shards = [shard.data for shard in value.addressable_shards]
        value = jax.make_array_from_single_device_arrays(value.shape, value.sharding, shards)
    return np.ascontiguousarray(value).reshape(-1).view(np.uint8)


def _to_array(value: Any) -> pt.Array:
    _check_readable(value)
    if value.dtype.name not in _dtypes.SCALAR_TYPES:
        raise pt.UnsupportedTypeError(f"a JAX array of the dtype {value.dtype} cannot be stored")
    return pt.Array(
        value.dtype.name,
        value.shape,
        partial(_host_bytes, value),
        itemsize=value.dtype.itemsize,
        device=_devices.stored_label(value.sharding),
        info={"weak_type": True} if value.weak_type else None,
        copies=not is_in_host_memory(value.sharding),
    )


def is_in_host_memory(sharding: Any) -> bool:
    """Tell whether reading an array may give a view of it, which a donation would overwrite."""
    is_on_cpu = next(iter(sharding.device_set)).platform == "cpu"
    return is_on_cpu or sharding.memory_kind not in (None, "device")


def _key_to_array(key: Any) -> pt.Array:
    _check_readable(key)
    name = _dtypes.impl_name(key)
    with _devices.eagerly():
        array = _to_array(jax.random.key_data(key))
    array.info = {"impl": name}
    return array


def _host_array(array: pt.Array) -> NDArray[Any]:
    host = pytree_plugins_numpy.from_array(array)
    dtype = host.dtype.newbyteorder("=")
    _dtypes.check_loadable(dtype)
    # JAX adopts aligned host memory even when told not to alias it, so what another loaded
    # array can write to is copied here.
    private = array.shared is None and host.flags.aligned
    return np.array(host, dtype, order="C", copy=None if private else True)


def _put(array: pt.Array, device: Any) -> Any:
    host, finish = _host_array(array), _finisher(array)
    place = _devices.place_for(device, array.device)
    with _devices.eagerly():
        if isinstance(place, _devices.Uncommitted):
            with jax.default_device(place.device):
                return finish(jax.device_put(host))
        if isinstance(place, Sharding) and not place.is_fully_addressable:
            # `device_put` would have the processes compare their copies.
            return finish(
                jax.make_array_from_callback(host.shape, place, host.__getitem__, host.dtype)
            )
        return finish(jax.device_put(host, place))


def _finisher(array: pt.Array) -> Callable[[Any], Any]:
    """Return what makes a weakly typed array, or keys, of an array's plain values."""
    info = array.info or {}
    if "impl" not in info:
        pt.expect(array, info in ({}, {"weak_type": True}), "a JAX array has unknown properties")
        return _internals.weakly_typed if info else lambda value: value
    dtype = _dtypes.key_dtype(info["impl"])
    words = _dtypes.key_data_shape((), dtype)
    fits = len(info) == 1 and array.dtype == "uint32" and tuple(array.shape[-len(words) :]) == words
    pt.expect(array, fits, f"this array is not the data of {dtype}")
    return partial(jax.random.wrap_key_data, impl=info["impl"])


def _key_from_array(array: pt.Array, device: Any) -> Any:
    pt.expect(array.info, {"impl": str})
    return _put(array, device)


def _from_boxes(shape: tuple[int, ...], read: Callable[..., pt.Array], device: Any) -> Any:
    """Read each box that this process's devices hold, once."""
    if not isinstance(device, Sharding) or not device.addressable_devices:
        return None
    boxes = {
        d: box_of(index, shape)
        for d, index in device.addressable_devices_indices_map(shape).items()
    }
    parts = {}
    with _devices.eagerly():
        for box in dict.fromkeys(boxes.values()):
            host = _host_array(array := read(*box))
            for holder in (holder for holder in boxes if boxes[holder] == box):
                parts[holder] = jax.device_put(
                    host, _releases.single_device(holder, device.memory_kind)
                )
        whole = jax.make_array_from_single_device_arrays(shape, device, list(parts.values()))
        return _finisher(array)(whole)


def box_of(index: Any, shape: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the start and the shape of the part of an array that a device holds."""
    ranges = [range(size)[part] for size, part in zip(shape, index or (), strict=True)]
    return tuple(part.start for part in ranges), tuple(map(len, ranges))


def spec_of(shape: tuple[int, ...], dtype: Any, place: Any) -> pt.ArraySpec:
    """Describe what a file holds for an array or for keys of this shape and dtype."""
    if _dtypes.is_key(dtype):
        return pt.ArraySpec(_dtypes.key_data_shape(shape, dtype), "uint32", "jax", place)
    return pt.ArraySpec(shape, dtype.name, "jax", place)


def _array_spec(value: Any) -> pt.ArraySpec:
    # No bytes are needed, so an array that was donated still serves as a template.
    place = _devices.template_place(value.sharding, value.committed)
    return spec_of(value.shape, value.dtype, place)


TYPES: list[pt.Declaration] = [
    pt.ArrayType(
        _internals.ARRAY_CLASS,
        serialized_type_name="jax.Array",
        framework="jax",
        to_array=_to_array,
        from_array=_put,
        from_boxes=_from_boxes,
        cast=pytree_plugins_numpy.cast,
        array_spec=_array_spec,
        attributes=_internals.added_attributes,
        views=False,
    ),
    pt.ArrayType(
        _internals.KEY_CLASS,
        serialized_type_name="jax.random.key",
        framework="jax",
        to_array=_key_to_array,
        from_array=_key_from_array,
        array_spec=_array_spec,
        attributes=_internals.added_attributes,
        default=False,
        views=False,
    ),
    pt.Refusal(
        jax.core.Tracer,
        advice="a tracer has no value yet; save outside jax.jit, jax.grad and jax.vmap, "
        "or from jax.debug.callback",
    ),
]
