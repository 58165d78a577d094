"""The stage that reads: the bytes of each array are fetched and verified, and the array is made."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import add
from typing import Any

from ..._base.array import BYTEARRAY_INFO, Array
from ..._base.errors import from_plugin
from ..._base.sharded import check_box
from ..._document.layouts import check_copies
from ..._document.stored import InBuffer, LiveArray, Stored, StoredRow, StoredShards, StoredStack
from ..checkpoint import OpenCheckpoint
from ..opening import DamagedArraysError
from ..options import Request
from ..progress import ProgressReporter
from ..resolve.conversions import Conversion
from ..resolve.planning import Plan
from .boxes import read_box
from .buffers import Memories, in_batches, read_buffers


def read_arrays(
    file: OpenCheckpoint,
    plan: Plan,
    request: Request,
    reporter: ProgressReporter,
    *,
    briefly: bool = False,
) -> Iterator[tuple[Stored, Any]]:
    """Yield each of a plan's arrays with its live value.

    If the arrays will not stay in the memory that they are read into, as on a device, or are
    wanted only `briefly`, a few are read at a time.
    """
    conversions = plan.conversions
    in_buffers = [stored for stored in conversions if isinstance(stored, InBuffer)]
    copied = [s for s in in_buffers if (conversion := conversions[s]) is None or conversion.copies]
    if copied:
        copies = [
            (stored.layout.nbytes, stored.buffer)
            for stored in copied
            if type(stored) is not StoredStack
        ]
        check_copies(copies, file.document.buffers.sizes, file.limits)
    moves = briefly or copied or any(_leaves_the_host(s, conversions[s]) for s in in_buffers)
    batches = in_batches(file, in_buffers) if moves else [in_buffers]
    for number, batch in enumerate(batches):
        try:
            memories = read_buffers(file, batch, request.mmap, request.verify, reporter)
        except DamagedArraysError as error:
            raise file.with_other_damage(error, [s for b in batches[number:] for s in b])
        yield from _from_buffers(file, plan, batch, memories)
        del memories
    for stored, conversion in conversions.items() if len(in_buffers) < len(conversions) else ():
        if conversion is not None and not isinstance(stored, InBuffer):
            try:
                value = _from_elsewhere(file, stored, conversion, request.verify)
            except OSError:  # From reading a shard.
                raise
            except Exception as error:
                raise _failure(error, plan, stored, conversion)
            reporter.advance(stored.layout.nbytes if isinstance(stored, StoredShards) else 0)
            yield stored, value
            del value


def _leaves_the_host(stored: InBuffer, conversion: Conversion | None) -> bool:
    device = (
        stored.layout.device
        if conversion is None or conversion.device is None
        else conversion.device
    )
    return device is not None and not (isinstance(device, str) and device == "cpu")


def _failure(
    error: Exception, plan: Plan, stored: Stored, conversion: Conversion | None
) -> Exception:
    name = (
        conversion.declaration.serialized_type_name
        if conversion and conversion.declaration
        else "an array"
    )
    return plan.tree.located(from_plugin(error, "rebuild", name), stored)


def _from_buffers(
    file: OpenCheckpoint, plan: Plan, batch: Sequence[InBuffer], memories: Memories
) -> Iterator[tuple[Stored, Any]]:
    shared = _share_buffers(file, batch, memories) if len(memories) < len(batch) else {}
    casts: dict[object, Array] = {}
    for stored in batch:
        conversion, (data, start) = plan.conversions[stored], memories[stored.buffer]
        layout = stored.layout
        dtype, shape, strides = layout.dtype, layout.shape, layout.strides
        start += stored.offset
        if conversion is None:
            yield stored, bytes(data[start : start + layout.nbytes])
            continue
        info = None if conversion.changes_framework else layout.info
        storage = shared.get(stored.buffer)
        array = Array(
            dtype, shape, data, strides, start, layout.itemsize, layout.device, info, storage
        )
        if type(stored) is StoredStack:
            yield stored, _unstacked(array, plan, stored, conversion)
            continue
        try:
            if conversion.dtype is not None and storage is not None:  # Tied arrays stay tied.
                tie = (stored.buffer, start, dtype, shape, strides, conversion.dtype)
                if tie not in casts:
                    casts[tie] = conversion.prepare(array)
                array = _tied_to(casts[tie], array)
            elif conversion.dtype is not None or conversion.upgrades:
                array = conversion.prepare(array)
            value = conversion.finish(array)
        except Exception as error:
            raise _failure(error, plan, stored, conversion)
        yield stored, value


def _unstacked(stack: Array, plan: Plan, stored: StoredStack, conversion: Conversion) -> list[Any]:
    """Make each array of a stack: all in one go, if their type can."""
    rows: list[Any] = []
    count, shape, step = stack.shape[0], stack.shape[1:], (stack.strides or [0])[0]
    try:
        if conversion.declaration and conversion.declaration.unstack and not conversion.upgrades:
            return list(conversion.declaration.unstack(conversion.finish(stack)))
        for start in range(stack.offset, stack.offset + count * step, step):
            row = Array(
                stack.dtype,
                shape,
                stack.data,
                None,
                start,
                stack.itemsize,
                stack.device,
                stack.info,
            )
            rows.append(conversion.finish(conversion.prepare(row)))
    except Exception as error:
        raise _failure(error, plan, StoredRow(stored, len(rows)), conversion)
    return rows


def _share_buffers(
    file: OpenCheckpoint, batch: Sequence[InBuffer], memories: Memories
) -> dict[int, dict[Any, Any]]:
    """Cut the memory of each buffer with several arrays to size, and return its `Array.shared`."""
    counts = Counter(stored.buffer for stored in batch)
    bytearrays = {stored.buffer for stored in batch if stored.layout.info == BYTEARRAY_INFO}
    shared: dict[int, dict[Any, Any]] = {}
    for buffer in (buffer for buffer, count in counts.items() if count > 1):
        data, start = memories[buffer]
        data = data[max(start, 0) : start + file.document.buffers.sizes[buffer]]
        # Nothing can be a bytearray's memory but its own, so those that overlap one move there.
        data = memoryview(bytearray(data)) if buffer in bytearrays else data
        memories[buffer], shared[buffer] = (data, min(start, 0)), {}
    return shared


def _tied_to(cast: Array, original: Array) -> Array:
    """Return an array on the memory of a cast one, with another array's info."""
    if cast.shared is None:
        cast.data, cast.shared = memoryview(cast.data).cast("B"), {}
    return Array(
        cast.dtype,
        cast.shape,
        cast.data,
        cast.strides,
        cast.offset,
        device=original.device,
        info=original.info,
        shared=cast.shared,
    )


