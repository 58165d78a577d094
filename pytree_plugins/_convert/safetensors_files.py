"""Read and write safetensors files, an array at a time.

The library checks a file's header. But it would map or hold all of a file's bytes, so those are
moved here: they are the arrays in row-major order, end to end, after the header.
"""

import json
import os
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

from .._base.array import Array, BytesInFile
from .._storage.locations import named_place
from .._storage.memory import allocate
from .._storage.places import LocalPlace, NamedPlace
from .._storage.sources import Source
from .._trees.lazy import Computed, lazy_array
from .contents import Contents, local_copy
from .libraries import ConversionError, need

CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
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
"""What safetensors calls each dtype that it has."""

_DTYPES = {code: dtype for dtype, code in CODES.items()}


def read_safetensors(path: str, stack: ExitStack) -> Contents:
    """Return lazy NumPy arrays by name, in the file's order."""
    source = stack.enter_context(LocalPlace(path).reading())
    position, arrays = 8 + int.from_bytes(source.read(0, 8), "little"), {}
    with need("safetensors").safe_open(path, "numpy") as file:
        for name in file.offset_keys():
            tensor = file.get_slice(name)
            if (code := tensor.get_dtype()) not in _DTYPES:
                raise ConversionError(f"{name!r} has the dtype {code}, which NumPy cannot hold")
            dtype, shape = _DTYPES[code], tuple(tensor.get_shape())
            array = Array(dtype, shape, BytesInFile(partial(_read, source)), offset=position)
            layout = Array(dtype, shape, None)
            arrays[name] = lazy_array(Computed(layout, "numpy", lambda array=array: array))  # type: ignore[misc]
            position += array.nbytes
        return Contents(arrays, file.metadata(), is_neutral=True)


def _read(source: Source, start: int, end: int) -> memoryview:
    source.read_into(start, [memory := allocate(end - start)])
    return memory


def read_safetensors_index(path: str, place: NamedPlace, stack: ExitStack) -> Contents:
    """Read all the shards of an index, which is at `place` and has been copied to `path`."""
    with open(path, "rb") as file:
        index = json.load(file)
    if "weight_map" not in index:
        raise ConversionError(f"{place.name} is JSON, but not the index of safetensors shards")
    folder = named_place(os.path.dirname(place.location) or ".", place.storage_options)
    shards: dict[str, dict[str, Any]] = {}
    metadata = dict(index.get("metadata") or {})
    for name in dict.fromkeys(index["weight_map"].values()):
        if os.path.basename(name) != name:
            raise ConversionError(f"the index names {name!r}, which is outside its directory")
        shard = stack.enter_context(local_copy(folder.child(name)))
        shards[name], own, *_ = read_safetensors(shard, stack)
        metadata = (own or {}) | metadata
    listed = {(shard, name) for name, shard in index["weight_map"].items()}
    if odd := listed ^ {(shard, name) for shard, tensors in shards.items() for name in tensors}:
        shard, name = min(odd)
        raise ConversionError(f"the index and {shard} disagree about {name!r}")
    arrays = {name: shards[shard][name] for name, shard in index["weight_map"].items()}
    return Contents(arrays, metadata, is_neutral=True)


def write_header(file: IO[bytes], arrays: dict[str, Array], metadata: dict[str, str]) -> list[str]:
    """Write all that precedes some arrays, and return their names in the order that they follow."""
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    names, end = sorted(arrays, key=lambda name: -arrays[name].itemsize), 0  # Keeps them aligned.
    for name in names:
        array = arrays[name]
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": CODES[array.dtype], "shape": array.shape, "data_offsets": offsets}
    try:
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError as error:
        raise ConversionError(f"safetensors cannot hold this text: {error}") from None
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    return names
