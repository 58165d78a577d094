"""The small values that stand beside tensors: dtypes, shapes, regularizers, random state."""

import re
from typing import Any

import paddle

import pytree_plugins as pt

from . import _dtypes, _private

# The 312 words of a 64-bit Mersenne Twister and, in some C++ libraries, its position.
_ENGINE = re.compile(rb"\d{1,20}( \d{1,20}){311,312}")


def _decode_size(sizes: Any) -> Any:
    if type(sizes) is not list or any(type(size) is not int for size in sizes):
        raise pt.CorruptFileError("the file is invalid: a Size holds something other than ints")
    return paddle.Size(sizes)  # type: ignore[no-untyped-call]


def _encode_size(size: Any) -> list[int]:
    if any(type(item) is not int for item in size):  # It is a list, so it takes anything.
        raise pt.UnsupportedTypeError("cannot save a Size that holds other than ints; use list()")
    return list(size)


def _decode_device(name: Any) -> Any:
    if type(name) is not str:
        raise pt.CorruptFileError("the file is invalid: a device has no name")
    return paddle.device.Device(name)  # Only a name, so the device need not be here.


def _decode_generator_state(payload: Any) -> Any:
    if (
        type(payload) is not tuple
        or list(map(type, payload)) != [int, int, int, bytes]
        or not _ENGINE.fullmatch(payload[3])
    ):
        raise pt.CorruptFileError("the file is invalid: a generator's state is malformed")
    return _private.generator_state(*payload)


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
        paddle.Size, serialized_type_name="paddle.Size", encode=_encode_size, decode=_decode_size
    ),
    pt.LeafType(
        paddle.device.Device,
        serialized_type_name="paddle.device",
        encode=str.__str__,
        decode=_decode_device,
    ),
    pt.LeafType(
        _private.GeneratorState,
        serialized_type_name="paddle.GeneratorState",
        encode=_private.generator_fields,
        decode=_decode_generator_state,
    ),
    _regularizer(paddle.regularizer.L1Decay, "paddle.regularizer.L1Decay"),
    _regularizer(paddle.regularizer.L2Decay, "paddle.regularizer.L2Decay"),
]
