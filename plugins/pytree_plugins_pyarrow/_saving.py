"""Take an array apart into its length, buffers and children, with only its own part of each."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import pytree_plugins as pt

from ._layouts import has_validity, is_binary_view, is_list_view, offset_type

_UNSIGNED = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32(), 8: pa.uint64()}


def take_apart(array: Any) -> tuple[Any, ...]:
    """Return `(length, buffers, children)`, or raise if a load would refuse the array."""
    if not array.is_cpu:
        raise pt.UnsupportedTypeError("this Arrow array is on a device; copy it to the CPU")
    try:
        array.validate(full=True)
    except pa.ArrowException as error:
        raise pt.UnsupportedTypeError(f"this Arrow array is invalid: {error}") from None
    return _parts(array)


def _parts(array: Any) -> tuple[Any, ...]:
    type_ = array.type
    if isinstance(type_, pa.BaseExtensionType):
        return _parts(array.storage)
    if isinstance(type_, pa.DictionaryType):
        length, buffers, _ = _parts(array.indices)
        return length, buffers, [_parts(array.dictionary)]
    if is_binary_view(type_):  # Views keep all of their buffers alive, whatever they use of them.
        array = array.view(pa.binary_view()).cast(pa.large_binary())
        if array.nbytes >= 2**31:
            raise pt.UnsupportedTypeError("a chunk of views holds 2 GiB or more; split it")
        return _parts(array)
    validity = None
    if has_validity(type_) and array.null_count:
        validity = _stored(_bits(array.buffers()[0], array))
    buffers, children = _contents(array)
    return len(array), [validity, *map(_stored, buffers)], list(map(_parts, children))


def _stored(buffer: Any) -> pt.Array:
    return pt.Array("uint8", (len(buffer),), memoryview(buffer).cast("B") if len(buffer) else b"")


def _contents(array: Any) -> tuple[list[Any], list[Any]]:
    """Return the buffers that follow the validity, and the children."""
    type_ = array.type
    if pa.types.is_null(type_):
        return [], []
    if isinstance(type_, pa.StructType):
        return [], _fields(array)
    if isinstance(type_, pa.FixedSizeListType):
        size = type_.list_size
        return [], [array.values.slice(array.offset * size, len(array) * size)]
    if isinstance(type_, pa.RunEndEncodedType):
        return [], _runs(array)
    if isinstance(type_, pa.SparseUnionType):
        return [_items(array, 1, 1)], _fields(array)
    if isinstance(type_, pa.DenseUnionType):
        array = array.take(pa.array(range(len(array)), pa.int64()))  # Drops the unused items.
        return [_items(array, 1, 1), _items(array, 2, 4)], _fields(array)
    if is_list_view(type_):
        array, width = pa.concat_arrays([array]), offset_type(type_).byte_width  # So does this.
        return [_items(array, 1, width), _items(array, 2, width)], [array.values]
    if type_.num_fields:
        offsets, start, size = _offsets(array)
        return [offsets], [array.values.slice(start, size)]
    return _flat_buffers(array), []


def _flat_buffers(array: Any) -> list[Any]:
    """What lies under a null is arbitrary, and is blanked so that equal arrays are stored alike."""
    type_ = array.type
    if pa.types.is_boolean(type_):
        array = array.fill_null(False) if array.null_count else array
        return [_bits(array.buffers()[1], array)]
    if offset_type(type_) is not None:
        array = array.fill_null(pa.scalar("", type_)) if array.null_count else array
        offsets, start, size = _offsets(array)
        return [offsets, array.buffers()[2].slice(start, size) if size else b""]
    width = type_.byte_width
    if array.null_count and width in _UNSIGNED:
        array = array.view(_UNSIGNED[width]).fill_null(0)
    elif array.null_count and width:
        array = array.view(pa.binary(width)).fill_null(bytes(width))
    return [_items(array, 1, width)]


def _fields(array: Any) -> list[Any]:
    return [array.field(n) for n in range(array.type.num_fields)]


def _items(array: Any, number: int, width: int) -> Any:
    """Return an array's part of one of its buffers, whose items have `width` bytes."""
    size = len(array) * width
    return array.buffers()[number].slice(array.offset * width, size) if size else b""


def _bits(buffer: Any, array: Any) -> Any:
    """Return an array's part of a bitmap, from the first bit and padded with zeros."""
    if not len(array):
        return b""
    start, shift = divmod(array.offset, 8)
    bits = int.from_bytes(buffer.slice(start, (shift + len(array) + 7) // 8), "little") >> shift
    return (bits & ((1 << len(array)) - 1)).to_bytes((len(array) + 7) // 8, "little")


def _offsets(array: Any) -> tuple[Any, int, int]:
    """Return offsets that count from zero, and the start and the size of what they span."""
    type_ = offset_type(array.type)
    if not len(array):
        return bytes(type_.byte_width), 0, 0
    buffers = [None, array.buffers()[1]]
    offsets = pa.Array.from_buffers(type_, len(array) + 1, buffers, offset=array.offset)
    start, end = offsets[0].as_py(), offsets[-1].as_py()
    if start:
        offsets = pc.subtract(offsets, offsets[0])
    return _items(offsets, 1, type_.byte_width), start, end - start


def _runs(array: Any) -> list[Any]:
    span = (array.find_physical_offset(), array.find_physical_length()) if len(array) else (0, 0)
    ends = pc.subtract(array.run_ends.slice(*span), array.offset)
    ends = pc.min_element_wise(ends, len(array)).cast(array.type.run_end_type)
    return [ends, array.values.slice(*span)]
