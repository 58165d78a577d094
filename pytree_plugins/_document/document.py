"""A file's document, parsed and checked."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any, NamedTuple

from .._model.errors import CorruptFileError, LimitError, PytreeError, invalid
from .._model.limits import Limits
from . import wire
from .compact import CompactParser, CompactTree
from .layouts import are_counts, require
from .parsing import Parser, as_list, read_arrays, read_types
from .stored import InBuffer, Stored, StoredArray, StoredRun, StoredShards
from .tally import Tally
from .traversal import paths_to, reachable
from .unpacking import unpack


class _Unrolled(NamedTuple):
    """The tree with a stored value for each entry; and those values, if all are in the tree."""

    root: Any
    entries: list[Any]
    everything: list[Stored] | None


class Document:
    """The stored `tree` and `metadata`, and where each buffer lies within the segments.

    Attributes:
        has_cycles: Some value holds itself.
        limits: Those that it is within.
    """

    def __init__(self, data: bytes | bytearray, limits: Limits) -> None:
        self.limits = limits
        self.segment_sizes: list[int] = []
        self.buffer_segments: list[int] = []
        self.buffer_starts: list[int] = []
        self.buffer_sizes: list[int] = []
        self.has_cycles = False
        self._data, self._unrolling = data, threading.Lock()
        self._unrolled: _Unrolled | None = None
        self._compact: CompactTree | None = None
        with _as_invalid():
            fields = unpack(data, limits)
            require(type(fields) is dict, "the document is not a map")
            self._read_buffers(as_list(fields["buffers"]))
            self.types, self._tally = read_types(fields["types"]), Tally(limits)
            self.arrays = read_arrays(fields, self.types, self.buffer_sizes, self._tally)
        parser = self._parser(CompactParser)
        try:
            root, self.metadata = self._parse(parser, fields)
        except PytreeError:
            if not parser.has_runs:
                raise
            self.metadata = self._unroll()
            return
        if parser.has_runs:
            self._compact = CompactTree(root, parser.entries)
        else:
            self._keep(parser, root, self.metadata)

    def _read_buffers(self, segments: list[Any]) -> None:
        for number, sizes in enumerate(segments):
            require(sizes and are_counts(sizes), "a buffer's size is invalid")
            starts, size = wire.buffer_starts(sizes)
            self.segment_sizes.append(size)
            self.buffer_segments += repeat(number, len(sizes))
            self.buffer_starts += starts
            self.buffer_sizes += sizes

    def _parser(self, cls: Any) -> Any:
        return cls(self.types, self.arrays, copy.deepcopy(self._tally))

    def _parse(self, parser: Parser, fields: dict[str, Any]) -> tuple[Any, Any]:
        with _as_invalid():
            parser.read(fields["entries"])
            has_runs = isinstance(parser, CompactParser) and parser.has_runs
            require(not (has_runs and parser.links), "only single entries can close a cycle")
            root, metadata = parser.roots([fields["tree"], fields["metadata"]])
            for part in reachable([metadata]):
                is_array = isinstance(part, InBuffer | StoredShards | StoredRun)
                require(not is_array, "the metadata holds an array")
            return root, metadata

    def _unroll(self) -> Any:
        """Parse the entries afresh, as a load may have been given the first parse's plain data."""
        parser = self._parser(Parser)
        root, metadata = self._parse(parser, unpack(self._data, self.limits))
        self._keep(parser, root, metadata)
        return metadata

    def _keep(self, parser: Parser, root: Any, metadata: Any) -> None:
        self.has_cycles = bool(parser.links)
        everything = None if reachable([metadata]) else parser.everything()
        self._unrolled = _Unrolled(root, parser.entries, everything)
        if self._compact is None:
            self._data = b""

    def _whole(self) -> _Unrolled:
        if self._unrolled is None:
            with self._unrolling:
                if self._unrolled is None:
                    self._unroll()
        assert self._unrolled is not None
        return self._unrolled

    @property
    def tree(self) -> Any:
        """The saved value. Its runs are unrolled when it is first asked for."""
        return self._whole().root

    def compact_tree(self, *, again: bool) -> CompactTree | None:
        """Return the tree with its runs whole, if it has any; `again`, with new plain data."""
        if self._compact is None or not again:
            return self._compact
        parser = self._parser(CompactParser)
        root, _ = self._parse(parser, unpack(self._data, self.limits))
        return CompactTree(root, parser.entries)

    def path_in(self, compact: CompactTree, stored: Stored) -> tuple[Any, ...]:
        """Return the path of one of a compact tree's values."""
        if type(stored) is not StoredArray:
            with suppress(StopIteration):
                stored = self._whole().entries[compact.number_of(stored)]
        return paths_to(self.tree, [stored]).get(stored, ())

    def reachable(self, root: Any) -> list[Stored]:
        """Return what `reachable` would, without a walk if it is all that the document lists."""
        whole = self._unrolled
        if whole is not None and root is whole.root and whole.everything is not None:
            return whole.everything
        return reachable([root])

    def range_of(self, array: InBuffer) -> tuple[int, int, int]:
        """Return an array's segment, and the start and the end of its bytes in there."""
        first = self.buffer_starts[array.buffer] + array.offset
        return (
            self.buffer_segments[array.buffer],
            first + array.layout.low,
            first + array.layout.high,
        )


@contextmanager
def _as_invalid() -> Iterator[None]:
    """Make the library's own error of whatever a malformed document causes."""
    try:
        yield
    except MemoryError:
        raise LimitError("the file's document needs more memory than there is") from None
    except (TypeError, ValueError, LookupError, OverflowError, AttributeError) as error:
        if isinstance(error, LimitError | CorruptFileError):
            raise
        what = error if type(error) is ValueError else f"its document is malformed ({error!r})"
        raise invalid(str(what)[:300]) from error
