"""The declarations: each value is a description of its type, and the parts of its arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

import pytree_plugins as pt

from . import _types
from ._loading import put_together
from ._saving import take_apart

_ARRAYS = """
    Null Boolean Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 HalfFloat Float Double
    Date32 Date64 Time32 Time64 Timestamp Duration MonthDayNanoInterval MonthInterval
    DayTimeInterval Decimal32 Decimal64 Decimal128 Decimal256 FixedSizeBinary
    Binary LargeBinary BinaryView String LargeString StringView
    List LargeList ListView LargeListView FixedSizeList Map Struct Union Dictionary RunEndEncoded
    Uuid Bool8 Json Opaque FixedShapeTensor
"""
_ARRAY_CLASSES = [
    getattr(pa.lib, f"{name}Array") for name in _ARRAYS.split() if hasattr(pa.lib, f"{name}Array")
]


def _encode_array(array: Any) -> tuple[Any, ...]:
    return _types.describe_type(array.type), take_apart(array)


def _decode_array(payload: Any) -> Any:
    type_, parts = pt.expect(payload, tuple[object, object])
    return put_together(_types.make_type(type_), parts)


def _chunks_of(column: Any) -> list[Any]:
    return list(map(take_apart, column.chunks))


def _column(type_: Any, chunks: Any) -> Any:
    arrays = [put_together(type_, parts) for parts in pt.expect(chunks, list)]
    pt.expect(arrays, sum(map(len, arrays)) < 2**63, "a column is too long")
    return pa.chunked_array(arrays, type_)


def _decode_chunked(payload: Any) -> Any:
    type_, chunks = pt.expect(payload, tuple[object, object])
    return _column(_types.make_type(type_), chunks)


def _encode_table(encode_column: Callable[[Any], Any], table: Any) -> tuple[Any, ...]:
    schema = _types.describe_schema(table.schema)
    try:
        table.validate()
    except pa.ArrowException as error:
        raise pt.UnsupportedTypeError(f"this Arrow table is invalid: {error}") from None
    return schema, table.num_rows, list(map(encode_column, table.columns))


def _decode_table(cls: Any, decode_column: Callable[[Any, Any], Any], payload: Any) -> Any:
    description, rows, stored = pt.expect(payload, tuple[object, int, list[object]])
    schema = _types.make_schema(description)
    pt.expect(stored, len(stored) == len(schema), "the columns do not fit the schema")
    columns = list(map(decode_column, schema.types, stored))
    fits = rows >= 0 and all(len(column) == rows for column in columns)
    pt.expect(columns, fits, "the columns differ in length")
    if columns:
        return cls.from_arrays(columns, schema=schema)
    # Only a selection has rows but no columns.
    nulls = pa.Array.from_buffers(pa.null(), rows, [None])
    return cls.from_arrays([nulls], names=[""], metadata=schema.metadata).select([])


def _leaf(cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> pt.LeafType:
    name = f"pyarrow.{cls.__name__}"

    def decode_exactly(payload: Any) -> Any:
        value = decode(payload)
        return pt.expect(value, type(value) is cls, f"a {name} has the type of another class")

    return pt.LeafType(
        cls, serialized_type_name=name, encode=encode, decode=decode_exactly, fallback=True
    )


TYPES: list[pt.Declaration] = [
    _leaf(pa.Table, partial(_encode_table, _chunks_of), partial(_decode_table, pa.Table, _column)),
    _leaf(
        pa.RecordBatch,
        partial(_encode_table, take_apart),
        partial(_decode_table, pa.RecordBatch, put_together),
    ),
    _leaf(
        pa.ChunkedArray,
        lambda column: (_types.describe_type(column.type), _chunks_of(column)),
        _decode_chunked,
    ),
    _leaf(pa.Schema, _types.describe_schema, _types.make_schema),
    _leaf(pa.Field, _types.describe_field, _types.make_field),
    *(_leaf(cls, _encode_array, _decode_array) for cls in _ARRAY_CLASSES),
    *(_leaf(cls, _types.describe_type, _types.make_type) for cls in _types.CLASSES),
    *(
        pt.Refusal(cls, advice=_types.EXTENSION_ADVICE, fallback=True, unless_trusted=True)
        for cls in (pa.ExtensionArray, pa.BaseExtensionType)
    ),
]
