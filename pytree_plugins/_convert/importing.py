"""Recognize a file or a directory by its content, and open it with the reader of its format."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from .._base.errors import ForeignFileError
from .._base.limits import Limits
from .._checkpoints.listing import latest_step
from .._load.api import loads
from .._load.checkpoint import open_checkpoint
from .._load.options import Request
from .._load.resolve.resolver import default_array_type
from .._save.api import dumps
from .._storage.foreign import UNREADABLE, check_magic, sniff, sniff_zip
from .._storage.foreign_folders import directory_format
from .._storage.framing import INDEX_NAME, MOST_MARKER_BYTES
from .._storage.places import LocalPlace, NamedPlace
from .._trees.nodes import Walker
from .._types.registry import DEFAULT_REGISTRY, Registry
from . import editing, neutral, numpy_files, pickles, torch_files, weights_folders
from .contents import Contents, Opening, local_copy
from .dcp_folders import read_dcp
from .decompressing import decompressed
from .lazy_arrays import LazyArrays
from .libraries import ConversionError, library_errors
from .msgpack_files import read_msgpack
from .orbax_folders import read_orbax
from .safetensors_files import read_safetensors

_WRAPPERS = ("gzip", "compressed", "zip", "tar")
_READABLE = "pickle, joblib, torch, safetensors, .npy, .npz, msgpack and pytree-plugins files"


@contextmanager
def opened(
    source: NamedPlace, run_pickle: bool, select: Any = (), **options: Any
) -> Iterator[Contents]:
    """Open a checkpoint file or directory, detecting its format from its content.

    `options` are those of a `Reader`. Without a `registry=` among them, a file of our own is opened
    with no plugin. Of the options, the other formats need only `arrays=`, `trust=` and `limits=`.
    """
    if (framework := Request().changed({"arrays": options.get("arrays")}).arrays) is not None:
        # Called to reject an unknown `arrays=` name, even if the source has no arrays.
        default_array_type(framework, DEFAULT_REGISTRY)
    with ExitStack() as stack:
        opening = Opening(run_pickle, LazyArrays(source.name, framework), stack)
        # A dotted name can match the keys in several ways, so open the whole tree and select
        # afterwards.
        importer = _Importer(opening, options, () if isinstance(select, str) else select)
        contents = importer.directory(source) if source.is_directory() else importer.file(source)
        stack.callback(opening.lazy.close)
        if contents.kind != "pytree" or isinstance(select, str):
            is_plain = contents.is_neutral and "registry" not in options
            walker = Walker(Registry(discover=False) if is_plain else None)
            contents = contents._replace(tree=editing.selected(contents.tree, select, walker))
        yield contents


def is_our_own(source: NamedPlace) -> bool:
    """Tell whether a source is in our own format, as opposed to safetensors, torch and so on."""
    try:
        if source.is_directory():
            return INDEX_NAME in source.listing().files or directory_format(source) is None
        return _kind_of(source) == "pytree"
    except (ConversionError, FileNotFoundError, PermissionError):
        # Leave these cases to `load`, which has clearer errors, and can find a directory on a web
        # server.
        return True


def check_not_an_index(source: NamedPlace, limits: Limits | None) -> None:
    """Raise if `source` is a sharded checkpoint's index file, which lacks the arrays."""
    # Open the file only if its name ends in `index.pytree`, as a shard index's name does.
    if source.name.endswith(INDEX_NAME):
        with open_checkpoint(source, limits) as file:
            if file.is_index_alone():
                raise ConversionError("this is only an index; give its directory")


