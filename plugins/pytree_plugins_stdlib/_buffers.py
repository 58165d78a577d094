"""`array.array` and `io.BytesIO`."""

import array
import io
import sys
from typing import Any

import pytree_plugins as pt


def _encode_array(items: "array.array[Any]") -> tuple[str, int, bytes]:
    if sys.byteorder == "big":
        items = items[:]
        items.byteswap()
    return items.typecode, items.itemsize, items.tobytes()


def _decode_array(payload: tuple[str, int, bytes]) -> "array.array[Any]":
    typecode, itemsize, data = pt.expect(payload, tuple[str, int, bytes])
    if typecode not in list(array.typecodes) or array.array(typecode).itemsize != itemsize:
        raise pt.UnknownTypeError(
            f"this Python has no array.array of typecode {typecode[:8]!r} with the stored item size"
        )
    pt.expect(data, len(data) % itemsize == 0, "an array.array ends within an item")
    items = array.array(typecode, data)
    if sys.byteorder == "big":
        items.byteswap()
    return items


def _encode_file(file: io.BytesIO) -> tuple[bytes, int]:
    if file.closed:
        raise pt.UnsupportedTypeError("this BytesIO is closed, and its bytes are gone")
    return file.getvalue(), file.tell()


def _decode_file(payload: tuple[bytes, int]) -> io.BytesIO:
    data, position = pt.expect(payload, tuple[bytes, int])
    file = io.BytesIO(data)
    file.seek(pt.expect(position, 0 <= position <= sys.maxsize, "a position is out of range"))
    return file


TYPES = [
    pt.LeafType(
        array.array,
        serialized_type_name="array.array",
        encode=_encode_array,
        decode=_decode_array,
        fallback=True,
    ),
    pt.LeafType(
        io.BytesIO,
        serialized_type_name="io.BytesIO",
        encode=_encode_file,
        decode=_decode_file,
        attributes=vars,
        fallback=True,
    ),
]
