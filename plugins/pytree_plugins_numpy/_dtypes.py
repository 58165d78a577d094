"""Describe any dtype as plain data, and make it again."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

import pytree_plugins as pt

from ._releases import IS_NUMPY_1, is_string_dtype

# NumPy's parser takes much more, such as objects and lists of fields.
_SIMPLE = re.compile(r"([<>|][biufcmMSUV][0-9]+|datetime64|timedelta64)(\[[0-9]*[a-zA-Z]+\])?")
_ML_NAME = re.compile(r"(bfloat|float|u?int|b?complex)[0-9]+(_[a-z0-9]+)?")
_COMMON = {np.dtype(code).name: np.dtype(code) for code in "?bBhHiIqQefdFDlL"}
# Platforms have two C types for some sizes. They compare equal, but their scalars differ in type.
_TWINS = {np.dtype(code).type: code for code in "iIlLqQgG"}
_LONG = (np.longdouble, np.clongdouble)
_X87 = "x87"  # Its 10 bytes are padded to 12 or 16. A file that names no encoding has this one.
_ENCODINGS = {52: "binary64", 63: _X87, 105: "double-double", 112: "binary128"}
LONG_ENCODING = _ENCODINGS.get(int(np.finfo(np.longdouble).nmant), "unknown")
"""How this machine encodes a `longdouble`. Machines differ, even where the sizes are the same."""
_WIDER_THAN_DOUBLE = re.compile(r"[<>](f1[26]|c24|c32)")

_FIELDS = {
    "names": list[str],
    "formats": list,
    "offsets": list[int],
    "titles": list,
    "itemsize": int,
    "aligned": bool,
    "record": bool,
}


def name_of(dtype: np.dtype[Any]) -> str:
    """Return the name by which other frameworks know a dtype, or else NumPy's code for it."""
    if dtype.names is not None:
        fields = [(name, dtype[name]) for name in dtype.names]
        shown = [f"{n!a}: {name_of(f.base)}{list(f.shape) or ''}" for n, f in fields]
        return "{" + ", ".join(shown) + "}"
    if dtype.hasobject:
        return "object" if dtype.kind == "O" else "StringDType"
    return _simple_name(dtype, dtype.str)


@lru_cache(maxsize=256)
def _simple_name(dtype: np.dtype[Any], code: str) -> str:
    """The code is part of the key, because `m8[ms]` and `m8[1000us]` compare equal."""
    if dtype.type.__module__ == "ml_dtypes":
        return dtype.name if dtype.isnative else f">{dtype.name}"
    is_named = dtype.name in _COMMON or dtype.kind in "mM"
    return dtype.name if is_named and dtype.isnative else code


def describe(dtype: Any) -> str | dict[str, Any]:
    """Return a dtype's name if that says all, or else a dict."""
    description = _describe(dtype)
    if type(description) is not str:
        try:
            fits = make(description) == dtype
        except (TypeError, ValueError):
            fits = False
        pt.expect(dtype, fits, "NumPy cannot make this dtype again from its fields")
    return description


def _describe(dtype: Any) -> str | dict[str, Any]:
    description: dict[str, Any]
    if dtype.metadata and any(
        type(v) in (bytearray, memoryview) for v in pt.tree_leaves(dict(dtype.metadata))
    ):
        raise pt.UnsupportedTypeError("a dtype's metadata can hold only plain data")
    if dtype.names is not None:
        if dtype.kind != "V":
            raise pt.UnsupportedTypeError(
                f"{dtype} is a number and a record at once; view it as one"
            )
        fields = [dtype.fields[name] for name in dtype.names]
        description = {
            "names": list(dtype.names),
            "formats": [_describe(field[0]) for field in fields],
            "offsets": [field[1] for field in fields],
            "titles": [field[2] if len(field) > 2 else None for field in fields],
            "itemsize": dtype.itemsize,
            "aligned": dtype.isalignedstruct,
            "record": dtype.type is np.record,
        }
    elif dtype.subdtype is not None:
        description = {"base": _describe(dtype.base), "shape": list(dtype.shape)}
    elif is_string_dtype(dtype):
        missing = {"na_object": dtype.na_object} if hasattr(dtype, "na_object") else {}
        description = {"strings": {"coerce": dtype.coerce, **missing}}
    else:
        name = name_of(dtype)
        if name != "object" and _make_or_none(name) != dtype:
            raise pt.UnsupportedTypeError(f"the dtype {dtype} is not NumPy's own, nor ml_dtypes'")
        description = {"name": name}
        if dtype.type in _TWINS and dtype.type is not from_name(name, LONG_ENCODING).type:
            description["code"] = _TWINS[dtype.type]
        if _WIDER_THAN_DOUBLE.fullmatch(name) and LONG_ENCODING != _X87:
            description["encoding"] = LONG_ENCODING
        if len(description) == 1 and not dtype.metadata:
            return name
    return {**description, "metadata": dict(dtype.metadata)} if dtype.metadata else description