class _Importer:
    """Opens one source, which may consist of several files."""

    def __init__(self, opening: Opening, options: dict[str, Any], select: Any) -> None:
        self._opening, self._options, self._select = opening, options, select
        self._enter = opening.stack.enter_context
        self._shards: set[str] = set()

    def directory(self, folder: NamedPlace) -> Contents:
        """Open a checkpoint directory written by this library, DCP, orbax or Hugging Face."""
        if is_our_own(folder):
            return self._ours(latest_step(folder))
        kind = str(directory_format(folder))
        if kind in UNREADABLE:
            raise ConversionError(f"{folder.name}: {UNREADABLE[kind]}")
        if kind != "weights":
            with library_errors(f"{folder.name} is not a readable {kind} checkpoint"):
                contents = {"dcp": read_dcp, "orbax": read_orbax}[kind](folder, self._opening)
            return contents._replace(kind=kind)
        chosen = weights_folders.weights_file_in(folder)
        contents, read = self.file(chosen), {chosen.base_name, *self._shards}
        unread = sorted(name for names in folder.listing() for name in names if name not in read)
        weights = [name for name in unread if name.endswith(".safetensors") and name[0] != "."]
        return contents._replace(unread=tuple(unread), unread_weights=tuple(weights))

    def file(self, place: NamedPlace) -> Contents:
        """Open a checkpoint file. For a JSON index of shards, open all the shards."""
        kind = _kind_of(place)
        if kind != "json":
            return self._of_kind(place, kind)
        self._select = ()  # Apply `select=` later, to the whole model, and not to each shard file.
        with library_errors(f"{place.name} is not a readable index of shards"):
            contents, self._shards = weights_folders.read_shards(place, self._shard)
        return contents._replace(kind="shards")

    def _shard(self, place: NamedPlace) -> Contents:
        return self._of_kind(place, _kind_of(place))

    def _ours(self, place: NamedPlace) -> Contents:
        return self._enter(neutral.opened(place, self._select, **self._options))

    def _of_kind(self, place: NamedPlace, kind: str) -> Contents:
        with library_errors(f"{place.name} is not a readable {kind} file"):
            # Make a local copy, since only `.pytree` and safetensors files can be read remotely.
            if kind not in ("pytree", "safetensors"):
                path, kind = self._unwrapped(self._enter(local_copy(place)), kind)
                place = LocalPlace(place.name, path)
            if kind in UNREADABLE:
                raise ConversionError(f"{place.name}: {UNREADABLE[kind]}")
            if kind == "pytree":
                return self._ours(place)
            if kind == "safetensors":
                return read_safetensors(place, self._opening)._replace(kind=kind)
            return self._read_local(place.name, path, kind)._replace(kind=kind)

    def _unwrapped(self, path: str, kind: str) -> tuple[str, str]:
        """Unpack a compressed file or an archive, and return the inner file's path and format."""
        # Unwrap up to three layers, as in a torch zip file inside a compressed tar archive.
        for _ in range(3):
            with open(path, "rb") as file:
                is_zip = kind != "safetensors" and file.read(2) == b"PK"
            # Identify a zip archive again from all its members, since `sniff` saw only the first.
            if is_zip:
                with zipfile.ZipFile(path) as archive:
                    kind = sniff_zip(names) if (names := archive.namelist()) else "npz"
                if kind == "torch":
                    return path, "torch zip"
            if kind == "tar" and torch_files.is_torchs_tar(path):
                return path, "torch tar"
            if kind not in _WRAPPERS:
                break
            path = self._enter(decompressed(path, kind))
            with open(path, "rb") as file:
                kind = sniff(file.read(MOST_MARKER_BYTES))
        return path, kind

    def _read_local(self, name: str, path: str, kind: str) -> Contents:
        opening = self._opening
        if kind in ("npy", "npz"):
            return (numpy_files.read_npy if kind == "npy" else numpy_files.read_npz)(path, opening)
        if kind == "torch zip":
            return Contents(torch_files.read_zip(path, opening))
        readers = {
            "msgpack": read_msgpack,
            "pickle": partial(pickles.read_pickle, run_pickle=opening.run_pickle),
            "old joblib": partial(pickles.read_old_joblib, run_pickle=opening.run_pickle),
            "torch": partial(torch_files.read_legacy, run_pickle=opening.run_pickle),
            "torch tar": partial(torch_files.read_tar, run_pickle=opening.run_pickle),
        }
        if kind not in readers:
            raise ConversionError(f"{name} is compressed, and holds none of {_READABLE}")
        tree = readers[kind](path)  # type: ignore[operator]
        if (framework := self._options.get("arrays")) is not None:
            options = {key: self._options[key] for key in ("trust", "limits")}
            tree = loads(dumps(tree, **options), arrays=framework, **options)
        return Contents(tree)


def _kind_of(place: NamedPlace) -> str:
    with place.reading() as file:
        if file.size is None and isinstance(place, LocalPlace):
            raise ConversionError(f"{place.name} can be read only once; copy it to a file first")
        start = bytes(file.read(0, MOST_MARKER_BYTES))
    if (kind := sniff(start)) in ("unknown", "empty", *UNREADABLE):
        try:
            check_magic(start)
        except ForeignFileError as error:
            why = "its format is not known" if kind == "unknown" else str(error)
            raise ConversionError(f"{place.name}: {why}. Only {_READABLE} can be read") from None
    return kind
