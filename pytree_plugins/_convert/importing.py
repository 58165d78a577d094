"""Recognise another format by its content, and read it."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import msgpack

from .._inspect.summary import inspect
from .._load.checkpoint import INDEX_NAME
from .._model.errors import PytreeError
from .._model.text import cause
from .._registry.registry import Registry
from .._storage.foreign import check_magic, sniff
from .._storage.framing import MOST_MARKER_BYTES
from .._storage.locations import named_place
from .._storage.places import LocalPlace, NamedPlace
from . import neutral, pickles
from .decompressing import decompressed
from .libraries import ConversionError, need

_Contents: TypeAlias = tuple[Any, Any]
_SAFETENSORS_INDEX_SUFFIX = ".safetensors.index.json"
_DOWNLOAD_BYTES = 8 << 20


def read(source: str, access: dict[str, Any], run_pickle: bool) -> tuple[Any, Any, bool]:
    """Return a file's tree, its metadata, and whether that is in the form of `neutral.load`."""
    place = named_place(source, access["storage_options"])
    if place.is_directory():
        names = place.names()
        indexes = [name for name in names if name.endswith(_SAFETENSORS_INDEX_SUFFIX)]
        indexes = indexes or [name for name in names if name.endswith(".safetensors")]
        if len(indexes) != 1 or INDEX_NAME in names:
            return *_read_ours(source, access), True
        place = place.child(indexes[0])
    with place.reading() as file:
        start = bytes(file.read(0, MOST_MARKER_BYTES))
    if (kind := sniff(start)) == "pytree":
        return *_read_ours(source, access), True
    readers: dict[str, Callable[[str], _Contents]] = {
        "safetensors": _read_safetensors,
        "msgpack": _read_msgpack,
        "json": lambda path: _read_safetensors_index(path, place, access),
        "npy": lambda path: (pickles.read_npy(path, run_pickle), None),
        "npz": lambda path: (pickles.read_npz(path, run_pickle), None),
        "pickle": lambda path: (pickles.read_pickle(path, run_pickle), None),
        "torch": lambda path: (pickles.read_torch(path, run_pickle), None),
    }
    if kind not in (*readers, "gzip", "compressed"):
        check_magic(start)
    with ExitStack() as stack:
        path = stack.enter_context(_local_copy(place))
        try:
            if kind not in readers:
                path = stack.enter_context(decompressed(path))
                with open(path, "rb") as inner:
                    kind = sniff(inner.read(MOST_MARKER_BYTES))
            if kind == "pytree":
                return *_read_ours(path, {**access, "storage_options": None}), True
            if kind not in readers:
                raise ConversionError(f"{place.name} is compressed, and holds no known format")
            return *readers[kind](path), False
        except (PytreeError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno is not None:
                raise
            raise ConversionError(
                f"{place.name} is not a readable {kind} file: {cause(error)}"
            ) from error


def _read_ours(source: str, access: dict[str, Any]) -> _Contents:
    metadata = inspect(source, registry=Registry(discover=False), **access).metadata
    return neutral.load(source, **access), metadata


@contextmanager
def _local_copy(place: NamedPlace) -> Iterator[str]:
    if isinstance(place, LocalPlace):
        yield place.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "source")
        with place.reading() as source, open(path, "wb") as copy:
            while chunk := source.read(copy.tell(), _DOWNLOAD_BYTES):
                copy.write(chunk)
        yield path


def _read_safetensors(path: str) -> _Contents:
    safetensors, numpy = need("safetensors"), need("numpy")
    with safetensors.safe_open(path, "numpy") as file:
        metadata, names = file.metadata(), file.offset_keys()
        dtypes = {file.get_slice(name).get_dtype() for name in names}
        if not any(dtype.startswith(("BF", "F4", "F6", "F8")) for dtype in dtypes):
            return {name: file.get_tensor(name) for name in names}, metadata
    # The library cannot hand these dtypes to NumPy, but it can hand over their bytes.
    need("ml_dtypes")
    with open(path, "rb") as raw:
        tensors = dict(safetensors.deserialize(raw.read()))
    return {
        name: numpy.frombuffer(
            tensors[name]["data"], _numpy_dtype(name, tensors[name]["dtype"])
        ).reshape(tensors[name]["shape"])
        for name in names
    }, metadata


def _numpy_dtype(name: str, code: str) -> str:
    special = {
        "BOOL": "bool",
        "BF16": "bfloat16",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E4M3FNUZ": "float8_e4m3fnuz",
        "F8_E5M2": "float8_e5m2",
        "F8_E5M2FNUZ": "float8_e5m2fnuz",
        "F8_E8M0": "float8_e8m0fnu",
    }
    if code in special:
        return special[code]
    if code[1:] not in ("8", "16", "32", "64"):
        raise ConversionError(f"{name!r} has the packed dtype {code}, which NumPy cannot hold")
    return {"F": "float", "I": "int", "U": "uint", "C": "complex"}[code[0]] + code[1:]


def _read_safetensors_index(path: str, place: NamedPlace, access: dict[str, Any]) -> _Contents:
    with open(path, "rb") as file:
        index = json.load(file)
    if "weight_map" not in index:
        raise ConversionError(f"{place.name} is JSON, but not the index of safetensors shards")
    folder = named_place(os.path.dirname(place.location) or ".", access["storage_options"])
    shards: dict[str, dict[str, Any]] = {}
    metadata = dict(index.get("metadata") or {})
    for name in dict.fromkeys(index["weight_map"].values()):
        if os.path.basename(name) != name:
            raise ConversionError(f"the index names {name!r}, which is outside its directory")
        with _local_copy(folder.child(name)) as shard:
            shards[name], own = _read_safetensors(shard)
        metadata = (own or {}) | metadata
    listed = {(shard, name) for name, shard in index["weight_map"].items()}
    if odd := listed ^ {(shard, name) for shard, tensors in shards.items() for name in tensors}:
        shard, name = min(odd)
        raise ConversionError(f"the index and {shard} disagree about {name!r}")
    return {name: shards[shard][name] for name, shard in index["weight_map"].items()}, metadata


def _read_msgpack(path: str) -> _Contents:
    with open(path, "rb") as file:
        data = file.read()
    extensions: set[int] = set()

    def unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        if len(mapping := dict(pairs)) != len(pairs):
            raise ConversionError("a map in this msgpack file repeats a key")
        return mapping

    tree = msgpack.unpackb(
        data,
        strict_map_key=False,
        timestamp=3,
        object_pairs_hook=unique,
        ext_hook=lambda code, _: extensions.add(code),
    )
    if foreign := extensions - {1, 2, 3}:
        raise ConversionError(
            f"this msgpack file has extension type {min(foreign)}, which is not flax's"
        )
    return need("flax.serialization").msgpack_restore(data) if extensions else tree, None
