"""Read and write one safetensors file, an array at a time.

The library checks a file's header. But it would map or hold all of a file's bytes, so those are
moved here: they are the arrays in row-major order, end to end, after the header.
"""

import json
import operator
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._base.array import Array, pieces_of
from .._base.errors import PytreeError
from .._base.keys import MappingKey
from .._storage.memory import allocate
from .._storage.places import LocalPlace, NamedPlace
from .._storage.sources import Source, with_random_access
from .._storage.threads import Helper
from .._storage.writer import Commit, Write
from .contents import Contents, Opening
from .flattening import numpy_dtype, numpy_values, refuse_dtypes
from .libraries import ConversionError, need, replaced_meanwhile
from .output import Output

# Only torch has this dtype. One byte holds two floats, and safetensors counts the floats.
_PACKED_FLOAT4 = "float4_e2m1fn_x2"
_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    _PACKED_FLOAT4: "F4",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{
        f"{kind}{bits}": f"{kind[0].upper()}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
}
"""Maps each dtype that safetensors supports to its code in a header."""

_DTYPES = {code: dtype for dtype, code in _CODES.items()}
_MOST_HEADER_BYTES = 100_000_000  # The safetensors library refuses to read a longer header.
_BATCH_BYTES = 1 << 20


def read_safetensors(place: NamedPlace, opening: Opening) -> Contents:
    """Open a safetensors file as a dict of lazy arrays. Only the header is read now."""
    # Only a remote file needs a version check. A local file stays readable through its descriptor
    # after it is replaced.
    version = None if isinstance(place, LocalPlace) else place.version()

    def check() -> None:
        if version is not None and place.version() != version:
            raise replaced_meanwhile(place.name)

    source = opening.stack.enter_context(place.reading())
    source = opening.stack.enter_context(with_random_access(source))
    position, arrays = 8 + int.from_bytes(source.read(0, 8), "little"), {}
    with _header_alone(source, position) as file:
        for name in file.offset_keys():
            tensor = file.get_slice(name)
            layout = _layout(name, tensor.get_dtype(), tuple(tensor.get_shape()), position)
            framework = "torch" if layout.dtype == _PACKED_FLOAT4 else "numpy"
            arrays[name] = opening.lazy.in_file(layout, partial(_read, source), framework, check)
            position += layout.nbytes
        return Contents(arrays, file.metadata(), is_neutral=True)


@contextmanager
def _header_alone(source: Source, header_end: int) -> Iterator[Any]:
    """Have the safetensors library validate a file's header, without giving it the data.

    The library gets a sparse temp file that has the real file's header and size.

    The library takes only a path. The real file may lie behind a URL, or have been replaced.
    """
    safe_open = need("safetensors").safe_open
    need("numpy")
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "header"), "wb") as copy:
            copy.write(source.read(0, min(header_end, 8 + _MOST_HEADER_BYTES)))
            copy.truncate(source.size)
        with safe_open(path, "numpy") as file:
            yield file


def _layout(name: str, code: str, shape: tuple[int, ...], position: int) -> Array:
    if code not in _DTYPES or (code == "F4" and (not shape or shape[-1] % 2)):
        raise ConversionError(f"{name!r} is {code}{list(shape)}, which no framework here can hold")
    if code == "F4":
        return Array(_PACKED_FLOAT4, (*shape[:-1], shape[-1] // 2), None, None, position, 1)
    return Array(_DTYPES[code], shape, None, offset=position)


def _read(source: Source, start: int, end: int) -> memoryview:
    memory = allocate(end - start)
    with source.exclusive():
        source.read_into(start, [memory])
    return memory


class SafetensorsFile:
    """A file that is about to be written. Creating this checks all that can be checked beforehand.

    Attributes:
        names: The names of the arrays, in the order of the file.
        size: The file's size in bytes.
    """

    def __init__(self, arrays: dict[str, Array], metadata: dict[str, str]) -> None:
        if "__metadata__" in arrays:
            raise ConversionError("safetensors keeps the name '__metadata__' for itself; rename it")
        self._arrays, self._dtypes = arrays, {name: _dtype(a) for name, a in arrays.items()}
        refuse_dtypes(
            [name for name in arrays if self._dtypes[name] is None], arrays, "safetensors"
        )
        # Store the arrays with the widest elements first, which keeps every array aligned.
        self.names = sorted(arrays, key=lambda name: -arrays[name].itemsize)
        self._header = self._make_header(metadata)
        self.size = len(self._header) + sum(array.nbytes for array in arrays.values())

    def _make_header(self, metadata: dict[str, str]) -> bytes:
        header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
        end = 0
        for name in self.names:
            array, code = self._arrays[name], _CODES[str(self._dtypes[name])]
            shape = (*array.shape[:-1], 2 * array.shape[-1]) if code == "F4" else array.shape
            offsets = [end, end := end + array.nbytes]
            header[name] = {"dtype": code, "shape": shape, "data_offsets": offsets}
        try:
            text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        except UnicodeEncodeError as error:
            raise ConversionError(f"safetensors cannot hold this text: {error}") from None
        text += b" " * (-len(text) % 8)
        if len(text) > _MOST_HEADER_BYTES:
            raise ConversionError(
                f"the names and the metadata take {len(text):,} bytes, and safetensors reads at "
                f"most {_MOST_HEADER_BYTES:,}; give less metadata, or a smaller max_shard_size"
            )
        return len(text).to_bytes(8, "little") + text

    def write(self, output: Output, place: NamedPlace, commit: Commit = operator.call) -> None:
        """Write the safetensors file.

        A second thread writes each array while the next is computed.
        """
        with (
            output.writing(self.size, place, commit) as write,
            Helper(partial(_write_all, write)) as helper,
        ):
            batch, batch_bytes = [memoryview(self._header)], len(self._header)
            for piece in self._pieces():
                batch.append(piece)
                batch_bytes += len(piece)
                # Drop this reference, so that the array is freed as soon as it has been written.
                del piece
                if batch_bytes >= _BATCH_BYTES:
                    if helper.pending:
                        output.advance(helper.take())
                    helper.give(batch)
                    batch, batch_bytes = [], 0
            helper.give(batch)
            while helper.pending:
                output.advance(helper.take())

    def _pieces(self) -> Iterator[memoryview]:
        for name in self.names:
            array, dtype = self._arrays[name], self._dtypes[name]
            if dtype != array.dtype or (array.strides is not None and dtype != _PACKED_FLOAT4):
                # Let NumPy convert the elements to row-major order and little-endian bytes.
                values = need("numpy").ascontiguousarray(numpy_values(name, array), dtype)
                yield values.reshape(-1).view("uint8").data
                del values
                continue
            try:
                yield from pieces_of(array) if array.strides is None else [array.contiguous()]
            except PytreeError as error:
                raise error.at([MappingKey(name)])


def _dtype(array: Array) -> str | None:
    """Return the dtype in which safetensors holds an array, or `None` if it cannot."""
    if array.dtype == _PACKED_FLOAT4 and not array.shape:
        return None
    if array.dtype in _CODES:
        return array.dtype
    # NumPy's dtype name is the same for big-endian and little-endian arrays.
    name = getattr(numpy_dtype(array), "name", None)
    return name if name in _CODES else None


def _write_all(write: Write, pieces: list[memoryview]) -> int:
    count = sum(map(len, pieces))
    for piece in pieces:
        write(piece)
    pieces.clear()
    return count
