"""A file's document, parsed and checked."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any, NamedTuple

from .._base.errors import CorruptFileError, LimitError, PytreeError, invalid
from .._base.limits import Limits
from .._base.locks import Lock
from . import wire
from .arrays import Arrays, Buffers
from .checks import require
from .compact import CompactParser, CompactTree
from .parsing import Parser, read_types
from .stored import InBuffer, Stored, StoredArray, StoredRun, StoredShards
from .tally import Tally
from .traversal import paths_to, reachable
from .unpacking import unpack


class _Unrolled(NamedTuple):
    """The tree with a stored value for each entry and array; and all those, if it holds them."""

    root: Any
    metadata: Any
    entries: list[Any]
    arrays: list[StoredArray]
    everything: list[Stored] | None
    has_cycles: bool


class Document:
    """The stored `tree` and `metadata`, and where the arrays lie.

    Attributes:
        has_cycles: Some value holds itself.
        limits: Those that it is within.
    """

    def __init__(self, data: bytes | bytearray, limits: Limits) -> None:
        self.limits, self.has_cycles = limits, False
        self._unrolled: _Unrolled | None = None
        self._compact: CompactTree | None = None
        self._unrolling = Lock()
        with _as_invalid():
            fields = unpack(data, limits)
            require(type(fields) is dict, "the document is not a map")
            self.buffers, self.types = Buffers(fields["buffers"]), read_types(fields["types"])
            self._tally = Tally(limits)
            self._arrays = Arrays(fields, self.types, self.buffers, self._tally)
            self.array_count = len(self._arrays)
            has_runs = wire.RUN in map(itemgetter(0), fields["entries"])
        if has_runs:
            # Parsing uses the entries up, and a load is given their plain data to keep.
            self._data = data
            with suppress(PytreeError):
                self._compact, self.metadata = self._compacted(fields)
                return
            fields = unpack(data, limits)
        self._unrolled = self._unroll(fields)
        self.metadata, self.has_cycles = self._unrolled.metadata, self._unrolled.has_cycles

    def _compacted(self, fields: dict[str, Any]) -> tuple[CompactTree, Any]:
        arrays = self._arrays.stacked()
        parser = CompactParser(self.types, arrays, self._tally.copy())
        root, metadata = _roots(parser, fields)
        return CompactTree(root, parser.entries, arrays), metadata

    def _unroll(self, fields: dict[str, Any]) -> _Unrolled:
        arrays = self._arrays.singly()
        parser = Parser(self.types, arrays, self._tally.copy())
        root, metadata = _roots(parser, fields)
        everything = None if reachable([metadata]) else parser.everything()
        return _Unrolled(root, metadata, parser.entries, arrays, everything, bool(parser.links))

    def _whole(self) -> _Unrolled:
        if self._unrolled is None:
            with self._unrolling.held:
                self._unrolled = self._unrolled or self._unroll(unpack(self._data, self.limits))
        return self._unrolled

    @property
    def tree(self) -> Any:
        """The saved value. Its runs are unrolled when it is first asked for."""
        return self._whole().root

    def compact_tree(self, *, afresh: bool) -> CompactTree | None:
        """Return the tree with its runs whole, if it has any; `afresh`, with new plain data."""
        if self._compact is None or not afresh:
            return self._compact
        return self._compacted(unpack(self._data, self.limits))[0]

    def path_to(self, number: int) -> tuple[Any, ...]:
        """Return the path of the entry or the array that a slot with this number refers to."""
        whole = self._whole()
        stored = whole.entries[number] if number >= 0 else whole.arrays[~number]
        return paths_to(whole.root, [stored]).get(stored, ())

    def reachable(self, root: Any) -> list[Stored]:
        """Return what `reachable` would, without a walk if it is all that the document lists."""
        whole = self._unrolled
        if whole is not None and root is whole.root and whole.everything is not None:
            return whole.everything
        return reachable([root])

    def range_of(self, array: InBuffer) -> tuple[int, int, int]:
        """Return an array's segment, and the start and the end of its bytes in there."""
        first = self.buffers.starts[array.buffer] + array.offset
        return (
            self.buffers.segments[array.buffer],
            first + array.layout.low,
            first + array.layout.high,
        )


def _roots(parser: Parser, fields: dict[str, Any]) -> tuple[Any, Any]:
    with _as_invalid():
        parser.read(fields)
        root, metadata = parser.roots([fields["tree"], fields["metadata"]])
        for part in reachable([metadata]):
            is_array = isinstance(part, InBuffer | StoredShards | StoredRun)
            require(not is_array, "the metadata holds an array")
        return root, metadata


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
