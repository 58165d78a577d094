"""Read a model's folder as Hugging Face's libraries write it: one weights file, or shards."""

import json
import re
from collections.abc import Callable
from typing import Any

from .._base.text import brief, listing
from .._storage.places import NamedPlace
from .contents import Contents, is_plain_name
from .libraries import ConversionError, replaced_meanwhile
from .shard_export import STAGING_FOLDER

# The weights files, in the order in which `from_pretrained` looks: transformers, then diffusers,
# then PEFT.
_USUAL_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
)
_SHARD = r"(.*)-[0-9]+-of-[0-9]+(?:\.\w+)?\.(safetensors|bin)"
_OTHER_NAMES = (
    r"(?!\.).*\.(safetensors|bin)\.index(\.\w+)?\.json",
    rf"(?!\.|{_SHARD}$).*\.safetensors",
    rf"(?!{_SHARD}$)(\w+_model(\..*)?\.bin|flax_model\.msgpack)",
)


def weights_file_in(folder: NamedPlace) -> NamedPlace:
    """Return the weights file or the index that `from_pretrained` would take from a folder."""
    files = folder.listing().files
    if (chosen := _named_in_config(folder) if "config.json" in files else None) is not None:
        return folder.child(chosen)
    usual = next((name for name in _USUAL_NAMES if name in files), None)
    shards = [name for name in files if re.fullmatch(_SHARD, name)]
    # Skip a PEFT adapter file if the folder has shards, since those are the main model.
    if usual is not None and not (shards and usual.startswith("adapter")):
        return folder.child(usual)
    for pattern in _OTHER_NAMES[:1] if shards else _OTHER_NAMES:
        names = sorted(name for name in files if re.fullmatch(pattern, name))
        if len(names) > 1:
            raise ConversionError(
                f"{folder.name} holds several sets of weights; give one of them: {listing(names)}"
            )
        if names:
            return folder.child(names[0])
    if shards:
        raise ConversionError(
            f"{folder.name} holds shards such as {min(shards)}, but no index of them, so the save "
            "or the download that made it has not finished"
        )
    raise ConversionError(f"{folder.name} holds no weights by a usual name; give the file itself")


def _named_in_config(folder: NamedPlace) -> str | None:
    """Return the weights file that `config.json` names under `transformers_weights`, or `None`."""
    try:
        name = json.loads(folder.child("config.json").read_bytes())["transformers_weights"]
    except (ValueError, LookupError, TypeError):
        return None
    return None if name is None else _within_folder(name, "config.json")


def _within_folder(name: Any, named_by: str) -> str:
    # Accept names in the temp subfolder too, where an interrupted export may leave shards.
    if type(name) is not str or not is_plain_name(name.removeprefix(f"{STAGING_FOLDER}/")):
        raise ConversionError(f"{named_by} names {brief(name)}, which is outside its directory")
    return name


def read_shards(
    index_file: NamedPlace, read_file: Callable[[NamedPlace], Contents]
) -> tuple[Contents, set[str]]:
    """Return the arrays of all the shards that an index lists, and the names of those shards."""
    index = json.loads(text := _all_of(index_file))
    if "weight_map" not in index:
        raise ConversionError(f"{index_file.name} is JSON, but not the index of a model's shards")
    folder, weight_map = index_file.parent(), index["weight_map"]
    places = {
        name: folder.child(_within_folder(name, "the index"))
        for name in dict.fromkeys(weight_map.values())
    }
    try:
        versions = [place.version() for place in places.values()]
        shards = {name: read_file(place) for name, place in places.items()}
        # Check that no export has replaced the index or a shard while the shards were being opened.
        if _all_of(index_file) != text or versions != [p.version() for p in places.values()]:
            raise replaced_meanwhile(index_file.name)
    except FileNotFoundError as error:
        if error.errno is None:
            raise
        raise ConversionError(
            f"{index_file.name} lists {error.filename}, which is missing, so the save or the "
            "download that made the folder has not finished"
        ) from None
    listed = {(shard, name) for name, shard in weight_map.items()}
    if odd := listed ^ {(shard, name) for shard in shards for name in shards[shard].tree}:
        shard, name = min(odd)
        raise ConversionError(f"the index and {shard} disagree about {name!r}")
    metadata = dict(index.get("metadata") or {})
    for contents in shards.values():
        metadata = (contents.metadata or {}) | metadata
    arrays = {name: shards[shard].tree[name] for name, shard in weight_map.items()}
    return Contents(arrays, metadata, all(each.is_neutral for each in shards.values())), {*shards}


def _all_of(file: NamedPlace) -> bytearray:
    with file.reading() as source:
        return source.read(0, 1 << 62)
