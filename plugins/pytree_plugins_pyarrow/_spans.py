"""Work out which of a list array's values its rows show. A span is a `[start, stop]` of values."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def repeated(flags: Any, times: int) -> Any:
    """Return each flag several times in a row."""
    ends = pc.cumulative_sum(pa.repeat(pa.scalar(times, pa.int64()), len(flags)))
    return pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(ends, flags))


def without_hidden_lists(offsets: Any, hidden: Any) -> tuple[Any, list[list[int]]]:
    """Return offsets in which the hidden lists are empty, and the spans of the others."""
    sizes = pc.subtract(offsets[1:], offsets[:-1])
    is_gap = pc.and_(hidden, pc.greater(sizes, 0))
    starts = [0, *offsets[1:].filter(is_gap).to_pylist()]
    stops = [*offsets[:-1].filter(is_gap).to_pylist(), offsets[-1].as_py()]
    ends = pc.cumulative_sum(pc.if_else(hidden, pa.scalar(0, sizes.type), sizes))
    spans = [[start, stop] for start, stop in zip(starts, stops, strict=True) if start < stop]
    return pa.concat_arrays([offsets[:1], ends]), spans


def packed_views(offsets: Any, sizes: Any, hidden: Any) -> tuple[Any, Any, list[list[int]]]:
    """Return the offsets and sizes of list views with no gaps between them, and their spans."""
    if hidden is not None:
        sizes = pc.if_else(hidden, pa.scalar(0, sizes.type), sizes)
    views = zip(offsets.to_pylist(), sizes.to_pylist(), range(len(sizes)), strict=True)
    moved, skipped, end = [0] * len(sizes), 0, 0
    spans: list[list[int]] = []
    for start, size, row in sorted(view for view in views if view[1]):
        if start > end or not spans:
            skipped += start - end
            spans.append([start, start])
        end = spans[-1][1] = max(end, start + size)
        moved[row] = start - skipped
    return pa.array(moved, offsets.type), sizes, spans


def joined(values: Any, spans: list[list[int]]) -> Any:
    """Return the values within some spans. Unlike `filter`, this works for every type."""
    parts = [values[start:stop] for start, stop in spans] or [values[:0]]
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
