"""Describe Arrow's types, fields and schemas as plain data, and make them again.

Only the factories named here are called. Arrow's own readers would hand a file's bytes to the
deserialiser of any extension type that the process has registered.
"""

from collections.abc import Callable
from math import prod
from types import GenericAlias
from typing import Any, NamedTuple

import pyarrow as pa

import pytree_plugins as pt

EXTENSION_ADVICE = "only Arrow's own extension types are stored; cast it to its storage type"

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_WITHOUT_PARAMETERS = {
    name: getattr(pa, name)()
    for name in (
        *_INTEGERS,
        *("null", "bool_", "float16", "float32", "float64", "date32", "date64"),
        *("string", "large_string", "string_view", "binary", "large_binary", "binary_view"),
        *("month_day_nano_interval", "month_interval", "day_time_interval", "uuid", "bool8"),
    )
    if hasattr(pa, name)  # Two of the intervals are recent.
}
# Not by the type itself, as extension types cannot be hashed.
_NAMES = {(type(value), str(value)): name for name, value in _WITHOUT_PARAMETERS.items()}


class _Kind(NamedTuple):
    """A class of types, the factory that makes one, and what to call that with."""

    cls: type
    factory: Callable[..., Any]
    shapes: tuple[Any, ...]
    arguments: Callable[[Any], tuple[Any, ...]]


def _size(size: int) -> int:
    return pt.expect(size, 0 <= size < 2**31, "a fixed size is out of range")


def _codes(codes: list[int], count: int) -> list[int]:
    # Arrow aborts the process for these.
    fits = count == len(codes) == len(set(codes)) and all(0 <= code < 128 for code in codes)
    return pt.expect(codes, fits, "a union's codes do not fit its fields")


def _union(mode: str, fields: list[Any], codes: list[int]) -> Any:
    return pa.union(list(map(make_field, fields)), mode, _codes(codes, len(fields)))


def _tensor(item: Any, shape: list[int], names: list[str] | None, order: list[int] | None) -> Any:
    _check_tensor(shape, order)
    return pa.fixed_shape_tensor(make_type(item), shape, names, order)


def _tensor_arguments(type_: Any) -> tuple[Any, ...]:
    _check_tensor(type_.shape, type_.permutation)
    return describe_type(type_.value_type), type_.shape, type_.dim_names, type_.permutation


def _check_tensor(shape: list[int], order: list[int] | None) -> None:
    pt.expect(shape, len(shape) <= 64, "a tensor has too many axes")
    _size(prod(map(_size, shape)))
    fits = order is None or sorted(order) == list(range(len(shape)))
    pt.expect(order, fits, "a tensor's permutation does not fit its shape")


def _fields_of(type_: Any) -> list[Any]:
    return [describe_field(type_.field(n)) for n in range(type_.num_fields)]


def _with_unit(cls: type, factory: Any) -> _Kind:
    return _Kind(cls, factory, (str,), lambda t: (t.unit,))


def _decimal(cls: type, factory: Any) -> _Kind:
    return _Kind(cls, factory, (int, int), lambda t: (t.precision, t.scale))


def _list(cls: type, factory: Any) -> _Kind:
    return _Kind(cls, lambda f: factory(make_field(f)), (tuple,), lambda t: (*_fields_of(t),))


def _union_kind(cls: type, mode: str) -> _Kind:
    return _Kind(
        cls,
        lambda fields, codes: _union(mode, fields, codes),
        (list, list[int]),
        lambda t: (_fields_of(t), _codes(list(t.type_codes), t.num_fields)),
    )


