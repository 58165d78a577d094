"""Read a safetensors file, or several by their index."""

import json
import os
from typing import Any

from .._storage.locations import named_place
from .._storage.places import NamedPlace
from .contents import Contents, local_copy
from .libraries import ConversionError, need


def read_safetensors(path: str) -> Contents:
    """Return NumPy arrays by name, in the file's order."""
    safetensors, numpy = need("safetensors"), need("numpy")
    with safetensors.safe_open(path, "numpy") as file:
        metadata, names = file.metadata(), file.offset_keys()
        dtypes = {file.get_slice(name).get_dtype() for name in names}
        if not any(dtype.startswith(("BF", "F4", "F6", "F8")) for dtype in dtypes):
            return Contents({name: file.get_tensor(name) for name in names}, metadata)
    # The library cannot hand these dtypes to NumPy, but it can hand over their bytes.
    need("ml_dtypes")
    with open(path, "rb") as raw:
        tensors = dict(safetensors.deserialize(raw.read()))
    arrays = {
        name: numpy.frombuffer(
            tensors[name]["data"], _numpy_dtype(name, tensors[name]["dtype"])
        ).reshape(tensors[name]["shape"])
        for name in names
    }
    return Contents(arrays, metadata)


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


def read_safetensors_index(path: str, place: NamedPlace) -> Contents:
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
        with local_copy(folder.child(name)) as shard:
            shards[name], own, _ = read_safetensors(shard)
        metadata = (own or {}) | metadata
    listed = {(shard, name) for name, shard in index["weight_map"].items()}
    if odd := listed ^ {(shard, name) for shard, tensors in shards.items() for name in tensors}:
        shard, name = min(odd)
        raise ConversionError(f"the index and {shard} disagree about {name!r}")
    arrays = {name: shards[shard][name] for name, shard in index["weight_map"].items()}
    return Contents(arrays, metadata)
