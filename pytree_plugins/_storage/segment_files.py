"""Segments that lie in files of their own beside an index, so that steps can share them.

Each such file is a valid checkpoint that holds one array of bytes; see `docs/format.md`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import msgpack

from .._base.errors import CorruptFileError, ForeignFileError, MissingFileError, StructureError
from .._base.limits import Limits
from .block_map import check_expansion
from .blocks import BlockReader, OnRead, Segments, Wanted
from .head import Head, read_head
from .places import NamedPlace, Place


def segment_document(name: str, size: int) -> bytes:
    """Build the document for a file that holds a single array of raw bytes."""
    fields = {
        "types": [],
        "layouts": [[None, "uint8", 1, [size], None, None, None]],
        "arrays": [[0], [0], [0]],
        "buffers": [[size]],
        "entries": [],
        "tree": [-1],
        "metadata": name,
    }
    document: bytes = msgpack.packb(fields)
    return document


@contextmanager
def open_segment(
    directory: NamedPlace, name: str, size: int, limits: Limits
) -> Iterator[BlockReader]:
    """Open one data file of an incremental checkpoint, and verify its name and its size."""
    place = directory.child(name)
    with ExitStack() as stack:
        try:
            head, document = read_head(stack.enter_context(place.reading()), limits, stack)
            if document != segment_document(name, size):
                raise CorruptFileError("it is not the file that the index means")
            blocks = BlockReader(head, [size], limits)
        except FileNotFoundError:
            raise MissingFileError(f"the array file {name} is missing") from None
        except (CorruptFileError, ForeignFileError) as error:
            raise CorruptFileError(f"the array file {name} is damaged: {error}") from None
        yield blocks


class Expansion:
    """Applies the limit `max_expansion_bytes` to all the files of a checkpoint together."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._counted = limits, set[str]()
        self._size = self._stored = 0

    def add(self, name: str, size: int, stored: int) -> None:
        """Add a compressed file's sizes to the totals that detect a decompression bomb.

        Raise if all the files together would be too large once decompressed.
        """
        if name not in self._counted and size > 2 * stored:
            check_expansion(self._size + size, self._stored + stored, self._limits)
            self._counted.add(name)
            self._size, self._stored = self._size + size, self._stored + stored


class SegmentReader:
    """Reads the segments of a document, from its own file or from those that it names.

    A separate array file is open only during a read, because there may be more of them than a
    process may hold open.

    Args:
        head: The verified start of the document's file.
        place: The location of the document's file.
        sizes: The sizes of the segments.
        names: For each segment that lies in another file, the name of that file.
        limits: The size limits that the files must be within.

    Attributes:
        own_sizes: The sizes in the document's file, where such a segment is empty.
        file_bytes: The size of the document's file.
    """

    def __init__(
        self,
        head: Head,
        place: Place,
        sizes: Sequence[int],
        names: Mapping[int, str],
        limits: Limits,
    ) -> None:
        self._place, self._sizes, self._names, self._limits = place, sizes, names, limits
        self.own_sizes = [0 if n in names else size for n, size in enumerate(sizes)]
        self._own = BlockReader(head, self.own_sizes, limits)
        self.file_bytes = self._own.map.file_bytes
        self._expansion = Expansion(limits)

    def read(self, wanted: Wanted, *, on_read: OnRead = None, **options: bool) -> Segments:
        """Read and verify array bytes, which may be in this file or in separate data files.

        The data files are in the checkpoint's folder.
        """
        elsewhere = sorted(self._names.keys() & wanted.keys())
        # A segment in another file leaves an empty segment in this file. Verify that too when the
        # whole segment is wanted.
        own = {n: indices for n, indices in wanted.items() if not (indices and n in self._names)}
        windows, damaged = self._own.read(own, on_read=on_read, **options)
        for segment in elsewhere:
            name, size = self._names[segment], self._sizes[segment]
            with open_segment(self._directory(), name, size, self._limits) as blocks:
                self._expansion.add(name, size, blocks.map.file_bytes)
                found = blocks.read({0: wanted[segment]}, on_read=on_read, **options)
            if found.windows:
                windows[segment] = found.windows[0]
            damaged += [block._replace(segment=segment) for block in found.damaged]
        return Segments(windows, damaged)

    def _directory(self) -> NamedPlace:
        if not isinstance(self._place, NamedPlace):
            raise StructureError(
                "this is the index of an incremental step, and its large arrays lie in the files "
                "beside it; give the path of its directory"
            )
        return self._place.parent()
