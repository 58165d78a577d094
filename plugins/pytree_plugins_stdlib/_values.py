"""Numbers, ranges, identifiers, paths and random states."""

import os
import pathlib
import random
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pytree_plugins as pt

_BYTEARRAY_AS_ARRAY_FROM = 1 << 20
_MOST_FRACTION_BITS = 1 << 18  # Reducing a fraction takes quadratic time.


def _encode_bytearray(data: bytearray) -> bytes | pt.Array:
    if len(data) < _BYTEARRAY_AS_ARRAY_FROM:
        return bytes(data)
    return pt.Array("uint8", (len(data),), data)


def _decode_bytearray(payload: bytes | pt.Array) -> bytearray:
    # `bytearray(n)` would take n bytes for a stored integer.
    return bytearray(payload.span() if isinstance(payload, pt.Array) else memoryview(payload))


def _checked_ratio(numerator: int, denominator: int) -> tuple[int, int]:
    if min(numerator.bit_length(), denominator.bit_length()) > _MOST_FRACTION_BITS:
        raise pt.LimitError(f"a stored Fraction has at most {_MOST_FRACTION_BITS:,} bits a side")
    return numerator, denominator


def _decode_random(state: tuple[Any, ...]) -> random.Random:
    generator = random.Random(0)
    generator.setstate(state)
    return generator


def _path(cls: type) -> pt.LeafType:
    name = f"pathlib.{cls.__name__}"
    return pt.LeafType(cls, serialized_type_name=name, encode=str, decode=cls)


def _foreign_path(cls: type, pure: type) -> pt.LeafType:
    """Declare the other system's concrete path, which loads here as its pure form."""
    name = f"pathlib.{cls.__name__}"
    return pt.LeafType(cls, serialized_type_name=name, encode=str, decode=pure)


TYPES = [
    pt.LeafType(
        complex,
        serialized_type_name="builtins.complex",
        encode=lambda number: (number.real, number.imag),
        decode=lambda parts: complex(*parts),
    ),
    pt.LeafType(
        bytearray,
        serialized_type_name="builtins.bytearray",
        encode=_encode_bytearray,
        decode=_decode_bytearray,
    ),
    *(
        pt.LeafType(
            cls,
            serialized_type_name=f"builtins.{cls.__name__}",
            encode=lambda span: (span.start, span.stop, span.step),
            decode=lambda parts, cls=cls: cls(*parts),  # type: ignore[misc]
        )
        for cls in (range, slice)
    ),
    pt.LeafType(
        type(...),
        serialized_type_name="builtins.ellipsis",
        encode=lambda _: None,
        decode=lambda _: ...,
    ),
    pt.LeafType(
        Decimal,
        serialized_type_name="decimal.Decimal",
        encode=lambda number: str(number).upper(),  # Its case follows the thread's context.
        decode=lambda text: Decimal(str.strip(text)),
    ),
    pt.LeafType(
        Fraction,
        serialized_type_name="fractions.Fraction",
        encode=lambda ratio: _checked_ratio(ratio.numerator, ratio.denominator),
        decode=lambda parts: Fraction(*_checked_ratio(*parts)),
    ),
    pt.LeafType(
        uuid.UUID,
        serialized_type_name="uuid.UUID",
        encode=lambda value: (value.bytes, value.is_safe.value),
        decode=lambda parts: uuid.UUID(bytes=parts[0], is_safe=uuid.SafeUUID(parts[1])),
    ),
    _path(pathlib.PurePosixPath),
    _path(pathlib.PureWindowsPath),
    _path(type(pathlib.Path())),
    _foreign_path(pathlib.PosixPath, pathlib.PurePosixPath)
    if os.name == "nt"
    else _foreign_path(pathlib.WindowsPath, pathlib.PureWindowsPath),
    pt.LeafType(
        random.Random,
        serialized_type_name="random.Random",
        encode=random.Random.getstate,
        decode=_decode_random,
        attributes=lambda generator: {
            k: v for k, v in vars(generator).items() if k != "gauss_next"
        },
    ),
]
