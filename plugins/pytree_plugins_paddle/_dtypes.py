"""Paddle's dtypes by their framework-neutral names."""

from typing import Any

import paddle

import pytree_plugins as pt

_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 "
    "float16 bfloat16 float32 float64 complex64 complex128"
)
# Not by `str()` or through NumPy, where Paddle confuses bfloat16 with uint16.
_DTYPE_OF_NAME = {name: getattr(paddle, name) for name in _NAMES.split()}
_NAME_OF_DTYPE = {dtype: name for name, dtype in _DTYPE_OF_NAME.items()}


def name_of(dtype: Any) -> str:
    """Return the name that a dtype has in files."""
    if dtype not in _NAME_OF_DTYPE:
        raise pt.UnsupportedTypeError(f"cannot save Paddle's {dtype!r}: it is not a number type")
    return _NAME_OF_DTYPE[dtype]


def from_name(name: object) -> Any:
    """Return the dtype of a name from a file."""
    if type(name) is not str or name not in _DTYPE_OF_NAME:
        raise pt.UnknownTypeError(
            f"Paddle has no dtype {name!r:.60}; an array of it may load with arrays='numpy'"
        )
    return _DTYPE_OF_NAME[name]
