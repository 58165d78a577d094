"""Put an array together from a file's buffers, and validate it before anything reads it."""

from typing import Any

import pyarrow as pa

import pytree_plugins as pt

from ._layouts import child_types, has_validity, is_binary_view


def put_together(type_: Any, parts: Any) -> Any:
    """Make an array of a type from what `take_apart` returned."""
    return _validated(_array(type_, parts), full=True)


def _validated(array: Any, *, full: bool) -> Any:
    try:
        array.validate(full=full)
    except pa.ArrowException as error:
        pt.expect(None, False, f"an Arrow array is invalid: {error}")
    return array


def _array(type_: Any, parts: Any) -> Any:
    """Make an array whose buffers are long enough. What they hold is not yet checked."""
    if isinstance(type_, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type_, _array(type_.storage_type, parts))
    if is_binary_view(type_):
        return put_together(pa.large_binary(), parts).cast(pa.binary_view()).view(type_)

    # Arrow aborts the process for some faults as soon as an array is made, so those come first.
    shape = tuple[int, list[pt.Array | None], list[object]]
    length, stored, children = pt.expect(parts, shape)
    pt.expect(length, 0 <= length < 2**56, "an array's length is out of range")
    types = child_types(type_)
    fits = (
        (len(stored), len(children)) == (type_.num_buffers, len(types))
        and all(buffer is not None for buffer in stored[1:])
        and (has_validity(type_) or stored[0] is None)
    )
    pt.expect(parts, fits, "an array's buffers and children do not fit its type")
    buffers = [None if buffer is None else _buffer(buffer) for buffer in stored]
    fits = buffers[0] is None or 8 * len(buffers[0]) >= length
    pt.expect(parts, fits, "an array's bitmap is too short")
    children = list(map(_array, types, children))
    if isinstance(type_, pa.MapType):
        fits = not children[0].null_count and not children[0].field(0).null_count
        pt.expect(parts, fits, "a map has a null key")
    if isinstance(type_, pa.RunEndEncodedType):
        fits = not children[0].null_count and len(children[0]) == len(children[1])
        pt.expect(parts, fits, "the ends of the runs do not fit their values")

    try:
        if isinstance(type_, pa.DictionaryType):
            array = pa.DictionaryArray.from_buffers(type_, length, buffers, children[0])
        else:
            array = pa.Array.from_buffers(type_, length, buffers, children=children)
    except pa.ArrowException as error:
        pt.expect(None, False, f"an Arrow array is invalid: {error}")
    return _validated(array, full=False)


def _buffer(stored: pt.Array) -> Any:
    is_plain = stored.dtype == "uint8" and len(stored.shape) == 1
    is_plain = is_plain and (stored.shape[0] < 2 or stored.strides in (None, (1,)))
    pt.expect(stored, is_plain, "a buffer is not a plain run of bytes")
    buffer = pa.py_buffer(stored.contiguous())
    if buffer.address % 16:  # Arrow's kernels take alignment for granted.
        aligned = pa.allocate_buffer(buffer.size)
        pa.FixedSizeBufferWriter(aligned).write(buffer)
        return aligned
    return buffer
