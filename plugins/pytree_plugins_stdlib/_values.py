"""Numbers, ranges, identifiers, paths and random states."""

import os
import pathlib
import random
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pytree_plugins as pt

_BYTEARRAY_COPIED_BELOW = 1 << 20
_MOST_FRACTION_BITS = 1 << 18  # Reducing a fraction takes quadratic time.


def _encode_bytearray(data: bytearray) -> bytes | pt.Array:
    """Describe it as an array with an address, so that arrays which view it go on doing so."""
    import ctypes  # Slow to import, and few trees need it.

    if not data:
        return b""
    address = ctypes.addressof(ctypes.c_char.from_buffer(data))
    # While a save holds the bytearray's own memory, other threads cannot resize it.
    memory = bytes(data) if len(data) < _BYTEARRAY_COPIED_BELOW else data
    return pt.Array("uint8", (len(memory),), memory, info={"bytearray": True}, address=address)


def _decode_bytearray(payload: bytes | pt.Array) -> bytearray:
    pt.expect(payload, bytes | pt.Array)
    if isinstance(payload, bytes):
        return bytearray(payload)
    span = payload.span()
    if payload.shared is not None and type(span.obj) is bytearray and len(span.obj) == len(span):
        return span.obj
    return bytearray(span)


def _checked_ratio(numerator: int, denominator: int) -> tuple[int, int]:
    if min(numerator.bit_length(), denominator.bit_length()) > _MOST_FRACTION_BITS:
        raise pt.LimitError(f"a stored Fraction has at most {_MOST_FRACTION_BITS:,} bits a side")
    return numerator, denominator


def _decode_random(state: tuple[Any, ...]) -> random.Random:
    generator = random.Random(0)
    generator.setstate(pt.expect(state, tuple[int, tuple[int, ...], object]))
    return generator


def _decode_uuid(parts: tuple[bytes, int | None]) -> uuid.UUID:
    data, safety = pt.expect(parts, tuple[bytes, int | None])
    return uuid.UUID(bytes=data, is_safe=uuid.SafeUUID(safety))


def _span(cls: type, shape: Any) -> pt.LeafType:
    return pt.LeafType(
        cls,
        serialized_type_name=f"builtins.{cls.__name__}",
        encode=lambda span: (span.start, span.stop, span.step),
        decode=lambda parts: cls(*pt.expect(parts, shape)),
    )


def _path(cls: type, loads_as: type | None = None) -> pt.LeafType:
    """Declare a class of paths. The other system's concrete ones load as their pure form."""
    return pt.LeafType(
        cls,
        serialized_type_name=f"pathlib.{cls.__name__}",
        encode=str,
        decode=lambda text: (loads_as or cls)(pt.expect(text, str)),
    )


TYPES = [
    pt.LeafType(
        complex,
        serialized_type_name="builtins.complex",
        encode=lambda number: (number.real, number.imag),
        decode=lambda parts: complex(*pt.expect(parts, tuple[float, float])),
    ),
    pt.LeafType(
        bytearray,
        serialized_type_name="builtins.bytearray",
        encode=_encode_bytearray,
        decode=_decode_bytearray,
    ),
    _span(range, tuple[int, int, int]),
    _span(slice, tuple[object, object, object]),
    pt.LeafType(
        type(...),
        serialized_type_name="builtins.ellipsis",
        encode=lambda _: None,
        decode=lambda _: ...,
    ),
    pt.LeafType(
        type(NotImplemented),
        serialized_type_name="builtins.NotImplementedType",
        encode=lambda _: None,
        decode=lambda _: NotImplemented,
        fallback=True,
    ),
    pt.LeafType(
        Decimal,
        serialized_type_name="decimal.Decimal",
        encode=lambda number: str(number).upper(),  # Its case follows the thread's context.
        decode=lambda text: Decimal(pt.expect(text, str)),
    ),
    pt.LeafType(
        Fraction,
        serialized_type_name="fractions.Fraction",
        encode=lambda ratio: _checked_ratio(ratio.numerator, ratio.denominator),
        decode=lambda parts: Fraction(*_checked_ratio(*pt.expect(parts, tuple[int, int]))),
    ),
    pt.LeafType(
        uuid.UUID,
        serialized_type_name="uuid.UUID",
        encode=lambda value: (value.bytes, value.is_safe.value),
        decode=_decode_uuid,
    ),
    _path(pathlib.PurePosixPath),
    _path(pathlib.PureWindowsPath),
    _path(type(pathlib.Path())),
    _path(pathlib.PosixPath, pathlib.PurePosixPath)
    if os.name == "nt"
    else _path(pathlib.WindowsPath, pathlib.PureWindowsPath),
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
