"""Scalars and dtypes."""

from functools import partial
from typing import Any

import numpy as np

import pytree_plugins as pt

from . import _dtypes
from ._releases import scalar_name

_PYTHON_TYPES = {"?": bool} | dict.fromkeys("bBhHiIlLqQ", int) | dict.fromkeys("efd", float)


def scalar_type(cls: Any, name: str) -> pt.LeafType:
    """Declare a scalar class whose values all have one dtype."""
    return pt.LeafType(
        cls,
        serialized_type_name=name,
        encode=_encode_number,
        decode=partial(_decode_number, np.dtype(cls)),
        encode_many=partial(_encode_numbers, np.dtype(cls)),
        decode_many=partial(_decode_numbers, np.dtype(cls)),
    )


def dtype_type(cls: type, name: str) -> pt.LeafType:
    """Declare a class of dtypes."""
    return pt.LeafType(cls, serialized_type_name=name, encode=_dtypes.describe, decode=_dtypes.make)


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
    *(scalar_type(c, f"numpy.{scalar_name(c)}") for c in sorted(_FIXED, key=scalar_name)),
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
        dtype_type(cls, f"numpy.dtypes.{cls.__name__}")
        for cls in dict.fromkeys(getattr(np.dtypes, name) for name in np.dtypes.__all__)
        if isinstance(cls, type)
    ),
]
