"""One open file: its document, and verified reads of its segments."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from .._base.errors import (
    CheckpointGoneError,
    CorruptFileError,
    FormatError,
    MissingFileError,
    PytreeError,
)
from .._base.keys import where
from .._base.limits import Limits
from .._base.locks import Lock
from .._base.text import listing
from .._document.document import parse
from .._document.entries import entries_in
from .._document.labels import paths_to
from .._document.layouts import StoredArray
from .._document.wire import ARRAY, BYTES
from .._storage.blocks import Wanted, Window
from .._storage.framing import BLOCK_BYTES, Block, FileMap, block_count
from .._storage.head import read_head
from .._storage.places import NamedPlace, Place
from .._storage.segment_files import SegmentReader
from .._storage.sources import with_random_access

_MOST_CACHED_BLOCKS_PER_READ = 4


class DamagedArraysError(CorruptFileError):
    """Blocks of array data fail their checksums. `paths` lists the arrays in them."""

    paths: Sequence[tuple[Any, ...]] = ()
    blocks: Sequence[Block] = ()


def damage_error(paths: list[tuple[Any, ...]], within: str = "") -> DamagedArraysError:
    """Return the error for damaged arrays."""
    places = listing(list(map(where, paths))) or "bytes between the arrays"
    error = DamagedArraysError(
        f"the array data{within} is damaged at {places}; restore the file from a copy, "
        "or rescue the other parts with select="
    )
    error.paths = paths
    return error


def name_the_file(error: PytreeError, place: Place) -> None:
    """Put a file's name in front of an error's message, unless that has been done already."""
    if isinstance(place, NamedPlace) and not vars(error).setdefault("_named", False):
        error.args = (f"{place.name}: {error.args[0]}",)
        vars(error)["_named"] = True


class _InUse:
    """A context manager that adds the file's name to the errors raised inside it.

    Attributes:
        checksum: The checksum of the file's document, once the document has been read.
    """

    def __init__(self, place: Place, limits: Limits) -> None:
        self.place, self._limits, self.is_closed = place, limits, False
        self.checksum: int | None = None

    def __enter__(self) -> None:
        if self.is_closed:
            raise ValueError(f"{self.place.name} has been closed")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MissingFileError) and not self._is_still_there():
            raise CheckpointGoneError(
                f"{self.place.name} was deleted or replaced after it was opened, and the files of "
                "its arrays with it"
            ) from None
        if isinstance(error, (CorruptFileError, FormatError)):
            name_the_file(error, self.place)
        if error is not None:
            with self.place.own_errors():
                raise error

    def _is_still_there(self) -> bool:
        try:
            with self.place.reading() as source, ExitStack() as stack:
                return read_head(source, self._limits, stack)[0].seed == self.checksum
        except FileNotFoundError:
            return False


class OpenFile:
    """A file whose document has been read, verified and parsed. Threads can share it.

    Args:
        place: The file's location.
        limits: The size limits that the file must be within.
        random_access: Copy a stream to a temp file, so that it can be read more than once.
        cache_bytes: How much to keep of the blocks that `read_range` has read.

    Attributes:
        in_use: A context manager, for every use of the file.
        is_stream: The file can be read only once, and is verified only at its end.
        size: The size of the file in bytes.
        uncompressed_size: The approximate size without compression; `None` if the file is not
            compressed.
        checksum: The checksum of the document, which tells one save from another.
    """

    def __init__(
        self, place: Place, limits: Limits, *, random_access: bool, cache_bytes: int
    ) -> None:
        self.limits, self.in_use = limits, _InUse(place, limits)
        with self.in_use, ExitStack() as stack:
            source = stack.enter_context(place.reading())
            if random_access:
                source = stack.enter_context(with_random_access(source))
            head, data = read_head(source, limits, stack)
            self.document = parse(data, limits)
            sizes = self.document.buffers.segment_sizes
            self._blocks = SegmentReader(head, place, sizes, self.document.segment_files, limits)
            # `weakref.finalize` also closes the file at exit, before the interpreter tears down its
            # modules.
            self._close = weakref.finalize(self, stack.pop_all().close)
        self.size, self.is_stream = self._blocks.file_bytes, head.source.size is None
        self.checksum = self.in_use.checksum = head.seed
        self.uncompressed_size = (
            FileMap(head.end + head.saving, self._blocks.own_sizes).file_bytes
            if head.is_compressed
            else None
        )
        self._cache: OrderedDict[tuple[int, int, bool], memoryview] = OrderedDict()
        self._cache_room = cache_bytes
        self._caching = Lock()

    def close(self) -> None:
        """Close the file."""
        self.in_use.is_closed = True
        self._cache.clear()
        self._close()

    def read(
        self,
        wanted: Wanted,
        *,
        mmap: bool = False,
        verify: bool = True,
        keep: bool = True,
        on_read: Callable[[int], object] | None = None,
    ) -> dict[int, Window]:
        """Read and verify parts of the file, or raise an error that names the damaged arrays."""
        windows, damaged = self._blocks.read(
            wanted, mmap=mmap, verify=verify, keep=keep, on_read=on_read
        )
        if damaged:
            raise self._damage(damaged)
        return windows

    def read_range(self, segment: int, start: int, end: int, verify: bool) -> memoryview:
        """Read and verify a range of array bytes from the file, through a cache.

        The result may view the cache, so copy it to keep it.
        """
        if start == end:
            return memoryview(b"")
        indices = range(start // BLOCK_BYTES, block_count(end))
        if len(indices) > _MOST_CACHED_BLOCKS_PER_READ:
            return self.read({segment: indices}, verify=verify)[segment].part(start, end)
        parts = []
        for index in indices:
            first = index * BLOCK_BYTES
            parts.append(self._block(segment, index, verify)[max(start - first, 0) : end - first])
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def read_copy(self, segment: int, start: int, end: int, verify: bool) -> memoryview:
        """Read and verify a range of array bytes into new memory, which the caller may keep."""
        if end - start < min(BLOCK_BYTES, self.document.buffers.segment_sizes[segment] or 1):
            return memoryview(bytearray(self.read_range(segment, start, end, verify)))
        indices = range(start // BLOCK_BYTES, block_count(end))
        return self.read({segment: indices}, verify=verify)[segment].part(start, end)

    def _block(self, segment: int, index: int, verify: bool) -> memoryview:
        key = (segment, index, verify)
        with self._caching.held:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        block = self.read({segment: [index]}, verify=verify)[segment].memory
        with self._caching.held:
            if key not in self._cache:
                self._cache[key] = block
                self._cache_room -= len(block)
            while self._cache_room < 0 and self._cache:
                self._cache_room += len(self._cache.popitem(last=False)[1])
        return block

    def check_all(self, on_read: Callable[[int], object] | None = None) -> None:
        """Read and verify every block of the file, without keeping any in memory."""
        everything = dict.fromkeys(range(len(self.document.buffers.segment_sizes)))
        self.read(everything, keep=False, on_read=on_read)

    def with_other_damage(
        self, error: DamagedArraysError, arrays: Iterable[StoredArray]
    ) -> DamagedArraysError:
        """Verify the remaining `arrays` too, and return an error that names all damaged arrays."""
        if self.is_stream:
            return error
        wanted: dict[int, set[int]] = {}
        for segment, start, end in map(self.document.range_of, arrays):
            wanted.setdefault(segment, set()).update(range(start // BLOCK_BYTES, block_count(end)))
        in_order = {segment: sorted(indices) for segment, indices in wanted.items() if indices}
        return self._damage([*error.blocks, *self._blocks.read(in_order, keep=False).damaged])

    def _damage(self, blocks: list[Block]) -> DamagedArraysError:
        by_segment: dict[int, list[Block]] = {}
        for block in blocks:
            by_segment.setdefault(block.segment, []).append(block)
        document, arrays = self.document, []
        for entry in entries_in(document.tree, ARRAY, BYTES):
            if isinstance(entry.value, StoredArray):
                segment, start, end = document.range_of(entry.value)
                near = by_segment.get(segment, ())
                if any(start < block.start + block.size and block.start < end for block in near):
                    arrays.append(entry.number)
        error = damage_error(list(paths_to(document.tree, arrays).values()))
        error.blocks = blocks
        return error
