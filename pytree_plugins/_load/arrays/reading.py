"""The stage that reads: the bytes of each array are fetched and verified, and the array is made."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import add
from typing import Any

from ..._base.array import BYTEARRAY_INFO, Array, in_memory
from ..._base.errors import from_plugin
from ..._base.sharded import check_box
from ..._document.layouts import LiveArray, StoredArray, StoredShards, check_copies
from ..checkpoint import OpenCheckpoint
from ..opening import DamagedArraysError
from ..options import Request
from ..progress import ProgressReporter
from ..resolve.conversions import Conversion
from ..resolve.planning import Plan, PlannedArray
from .boxes import read_box
from .buffers import Memories, in_batches, read_buffers


def read_arrays(
    file: OpenCheckpoint,
    plan: Plan,
    request: Request,
    reporter: ProgressReporter,
    *,
    briefly: bool = False,
) -> Iterator[tuple[int, Any]]:
    """Read each array that a load needs, and yield the arrays as they become ready.

    Each array is yielded together with its index in the table.

    If the arrays will not stay in the memory that they are read into, as on a device, or are
    wanted only `briefly`, a few are read at a time.
    """
    in_file: list[Any] = [each for each in plan.arrays if type(each.array) is StoredArray]
    copied = [each for each in in_file if each.conversion is None or each.conversion.copies]
    copies = [(each.array.layout.nbytes, each.array.buffer) for each in copied if not each.is_stack]
    check_copies(copies, file.document.buffers.sizes, file.limits)
    moves = briefly or copied or any(map(_leaves_the_host, in_file))
    batches = in_batches(file, in_file) if moves else [in_file]
    for position, batch in enumerate(batches):
        try:
            arrays = [each.array for each in batch]
            memories = read_buffers(file, arrays, request.mmap, request.verify, reporter)
        except DamagedArraysError as error:
            unread = [each.array for later in batches[position:] for each in later]
            raise file.with_other_damage(error, unread)
        yield from _from_buffers(file, plan, batch, memories)
        del memories
    for each in plan.arrays if len(in_file) < len(plan.arrays) else ():
        if each.conversion is not None and type(each.array) is not StoredArray:
            try:
                value = _from_elsewhere(file, each.array, each.conversion, request.verify)
            # An I/O error from reading a shard file is not the plugin's fault, so it is not
            # wrapped.
            except OSError:
                raise
            except Exception as error:
                raise _failure(error, plan, each)
            reporter.advance(each.array.layout.nbytes if type(each.array) is StoredShards else 0)
            yield each.number, value
            del value


def _leaves_the_host(planned: PlannedArray) -> bool:
    device = planned.conversion and planned.conversion.device
    device = planned.array.layout.device if device is None else device
    return device is not None and not (isinstance(device, str) and device == "cpu")


def _failure(error: Exception, plan: Plan, planned: PlannedArray) -> Exception:
    declaration = planned.conversion and planned.conversion.declaration
    name = declaration.serialized_type_name if declaration else "an array"
    return plan.tree.located(from_plugin(error, "rebuild", name), planned.number)


def _from_buffers(
    file: OpenCheckpoint, plan: Plan, batch: Sequence[Any], memories: Memories
) -> Iterator[tuple[int, Any]]:
    shared = _share_buffers(file, batch, memories) if len(memories) < len(batch) else {}
    casts: dict[object, Array] = {}
    for planned in batch:
        number, stored, conversion, is_stack = planned
        layout, (data, start) = stored.layout, memories[stored.buffer]
        dtype, shape, strides = layout.dtype, layout.shape, layout.strides
        start += stored.offset
        if conversion is None:
            yield number, bytes(data[start : start + layout.nbytes])
            continue
        info = None if conversion.changes_framework else layout.info
        storage = shared.get(stored.buffer)
        array = Array(
            dtype, shape, data, strides, start, layout.itemsize, layout.device, info, storage
        )
        try:
            # Cast tied arrays only once, so that they still share memory afterwards.
            if conversion.dtype is not None and storage is not None:
                tie = (stored.buffer, start, dtype, shape, strides, conversion.dtype)
                if tie not in casts:
                    casts[tie] = conversion.prepare(array)
                array = _tied_to(casts[tie], array)
            elif conversion.dtype is not None or conversion.upgrades:
                array = conversion.prepare(array)
            value = conversion.finish(array)
            values = list(conversion.declaration.unstack(value)) if is_stack else [value]
        except Exception as error:
            raise _failure(error, plan, planned)
        yield from enumerate(values, number)


def _share_buffers(
    file: OpenCheckpoint, batch: Sequence[Any], memories: Memories
) -> dict[int, dict[Any, Any]]:
    """Find the arrays that share memory, and mark them so that they stay tied after the load.

    Each such buffer's entry in `memories` is also trimmed to exactly that buffer.
    """
    counts = Counter(each.array.buffer for each in batch)
    bytearrays = {each.array.buffer for each in batch if each.array.layout.info == BYTEARRAY_INFO}
    shared: dict[int, dict[Any, Any]] = {}
    for buffer in (buffer for buffer, count in counts.items() if count > 1):
        data, start = memories[buffer]
        data = data[max(start, 0) : start + file.document.buffers.sizes[buffer]]
        # A `bytearray` cannot view foreign memory, so copy a buffer that holds one into a new
        # `bytearray`.
        data = memoryview(bytearray(data)) if buffer in bytearrays else data
        memories[buffer], shared[buffer] = (data, min(start, 0)), {}
    return shared


def _tied_to(cast: Array, original: Array) -> Array:
    """Return a new `Array` that shares the memory of `cast`.

    This keeps tied weights tied after a dtype cast.

    The new array has the device and the flags of `original`.
    """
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
    array = in_memory(array)
    array.data = memoryview(bytearray(array.data)) if array.data.readonly else array.data
    return array
