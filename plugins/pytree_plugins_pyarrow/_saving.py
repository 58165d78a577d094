"""Take an array apart into its length, buffers and children, with only its own part of each.

A row is *hidden* if it lies under a null, or in a field that its union does not choose. Its bytes
are whatever was there before, such as a value that the user has masked, so they are blanked.
"""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import pytree_plugins as pt

from ._layouts import has_validity, is_binary_view, is_list_view, offset_type
from ._spans import joined, packed_views, repeated, without_hidden_lists

_UNSIGNED = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32(), 8: pa.uint64()}

_Child = tuple[Any, Any]
"""An array, and a boolean array of its hidden rows or `None`."""


def take_apart(array: Any) -> tuple[Any, ...]:
    """Return `(length, buffers, children)`, or raise if a load would refuse the array."""
    if not array.is_cpu:
        raise pt.UnsupportedTypeError("this Arrow array is on a device; copy it to the CPU")
    try:
        array.validate(full=True)
    except pa.ArrowException as error:
        raise pt.UnsupportedTypeError(f"this Arrow array is invalid: {error}") from None
    try:
        return _parts(array, None)
    except pa.ArrowNotImplementedError as error:
        raise pt.UnsupportedTypeError(
            f"Arrow cannot cut the unused items out of this array ({error}); "
            "cast its children to plainer types"
        ) from None


def _parts(array: Any, hidden: Any) -> tuple[Any, ...]:
    type_ = array.type
    if isinstance(type_, pa.BaseExtensionType):
        return _parts(array.storage, hidden)
    if isinstance(type_, pa.DictionaryType):
        length, buffers, _ = _parts(array.indices, hidden)
        return length, buffers, [_parts(array.dictionary, None)]
    if is_binary_view(type_):  # Views keep all of their buffers alive, whatever they use of them.
        array = array.view(pa.binary_view()).cast(pa.large_binary())
        if array.nbytes >= 2**31:
            raise pt.UnsupportedTypeError("a chunk of views holds 2 GiB or more; split it")
        return _parts(array, hidden)
    validity = None
    if has_validity(type_) and array.null_count:
        validity = _stored(_bits(array.buffers()[0], array))
        hidden = _either(hidden, array.is_null())
    buffers, children = _contents(array, hidden if hidden and hidden.true_count else None)
    return len(array), [validity, *map(_stored, buffers)], [_parts(*child) for child in children]


def _either(hidden: Any, more: Any) -> Any:
    return more if hidden is None else pc.or_(hidden, more)


def _stored(buffer: Any) -> pt.Array:
    return pt.Array("uint8", (len(buffer),), memoryview(buffer).cast("B") if len(buffer) else b"")


def _contents(array: Any, hidden: Any) -> tuple[list[Any], list[_Child]]:
    """Return the buffers that follow the validity, and the children."""
    type_ = array.type
    if pa.types.is_null(type_):
        return [], []
    if isinstance(type_, pa.StructType):
        return [], [(field, hidden) for field in _fields(array)]
    if isinstance(type_, pa.FixedSizeListType):
        size = type_.list_size
        values = array.values.slice(array.offset * size, len(array) * size)
        return [], [(values, repeated(hidden, size) if hidden and size else None)]
    if isinstance(type_, pa.RunEndEncodedType):
        return [], _runs(array, hidden)
    if isinstance(type_, pa.UnionType):
        return _union(array, hidden)
    if is_list_view(type_):
        offsets, sizes = (_numbers(array, n, offset_type(type_), len(array)) for n in (1, 2))
        offsets, sizes, spans = packed_views(offsets, sizes, hidden)
        return [_data(offsets), _data(sizes)], [(joined(array.values, spans), None)]
    if type_.num_fields:
        offsets, start, size = _offsets(array)
        values = array.values.slice(start, size)
        if hidden is not None:
            offsets, spans = without_hidden_lists(offsets, hidden)
            values = joined(values, spans)
        return [_data(offsets)], [(values, None)]
    return _flat_buffers(array, hidden), []