def _from_elsewhere(file: OpenCheckpoint, stored: Any, conversion: Conversion, verify: bool) -> Any:
    if isinstance(stored, LiveArray):
        if _is_as_wanted(stored, conversion):
            return stored.value
        array = _as_if_loaded(stored.array)
        array.info = None if conversion.changes_framework else array.info
        return conversion.finish(conversion.prepare(array))
    shape = stored.layout.shape

    def read(start: Sequence[int], sizes: Sequence[int]) -> Array:
        check_box(start, sizes, shape)
        array = read_box(file, stored, list(map(range, start, map(add, start, sizes))), verify)
        array.info = None if conversion.changes_framework else stored.layout.info
        return conversion.prepare(array)

    by_boxes = (
        None
        if conversion.upgrades or conversion.declaration is None
        else conversion.declaration.from_boxes
    )
    if by_boxes is not None and (value := by_boxes(shape, read, conversion.device)) is not None:
        return value
    return conversion.finish(read([0] * len(shape), shape))


def _is_as_wanted(stored: LiveArray, conversion: Conversion) -> bool:
    if conversion.changes_framework or conversion.dtype is not None:
        return False
    if conversion.device is None or conversion.declaration is None:
        return True
    spec = conversion.declaration.array_spec and conversion.declaration.array_spec(stored.value)
    return bool((spec.device if spec else stored.layout.device or "cpu") == conversion.device)


def _as_if_loaded(array: Array) -> Array:
    """Return an array whose data is a writable memoryview, as `from_array` expects."""
    span = array.span()
    return Array(
        array.dtype,
        array.shape,
        memoryview(bytearray(span)) if span.readonly else span,
        array.strides,
        array.offset - array.bounds()[0],
        array.itemsize,
        array.device,
        array.info,
    )
