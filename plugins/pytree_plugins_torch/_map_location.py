"""Apply torch's `map_location` to the tensors of a load, while they are made."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import torch
from torch.serialization import default_restore_location

import pytree_plugins as pt

from . import _devices

MapLocation: TypeAlias = (
    str | bytes | torch.device | Mapping[str, Any] | Callable[[Any, str], Any] | None
)

# Not passed as `device=`, which the arrays of other frameworks would get too.
CURRENT: ContextVar[MapLocation] = ContextVar("map_location", default=None)


@contextmanager
def mapping(map_location: MapLocation) -> Iterator[None]:
    """Return a block within which this thread's loads follow `map_location`."""
    is_data = isinstance(map_location, str | bytes | torch.device | Mapping | None)
    if not (is_data or callable(map_location)):
        raise TypeError(
            f"map_location= takes a device, a dict or a function, not {type(map_location).__name__}"
        )
    token = CURRENT.set(map_location)
    try:
        yield
    finally:
        CURRENT.reset(token)


def moved(tensor: torch.Tensor, array: pt.Array, map_location: MapLocation) -> torch.Tensor:
    """Move a tensor that was made on the CPU from `array`. Tensors on one storage stay on one."""
    source = tensor.untyped_storage()
    known = {} if array.shared is None else array.shared
    if (key := ("torch, moved", id(source))) not in known:
        # The entry holds `source` so that no other storage gets its id.
        known[key] = source, _restored(source, array.device, map_location)
    storage = known[key][1]
    if storage is source:
        return tensor
    result = torch.empty(0, dtype=tensor.dtype, device=storage.device)
    return result.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _restored(
    storage: torch.UntypedStorage, saved_on: str | None, map_location: MapLocation
) -> torch.UntypedStorage:
    target: Any = map_location
    if isinstance(map_location, Mapping):
        target = map_location.get(saved_on or "cpu")
    elif callable(map_location):
        target = map_location(storage, saved_on or "cpu")
        if isinstance(target, torch.UntypedStorage):
            return target
        if target is not None:
            raise TypeError(f"map_location returned a {type(target).__name__}, not a storage")
    if target is None:
        target = _devices.choose(None, saved_on)
    name = target.decode() if isinstance(target, bytes) else str(target)
    if name.startswith("cpu:"):  # `device=` takes this name, though torch's loader does not.
        return storage
    # torch's own function knows the backends that were added with `register_package`.
    restored: torch.UntypedStorage = default_restore_location(storage, name)  # type: ignore[no-untyped-call]
    return restored