_KINDS = {
    "time32": _with_unit(pa.Time32Type, pa.time32),
    "time64": _with_unit(pa.Time64Type, pa.time64),
    "duration": _with_unit(pa.DurationType, pa.duration),
    "timestamp": _Kind(pa.TimestampType, pa.timestamp, (str, str | None), lambda t: (t.unit, t.tz)),
    "decimal32": _decimal(pa.Decimal32Type, pa.decimal32),
    "decimal64": _decimal(pa.Decimal64Type, pa.decimal64),
    "decimal128": _decimal(pa.Decimal128Type, pa.decimal128),
    "decimal256": _decimal(pa.Decimal256Type, pa.decimal256),
    "fixed_size_binary": _Kind(
        pa.FixedSizeBinaryType, lambda n: pa.binary(_size(n)), (int,), lambda t: (t.byte_width,)
    ),
    "list": _list(pa.ListType, pa.list_),
    "large_list": _list(pa.LargeListType, pa.large_list),
    "list_view": _list(pa.ListViewType, pa.list_view),
    "large_list_view": _list(pa.LargeListViewType, pa.large_list_view),
    "fixed_size_list": _Kind(
        pa.FixedSizeListType,
        lambda field, size: pa.list_(make_field(field), _size(size)),
        (tuple, int),
        lambda t: (describe_field(t.value_field), t.list_size),
    ),
    "map": _Kind(
        pa.MapType,
        lambda key, item, is_sorted: pa.map_(make_field(key), make_field(item), is_sorted),
        (tuple, tuple, bool),
        lambda t: (describe_field(t.key_field), describe_field(t.item_field), t.keys_sorted),
    ),
    "struct": _Kind(
        pa.StructType,
        lambda fields: pa.struct(list(map(make_field, fields))),
        (list,),
        lambda t: (_fields_of(t),),
    ),
    "sparse_union": _union_kind(pa.SparseUnionType, "sparse"),
    "dense_union": _union_kind(pa.DenseUnionType, "dense"),
    "dictionary": _Kind(
        pa.DictionaryType,
        lambda index, item, ordered: pa.dictionary(_integer(index), make_type(item), ordered),
        (str, object, bool),
        lambda t: (describe_type(t.index_type), describe_type(t.value_type), t.ordered),
    ),
    "run_end_encoded": _Kind(
        pa.RunEndEncodedType,
        lambda end, item: pa.run_end_encoded(_integer(end), make_type(item)),
        (str, object),
        lambda t: (describe_type(t.run_end_type), describe_type(t.value_type)),
    ),
    "json": _Kind(
        pa.JsonType,
        lambda storage: pa.json_(make_type(storage)),
        (str,),
        lambda t: (describe_type(t.storage_type),),
    ),
    "opaque": _Kind(
        pa.OpaqueType,
        lambda storage, name, vendor: pa.opaque(make_type(storage), name, vendor),
        (object, str, str),
        lambda t: (describe_type(t.storage_type), t.type_name, t.vendor_name),
    ),
    "fixed_shape_tensor": _Kind(
        pa.FixedShapeTensorType,
        _tensor,
        (object, list[int], list[str] | None, list[int] | None),
        _tensor_arguments,
    ),
}
_KIND_NAMES = {kind.cls: name for name, kind in _KINDS.items()}

CLASSES: list[type] = [pa.DataType, pa.UuidType, pa.Bool8Type, *_KIND_NAMES]
"""The classes of all the types that can be described."""


def _integer(name: str) -> Any:
    return make_type(pt.expect(name, name in _INTEGERS, "an index's type is not an integer"))


def describe_type(type_: Any) -> str | tuple[Any, ...]:
    """Return a type's name; or, if it has parameters, the name of its kind followed by those."""
    if (name := _KIND_NAMES.get(type(type_))) is not None:
        return (name, *_KINDS[name].arguments(type_))
    if (name := _NAMES.get((type(type_), str(type_)))) is not None:
        return name
    advice = EXTENSION_ADVICE if isinstance(type_, pa.BaseExtensionType) else "cast it to another"
    raise pt.UnsupportedTypeError(f"cannot save the Arrow type {type_}: {advice}")


def make_type(description: Any) -> Any:
    """Make a type from what `describe_type` returned."""
    if type(description) is str:
        if description not in _WITHOUT_PARAMETERS:
            raise pt.UnknownTypeError(f"this pyarrow has no type {description[:50]!r}")
        return _WITHOUT_PARAMETERS[description]
    pt.expect(description, tuple)
    is_known = bool(description) and type(description[0]) is str and description[0] in _KINDS
    pt.expect(description, is_known, "an Arrow type is of no known kind")
    kind = _KINDS[description[0]]
    return kind.factory(*pt.expect(description[1:], GenericAlias(tuple, kind.shapes)))


def _metadata_of(owner: Any) -> dict[bytes, bytes] | None:
    metadata: dict[bytes, bytes] | None = owner.metadata
    if metadata and not owner.with_metadata(metadata).equals(owner, check_metadata=True):
        raise pt.UnsupportedTypeError("this Arrow metadata repeats a key; replace it with a dict")
    return metadata


def describe_field(field: Any) -> tuple[Any, ...]:
    """Return a field's name, type, nullability and metadata."""
    return field.name, describe_type(field.type), field.nullable, _metadata_of(field)


def make_field(description: Any) -> Any:
    """Make a field from what `describe_field` returned."""
    shape = tuple[str, object, bool, dict[bytes, bytes] | None]
    name, type_, nullable, metadata = pt.expect(description, shape)
    return pa.field(name, make_type(type_), nullable, metadata)


def describe_schema(schema: Any) -> tuple[Any, ...]:
    """Return a schema's fields and metadata."""
    return list(map(describe_field, schema)), _metadata_of(schema)


def make_schema(description: Any) -> Any:
    """Make a schema from what `describe_schema` returned."""
    fields, metadata = pt.expect(description, tuple[list[object], dict[bytes, bytes] | None])
    return pa.schema(list(map(make_field, fields)), metadata)
