"""Dtypes, devices, layouts, versions and random generators."""

import struct
from functools import partial
from typing import Any

import torch
from torch.torch_version import TorchVersion

import pytree_plugins as pt

from . import _devices
from ._saving import elements
from ._warn import warn

_TWISTER_HEADER = struct.Struct("<QiiQ")  # The seed, words left, whether seeded, the next word.
_TWISTER_WORDS = 624


def _text(payload: Any) -> str:
    return str(pt.expect(payload, str))


def _name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def _constants(cls: type, *, fallback: bool = False) -> pt.LeafType:
    """Declare a class whose instances are a fixed set of names in `torch`."""
    known = {_name(value): value for value in vars(torch).values() if type(value) is cls}
    return pt.LeafType(
        cls,
        serialized_type_name=f"torch.{cls.__name__}",
        encode=lambda value: pt.expect(
            _name(value), _name(value) in known, "torch has no such name"
        ),
        decode=partial(_constant, cls, known),
        fallback=fallback,
    )


def _constant(cls: type, known: dict[str, Any], name: Any) -> Any:
    if _text(name) not in known:
        raise pt.UnknownTypeError(f"torch {torch.__version__} has no {cls.__name__} {name!r:.40}")
    return known[name]


def _decode_device(name: Any) -> torch.device:
    try:
        return torch.device(_text(name))
    except RuntimeError:
        raise pt.UnknownTypeError(
            f"torch knows no device {name!r:.40}; import the package of its backend first"
        ) from None


def _encode_generator(generator: torch.Generator) -> dict[str, Any]:
    state = _checked_state(generator.device, bytes(elements(generator.get_state())))
    return {"device": str(generator.device), "state": state}


def _checked_state(device: torch.device, state: bytes) -> bytes:
    if device.type != "cpu":
        return state
    pt.expect(state, len(state) >= _TWISTER_HEADER.size, "a generator's state is cut short")
    _, left, _, following = _TWISTER_HEADER.unpack_from(state)
    # torch checks each of the two, but not that they agree.
    return pt.expect(
        state, left + following <= _TWISTER_WORDS + 1, "a generator's position is out of range"
    )


def _generator_device(name: str, asked: Any) -> torch.device:
    """Follow `device=` as far as a generator can: each kind of device has its own algorithm."""
    kind = name.partition(":")[0]
    wanted = None if asked is None else _devices.present(asked)
    if wanted is not None and wanted.type == kind:
        return wanted
    if (saved := _devices.present(name)) is not None:
        return saved
    if (alike := _devices.present(kind)) is None:
        raise pt.UnknownTypeError(
            f"a generator of the device {name!r:.40} cannot run here; "
            "leave it out with select=, or pass unknown='keep'"
        )
    warn(
        f"a generator saved from {name!r:.40} is loaded on {alike}, because there is no such "
        "device here; pass device= to choose one"
    )
    return alike


def _decode_generator(payload: Any, asked: Any = None) -> torch.Generator:
    pt.expect(payload, {"device": str, "state": bytes})
    device, state = _generator_device(payload["device"], asked), payload["state"]
    generator = torch.Generator(device)
    _checked_state(device, state)
    try:
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    except (RuntimeError, ValueError) as error:
        pt.expect(state, False, f"a generator's state is unusable: {error}")
    return generator


TYPES: list[pt.Declaration] = [
    *map(_constants, (torch.dtype, torch.layout, torch.memory_format)),
    _constants(torch.qscheme, fallback=True),
    pt.LeafType(
        torch.device, serialized_type_name="torch.device", encode=str, decode=_decode_device
    ),
    pt.LeafType(
        torch.Generator,
        serialized_type_name="torch.Generator",
        encode=_encode_generator,
        decode=_decode_generator,
        decode_on_device=_decode_generator,
    ),
    pt.LeafType(
        TorchVersion,
        serialized_type_name="torch.torch_version.TorchVersion",
        encode=lambda version: "".join(version),
        decode=lambda text: TorchVersion(_text(text)),
    ),
]
