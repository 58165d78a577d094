"""Compress one block of an array with zstd, after splitting it into byte planes.

A *plane* holds the same byte of every element.

The bytes of a float's exponent vary little, and those of its mantissa are noise. In separate
planes, the exponents shrink to a third, and zstd passes over the noise quickly.
"""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base.errors import FormatError, invalid
from .._base.signals import deferring

_FLOATS_WITH_A_BYTE_OF_EXPONENT = {"float32", "bfloat16", "complex64"}
_SAMPLE_BYTES = 32 << 10


class NoCodecError(FormatError, ImportError):  # type: ignore[misc]
    """The libraries for compression are not installed."""


class Planes(NamedTuple):
    """How to split a block into byte planes: the element's size, and a rotation of its bits."""

    width: int = 1
    rotation: int = 0

    @classmethod
    def of(cls, dtype: str, itemsize: int) -> "Planes":
        """Choose the byte shuffle that makes arrays of this dtype compress best."""
        width = itemsize // 2 if dtype.startswith("complex") else itemsize
        # In float32 and bfloat16, the sign bit pushes the 8-bit exponent across two bytes. Rotating
        # each number by one bit gives the exponent a byte of its own, which compresses better.
        rotation = int(dtype in _FLOATS_WITH_A_BYTE_OF_EXPONENT)
        return cls(width, rotation) if width in (2, 4, 8) else cls()


class Compressor:
    """Compresses and expands blocks with zstd. Only one thread may use an instance at a time."""

    @deferring
    def __init__(self) -> None:
        try:
            import numpy
            import zstandard
        except ImportError as error:
            raise NoCodecError(
                f"compressed files need the extra `compress` of pytree-plugins ({error}); "
                "install it, or zstandard and numpy"
            ) from None
        self._numpy: Any = numpy
        self._zstd = zstandard
        self._for_repeats = zstandard.ZstdCompressor(level=1)
        # These settings ignore short matches, which in weights occur by chance and cost more than
        # they save.
        sparing = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=6)
        self._for_noise = zstandard.ZstdCompressor(compression_params=sparing)
        self._expander = zstandard.ZstdDecompressor()

    def compress_whole(self, data: bytes) -> bytes:
        """Compress `data` into a single zstd frame, without shuffling its bytes first."""
        return self._zstd.ZstdCompressor(level=3).compress(data)

    def size_of(self, frame: bytes | bytearray | memoryview) -> int:
        """Return the uncompressed size that a zstd frame's header declares."""
        try:
            size = self._zstd.frame_content_size(frame)
        except self._zstd.ZstdError as error:
            raise invalid(f"it holds no zstd frame where it should ({error})") from None
        if size <= 0:
            raise invalid("a zstd frame declares no size")
        return size

    def expand_whole(self, frame: bytes | bytearray | memoryview, size: int) -> bytes:
        """Decompress a zstd frame, after checking that it declares exactly `size` bytes."""
        if self.size_of(frame) != size:
            raise invalid("a zstd frame has another size than its place needs")
        try:
            return self._expander.decompress(frame, allow_extra_data=False)
        except self._zstd.ZstdError as error:
            raise invalid(f"a zstd frame is malformed ({error})") from None

    def compress(self, data: bytes | memoryview, planes: Planes) -> list[bytes]:
        """Compress a block of array data, and return the result as a list of byte strings.

        A block that would grow stays raw.
        """
        width, rotation = Planes() if len(data) % planes.width else planes
        split = self._split(data, width, rotation)
        compress = (
            self._compressor_for(split[-1]).compress if width > 1 else self._for_repeats.compress
        )
        pieces = [min(plane, compress(plane), key=len) for plane in split]
        pieces.insert(0, struct.pack(f">BB{width}I", width, rotation, *map(len, pieces)))
        return pieces if sum(map(len, pieces)) < len(data) else [bytes(data)]

    def _split(self, data: bytes | memoryview, width: int, rotation: int) -> Sequence[Any]:
        if width == 1:
            # Copy the data, because zstd may crash if another thread changes its input.
            return [bytes(data)]
        elements = self._numpy.frombuffer(data, f"<u{width}")
        if rotation:
            elements = (elements << 1) | (elements >> (8 * width - 1))
        return [(elements >> 8 * n if n else elements).astype("u1").data for n in range(width)]

    def _compressor_for(self, plane: Any) -> Any:
        sample = plane[:_SAMPLE_BYTES]
        with_repeats, without = (
            len(c.compress(sample)) for c in (self._for_repeats, self._for_noise)
        )
        return self._for_repeats if with_repeats < 0.95 * without else self._for_noise

    def expand(self, stored: memoryview, target: memoryview) -> None:
        """Decompress a block of array data into `target`, which must be exactly the right size."""
        if len(stored) == len(target):
            target[:] = stored
            return
        (width, rotation), pieces = _pieces(stored, len(target))
        size = len(target) // width
        planes = [p if len(p) == size else self.expand_whole(p, size) for p in pieces]
        numpy = self._numpy
        elements = numpy.frombuffer(target, f"<u{width}")
        elements[:] = numpy.frombuffer(planes.pop(), "u1")
        for plane in reversed(planes):
            elements <<= 8
            elements |= numpy.frombuffer(plane, "u1")
        if rotation:
            signs = elements << (8 * width - 1)
            elements >>= 1
            elements |= signs


def _pieces(stored: memoryview, size: int) -> tuple[Planes, list[memoryview]]:
    """Validate a compressed block's header, and return the pieces of data that follow it.

    Each piece is a byte plane, which holds one byte of every element. It is a zstd frame, or raw if
    it did not shrink.
    """
    planes = Planes(*stored[:2])
    start = 2 + 4 * planes.width
    if (
        planes.width not in (1, 2, 4, 8)
        or planes.rotation > 1
        or size % planes.width
        or len(stored) < start
    ):
        raise invalid("a compressed block is malformed")
    pieces = []
    for length in struct.unpack_from(f">{planes.width}I", stored, 2):
        pieces.append(stored[start : start + length])
        start += length
    if start != len(stored):
        raise invalid("the planes of a compressed block do not fill it")
    return planes, pieces
