"""Places: their names in files, and where a loaded tensor goes."""

import warnings
from functools import partial
from typing import Any

import paddle

import pytree_plugins as pt

from . import _private


def name_of(place: Any) -> str:
    """Name a place as other frameworks do, so that `arrays=` keeps a GPU's tensors on it."""
    if place.is_cpu_place():
        return "cpu"
    if place.is_gpu_place():
        return f"cuda:{place.gpu_device_id()}"
    if place.is_cuda_pinned_place():
        return "gpu_pinned"
    if place.is_xpu_place():
        return f"xpu:{place.xpu_device_id()}"
    if place.is_custom_place():
        return f"{place.custom_device_type()}:{place.custom_device_id()}"
    raise pt.UnsupportedTypeError(f"cannot save {place}, or a tensor on it; use the CPU instead")


def _find(name: str) -> Any:
    """Return the place of this name, or `None` if this machine has none."""
    # Paddle logs, raises or exits when it is asked for a device it lacks, so look first.
    device: Any = paddle.device
    if name in ("cpu", "cpu:0"):
        return paddle.CPUPlace()
    gpus = device.cuda.device_count() if device.is_compiled_with_cuda() else 0
    if name == "gpu_pinned":
        return paddle.CUDAPinnedPlace() if gpus else None
    kind, _, digits = name.partition(":")
    if digits and not (digits.isdecimal() and len(digits) < 6):
        return None
    index = int(digits or 0)
    if kind in ("cuda", "gpu"):
        return paddle.CUDAPlace(index) if index < gpus else None
    if kind == "xpu" and device.is_compiled_with_xpu():
        return _private.XPUPlace(index) if index < device.xpu.device_count() else None
    customs = device.get_available_custom_device() or ()
    if f"{kind}:{index}" in customs or (kind in customs and not index):
        return _private.CustomPlace(kind, index)
    return None


def destination(asked: Any, saved: str | None) -> Any:
    """Return the place that was asked for; or else the saved one, if this machine has it."""
    if isinstance(asked, _private.Place):
        return asked
    place = _find((saved or "cpu") if asked is None else str(asked))
    if place is not None:
        return place
    if asked is not None:
        raise pt.StructureError(f"Paddle has no device {asked!r} here; pass another as device=")
    warnings.warn(
        f"tensors saved from {saved} are loaded on the CPU, as Paddle has no such device here; "
        "pass device='cpu' to ask for that",
        stacklevel=1,
    )
    return paddle.CPUPlace()


def _decode(cls: type, name: str) -> Any:
    place = _find(pt.expect(name, str))
    if place is None:
        raise pt.UnknownTypeError(
            f"Paddle cannot make the place {name!r:.60} on a machine without that device; "
            "load the rest with select="
        )
    if cls is _private.Place:  # What `tensor.place` gives, whatever the device.
        general = _private.Place()
        general.set_place(place)
        return general
    return pt.expect(place, type(place) is cls, f"this place is no {cls.__name__}")


TYPES: list[pt.Declaration] = [
    pt.LeafType(cls, serialized_type_name=name, encode=name_of, decode=partial(_decode, cls))
    for name, cls in {
        "paddle.Place": _private.Place,
        "paddle.CPUPlace": paddle.CPUPlace,
        "paddle.CUDAPlace": paddle.CUDAPlace,
        "paddle.CUDAPinnedPlace": paddle.CUDAPinnedPlace,
        "paddle.XPUPlace": _private.XPUPlace,
        "paddle.CustomPlace": _private.CustomPlace,
    }.items()
]
