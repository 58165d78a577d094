"""A document's tables of arrays and of the buffers that they lie in."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, repeat
from typing import Any

from .._base.geometry import c_strides
from .._base.placeholder import StoredType
from .checks import are_counts, as_list, require
from .layouts import ArrayLayout, read_layout
from .stored import StoredArray, StoredStack
from .tally import Tally
from .wire import buffer_starts

_STACKED_FROM = 16
_MOST_STACKED_AXES = 16  # A stack has one more, which its framework must allow.


class Buffers:
    """The size of each segment; and each buffer's segment, its start in there, and its size."""

    def __init__(self, segments: Any) -> None:
        self.segment_sizes: list[int] = []
        self.segments: list[int] = []
        self.starts: list[int] = []
        self.sizes: list[int] = []
        for number, sizes in enumerate(as_list(segments)):
            require(sizes and are_counts(sizes), "a buffer's size is invalid")
            starts, size = buffer_starts(sizes)
            self.segment_sizes.append(size)
            self.segments += repeat(number, len(sizes))
            self.starts += starts
            self.sizes += sizes


class Arrays:
    """The checked table of arrays, which makes stored values only when it is asked to."""

    def __init__(
        self, fields: dict[str, Any], types: list[StoredType], buffers: Buffers, tally: Tally
    ) -> None:
        self._layouts = [read_layout(row, types, tally) for row in as_list(fields["layouts"])]
        self._numbers, self._in_buffer, self._offsets = columns = fields["arrays"]
        self._buffers = buffers
        require(all(map(are_counts, columns)), "the table of arrays is malformed")
        sizes = map(buffers.sizes.__getitem__, self._in_buffer)
        for number, size, offset in set(zip(self._numbers, sizes, self._offsets, strict=True)):
            layout = self._layouts[number]
            if offset + layout.low < 0 or offset + layout.high > size:
                raise ValueError("an array reaches outside its buffer")

    def __len__(self) -> int:
        return len(self._numbers)

    def singly(self, part: slice = slice(None)) -> list[StoredArray]:
        """Return a new stored value for each array."""
        layouts = map(self._layouts.__getitem__, self._numbers[part])
        return list(map(StoredArray, layouts, self._in_buffer[part], self._offsets[part]))

    def stacked(self) -> list[StoredArray | StoredStack]:
        """Do the same, but give each array that is one of many in a row their common stack."""
        shared: set[int] = set()
        if len(set(self._in_buffer)) < len(self):
            shared = {buffer for buffer, count in Counter(self._in_buffer).items() if count > 1}
        stored: list[StoredArray | StoredStack] = []
        for part in self._stretches():
            if (stack := self._stack(part, shared)) is not None:
                stored += self.singly(slice(len(stored), part.start))
                stored += repeat(stack, part.stop - part.start)
        return stored + list(self.singly(slice(len(stored), None)))

    def _stretches(self) -> Iterator[slice]:
        """Yield where many arrays in a row have one layout and one segment."""
        segments = map(self._buffers.segments.__getitem__, self._in_buffer)
        start = 0
        for _, alike in groupby(zip(self._numbers, segments, strict=True)):
            if (count := len(list(alike))) >= _STACKED_FROM:
                yield slice(start, start + count)
            start += count

    def _stack(self, part: slice, shared: set[int]) -> StoredStack | None:
        row, buffers = self._layouts[self._numbers[part.start]], self._in_buffer[part]
        first, count = buffers[0], len(buffers)
        if row.strides is not None or not row.nbytes or len(row.shape) > _MOST_STACKED_AXES:
            return None
        if buffers != list(range(first, first + count)) or not shared.isdisjoint(buffers):
            return None
        if self._buffers.sizes[first : first + count].count(row.nbytes) != count:
            return None
        step = self._buffers.starts[first + 1] - self._buffers.starts[first]
        shape, strides = (count, *row.shape), (step, *c_strides(row.shape, row.itemsize))
        layout = ArrayLayout.of(
            row.type, row.dtype, row.itemsize, shape, strides, row.device, row.info
        )
        return StoredStack(layout, first, 0, part.start)
