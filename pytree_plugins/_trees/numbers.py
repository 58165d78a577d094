"""Compare numbers and arrays: by their bits, or within a tolerance."""

import cmath
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Complex, Rational
from typing import Any

from .._base.array import Array, describe, in_memory
from .._base.errors import UnsupportedTypeError
from .._base.text import brief

_CHUNK = 1 << 20  # How many bytes or elements are compared at a time.
# Matches a float or complex dtype, by name or by a code such as ">f4".
_INEXACT_DTYPE = re.compile(r"b?float|complex|[<>][fc]\d")


@dataclass(frozen=True)
class Tolerance:
    """How far two floats may be apart, as in `numpy.isclose`."""

    rtol: float
    atol: float

    def __post_init__(self) -> None:
        if not (self.rtol >= 0 and self.atol >= 0):
            raise ValueError(f"rtol and atol must be 0 or more, not {self.rtol} and {self.atol}")

    def accepts_numbers(self, a: Any, b: Any) -> bool:
        """Tell whether two floats or complex numbers are equal within the tolerance."""
        if not isinstance(a, Complex) or isinstance(a, Rational):
            return False
        a, b = complex(a), complex(b)
        if not (cmath.isfinite(a) and cmath.isfinite(b)):
            return a == b or (cmath.isnan(a) and cmath.isnan(b))
        gap = a - b
        return math.hypot(gap.real, gap.imag) <= self.atol + self.rtol * math.hypot(b.real, b.imag)

    def accepts_arrays(self, a: Array, b: Array) -> bool:
        """Tell whether two float arrays of one dtype and shape are equal within the tolerance."""
        if not _INEXACT_DTYPE.match(a.dtype):
            return False
        try:
            import numpy as np
        except ImportError:
            raise UnsupportedTypeError("comparing arrays within a tolerance needs NumPy") from None
        with np.errstate(all="ignore"):
            return all(
                np.allclose(widened(x), widened(y), self.rtol, self.atol, equal_nan=True)
                for x, y in chunks(a, b)
            )


def chunks(a: Array, b: Array) -> Iterator[tuple[Any, Any]]:
    """Yield matching chunks of two arrays of one shape, as pairs of flat NumPy arrays."""
    from pytree_plugins_numpy import from_array

    first, second = from_array(in_memory(a)), from_array(in_memory(b))
    for start in range(0, first.size, _CHUNK):
        yield first.flat[start : start + _CHUNK], second.flat[start : start + _CHUNK]


def widened(chunk: Any) -> Any:
    """Convert a NumPy array to `float64` or `complex128`, so that subtracting cannot overflow."""
    if chunk.dtype.char in "gG":  # Long doubles are already wider than 64 bits, so leave them.
        return chunk
    return chunk.astype("complex128" if chunk.dtype.kind == "c" else "float64")


def array_difference(a: Array, b: Array, tolerance: Tolerance | None) -> str | None:
    """Describe how two arrays differ, or return `None` if they are the same."""
    if (a.dtype, tuple(a.shape)) != (b.dtype, tuple(b.shape)):
        return f"{describe(a.dtype, a.shape)} against {describe(b.dtype, b.shape)}"
    if not (_same_elements(a, b) or (tolerance and tolerance.accepts_arrays(a, b))):
        return f"the values of {describe(a.dtype, a.shape)} differ"
    if a.info != b.info:
        return f"{brief(a.info or {})} against {brief(b.info or {})}"
    if a.device != b.device:
        return f"on {a.device or 'cpu'} against {b.device or 'cpu'}"
    return None


def _same_elements(a: Array, b: Array) -> bool:
    # First compare the raw memory of arrays with equal strides, because expanding a broadcast array
    # can be huge.
    lie_alike = a.strides == b.strides and _same_bytes(a.span(), b.span())
    if all(array.strides is None and array.fields is None for array in (a, b)):
        return lie_alike
    return lie_alike or _same_bytes(a.contiguous(), b.contiguous())


def _same_bytes(a: memoryview, b: memoryview) -> bool:
    # Comparing `bytes` uses `memcmp`, which is much faster than comparing memoryviews.
    return len(a) == len(b) and all(
        bytes(a[start : start + _CHUNK]) == bytes(b[start : start + _CHUNK])
        for start in range(0, len(a), _CHUNK)
    )
