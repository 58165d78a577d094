"""JAX's arrays, on the device under test."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import SingleDeviceSharding

import pytree_plugins as pt


@pytest.fixture
def target(device):
    return jax.devices(device.type)[0]  # This raises if JAX lacks the platform.


@pytest.mark.parametrize("memory", ["device", "pinned_host"])
def test_an_array_is_loaded_into_the_kind_of_memory_that_is_asked_for(target, path, memory):
    sharding = SingleDeviceSharding(target, memory_kind=memory)
    saved = jax.device_put(np.arange(6).astype(jnp.bfloat16), sharding)
    pt.save(saved, path)
    assert pt.load(path).devices() == {target}  # A file holds the device, but no sharding.
    for loaded in (pt.load(path, device=sharding), pt.load(path, like=saved)):
        assert (loaded.devices(), loaded.sharding.memory_kind) == ({target}, memory)
        assert np.asarray(loaded).tolist() == list(range(6))


@pytest.mark.parametrize("memory", ["device", "pinned_host"])
def test_a_background_save_is_safe_from_the_next_steps_donation(target, path, memory):
    home, on_device = (SingleDeviceSharding(target, memory_kind=m) for m in (memory, "device"))
    step = jax.jit(lambda w: jax.device_put(w, on_device) + 1, out_shardings=home, donate_argnums=0)
    weights = step(jax.device_put(np.zeros(1 << 22, "float32"), home))
    future = pt.save_async({"w": weights}, path)
    later = step(donated := weights).block_until_ready()
    future.result()
    assert donated.is_deleted()
    assert (np.asarray(pt.load(path, like={"w": later})["w"]) == 1).all()
    with pytest.raises(pt.UnsupportedTypeError, match="donation"):
        pt.save({"w": donated}, path)
