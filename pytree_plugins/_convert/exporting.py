"""Write a flat format, and give a list of what that cannot hold."""

import os
import tempfile
import zipfile
from collections.abc import Callable
from typing import Any, TypeAlias

from .._base.array import ITEMSIZES, Array
from .._base.errors import PytreeError
from .._base.keys import KeyPath, bare, where
from .._base.text import listing
from .._storage.places import LocalPlace, NamedPlace
from .._storage.writer import Progress
from .._trees.flatten import tree_flatten_with_path
from .._types.registry import Registry
from . import neutral
from .libraries import ConversionError, need

Writer: TypeAlias = Callable[[dict[str, Any], Any, str], list[str]]
"""Writes named NumPy arrays and metadata to a local path; returns what it had to leave out."""

_OTHER_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".npy", ".msgpack", ".h5", ".json", ".onnx")
_UPLOAD_BYTES = 8 << 20


def writer_for(target: str) -> Writer | None:
    """Return the writer that a target's suffix asks for; `None` for our own format."""
    suffix = os.path.splitext(target)[1].lower()
    if suffix in _OTHER_SUFFIXES:
        raise ConversionError(f"cannot write {suffix}; use .pytree, .safetensors or .npz")
    return {".safetensors": _write_safetensors, ".npz": _write_npz}.get(suffix)


def write(
    tree: Any,
    metadata: Any,
    place: NamedPlace,
    writer: Writer,
    progress: Progress | None,
) -> list[str]:
    """Write a tree, and return a line for each kind of thing that was lost."""
    arrays, losses, is_torchs = _flat_arrays(tree)
    if is_torchs and writer is _write_safetensors:  # transformers refuses a file without this.
        metadata = (
            {"format": "pt", **(metadata or {})} if type(metadata or {}) is dict else metadata
        )
    # These libraries write to a path, and only a whole file may replace the target.
    folder = os.path.dirname(place.path) if isinstance(place, LocalPlace) else ""
    with tempfile.TemporaryDirectory(dir=folder if os.path.isdir(folder) else None) as scratch:
        losses += writer(arrays, metadata, path := os.path.join(scratch, "target"))
        size = os.path.getsize(path)
        with (
            open(path, "rb") as file,
            place.writing(size, fsync=True) as sink,
        ):
            while chunk := file.read(_UPLOAD_BYTES):
                sink.write(chunk)
                if progress is not None:
                    progress(file.tell(), size)
    return [f"not kept: {loss}" for loss in losses]


def _flat_arrays(tree: Any) -> tuple[dict[str, Any], list[str], bool]:
    """Return NumPy arrays by name, what is lost, and whether any was torch's."""
    from_array = need("pytree_plugins_numpy", "numpy").from_array
    arrays: dict[str, Any] = {}
    paths: dict[str, KeyPath] = {}
    others, tied, marked = [], [], []
    storages: set[int] = set()
    is_torchs = False
    for path, leaf in tree_flatten_with_path(tree, registry=Registry(discover=False))[0]:
        array: Array | None = neutral.array_in(leaf)
        if array is None:
            others.append(where(path))
            continue
        name = ".".join(str(bare(key)) for key in path) or "array"
        if paths.setdefault(name, path) != path:
            raise ConversionError(f"{where(paths[name])} and {where(path)} would both be {name!r}")
        try:
            arrays[name] = from_array(array)
        except PytreeError as error:
            raise error.at(path)
        is_torchs |= getattr(leaf, "type_name", "").startswith("torch.")
        storage = id(array if array.shared is None else array.shared)
        if storage in storages:
            tied.append(where(path))
        storages.add(storage)
        has_more = getattr(leaf, "kind", "") == "leaf" or getattr(leaf, "attributes", None)
        if has_more or set(array.info or ()) - {"dtype"}:
            marked.append(where(path))
    if not arrays:
        raise ConversionError("the source holds no array, and that is all that the target can hold")
    losses = {
        "values that are not plain arrays": others,
        "sharing, so these are copies now": tied,
        "all but the values, such as requires_grad": marked,
    }
    lines = [f"{what}: {listing(places, 10)}" for what, places in losses.items() if places]
    if (
        type(tree) is not dict
        or any(type(key) is not str for key in tree)
        or tree.keys() - arrays.keys()
    ):
        lines.append("the containers and their types; a name is now its keys joined by dots")
    return arrays, lines, is_torchs


def _require_dtypes(arrays: dict[str, Any], fits: Callable[[Any], bool], suffix: str) -> None:
    if unfit := [f"{name!r} ({array.dtype})" for name, array in arrays.items() if not fits(array)]:
        raise ConversionError(f"{suffix} cannot hold the dtype of {listing(unfit, 10)}")


def _write_safetensors(arrays: dict[str, Any], metadata: Any, path: str) -> list[str]:
    safetensors, numpy = need("safetensors.numpy"), need("numpy")
    _require_dtypes(arrays, lambda array: array.dtype.name in ITEMSIZES, "safetensors")
    if "__metadata__" in arrays:
        raise ConversionError("safetensors keeps the name '__metadata__' for itself; rename that")
    items = metadata.items() if type(metadata) is dict else ()
    texts = {key: value for key, value in items if type(key) is type(value) is str}
    try:
        contiguous = {
            name: numpy.require(array, requirements="C") for name, array in arrays.items()
        }
        safetensors.save_file(contiguous, path, metadata=texts or None)
    except need("safetensors").SafetensorError as error:
        raise ConversionError(f"safetensors cannot hold this tree: {error}") from None
    return ["metadata other than strings"] if metadata and metadata != texts else []


def _write_npz(arrays: dict[str, Any], metadata: Any, path: str) -> list[str]:
    numpy = need("numpy")
    _require_dtypes(arrays, lambda array: array.dtype.type.__module__ == "numpy", ".npz")
    # A zip file ends a name at a NUL, and NumPy reads "b.npy" as the member of "b".
    if unfit := [repr(name) for name in arrays if "\0" in name or f"{name}.npy" in arrays]:
        raise ConversionError(f".npz cannot tell the name {listing(unfit, 10)} from another")
    # What `savez` does, without taking arrays called "file" or "allow_pickle" for its arguments.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                numpy.lib.format.write_array(member, array, allow_pickle=False)
    return [] if metadata is None else ["the metadata"]