def _make_or_none(name: str) -> np.dtype[Any] | None:
    try:
        return from_name(name, LONG_ENCODING)
    except pt.UnknownTypeError:
        return None


def check_long(encoding: str | None, is_same_size: bool) -> None:
    """Raise unless this machine's `longdouble` is the stored one."""
    if (encoding := encoding or _X87) != LONG_ENCODING or not is_same_size:
        raise pt.UnknownTypeError(
            f"the file's longdouble is encoded as {encoding[:20]}, and this machine's as "
            f"{LONG_ENCODING} in {np.dtype(np.longdouble).itemsize} bytes; on a machine like the "
            "one that saved it, convert it to float64"
        )


@lru_cache(maxsize=256)
def from_name(name: str, encoding: str | None = None) -> np.dtype[Any]:
    """Make a dtype from what `name_of` returned. It never holds objects."""
    if _WIDER_THAN_DOUBLE.fullmatch(name):
        check_long(encoding, name[1:] in (np.dtype(cls).str[1:] for cls in _LONG))
    if name in _COMMON:
        return np.dtype(name)
    if _SIMPLE.fullmatch(name):
        return np.dtype(name)
    if _ML_NAME.fullmatch(name.removeprefix(">")):
        try:
            import ml_dtypes
        except ImportError:
            raise pt.UnknownTypeError(f"NumPy needs ml_dtypes for {name}; install it") from None
        if (scalar := vars(ml_dtypes).get(name.removeprefix(">"))) is not None:
            dtype: np.dtype[Any] = np.dtype(scalar)
            return dtype.newbyteorder(">") if name[0] == ">" else dtype
    raise pt.UnknownTypeError(f"NumPy has no dtype {name!r}")


def make(description: Any) -> np.dtype[Any]:
    """Make a dtype from what `describe` returned."""
    if type(description) is str:
        return np.dtype(object) if description == "object" else from_name(description)
    dtype: np.dtype[Any]
    pt.expect(description, {"metadata": dict | None})
    if "names" in description:
        pt.expect(description, _FIELDS)
        fields = {key: description[key] for key in ("names", "offsets", "titles", "itemsize")}
        formats = list(map(make, description["formats"]))
        dtype = np.dtype({**fields, "formats": formats}, align=bool(description["aligned"]))  # type: ignore[call-overload]
        dtype = np.dtype((np.record, dtype)) if description["record"] else dtype
    elif "base" in description:
        pt.expect(description, {"shape": list[int]})
        dtype = np.dtype((make(description["base"]), tuple(description["shape"])))
    elif "strings" in description:
        pt.expect(description, {"strings": {"coerce": int}})
        if IS_NUMPY_1:
            raise pt.UnknownTypeError("an array of StringDType needs NumPy 2; upgrade NumPy")
        return np.dtypes.StringDType(**description["strings"])
    else:
        pt.expect(description, {"name": str, "code": str | None, "encoding": str | None})
        name, encoding = description["name"], description.get("encoding")
        dtype = make(name) if encoding is None else from_name(name, encoding)
        if description.get("code") in _TWINS.values():
            twin = np.dtype(description["code"]).newbyteorder(dtype.byteorder)
            dtype = twin if twin == dtype else dtype
    return np.dtype(dtype, metadata=description["metadata"]) if "metadata" in description else dtype


def used_bytes(dtype: np.dtype[Any]) -> list[tuple[int, int]] | None:
    """Return the ranges of an element's bytes that hold data; `None` if all of them do."""
    if dtype.names is None and dtype.type not in _LONG:
        return None
    ranges: list[tuple[int, int]] = []
    for start, end in sorted(_used_bytes(dtype, 0)):
        if ranges and start <= ranges[-1][1]:
            start, end = ranges[-1][0], max(end, ranges.pop()[1])
        ranges.append((start, end))
    return None if ranges == [(0, dtype.itemsize)] or not dtype.itemsize else ranges


def _used_bytes(dtype: Any, start: int) -> Iterator[tuple[int, int]]:
    if dtype.names is not None:
        for field, offset, *_ in map(dtype.fields.get, dtype.names):
            yield from _used_bytes(field, start + offset)
    elif dtype.subdtype is not None and used_bytes(dtype.base) is not None:
        for offset in range(0, dtype.itemsize, dtype.base.itemsize):
            yield from _used_bytes(dtype.base, start + offset)
    elif dtype.type in _LONG and LONG_ENCODING == _X87:
        size = dtype.itemsize // (2 if dtype.char == "G" else 1)
        first = start if dtype.isnative else start + size - 10
        yield from ((low, low + 10) for low in range(first, start + dtype.itemsize, size))
    elif dtype.itemsize:
        yield start, start + dtype.itemsize
