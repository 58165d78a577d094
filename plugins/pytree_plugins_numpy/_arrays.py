"""Arrays: plain ones as their bytes, those that hold objects element by element."""

import ctypes
from collections.abc import Callable
from functools import partial
from math import prod
from operator import attrgetter
from types import GenericAlias, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pytree_plugins as pt

from . import _dtypes
from ._releases import byte_bounds

# By the identity of NumPy's own instances: equal dtypes can differ in metadata or scalar type.
_COMMON_NAMES = {
    id(np.dtype(name)): name
    for name in {np.dtype(code).name for code in "?bBhHiIqQefdFD"}
    if np.little_endian
}
_COMMON_DTYPES = {name: np.dtype(name) for name in _COMMON_NAMES.values()}
_NUMPYS_ATTRIBUTES = {*vars(np.ma.MaskedArray([0])), "_getitem"}
# Looking these up for each array would be a good part of the work.
_Array, _ndarray = pt.Array, np.ndarray
_address_of, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


def to_array(value: NDArray[Any]) -> pt.Array | None:
    """Describe a NumPy array's memory without copying it; `None` if it holds objects."""
    if (name := _COMMON_NAMES.get(id(value.dtype))) is not None:
        try:  # The quickest way to an address, for the arrays that most trees are full of.
            address = _address_of(_first_byte(value))  # type: ignore[arg-type]
            size = value.itemsize
            return _Array(name, value.shape, value, None, 0, size, None, None, None, address)
        except (TypeError, ValueError):
            pass  # It is read-only, empty, or not in row-major order.
    if value.dtype.hasobject:
        return None
    description = _dtypes.describe(value.dtype)
    start, end = byte_bounds(value)
    return pt.Array(
        _dtypes.name_of(value.dtype),
        value.shape,
        partial(_memory, value, start, end),
        strides=None if value.flags.c_contiguous else value.strides,
        offset=value.__array_interface__["data"][0] - start,
        itemsize=value.itemsize,
        info=None if type(description) is str else {"dtype": description},
        address=start,
        gather=partial(_gather, value),
        fields=_dtypes.used_bytes(value.dtype),
    )


def _locate_many(values: list[Any]) -> tuple[list[Any], list[int]] | None:
    dtypes = list(map(id, map(attrgetter("dtype"), values)))
    if not _COMMON_NAMES.keys() >= (distinct := set(dtypes)):
        return None
    try:
        addresses = list(map(_address_of, map(_first_byte, values)))
    except (TypeError, ValueError):  # As in `to_array`.
        return None
    if len(distinct) == len(set(map(attrgetter("shape"), values))) == 1:
        return [0] * len(values), addresses  # Keeps no tuple for the garbage collector to visit.
    return list(zip(dtypes, map(attrgetter("shape"), values), strict=True)), addresses


def _memory(value: NDArray[Any], start: int, end: int) -> NDArray[np.uint8]:
    # The buffer protocol refuses gaps, dates and ml_dtypes; the array interface takes them all.
    interface = {"version": 3, "typestr": "|u1", "shape": (end - start,), "data": (start, True)}
    return np.asarray(SimpleNamespace(owner=value, __array_interface__=interface))


def _gather(value: NDArray[Any]) -> NDArray[np.uint8]:
    opaque = np.asarray(value).view(np.dtype((np.void, value.itemsize)))
    return np.ascontiguousarray(opaque).reshape(-1).view(np.uint8)


def from_array(array: pt.Array, device: object = None) -> NDArray[Any]:
    """Make a NumPy array on the memory of a loaded `Array`. NumPy has no use for `device`."""
    if array.info is None and array.dtype in _COMMON_DTYPES:  # The core has checked its size.
        dtype = _COMMON_DTYPES[array.dtype]
        return _ndarray(array.shape, dtype, array.data, array.offset, array.strides)
    if array.info is None or "dtype" not in array.info:
        dtype = _dtypes.from_name(array.dtype)
    else:
        dtype = _dtypes.make(array.info["dtype"])
    fits = not dtype.hasobject and dtype.itemsize == array.itemsize and not dtype.subdtype
    pt.expect(dtype, fits, "the array's dtype cannot be made of these bytes")
    return np.ndarray(array.shape, dtype, array.data, array.offset, array.strides)


def cast(array: pt.Array, dtype: str) -> pt.Array:
    """Return a loaded `Array`'s values in another of the common dtypes."""
    source = from_array(array)
    with np.errstate(over="ignore", invalid="ignore"):
        values = source.astype(_dtypes.from_name(dtype), order="C")
        if not np.isfinite(values).all():
            lost = (
                ~np.isfinite(values) & ~np.isnan(source) & (values.astype(source.dtype) != source)
            )
            if lost.any():
                raise pt.StructureError(
                    f"the value {source[lost].flat[0]} does not fit {dtype}; use a wider dtype"
                )
    memory = values.reshape(-1).view(np.uint8).data
    return pt.Array(dtype, array.shape, memory, device=array.device)


def _unstack(stack: NDArray[Any]) -> list[NDArray[Any]]:
    # Iterating would make scalars of arrays with no axes.
    return list(stack) if stack.ndim > 1 else [stack[n, ...] for n in range(len(stack))]


def _filler(target: NDArray[Any]) -> Callable[[NDArray[Any]], None]:
    if not target.flags.writeable:
        raise pt.StructureError("the state's array is read-only")
    return partial(np.copyto, target)


def _encode_elements(value: NDArray[Any]) -> tuple[Any, ...]:
    names = value.dtype.names
    contents = [value[name] for name in names] if names else list(value.flat)
    return _checked_elements((value.dtype, value.shape, contents))


