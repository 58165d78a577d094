"""Which buffers and children an array of each type has."""

from typing import Any

import pyarrow as pa


def is_binary_view(type_: Any) -> bool:
    """Tell whether this is `string_view` or `binary_view`."""
    return bool(pa.types.is_string_view(type_) or pa.types.is_binary_view(type_))


def is_list_view(type_: Any) -> bool:
    """Tell whether this is a list view, small or large."""
    return isinstance(type_, pa.ListViewType | pa.LargeListViewType)


def offset_type(type_: Any) -> Any:
    """Return the type of the offsets of strings, lists and maps; for any other type, `None`."""
    if isinstance(type_, pa.ListType | pa.MapType | pa.ListViewType):
        return pa.int32()
    if isinstance(type_, pa.LargeListType | pa.LargeListViewType):
        return pa.int64()
    if pa.types.is_string(type_) or pa.types.is_binary(type_):
        return pa.int32()
    if pa.types.is_large_string(type_) or pa.types.is_large_binary(type_):
        return pa.int64()
    return None


def has_validity(type_: Any) -> bool:
    """Tell whether an array's first buffer may hold anything."""
    return not (pa.types.is_null(type_) or isinstance(type_, pa.UnionType | pa.RunEndEncodedType))


def child_types(type_: Any) -> list[Any]:
    """Return the types of an array's children. A dictionary counts as one."""
    if isinstance(type_, pa.DictionaryType):
        return [type_.value_type]
    return [type_.field(n).type for n in range(type_.num_fields)]
