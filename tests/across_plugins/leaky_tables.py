"""Values of pandas and Arrow whose memory holds a marker of 8 bytes that is no part of them.

The marker is never a category, a level or a dictionary's entry: those belong to a value even when
no row uses them. Each library is imported at its first use.
"""

import numpy as np


def _planted(rng, marker, count):
    """Return integers, of which one is the marker, and its position."""
    numbers, row = np.arange(count, dtype="i8"), rng.randrange(count)
    numbers[row] = np.frombuffer(marker, "i8")[0]
    return numbers, row


def _avoiding(rng, row, count, steps=(1,)):
    """Return a slice that leaves out a row."""
    start, stop = rng.choice([(0, row), (row + 1, count)])
    return (
        slice(start, stop) if (step := rng.choice(steps)) == 1 else slice((row + 1) % 2, None, step)
    )


def pandas_view(rng, marker):
    """Return a frame, a series, an index or an array that was cut from memory with the marker."""
    import pandas as pd

    count = rng.randrange(4, 40)
    numbers, row = _planted(rng, marker, count)
    rows, is_marker = _avoiding(rng, row, count, (1, 2)), np.arange(count) == row
    times, plain = numbers.view("M8[ns]"), np.arange(count)
    grid = np.array(np.stack([plain, numbers, plain], axis=1), order=rng.choice("CF"))
    frame = pd.DataFrame(grid, columns=list("abc"), copy=False)
    objects = [marker if hidden else b"public" for hidden in is_marker]

    def without_column():
        del frame["b"]
        return frame

    def in_arrow():
        array = _hiding(rng, marker, rng.randrange(3))
        return pd.Series(pd.arrays.ArrowExtensionArray(array))

    kinds = [
        lambda: frame.iloc[rows],
        lambda: frame.iloc[rows].T,
        lambda: frame.iloc[:, ::2],
        lambda: [frame["a"], frame["c"]],
        lambda: [frame.iloc[:row], frame.iloc[row + 1 :]],
        lambda: frame.iloc[(row + 1) % count],
        without_column,
        lambda: pd.Series(numbers, copy=False).iloc[rows],
        lambda: pd.Series(plain, pd.Index(numbers, copy=False)).iloc[rows],
        lambda: pd.Series(objects).iloc[rows],
        lambda: pd.Series(times, copy=False).iloc[rows],
        lambda: pd.Index(times, copy=False)[rows].tz_localize("UTC"),
        lambda: pd.Index(numbers.view("m8[ns]"), copy=False)[rows],
        lambda: pd.arrays.PeriodArray(numbers, dtype=pd.PeriodDtype("ns"))[rows],
        lambda: pd.arrays.NumpyExtensionArray(numbers)[rows],
        lambda: pd.arrays.IntervalArray.from_arrays(numbers, numbers)[rows],
        lambda: pd.arrays.SparseArray(numbers)[rows],
        lambda: pd.arrays.IntegerArray(numbers, is_marker),
        lambda: pd.DataFrame({"a": pd.arrays.FloatingArray(numbers.view("f8"), is_marker)}),
        lambda: pd.Series(numbers, dtype="Int64").mask(is_marker),
        in_arrow,
    ]
    return rng.choice(kinds)()


def arrow_view(rng, marker):
    """Return an array, or what holds one, with the marker outside its slice or under a null."""
    import pyarrow as pa

    array = _hiding(rng, marker, rng.randrange(4))
    kinds = [
        lambda: array,
        lambda: pa.chunked_array([array, array[1:]]),
        lambda: pa.record_batch([array], names=["a"]),
        lambda: pa.table({"a": array}),
    ]
    return rng.choice(kinds)()


def _hiding(rng, marker, depth):
    """Return an Arrow array that has the marker within `depth` nested arrays, in a hidden row."""
    import pyarrow as pa

    count = rng.randrange(4, 20)
    numbers, row = _planted(rng, marker, count)
    cells = [number.tobytes() for number in numbers]
    flat = [
        pa.array(numbers),
        pa.array(numbers).view(pa.float64()),
        pa.array(cells, rng.choice([pa.binary(), pa.large_binary(), pa.binary(8)])),
        pa.ExtensionArray.from_storage(pa.uuid(), pa.array([c * 2 for c in cells], pa.binary(16))),
    ]
    array = rng.choice(flat)
    if not depth and rng.random() < 0.2:  # Arrow cannot `take` views, as a dense union needs.
        return pa.array([c * 2 for c in cells], pa.binary_view())[_avoiding(rng, row, count)]
    if not depth and rng.random() < 0.5:
        array = rng.choice(flat[:3])
        validity = pa.array(np.arange(count) != row).buffers()[1]
        return pa.Array.from_buffers(array.type, count, [validity, *array.buffers()[1:]])
    for _ in range(depth - 1):
        array = _nested(rng, array, None)
    if depth and rng.random() < 0.8:
        return _nested(rng, array, row)[rng.randrange(2) :]
    return array[_avoiding(rng, row, count)]


def _nested(rng, array, hidden_row):
    """Return an array in which each row holds that row of another, unless it is to be hidden."""
    import pyarrow as pa

    count = len(array)
    is_hidden = np.arange(count) == hidden_row
    mask, offsets = pa.array(is_hidden), pa.array(range(count + 1), pa.int32())
    ones, codes = pa.array([1] * count, pa.int32()), pa.array(is_hidden.astype("i1"))
    validity = pa.array(~is_hidden).buffers()[1]

    def a_map():
        whole = pa.MapArray.from_arrays(offsets, ones, array)
        buffers = [validity, offsets.buffers()[1]]
        return pa.Array.from_buffers(whole.type, count, buffers, children=[whole.values])

    def runs():
        encoded = pa.RunEndEncodedArray.from_arrays(offsets[1:], array)
        return pa.StructArray.from_arrays([encoded], ["x"], mask=mask)

    kinds = [
        lambda: pa.StructArray.from_arrays([array], ["x"], mask=mask),
        lambda: pa.ListArray.from_arrays(offsets, array, mask=mask),
        lambda: pa.LargeListArray.from_arrays(offsets.cast(pa.int64()), array, mask=mask),
        lambda: pa.FixedSizeListArray.from_arrays(array, 1, mask=mask),
        lambda: pa.ListViewArray.from_arrays(offsets[:-1], ones, array, mask=mask),
        lambda: pa.ListViewArray.from_arrays(offsets[:-1], (~is_hidden).astype("i4"), array),
        lambda: pa.UnionArray.from_sparse(codes, [array, ones]),
        lambda: pa.UnionArray.from_dense(codes, offsets[:-1], [array, ones]),
        a_map,
    ]
    # Arrow cannot cut runs out of a union, so they are only ever outermost.
    return rng.choice(kinds if hidden_row is None else [*kinds, runs])()
