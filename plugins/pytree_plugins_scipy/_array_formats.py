"""The formats that are made of arrays: CSR, CSC, BSR, COO and DIA.

SciPy's native code checks no index, and `check_format` is not enough: it skips the order of
`indptr` if that ends in zero, takes indices of any dtype, never asks whether the blocks divide the
shape, and changes the value that it checks.
"""

from typing import Any

import numpy as np

import pytree_plugins as pt

from ._format import Format, Payload, check_dtype

_INDEX_DTYPES = (np.dtype(np.int32), np.dtype(np.int64))


def _repeats_memory(array: Any) -> bool:
    """Tell whether an array is larger than the memory that it lies in, as a broadcast one is."""
    steps = zip(array.shape, array.strides, strict=True)
    span = array.itemsize + sum((size - 1) * abs(stride) for size, stride in steps)
    return bool(array.size and array.nbytes > span)


def _written_out(part: Any) -> Any:
    return part.copy() if type(part) is np.ndarray and _repeats_memory(part) else part


def _array(part: Any, name: str, ndim: int) -> Any:
    # A subclass, such as a masked array, could hide an index from `min` and `max`.
    is_plain = type(part) is np.ndarray and part.ndim == ndim
    pt.expect(part, is_plain, f"its {name} must be a plain {ndim}-D NumPy array")
    return pt.expect(part, not _repeats_memory(part), f"its {name} must not be broadcast")


def _data(payload: Payload, ndim: int) -> Any:
    data = _array(payload.get("data"), "data", ndim)
    check_dtype(data.dtype)
    return data


def _index(part: Any, name: str) -> Any:
    is_index = _array(part, name, 1).dtype in _INDEX_DTYPES
    return pt.expect(part, is_index, f"its {name} must be int32 or int64")


def _check_range(indices: Any, size: int) -> None:
    fits = not len(indices) or (int(indices.min()) >= 0 and int(indices.max()) < size)
    pt.expect(indices, fits, "an index lies outside its shape")


def _apart(indices: Any, *others: Any) -> Any:
    """Copy indices that SciPy would overwrite when it sorts or sums other parts in place."""
    overlaps = any(np.may_share_memory(indices, other) for other in others)
    return indices.copy() if overlaps else indices


def _compressed_parts(value: Any) -> Payload:
    return {name: _written_out(getattr(value, name)) for name in ("data", "indices", "indptr")}


def _check_compressed(payload: Payload, count: int, major: int, minor: int) -> None:
    indices, indptr = (_index(payload.get(name), name) for name in ("indices", "indptr"))
    pt.expect(indptr, len(indptr) == major + 1, "the length of its indptr does not fit its shape")
    rises = bool(indptr[0] == 0 and (indptr[:-1] <= indptr[1:]).all())
    pt.expect(indptr, rises, "its indptr must start at 0 and never fall")
    has_spare = int(indptr[-1]) < len(indices) == count
    problem = "its indptr and indices disagree on the number of entries; prune() drops unused ones"
    pt.expect(indptr, not has_spare, problem)
    agree = int(indptr[-1]) == len(indices) == count
    pt.expect(indptr, agree, "its indptr, indices and data disagree on the number of entries")
    _check_range(indices, minor)


def _check_csr(payload: Payload) -> None:
    shape = payload["shape"]
    rows = shape[0] if len(shape) == 2 else 1
    _check_compressed(payload, len(_data(payload, 1)), rows, shape[-1])


def _check_csc(payload: Payload) -> None:
    rows, columns = payload["shape"]
    _check_compressed(payload, len(_data(payload, 1)), columns, rows)


def _check_bsr(payload: Payload) -> None:
    rows, columns = payload["shape"]
    count, height, width = _data(payload, 3).shape
    divide = height > 0 and width > 0 and rows % height == 0 and columns % width == 0
    pt.expect(payload, divide, "its blocks do not divide its shape")
    _check_compressed(payload, count, rows // height, columns // width)


def _fill_compressed(value: Any, payload: Payload) -> None:
    value.data = payload["data"]
    value.indices = _apart(payload["indices"], value.data)
    value.indptr = _apart(payload["indptr"], value.data, value.indices)


def _coo_parts(value: Any) -> Payload:
    return {
        "data": _written_out(value.data),
        "coords": tuple(map(_written_out, value.coords)),
        "has_canonical_format": bool(value.has_canonical_format),
    }


def _check_coo(payload: Payload) -> None:
    pt.expect(payload, {"coords": tuple, "has_canonical_format": bool})
    shape, coords, count = payload["shape"], payload["coords"], len(_data(payload, 1))
    pt.expect(coords, len(coords) == len(shape), "it needs one array of coords for each axis")
    for indices, size in zip(coords, shape, strict=True):
        agree = len(_index(indices, "coords")) == count
        pt.expect(indices, agree, "its coords and data disagree on the number of entries")
        _check_range(indices, size)


def _fill_coo(value: Any, payload: Payload) -> None:
    value.data = payload["data"]
    value.coords = tuple(_apart(indices, value.data) for indices in payload["coords"])
    value.has_canonical_format = payload["has_canonical_format"]


def _dia_parts(value: Any) -> Payload:
    return {"data": _written_out(value.data), "offsets": _written_out(value.offsets)}


def _check_dia(payload: Payload) -> None:
    data, offsets = _data(payload, 2), _index(payload.get("offsets"), "offsets")
    one_each = len(data) == len(offsets) == len(np.unique(offsets))
    pt.expect(offsets, one_each, "each of its diagonals needs an offset of its own")
    if len(offsets):
        # A diagonal may lie outside the shape, but native code adds the two in the offsets' dtype.
        farthest = max(int(offsets.max()), -int(offsets.min()))
        fits = farthest + max(payload["shape"]) <= np.iinfo(offsets.dtype).max
        pt.expect(offsets, fits, f"an offset plus its size overflows {offsets.dtype}")


def _fill_dia(value: Any, payload: Payload) -> None:
    value.data = payload["data"]
    value.offsets = _apart(payload["offsets"], value.data)


CSR = Format(_compressed_parts, _check_csr, _fill_compressed)
CSC = Format(_compressed_parts, _check_csc, _fill_compressed)
BSR = Format(_compressed_parts, _check_bsr, _fill_compressed)
COO = Format(_coo_parts, _check_coo, _fill_coo)
DIA = Format(_dia_parts, _check_dia, _fill_dia)
