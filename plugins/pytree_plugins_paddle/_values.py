"""The small values that stand beside tensors: dtypes, shapes, regularizers, random state."""

import re
from typing import Any

import paddle

import pytree_plugins as pt

from . import _dtypes, _private

# The 312 words of a 64-bit Mersenne Twister and, in some C++ libraries, its position.
_ENGINE = re.compile(rb"\d{1,20}( \d{1,20}){311,312}")


def _checked_size(sizes: list[Any]) -> list[int]:
    return pt.expect(sizes, list[int], "a Size holds other than ints; use list()")


def _decode_device(name: Any) -> Any:
    # Only a name, so the device need not be here.
    return paddle.device.Device(pt.expect(name, str))


def _checked_generator(fields: tuple[Any, ...]) -> tuple[Any, ...]:
    pt.expect(fields, tuple[int, int, int, bytes])
    return pt.expect(fields, bool(_ENGINE.fullmatch(fields[3])), "a generator's state is malformed")


def _regularizer(cls: type, name: str) -> pt.LeafType:
    return pt.LeafType(
        cls,
        serialized_type_name=name,
        encode=_private.coefficient_of,
        decode=cls,
        attributes=_private.other_attributes,
    )


TYPES: list[pt.Declaration] = [
    pt.LeafType(
        paddle.dtype,
        serialized_type_name="paddle.dtype",
        encode=_dtypes.name_of,
        decode=_dtypes.from_name,
    ),
    pt.LeafType(
        paddle.Size,
        serialized_type_name="paddle.Size",
        encode=lambda size: _checked_size(list(size)),
        decode=lambda sizes: paddle.Size(_checked_size(sizes)),  # type: ignore[no-untyped-call]
    ),
    pt.LeafType(
        paddle.device.Device,
        serialized_type_name="paddle.device",
        encode=str.__str__,
        decode=_decode_device,
        attributes=_private.device_attributes,
    ),
    pt.LeafType(
        _private.GeneratorState,
        serialized_type_name="paddle.GeneratorState",
        encode=lambda state: _checked_generator(_private.generator_fields(state)),
        decode=lambda fields: _private.generator_state(*_checked_generator(fields)),
    ),
    _regularizer(paddle.regularizer.L1Decay, "paddle.regularizer.L1Decay"),
    _regularizer(paddle.regularizer.L2Decay, "paddle.regularizer.L2Decay"),
]
