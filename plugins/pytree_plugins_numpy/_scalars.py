"""Scalars and dtypes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import pytree_plugins as pt

from . import _dtypes
from ._releases import scalar_name

_PYTHON_TYPES = {"?": bool} | dict.fromkeys("bBhHiIlLqQ", int) | dict.fromkeys("efd", float)
_LONG_PAYLOAD: Any = tuple[bytes, str | None]
# Where two C types have one size, one is named after that size, and the other after itself. Which
# is which differs between platforms: Windows has `intc` and `int32`, Linux `int64` and `longlong`.
_C_NAMES = {
    "i": ("intc", "Int"),
    "I": ("uintc", "UInt"),
    "q": ("longlong", "LongLong"),
    "Q": ("ulonglong", "ULongLong"),
}
_ALIASES: dict[type, list[str]] = {}
for _code, (_scalar, _dtype) in _C_NAMES.items():
    if np.dtype(_code).type.__name__ != _scalar:
        _ALIASES[np.dtype(_code).type] = [f"numpy.{_scalar}"]
    if type(np.dtype(_code)).__name__ != f"{_dtype}DType":
        _ALIASES[type(np.dtype(_code))] = [f"numpy.dtypes.{_dtype}DType"]


def scalar_type(cls: Any, name: str, aliases: Sequence[str] = ()) -> pt.LeafType:
    """Declare a scalar class whose values all have one dtype."""
    is_long = cls in (np.longdouble, np.clongdouble)
    return pt.LeafType(
        cls,
        serialized_type_name=name,
        aliases=aliases,
        encode=_encode_long if is_long else _encode_number,
        decode=partial(_decode_long if is_long else _decode_number, np.dtype(cls)),
        encode_many=partial(_encode_numbers, np.dtype(cls)),
        decode_many=partial(_decode_numbers, np.dtype(cls)),
    )


def dtype_type(cls: type, name: str, aliases: Sequence[str] = ()) -> pt.LeafType:
    """Declare a class of dtypes."""
    return pt.LeafType(
        cls,
        serialized_type_name=name,
        aliases=aliases,
        encode=_dtypes.describe,
        decode=_dtypes.make,
    )


def _encode_number(scalar: Any) -> Any:
    """Return a Python number, which anyone can read, unless only the bytes are exact."""
    number = scalar.item()
    return number if type(number) in (bool, int, float) and number == number else _bytes_of(scalar)


def _bytes_of(scalar: Any) -> bytes:
    """Return a scalar's bytes, with zeros for any padding."""
    data, fields = np.asarray(scalar).tobytes(), _dtypes.used_bytes(scalar.dtype)
    return bytes(pt.Array("", (), data, itemsize=len(data), fields=fields).contiguous())


def _decode_number(dtype: Any, payload: Any) -> Any:
    return (
        dtype.type(payload) if type(payload) in (bool, int, float) else _from_bytes(dtype, payload)
    )


def _encode_long(scalar: Any) -> Any:
    """Return a `longdouble`'s bytes, with their encoding unless that is x87's."""
    data, encoding = _bytes_of(scalar), _dtypes.LONG_ENCODING
    return data if encoding == "x87" else (data, encoding)


def _decode_long(dtype: Any, payload: Any) -> Any:
    data, encoding = pt.expect(
        payload if type(payload) is tuple else (payload, None), _LONG_PAYLOAD
    )
    double = np.dtype(complex if dtype.kind == "c" else float)
    if len(data) == double.itemsize:  # As on Windows. Every machine's longdouble can hold it.
        return _from_bytes(dtype if dtype == double else double, data).astype(dtype)
    _dtypes.check_long(encoding, len(data) == dtype.itemsize)
    return _from_bytes(dtype, data)


def _encode_numbers(dtype: Any, scalars: list[Any]) -> list[Any] | None:
    if dtype.isbuiltin != 1 or dtype.char not in _PYTHON_TYPES:
        return None
    array = np.array(scalars, dtype)
    return None if dtype.kind == "f" and np.isnan(array).any() else array.tolist()


def _decode_numbers(dtype: Any, payloads: list[Any]) -> list[Any] | None:
    are_numbers = set(map(type, payloads)) == {_PYTHON_TYPES.get(dtype.char)}
    return list(np.array(payloads, dtype)) if are_numbers and dtype.isbuiltin == 1 else None


def _from_bytes(dtype: Any, data: bytes) -> Any:
    fits = type(data) is bytes and len(data) == dtype.itemsize and not dtype.hasobject
    pt.expect(data, fits, "these bytes are not one element of their dtype")
    return np.ndarray((), dtype, bytearray(data))[()]


def _encode_with_dtype(scalar: Any) -> tuple[Any, ...]:
    if scalar.dtype.hasobject:
        return (np.array(scalar),)
    return scalar.dtype, _bytes_of(scalar)


def _decode_with_dtype(payload: tuple[Any, ...]) -> Any:
    shape = tuple[np.ndarray] | tuple[np.dtype, bytes]
    pt.expect(payload, shape)
    return np.ndarray.__getitem__(payload[0], ()) if len(payload) == 1 else _from_bytes(*payload)


_FIXED = {np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG"}

TYPES: list[pt.Declaration] = [
    *(
        scalar_type(c, f"numpy.{scalar_name(c)}", _ALIASES.get(c, ()))
        for c in sorted(_FIXED, key=scalar_name)
    ),
    *(
        pt.LeafType(
            cls,
            serialized_type_name=f"numpy.{cls.__name__}",
            encode=_encode_with_dtype,
            decode=_decode_with_dtype,
        )
        for cls in (np.datetime64, np.timedelta64, np.void, np.record)
    ),
    # Through an array, these two would lose their trailing zeros.
    pt.LeafType(
        np.str_,
        serialized_type_name="numpy.str_",
        encode=lambda text: "".join(text),
        decode=lambda text: np.str_(pt.expect(text, str)),
    ),
    pt.LeafType(
        np.bytes_,
        serialized_type_name="numpy.bytes_",
        encode=lambda data: bytes(memoryview(data)),
        decode=lambda data: np.bytes_(pt.expect(data, bytes)),
    ),
    *(
        dtype_type(cls, f"numpy.dtypes.{cls.__name__}", _ALIASES.get(cls, ()))
        for cls in dict.fromkeys(getattr(np.dtypes, name) for name in np.dtypes.__all__)
        if isinstance(cls, type)
    ),
]
