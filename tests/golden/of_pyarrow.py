"""An array of each of Arrow's classes, their types, and what holds them."""

from decimal import Decimal

import pyarrow as pa

NUMBERS = [1, None, 3, 4, None, 6, 7, 8, 9, None, 11]
WORDS = ["a", None, "", "é" * 20, "b", None, "c", "long enough to leave a view", "d", "e", "f"]
LISTS = [None if n is None else [n, None, n + 1][: n % 4] for n in NUMBERS]


def flat_arrays():
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    numeric = [*map(pa.type_for_alias, integers), pa.float32(), pa.float64(), pa.date32()]
    numeric += [pa.time32("ms"), pa.time64("ns"), pa.duration("us"), pa.timestamp("s", "UTC")]
    texts = [pa.string(), pa.large_string(), pa.string_view()]
    texts += [pa.binary(), pa.large_binary(), pa.binary_view()]
    decimals = [pa.decimal32(5, 2), pa.decimal64(12, 2), pa.decimal128(30, 3), pa.decimal256(50)]
    arrays = [
        pa.nulls(11),
        pa.array([n and n % 2 == 0 for n in NUMBERS]),
        pa.array(NUMBERS, pa.uint16()).view(pa.float16()),
        pa.array([n and n * 86_400_000 for n in NUMBERS], pa.date64()),
        pa.array([n and (n, 2, 3) for n in NUMBERS], pa.month_day_nano_interval()),
        pa.array([n and bytes([n] * 3) for n in NUMBERS], pa.binary(3)),
        *(pa.array(NUMBERS, type_) for type_ in numeric),
        *(pa.array(WORDS, type_) for type_ in texts),
        *(pa.array([n and Decimal(n) for n in NUMBERS], type_) for type_ in decimals),
    ]
    if hasattr(pa, "month_interval"):
        arrays.append(pa.array(NUMBERS, pa.int32()).view(pa.month_interval()))
        arrays.append(pa.array(NUMBERS, pa.int64()).view(pa.day_time_interval()))
    return arrays


def nested_arrays():
    item = pa.field("element", pa.int16(), metadata={"unit": "m"})
    lists = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
    numbers, words = pa.array(NUMBERS), pa.array(WORDS)
    codes = pa.array([5, 9] * 5 + [5], pa.int8())
    offsets = pa.array([n // 2 for n in range(11)], pa.int32())
    pairs = pa.array([n and [n, -n] for n in NUMBERS], pa.list_(pa.int8(), 2))
    mapping = pa.map_(pa.string(), pa.int8(), keys_sorted=True)
    coded = words.dictionary_encode()
    extensions = [
        (pa.uuid(), pa.array([n and bytes([n] * 16) for n in NUMBERS], pa.binary(16))),
        (pa.bool8(), pa.array(NUMBERS, pa.int8())),
        (pa.json_(), pa.array([n and f"[{n}]" for n in NUMBERS])),
        (pa.opaque(pa.int64(), "thing", "vendor"), numbers),
        (pa.fixed_shape_tensor(pa.int8(), [1, 2], ["y", "x"], [1, 0]), pairs),
    ]
    return [
        *(pa.array(LISTS, factory(item)) for factory in lists),
        pairs,
        pa.array([n and [("k", n), ("l", None)][: n % 3] for n in NUMBERS], mapping),
        pa.StructArray.from_arrays([numbers, coded], ["x", "x"], mask=words.is_null()),
        pa.UnionArray.from_sparse(codes, [numbers, words], ["n", "w"], [5, 9]),
        pa.UnionArray.from_dense(codes, offsets, [numbers[:6], words[:5]], ["n", "w"], [5, 9]),
        pa.DictionaryArray.from_arrays(pa.array(NUMBERS, pa.uint8()), [*WORDS, "z"], ordered=True),
        pa.RunEndEncodedArray.from_arrays(pa.array([2, 3, 8, 11], pa.int16()), words[:4]),
        *(pa.ExtensionArray.from_storage(*pair) for pair in extensions),
    ]


def arrays():
    """Return the arrays by the names of their classes, which only the unions share."""
    return {
        getattr(array.type, "mode", "") + type(array).__name__: array
        for array in (*flat_arrays(), *nested_arrays())
    }


def examples():
    field = pa.field("n", pa.int64(), nullable=False, metadata={b"\xff": b"\x00"})
    schema = pa.schema([field, ("n", pa.string())], metadata={"source": "test"})
    batch = pa.record_batch([[1, 2, 3], ["a", None, "c"]], schema=schema)
    return {
        **arrays(),
        **{f"type of {name}": array.type for name, array in arrays().items()},
        "field": field,
        "schema": schema,
        "batch": batch,
        "table": pa.Table.from_batches([batch, batch[:0], batch[1:]]),
        "rows without columns": [batch.select([]), pa.table(batch).select([])],
        "chunks": pa.chunked_array([["a"], [], [None, "b"]], pa.string()),
        "no chunks": pa.chunked_array([], pa.list_(pa.int8())),
    }


def check(loaded, example):
    assert type(loaded) is type(example)
    if isinstance(example, list):
        for pair in zip(loaded, example, strict=True):
            check(*pair)
    elif isinstance(example, pa.DataType | pa.Field | pa.Schema):
        assert loaded.equals(example, check_metadata=True)
        assert str(loaded) == str(example)
    elif isinstance(example, pa.Table | pa.RecordBatch):
        check([loaded.schema, *loaded.columns], [example.schema, *example.columns])
        assert loaded.num_rows == example.num_rows
    elif isinstance(example, pa.ChunkedArray):
        check([loaded.type, *loaded.chunks], [example.type, *example.chunks])
    else:
        loaded.validate(full=True)
        check(loaded.type, example.type)
        assert loaded.equals(example)
