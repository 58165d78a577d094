"""Write a flat format, and give a list of what that cannot hold."""

import os
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from .._base.array import Array, in_memory
from .._base.errors import PytreeError
from .._base.keys import KeyPath, MappingKey, bare, where
from .._base.text import listing
from .._storage.places import LocalPlace, NamedPlace
from .._storage.writer import Progress
from .._trees.flatten import tree_flatten_with_path
from .._trees.lazy import dtype_info, source_of
from .._trees.nodes import Walker
from .._types.registry import Registry
from . import neutral
from .libraries import ConversionError, need
from .safetensors_files import CODES, write_header

Writer: TypeAlias = Callable[[dict[str, Array], Any, str], list[str]]
"""Writes named arrays and metadata to a local path; returns what it had to leave out."""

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
    arrays, losses, is_torchs = flat_arrays(tree)
    if not arrays:
        raise ConversionError("the source holds no array, and that is all that the target can hold")
    if is_torchs and writer is _write_safetensors:  # transformers refuses a file without this.
        metadata = (
            {"format": "pt", **(metadata or {})} if type(metadata or {}) is dict else metadata
        )
    # The size is known only afterwards, and only a whole file may replace the target.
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


def flat_arrays(tree: Any) -> tuple[dict[str, Array], list[str], bool]:
    """Return the arrays of a neutral tree by name, unread; what is lost; and if any was torch's."""
    arrays: dict[str, Array] = {}
    paths: dict[str, KeyPath] = {}
    others, tied, marked = [], [], []
    storages: set[int] = set()
    is_torchs = False
    for path, leaf in tree_flatten_with_path(tree, registry=Registry(discover=False))[0]:
        if (lazy := neutral.lazy_array_in(leaf)) is None:
            others.append(where(path))
            continue
        name = ".".join(str(bare(key)) for key in path) or "array"
        if paths.setdefault(name, path) != path:
            raise ConversionError(f"{where(paths[name])} and {where(path)} would both be {name!r}")
        array = arrays[name] = source_of(lazy).array(Walker(None))
        is_torchs |= lazy.framework == "torch"
        storage = id(lazy if array.shared is None else array.shared)
        if storage in storages:
            tied.append(where(path))
        storages.add(storage)
        if leaf is not lazy or lazy.attributes or set(array.info or ()) - {"dtype"}:
            marked.append(where(path))
        array.device, array.info = None, dtype_info(array)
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


def _numpy_dtypes(
    arrays: dict[str, Array], fits: Callable[[Any], bool], suffix: str
) -> dict[str, Any]:
    """Return NumPy's dtype for each array. Raise unless a format has them all."""
    dtypes = {}
    for name, array in arrays.items():
        empty = Array(array.dtype, (0,), bytearray(), None, 0, array.itemsize, info=array.info)
        with suppress(PytreeError):
            dtypes[name] = _from_array(empty).dtype
    unfit = [name for name in arrays if name not in dtypes or not fits(dtypes[name])]
    if unfit:
        shown = [f"{name!r} ({arrays[name].dtype})" for name in unfit]
        raise ConversionError(f"{suffix} cannot hold the dtype of {listing(shown, 10)}")
    return dtypes


def _from_array(array: Array) -> Any:
    return need("pytree_plugins_numpy", "numpy").from_array(array)


def _values(name: str, array: Array) -> Any:
    """Read an array, as one of NumPy's."""
    try:
        return _from_array(in_memory(array))
    except PytreeError as error:
        raise error.at([MappingKey(name)])


def _write_safetensors(arrays: dict[str, Array], metadata: Any, path: str) -> list[str]:
    dtypes = _numpy_dtypes(arrays, lambda dtype: dtype.name in CODES, "safetensors")
    if "__metadata__" in arrays:
        raise ConversionError("safetensors keeps the name '__metadata__' for itself; rename that")
    items = metadata.items() if type(metadata) is dict else ()
    texts = {key: value for key, value in items if type(key) is type(value) is str}
    layouts = {name: Array(dtypes[name].name, array.shape, None) for name, array in arrays.items()}
    with open(path, "wb") as file:
        for name in write_header(file, layouts, texts):
            little_endian = dtypes[name].name
            values = need("numpy").ascontiguousarray(_values(name, arrays[name]), little_endian)
            file.write(values.reshape(-1).view("uint8"))
            del values  # Before the next is read.
    return ["metadata other than strings"] if metadata and metadata != texts else []


def _write_npz(arrays: dict[str, Array], metadata: Any, path: str) -> list[str]:
    _numpy_dtypes(arrays, lambda dtype: dtype.type.__module__ == "numpy", ".npz")
    # A zip file ends a name at a NUL, and NumPy reads "b.npy" as the member of "b".
    if unfit := [repr(name) for name in arrays if "\0" in name or f"{name}.npy" in arrays]:
        raise ConversionError(f".npz cannot tell the name {listing(unfit, 10)} from another")
    # What `savez` does, without taking arrays called "file" or "allow_pickle" for its arguments.
    write_array = need("numpy.lib.format").write_array
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, _values(name, array), allow_pickle=False)
    return [] if metadata is None else ["the metadata"]
