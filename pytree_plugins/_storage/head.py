"""Read what precedes a file's arrays: the marker and the document."""

from contextlib import ExitStack
from typing import NamedTuple

from .._base.errors import CorruptFileError, LimitError
from .._base.limits import Limits, past_limit
from . import framing
from .block_map import check_expansion
from .compression import Compressor
from .foreign import check_magic
from .sources import Replay, Source, cut_short, with_random_access


class Head(NamedTuple):
    """The verified start of a file, which comes before the arrays.

    Attributes:
        source: Where to read the rest.
        end: The position at which the rest starts.
        seed: The document's checksum.
        saving: By how many bytes the document is compressed.
    """

    source: Source
    end: int
    seed: int
    is_compressed: bool
    saving: int


def read_head(source: Source, limits: Limits, stack: ExitStack) -> tuple[Head, bytes | bytearray]:
    """Read and verify the start of a file, which describes the tree.

    Any temp file that this needs is added to `stack`, to be closed later.
    """
    data = source.read(0, framing.MOST_MARKER_BYTES)
    check_magic(bytes(data))
    start, size, is_compressed = framing.unpack_marker(bytes(data))
    # A compressed file must be read from its end first, so copy an unseekable stream to a temp
    # file.
    if is_compressed and source.size is None:
        source = stack.enter_context(with_random_access(Replay(source, data.copy(), 0)))
    end = start + size + framing.PACKED_CHECKSUM_BYTES
    if source.size is not None and source.size < end:
        raise cut_short()
    _check_size(size, limits)
    data += source.read(len(data), end - len(data))
    if len(data) < end:
        raise cut_short()
    if source.size is None:
        source = Replay(source, data[end:], end)
    checksum = data[start + size : end]
    del data[start + size :], data[:start]
    if checksum != framing.packed_checksum(data):
        raise CorruptFileError("the file's document is damaged; restore the file from a copy")
    document = _expanded(data, limits) if is_compressed else data
    return Head(
        source, end, framing.seed_of(checksum), is_compressed, len(document) - size
    ), document


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.max_document_bytes:
        raise past_limit(limits, "max_document_bytes", f"the document has {size:,} bytes")


def _expanded(stored: bytearray, limits: Limits) -> bytes | bytearray:
    frame = memoryview(stored)[framing.BIN_HEADER_BYTES :]
    # Return an uncompressed document unchanged. Compressed ones have a msgpack `bin` prefix.
    if not stored.startswith(framing.bin_header(len(frame))):
        return stored
    codec = Compressor()
    _check_size(size := codec.size_of(frame), limits)
    check_expansion(size, len(stored), limits)
    try:
        return codec.expand_whole(frame, size)
    except MemoryError:
        raise LimitError("the file's document needs more memory than there is") from None
