"""Recognise another format by its content, and read it."""

from collections.abc import Callable
from contextlib import ExitStack

from .._base.errors import PytreeError
from .._base.limits import Limits
from .._base.text import cause
from .._inspect.summary import inspect
from .._load.checkpoint import INDEX_NAME, open_checkpoint
from .._storage.foreign import check_magic, sniff
from .._storage.framing import MOST_MARKER_BYTES
from .._storage.places import LocalPlace, NamedPlace
from .._types.registry import Registry
from . import neutral, pickles
from .contents import Contents, local_copy
from .decompressing import decompressed
from .libraries import ConversionError
from .msgpack_files import read_msgpack
from .safetensors_files import read_safetensors, read_safetensors_index

_SAFETENSORS_INDEX_SUFFIX = ".safetensors.index.json"


def read(source: NamedPlace, limits: Limits | None, run_pickle: bool) -> Contents:
    """Read a file or a directory."""
    place = source
    if place.is_directory():
        names = place.listing().files
        indexes = [name for name in names if name.endswith(_SAFETENSORS_INDEX_SUFFIX)]
        indexes = indexes or [name for name in names if name.endswith(".safetensors")]
        if len(indexes) != 1 or INDEX_NAME in names:
            return _read_ours(source, limits)
        place = place.child(indexes[0])
    with place.reading() as file:
        if file.size is None and isinstance(place, LocalPlace):
            raise ConversionError(f"{place.name} can be read only once; copy it to a file first")
        start = bytes(file.read(0, MOST_MARKER_BYTES))
    if (kind := sniff(start)) == "pytree":
        return _read_ours(source, limits)
    readers: dict[str, Callable[[str], Contents]] = {
        "safetensors": read_safetensors,
        "json": lambda path: read_safetensors_index(path, place),
        "msgpack": lambda path: Contents(read_msgpack(path)),
        "npy": lambda path: Contents(pickles.read_npy(path, run_pickle)),
        "npz": lambda path: Contents(pickles.read_npz(path, run_pickle)),
        "pickle": lambda path: Contents(pickles.read_pickle(path, run_pickle)),
        "torch": lambda path: Contents(pickles.read_torch(path, run_pickle)),
    }
    if kind not in (*readers, "gzip", "compressed"):
        check_magic(start)
    with ExitStack() as stack:
        path = stack.enter_context(local_copy(place))
        try:
            if kind not in readers:
                path = stack.enter_context(decompressed(path))
                with open(path, "rb") as inner:
                    kind = sniff(inner.read(MOST_MARKER_BYTES))
            if kind == "pytree":
                return _read_ours(LocalPlace(path), limits)
            if kind not in readers:
                raise ConversionError(f"{place.name} is compressed, and holds no known format")
            return readers[kind](path)
        except (PytreeError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno is not None:
                raise
            raise ConversionError(
                f"{place.name} is not a readable {kind} file: {cause(error)}"
            ) from error


def _read_ours(source: NamedPlace, limits: Limits | None) -> Contents:
    with open_checkpoint(source, limits) as file:
        if file.is_index_alone():
            raise ConversionError(f"{source.name} is only an index; convert its directory")
    metadata = inspect(source, limits=limits, registry=Registry(discover=False)).metadata
    return Contents(neutral.load(source, limits=limits), metadata, is_neutral=True)