def _flat_buffers(array: Any, hidden: Any) -> list[Any]:
    def blanked(values: Any, blank: Any) -> Any:
        if hidden is None:
            return values
        return pc.if_else(hidden, pa.scalar(blank, values.type), values)

    type_ = array.type
    if pa.types.is_boolean(type_):
        array = blanked(array, False)
        return [_bits(array.buffers()[1], array)]
    if offset_type(type_) is not None:
        array = blanked(array, "")
        offsets, start, size = _offsets(array)
        return [_data(offsets), array.buffers()[2].slice(start, size) if size else b""]
    width = type_.byte_width
    if hidden is not None and width in _UNSIGNED:
        array = blanked(array.view(_UNSIGNED[width]), 0)
    elif hidden is not None and width:
        array = blanked(array.view(pa.binary(width)), bytes(width))
    return [_items(array, 1, width)]


def _union(array: Any, hidden: Any) -> tuple[list[Any], list[_Child]]:
    is_dense = isinstance(array.type, pa.DenseUnionType)
    if is_dense:
        array = array.take(pa.array(range(len(array)), pa.int64()))  # Drops the unused items.
    codes, children = _numbers(array, 1, pa.int8(), len(array)), []
    for code, field in zip(array.type.type_codes, _fields(array), strict=True):
        if is_dense:
            children.append((field, hidden and hidden.filter(pc.equal(codes, code))))
        else:
            children.append((field, _either(hidden, pc.not_equal(codes, code))))
    return [_data(codes), _items(array, 2, 4)] if is_dense else [_data(codes)], children


def _fields(array: Any) -> list[Any]:
    return [array.field(n) for n in range(array.type.num_fields)]


def _items(array: Any, number: int, width: int) -> Any:
    """Return an array's part of one of its buffers, whose items have `width` bytes."""
    size = len(array) * width
    return array.buffers()[number].slice(array.offset * width, size) if size else b""


def _numbers(array: Any, number: int, type_: Any, count: int) -> Any:
    """Return an array's part of one of its buffers, as an array of integers."""
    if not len(array):
        return pa.array([0] * count, type_)
    return pa.Array.from_buffers(type_, count, [None, array.buffers()[number]], offset=array.offset)


def _data(numbers: Any) -> Any:
    return _items(numbers, 1, numbers.type.byte_width)


def _bits(buffer: Any, array: Any) -> Any:
    """Return an array's part of a bitmap, from the first bit and padded with zeros."""
    if not len(array):
        return b""
    start, shift = divmod(array.offset, 8)
    bits = int.from_bytes(buffer.slice(start, (shift + len(array) + 7) // 8), "little") >> shift
    return (bits & ((1 << len(array)) - 1)).to_bytes((len(array) + 7) // 8, "little")


def _offsets(array: Any) -> tuple[Any, int, int]:
    """Return offsets that count from zero, and the start and the size of what they span."""
    offsets = _numbers(array, 1, offset_type(array.type), len(array) + 1)
    start, end = offsets[0].as_py(), offsets[-1].as_py()
    return pc.subtract(offsets, offsets[0]) if start else offsets, start, end - start


def _runs(array: Any, hidden: Any) -> list[_Child]:
    span = (array.find_physical_offset(), array.find_physical_length()) if len(array) else (0, 0)
    ends = pc.subtract(array.run_ends.slice(*span), array.offset)
    ends = pc.min_element_wise(ends, len(array)).cast(array.type.run_end_type)
    if hidden is not None:  # A run is hidden if the count of shown rows does not grow within it.
        shown = pc.cumulative_sum(pc.invert(hidden).cast(pa.int64())).take(pc.subtract(ends, 1))
        hidden = pc.equal(shown, pa.concat_arrays([pa.array([0], pa.int64()), shown[:-1]]))
    return [(ends, None), (array.values.slice(*span), hidden)]
