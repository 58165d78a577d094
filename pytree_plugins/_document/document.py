"""A file's document, parsed and checked."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import msgpack

from .._base.errors import CorruptFileError, LimitError, invalid
from .._base.limits import Limits
from .._base.placeholder import StoredType
from .._base.shard_table import is_file_name
from .._base.uncompiled import warn_if_uncompiled
from .arrays import Buffers, read_arrays
from .checks import as_list, is_name, require
from .entries import entries_in
from .layouts import StoredArray
from .parsing import Parser
from .table import LimitCounter, Table
from .unpacking import unpack
from .wire import ARRAY, BYTES

_SEGMENT_FILES = "segment_files"


class Document(NamedTuple):
    """A parsed document: the stored `tree` and `metadata`, and where the arrays lie. Immutable.

    Attributes:
        table: The entries. The arrays come first, in the order of the file.
        limits: The limits against which the document was checked.
        segment_files: For each segment that lies in a file of its own, the name of that file.
        callables: The names of the types that, by the writer's account, a load must trust because a
            trusted object's code could call their values. Only `inspect` goes by this.
        may_name_an_address: Whether `array_interface__` occurs anywhere in the document. If it does
            not, a load can skip a search of the tree.
    """

    table: Table
    tree: Any
    metadata: Any
    types: list[StoredType]
    buffers: Buffers
    array_count: int
    limits: Limits
    segment_files: Mapping[int, str] = MappingProxyType({})
    callables: Sequence[str] = ()
    may_name_an_address: bool = False

    def range_of(self, array: StoredArray) -> tuple[int, int, int]:
        """Return the location of an array's bytes as `(section number, start, end)`.

        The offsets are relative to that data section of the file.
        """
        first, layout = self.buffers.starts[array.buffer] + array.offset, array.layout
        return self.buffers.segments[array.buffer], first + layout.low, first + layout.high


def parse(data: bytes | bytearray, limits: Limits) -> Document:
    """Parse the msgpack bytes that describe a saved tree.

    Invalid bytes raise an error that says what is wrong.
    """
    try:
        document = _parse(unpack(data, limits), limits)
        return document._replace(may_name_an_address=may_name_an_address(data))
    except MemoryError:
        raise LimitError("the file's document needs more memory than there is") from None
    except (TypeError, ValueError, LookupError, OverflowError, AttributeError) as error:
        if isinstance(error, LimitError | CorruptFileError):
            raise
        what = error if type(error) is ValueError else f"its document is malformed ({error!r})"
        raise invalid(str(what)[:300]) from error


def may_name_an_address(document: bytes | bytearray) -> bool:
    """Tell whether a document's bytes mention NumPy's or CUDA's `__array_interface__`."""
    return b"array_interface__" in document


def _parse(fields: Any, limits: Limits) -> Document:
    require(type(fields) is dict, "the document is not a map")
    buffers, types = Buffers(fields["buffers"]), list(map(_stored_type, as_list(fields["types"])))
    shard_files = as_list(fields.get("shard_files", []))
    require(all(map(is_file_name, shard_files)), "a shard file has no plain name")
    table, counter = Table(), LimitCounter(limits)
    for run in read_arrays(fields, types, buffers, counter):
        table.append(run)
    array_count = len(table.runs)
    parser = Parser(table, types, shard_files, counter)
    tree, metadata = parser.read(as_list(fields["entries"]), [fields["tree"], fields["metadata"]])
    warn_if_uncompiled(counter.count())
    require(not entries_in(metadata, ARRAY, BYTES), "the metadata holds an array")
    files = _segment_files(fields, len(buffers.segment_sizes))
    callables = as_list(fields.get("callables", []))
    require({stored.label for stored in types}.issuperset(callables), "a callable has no type")
    return Document(table, tree, metadata, types, buffers, array_count, limits, files, callables)


def _segment_files(fields: dict[str, Any], segments: int) -> dict[int, str]:
    names = as_list(fields.get(_SEGMENT_FILES, [None] * segments))
    files = {segment: name for segment, name in enumerate(names) if name is not None}
    require(all(map(is_file_name, files.values())), "a segment's file has no plain name")
    are_distinct = len(set(files.values())) == len(files)
    require(len(names) == segments and are_distinct, "its segments' files do not fit its segments")
    return files


def with_segment_files(document: bytes, names: list[str | None]) -> bytes:
    """Add the names of a checkpoint's separate data files to its packed document.

    The document is a msgpack `fixmap`, so its first byte holds the number of keys.
    """
    pair: bytes = msgpack.packb(_SEGMENT_FILES) + msgpack.packb(names)
    return bytes([document[0] + 1]) + document[1:] + pair


def _stored_type(row: dict[str, Any]) -> StoredType:
    require(type(row) is dict, "a type is not a map")
    stored = StoredType(*map(row.get, StoredType._fields))  # type: ignore[arg-type]
    require(is_name(stored.name), "a type has no valid name")
    require(type(stored.version) is int and stored.version >= 1, "a type has no valid version")
    require(all(text is None or type(text) is str for text in stored[2:]), "a type is malformed")
    require((stored.module is None) == (stored.qualname is None), "a class is half named")
    return stored
