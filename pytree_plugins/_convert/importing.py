"""Recognise another format by its content, and read it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .._base.errors import ForeignFileError, PytreeError
from .._base.limits import Limits
from .._base.text import cause, listing
from .._checkpoints.listing import latest_step
from .._load.checkpoint import open_checkpoint
from .._storage.foreign import check_magic, sniff
from .._storage.framing import INDEX_NAME, MOST_MARKER_BYTES
from .._storage.places import LocalPlace, NamedPlace
from . import neutral, numpy_files, pickles
from .contents import Contents, local_copy
from .decompressing import decompressed
from .libraries import ConversionError
from .msgpack_files import read_msgpack
from .safetensors_files import read_safetensors, read_safetensors_index

_SAFETENSORS_INDEX_SUFFIX = ".safetensors.index.json"
_WRAPPERS = ("gzip", "compressed", "zip", "tar")
_READABLE = "pickle, joblib, torch, safetensors, .npy, .npz, msgpack and pytree-plugins files"


@contextmanager
def opened(source: NamedPlace, run_pickle: bool, **options: Any) -> Iterator[Contents]:
    """Open a file or a directory. `options` are those of a `Reader`, for one of our own."""
    with ExitStack() as stack:
        place, notes = _file_in(source) if source.is_directory() else (source, ())
        kind = "pytree" if place.is_directory() else _kind_of(place)
        if kind == "pytree":
            yield stack.enter_context(neutral.opened(place, **options))
        else:
            yield _read(place, kind, run_pickle, options, stack)._replace(notes=notes)


def check_not_an_index(source: NamedPlace, limits: Limits | None) -> None:
    """Raise for a sharded checkpoint's index, whose arrays would be left behind."""
    if source.name.endswith(INDEX_NAME):  # No other file is worth parsing twice.
        with open_checkpoint(source, limits) as file:
            if file.is_index_alone():
                raise ConversionError("this is only an index; convert its directory")


def _file_in(directory: NamedPlace) -> tuple[NamedPlace, tuple[str, ...]]:
    """Return what to read of a directory, and a note on what else it holds."""
    files, folders = directory.listing()
    indexes = [name for name in files if name.endswith(_SAFETENSORS_INDEX_SUFFIX)]
    indexes = indexes or [name for name in files if name.endswith(".safetensors")]
    if len(indexes) != 1 or INDEX_NAME in files:
        return latest_step(directory), ()
    others = sorted(name for name in (*files, *folders) if ".safetensors" not in name)
    note = f"not converted, as only the weights of a directory are: {listing(others, 20)}"
    return directory.child(indexes[0]), (note,) if others else ()


def _kind_of(place: NamedPlace) -> str:
    with place.reading() as file:
        if file.size is None and isinstance(place, LocalPlace):
            raise ConversionError(f"{place.name} can be read only once; copy it to a file first")
        start = bytes(file.read(0, MOST_MARKER_BYTES))
    if (kind := sniff(start)) in ("unknown", "empty", "hdf5", "lfs", "html"):
        try:
            check_magic(start)
        except ForeignFileError as error:
            why = "its format is not known" if kind == "unknown" else str(error)
            raise ConversionError(f"{place.name}: {why}. Only {_READABLE} can be read") from None
    return kind


def _read(
    place: NamedPlace, kind: str, run_pickle: bool, options: dict[str, Any], stack: ExitStack
) -> Contents:
    readers: dict[str, Callable[[str], Contents]] = {
        "pytree": lambda path: stack.enter_context(neutral.opened(path, **options)),
        "safetensors": lambda path: read_safetensors(path, stack),
        "json": lambda path: read_safetensors_index(path, place, stack),
        "msgpack": lambda path: Contents(read_msgpack(path)),
        "npy": lambda path: numpy_files.read_npy(path, run_pickle, stack),
        "npz": lambda path: numpy_files.read_npz(path, run_pickle, stack),
        "pickle": lambda path: Contents(pickles.read_pickle(path, run_pickle)),
        "old joblib": lambda path: Contents(pickles.read_old_joblib(path, run_pickle)),
        "torch": lambda path: Contents(pickles.read_torch(path, run_pickle)),
    }
    path = stack.enter_context(local_copy(place))
    try:
        for _ in range(2):  # A tar archive may be compressed too.
            if kind in _WRAPPERS:
                path = stack.enter_context(decompressed(path, kind))
                with open(path, "rb") as inner:
                    kind = sniff(inner.read(MOST_MARKER_BYTES))
        if kind not in readers:
            raise ConversionError(f"{place.name} is compressed, and holds none of {_READABLE}")
        return readers[kind](path)._replace(kind=kind)
    except (PytreeError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        problem = f"{place.name} is not a readable {kind} file: {cause(error)}"
        raise ConversionError(problem) from error
