"""An open file: its document, and verified reads of its arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from .._codec.document import Document
from .._codec.stored import StoredArray, paths_to
from .._model.errors import CorruptFileError, ForeignFileError, FormatError, PytreeError
from .._model.keys import where
from .._model.limits import Limits, limits_or_default
from .._model.text import listing
from .._storage.framing import BLOCK_BYTES, Block, block_count
from .._storage.locations import place_of
from .._storage.places import NamedPlace, Place
from .._storage.reader import FileReader, Wanted
from .._storage.sources import Source, with_random_access
from .._storage.writer import Progress

INDEX_NAME = "index.pytree"


class OpenFile:
    """A file whose document has been read, verified and parsed."""

    def __init__(self, source: Source, limits: Limits, directory: NamedPlace | None) -> None:
        self.limits = limits
        self.directory = directory  # Set if this is the index of a sharded checkpoint.
        self._reader = FileReader(source, limits)
        self.document = Document(self._reader.document, limits)
        self._reader.set_segments(self.document.segment_sizes)
        self.size = self._reader.layout.file_bytes

    def blocks_of(self, arrays: Sequence[StoredArray]) -> Wanted:
        """Return the blocks that hold some arrays."""
        document = self.document
        arrays = [array for array in arrays if array.sharded is None]
        wanted: dict[int, Sequence[int] | None]
        wanted = dict.fromkeys([document.buffer_segments[array.buffer] for array in arrays])
        if len(arrays) < len(document.arrays):  # Views may need only a part of their buffer.
            ranges: dict[int, list[tuple[int, int]]] = {}
            for segment, start, end in map(document.range_of, arrays):
                ranges.setdefault(segment, []).append((start, end))
            for segment in ranges:
                if (0, document.segment_sizes[segment]) not in ranges[segment]:
                    wanted |= self.blocks_within(segment, ranges[segment])
        return wanted

    def blocks_within(self, segment: int, ranges: Iterable[tuple[int, int]]) -> Wanted:
        """Return the blocks that hold some ranges of a segment."""
        indices: set[int] = set()
        for first, last in {(start // BLOCK_BYTES, block_count(end)) for start, end in ranges}:
            indices.update(range(first, last))
        return {segment: sorted(indices)}

    def read(
        self,
        wanted: Wanted,
        *,
        mmap: bool = False,
        verify: bool = True,
        keep: bool = True,
        progress: Progress | None = None,
    ) -> dict[int, memoryview]:
        """Return the memory of some segments, or raise with the paths of the damaged arrays."""
        memory, damaged = self._reader.read(
            wanted, mmap=mmap, verify=verify, keep=keep, progress=progress
        )
        if damaged:
            raise self._damage(damaged)
        return memory

    def check_all(self, progress: Progress | None) -> None:
        """Read every block, and keep none."""
        everything = dict.fromkeys(range(len(self.document.segment_sizes)))
        self.read(everything, keep=False, progress=progress)

    def _damage(self, blocks: list[Block]) -> CorruptFileError:
        by_segment: dict[int, list[Block]] = {}
        for block in blocks:
            by_segment.setdefault(block.segment, []).append(block)
        arrays = []
        for array in self.document.arrays:
            segment, start, end = self.document.range_of(array)
            if any(start < b.start + b.size and b.start < end for b in by_segment.get(segment, ())):
                arrays.append(array)
        return damage_error(list(paths_to(self.document.tree, arrays).values()))


class DamagedArraysError(CorruptFileError):
    """Blocks of array data fail their checksums. `paths` lists the arrays in them."""

    paths: Sequence[tuple[Any, ...]] = ()


def damage_error(paths: list[tuple[Any, ...]], within: str = "") -> DamagedArraysError:
    """Return the error for damaged arrays."""
    places = listing(list(map(where, paths))) or "bytes between the arrays"
    error = DamagedArraysError(
        f"the array data{within} is damaged at {places}; restore the file from a copy, "
        "or rescue the other parts with select="
    )
    error.paths = paths
    return error


@contextmanager
def opened(
    source: Any,
    limits: Limits | None,
    storage_options: Mapping[str, Any] | None = None,
    *,
    random_access: bool = False,
) -> Iterator[OpenFile]:
    """Open a file, or the index of a sharded checkpoint's directory."""
    place, limits = place_of(source, storage_options), limits_or_default(limits)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(_opened_file(place, limits, None, random_access))
        except (IsADirectoryError, FileNotFoundError, PermissionError, ForeignFileError) as error:
            is_directory = isinstance(error, IsADirectoryError)
            if not isinstance(place, NamedPlace) or (place.knows_directories and not is_directory):
                raise
            index = _opened_file(place.child(INDEX_NAME), limits, place, random_access)
            try:
                file = stack.enter_context(index)
            except (FileNotFoundError, PermissionError, ForeignFileError) as absent:
                if not is_directory:
                    raise error from None
                if not isinstance(absent, FileNotFoundError):
                    raise
                raise NoIndexError(
                    f"{place.name} is a directory without an {INDEX_NAME}: no sharded save into "
                    "it has finished. For a directory of numbered steps, use pt.Checkpoints"
                ) from None
        yield file


@contextmanager
def _opened_file(
    place: Place, limits: Limits, directory: NamedPlace | None, random_access: bool
) -> Iterator[OpenFile]:
    try:
        with ExitStack() as stack:
            source = stack.enter_context(place.reading())
            if random_access:
                source = stack.enter_context(with_random_access(source))
            yield OpenFile(source, limits, directory)
    except PytreeError as error:
        if isinstance(error, CorruptFileError | FormatError):
            name_the_file(error, place)
        raise


class NoIndexError(FormatError, IsADirectoryError):
    """A directory was given that is not a complete sharded checkpoint."""


def name_the_file(error: PytreeError, place: Place) -> None:
    """Put a file's name in front of an error's message, unless one is there."""
    if isinstance(place, NamedPlace) and not vars(error).setdefault("_named", False):
        error.args = (f"{place.name}: {error.args[0]}",)
        vars(error)["_named"] = True