def _checked_elements(payload: tuple[Any, ...]) -> tuple[Any, ...]:
    whole = tuple[np.dtype, tuple[int, ...], list[object]]
    dtype, shape, contents = pt.expect(payload, whole)
    if not dtype.names:
        fits = dtype.hasobject and not dtype.subdtype and len(contents) == prod(shape)
        return pt.expect(
            payload, fits, "the elements do not fill their array, or have the wrong dtype"
        )
    fits = len(contents) == len(dtype.names) and all(
        type(field) is np.ndarray
        and (field.dtype, field.shape) == (dtype[name].base, (*shape, *dtype[name].shape))
        for name, field in zip(dtype.names, contents, strict=True)
    )
    pt.expect(contents, fits, "the fields do not fit their array")
    # What the file really holds must account for the memory, before any is taken.
    return pt.expect(
        payload,
        prod(shape) * dtype.itemsize <= 64 * sum(map(_held_bytes, contents)) + 4096,
        "the fields fill too little of their array, as in a broadcast or a view of some fields; "
        "save numpy.lib.recfunctions.repack_fields(x.copy())",
    )


def _decode_elements(payload: tuple[Any, ...]) -> NDArray[Any]:
    dtype, shape, contents = _checked_elements(payload)
    if dtype.names:
        result = np.zeros(shape, dtype)
        for name, field in zip(dtype.names, contents, strict=True):
            result[name] = field
        return result
    result = np.empty(len(contents), dtype)
    if dtype.kind != "O":  # NumPy would make a string of anything.
        missing = type(getattr(dtype, "na_object", ""))
        pt.expect(contents, GenericAlias(list, str | missing))
    for index, element in enumerate(contents):  # Assigning a slice would unpack nested lists.
        result[index] = element
    return result.reshape(shape)


def _held_bytes(value: NDArray[Any]) -> int:
    """Return how many bytes a file holds for an array. Objects are stored one by one."""
    start, end = byte_bounds(value)
    return value.nbytes if value.dtype.hasobject else min(end - start, value.nbytes)


def _encode_masked(value: Any) -> tuple[Any, ...]:
    mask = None if value.mask is np.ma.nomask else value.mask
    # Reading `fill_value` would set it on the user's array, so read it from a shallow twin.
    twin: Any = np.ma.MaskedArray(value.data)
    twin._fill_value = value._fill_value
    return _checked_masked((value.data, mask, np.asarray(twin.fill_value), value.hardmask))


def _checked_masked(payload: tuple[Any, ...]) -> tuple[Any, ...]:
    whole = tuple[np.ndarray, np.ndarray | None, np.ndarray, int | np.generic]
    data, mask, _, _ = pt.expect(payload, whole)
    # NumPy would convert any other mask, and makes a whole new one for records.
    fits = not isinstance(data, np.ma.MaskedArray) and (
        mask is None or (mask.shape, mask.dtype) == (data.shape, np.ma.make_mask_descr(data.dtype))
    )
    if data.dtype.names:
        fits = fits and data.size <= 64 * _held_bytes(data if mask is None else mask) + 4096
    return pt.expect(payload, fits, "a mask does not fit its data")


def _decode_masked(payload: tuple[Any, ...]) -> Any:
    data, mask, fill_value, hard = _checked_masked(payload)
    result: Any = np.ma.MaskedArray(data, np.ma.nomask if mask is None else mask, hard_mask=hard)
    # The public setter would refuse or wrap the default, 999999, in an array of small integers.
    result._fill_value = np.asarray(fill_value)
    return result


def _spec(value: NDArray[Any]) -> pt.ArraySpec:
    return pt.ArraySpec(value.shape, _dtypes.name_of(value.dtype), "numpy")


def _users_attributes(value: NDArray[Any]) -> dict[str, Any]:
    return {name: item for name, item in vars(value).items() if name not in _NUMPYS_ATTRIBUTES}


def _unmapped(value: Any) -> NDArray[Any]:
    if others := vars(value).keys() - {"_mmap", "filename", "offset", "mode"}:
        raise pt.UnsupportedTypeError(
            f"a memmap comes back as a plain array, without its attribute {min(others)!r};"
            " delete that, or save it beside the array"
        )
    return np.asarray(value)


def _view_type(cls: type, name: str) -> pt.LeafType:
    return pt.LeafType(
        cls,
        serialized_type_name=name,
        encode=lambda value: value.view(np.ndarray),
        decode=lambda array: np.ndarray.view(pt.expect(array, np.ndarray), cls),
        attributes=_users_attributes,
        array_spec=_spec,
    )


TYPES: list[pt.Declaration] = [
    pt.ArrayType(
        np.ndarray,
        serialized_type_name="numpy.ndarray",
        framework="numpy",
        to_array=to_array,
        from_array=from_array,
        encode=_encode_elements,
        decode=_decode_elements,
        cast=cast,
        filler=_filler,
        unstack=_unstack,
        locate_many=_locate_many,
        array_spec=_spec,
    ),
    pt.LeafType(
        np.ma.MaskedArray,
        serialized_type_name="numpy.ma.MaskedArray",
        encode=_encode_masked,
        decode=_decode_masked,
        attributes=_users_attributes,
        array_spec=_spec,
    ),
    pt.LeafType(
        type(np.ma.masked),
        serialized_type_name="numpy.ma.masked",
        encode=lambda _: None,
        decode=lambda _: np.ma.masked,
    ),
    _view_type(np.recarray, "numpy.recarray"),
    _view_type(np.matrix, "numpy.matrix"),
    # It is not declared, or a file could hold the class, whose call opens or overwrites a file.
    pt.Refusal(np.memmap, advice="save np.asarray(x)", fallback=True, substitute=_unmapped),
]
