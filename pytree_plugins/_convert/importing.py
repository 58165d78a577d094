"""Read other formats, each with its own library, and never through an unrestricted pickle."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import msgpack

from .._inspect.summary import inspect
from .._load import loading
from .._load.checkpoint import INDEX_NAME
from .._model.errors import PytreeError
from .._model.text import cause
from .._registry.registry import Registry
from .._save import saving
from .._storage.foreign import check_magic, sniff
from .._storage.framing import MOST_MARKER_BYTES
from .._storage.locations import named_place
from .._storage.places import LocalPlace, MemoryPlace, NamedPlace
from .._storage.writer import Progress
from . import neutral
from .libraries import ConversionError, need

_Contents: TypeAlias = tuple[Any, Any]
_SAFETENSORS_INDEX_SUFFIX = ".safetensors.index.json"
_DOWNLOAD_BYTES = 8 << 20


def read(
    source: str, as_neutral: bool, access: dict[str, Any], progress: Progress | None
) -> _Contents:
    """Return a file's tree and metadata; with `as_neutral`, in the form of `neutral.load`."""
    place = named_place(source, access["storage_options"])
    if place.is_directory():
        names = place.names()
        indexes = [name for name in names if name.endswith(_SAFETENSORS_INDEX_SUFFIX)]
        indexes = indexes or [name for name in names if name.endswith(".safetensors")]
        if len(indexes) != 1 or INDEX_NAME in names:
            return _read_ours(source, access, progress)
        place = place.child(indexes[0])
    with place.reading() as file:
        start = bytes(file.read(0, MOST_MARKER_BYTES))
    kind = sniff(start)
    if kind == "pytree":
        return _read_ours(source, access, progress)
    readers: dict[str, Callable[[str], _Contents]] = {
        "safetensors": _read_safetensors,
        "npz": _read_npz,
        "torch": _read_torch,
        "msgpack": _read_msgpack,
        "json": lambda path: _read_safetensors_index(path, place, access),
    }
    if kind not in readers:
        check_magic(start)
    with _local_copy(place) as path:
        try:
            tree, metadata = readers[kind](path)
        except (ConversionError, PytreeError, OSError, MemoryError):
            raise
        except Exception as error:
            raise ConversionError(
                f"{source} is not a readable {kind} file: {cause(error)}"
            ) from error
    if as_neutral:
        stored = MemoryPlace(saving.dumps(tree, limits=access["limits"]))
        tree = loading.load(
            stored, unknown="keep", registry=Registry(discover=False), limits=access["limits"]
        )
    return tree, metadata


def _read_ours(source: str, access: dict[str, Any], progress: Progress | None) -> _Contents:
    metadata = inspect(source, registry=Registry(discover=False), **access).metadata
    return neutral.load(source, progress=progress, **access), metadata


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


def _read_npz(path: str) -> _Contents:
    with need("numpy").load(path, allow_pickle=False) as archive:
        return dict(archive), None


def _read_torch(path: str) -> _Contents:
    torch = need("torch")
    with open(path, "rb") as file:  # Given a path, torch goes by its suffix.
        try:
            return torch.load(file, map_location="cpu", weights_only=True), None
        except Exception as error:
            if type(error).__name__ != "UnpicklingError":
                raise
            found = [line.strip() for line in str(error).splitlines() if "Unsupported" in line]
            raise ConversionError(
                "this torch file holds more than weights, and reading it would run its code; if "
                "you trust it, load it yourself and pass the result to pt.save. "
                + "".join(found[:1]).partition(" Please")[0]
            ) from None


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
