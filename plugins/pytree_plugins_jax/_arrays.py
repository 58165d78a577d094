"""Arrays and typed PRNG keys."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

import pytree_plugins as pt
import pytree_plugins_numpy

from . import _devices, _dtypes, _internals


def _check_readable(value: Any) -> None:
    if value.is_deleted():
        raise pt.UnsupportedTypeError(
            "this JAX array has been deleted, perhaps by donation to a jitted function; "
            "save what the function returned"
        )
    if not value.is_fully_addressable:
        raise pt.UnsupportedTypeError(
            "this JAX array spans several processes, and a save reads only local devices; gather "
            "it with jax.experimental.multihost_utils.process_allgather, and save from one process"
        )


def _host_bytes(value: Any) -> NDArray[np.uint8]:
    _check_readable(value)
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
        # The CPU's devices share the host's memory, which a donation would overwrite.
        copies=next(iter(value.sharding.device_set)).platform != "cpu",
    )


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


def _put(array: pt.Array, device: Any, finish: Callable[[Any], Any] = lambda value: value) -> Any:
    host = _host_array(array)
    place = _devices.place_for(device, array.device)
    with _devices.eagerly():
        if isinstance(place, _devices.Uncommitted):
            with jax.default_device(place.device):
                return finish(jax.device_put(host))
        return finish(jax.device_put(host, place))


def _from_array(array: pt.Array, device: Any) -> Any:
    if not array.info:
        return _put(array, device)
    pt.expect(array, array.info == {"weak_type": True}, "a JAX array has unknown properties")
    return _put(array, device, _internals.weakly_typed)


def _key_from_array(array: pt.Array, device: Any) -> Any:
    info = array.info or {}
    dtype = _dtypes.key_dtype(info.get("impl"))
    words = _dtypes.key_data_shape((), dtype)
    fits = len(info) == 1 and array.dtype == "uint32" and tuple(array.shape[-len(words) :]) == words
    pt.expect(array, fits, f"this array is not the data of {dtype}")
    return _put(array, device, partial(jax.random.wrap_key_data, impl=info["impl"]))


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
        from_array=_from_array,
        cast=pytree_plugins_numpy.cast,
        array_spec=_array_spec,
        views=False,
    ),
    pt.ArrayType(
        _internals.KEY_CLASS,
        serialized_type_name="jax.random.key",
        framework="jax",
        to_array=_key_to_array,
        from_array=_key_from_array,
        array_spec=_array_spec,
        default=False,
        views=False,
    ),
    pt.Refusal(
        jax.core.Tracer,
        advice="a tracer has no value yet; save outside jax.jit, jax.grad and jax.vmap, "
        "or from jax.debug.callback",
    ),
]
