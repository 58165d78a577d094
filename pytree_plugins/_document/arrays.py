"""Read a document's arrays: the buffers that they lie in, or the shards in other files."""

from dataclasses import replace
from typing import Any

from librt.vecs import vec
from mypy_extensions import i64

from .._base.array import ITEMSIZES
from .._base.placeholder import StoredType
from .._base.shard_table import Axis, ShardTable
from .._base.sharded import Shard, ShardedArray, from_table
from .checks import are_counts, as_list, require
from .layouts import StoredArray, StoredShards, read_layout
from .table import LimitCounter, Run, RunBuilder, Shape
from .wire import ARRAY, buffer_starts


class Buffers:
    """The size of each segment in a file, and each buffer's segment, start and size."""

    def __init__(self, segments: Any) -> None:
        self.segment_sizes: list[int] = []
        self.segments: list[int] = []
        self.starts: list[int] = []
        self.sizes: list[int] = []
        for number, sizes in enumerate(as_list(segments)):
            require(sizes and are_counts(sizes), "a buffer's size is invalid")
            starts, size = buffer_starts(sizes)
            self.segment_sizes.append(size)
            self.segments += [number] * len(sizes)
            self.starts += starts
            self.sizes += sizes


def read_arrays(
    fields: dict[str, Any], types: list[StoredType], buffers: Buffers, counter: LimitCounter
) -> list[Run]:
    """Validate the descriptions of a file's arrays, and turn them into `StoredArray` objects.

    The arrays of a run are alike and evenly spaced, so they can be read as one with a further axis.
    """
    layouts = [read_layout(row, types) for row in as_list(fields["layouts"])]
    columns: list[list[int]] = list(as_list(fields["arrays"]))
    require(all(map(are_counts, columns)), "the table of arrays is malformed")
    numbers, in_buffer, offsets = columns
    require(len(numbers) == len(in_buffer) == len(offsets), "the table of arrays is malformed")
    counter.add(len(numbers))
    users = [0] * len(buffers.sizes)
    for buffer in in_buffer:
        users[buffer] += 1
    shape = Shape(ARRAY)
    runs: list[RunBuilder] = []
    # The buffer index that the next array must have in order to join the current group.
    next_in_run = -1
    for index, buffer in enumerate(in_buffer):
        layout, size, offset = layouts[numbers[index]], buffers.sizes[buffer], offsets[index]
        if offset + layout.low < 0 or offset + layout.high > size:
            raise ValueError("an array reaches outside its buffer")
        fills_it = users[buffer] == 1 and layout.strides is None and 0 < layout.nbytes == size
        if not (
            fills_it
            and buffer == next_in_run
            and numbers[index] == numbers[index - 1]
            and buffers.segments[buffer] == buffers.segments[buffer - 1]
        ):
            runs.append(RunBuilder(shape))
        runs[-1].add_row([StoredArray(layout, buffer, offset)], vec[i64]())
        next_in_run = buffer + 1 if fills_it else -1
    return [run.finish() for run in runs]


def read_shards(
    fields: list[Any], file_names: list[str] | None, types: list[StoredType], counter: LimitCounter
) -> StoredShards:
    """Parse the description of a sharded array from a checkpoint's index.

    If `file_names` is given, the description lists its shards by columns, and not one by one.
    """
    number, dtype, shape, *rest = fields
    info = None if file_names is None else rest[0]
    layout = read_layout([number, dtype, ITEMSIZES[dtype], shape, None, None, info], types)
    framework = None if layout.type is None else layout.type.framework
    if file_names is None:
        (rows,) = rest
        counter.add(len(as_list(rows)))
        shards = [Shard(f, key, tuple(as_list(at)), tuple(as_list(n))) for f, key, at, n in rows]
        return StoredShards(layout, ShardedArray(dtype, layout.shape, tuple(shards), framework))
    _, files, keys, axes, *more = rest
    (copies,) = more or [[]]
    require(are_counts(files), "a shard's file is invalid")
    counter.add(len(files) + len(copies))
    split = [None if axis is None else Axis(*axis) for axis in as_list(axes)]
    table = ShardTable([file_names[file] for file in files], as_list(keys), split)
    array = from_table(dtype, layout.shape, table, framework, info)
    if copies:
        origin = (0,) * len(layout.shape)
        whole = [Shard(file, key, origin, layout.shape) for file, key in copies]
        array = replace(array, rank_copies=tuple(whole))
    return StoredShards(layout, array)
