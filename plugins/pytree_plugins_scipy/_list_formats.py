"""The formats that are made of Python objects: DOK and LIL.

They hold Python's numbers or NumPy's, depending on how each entry was set, and nothing makes those
fit the dtype. Arrays would lose that, so the entries are stored as lists.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

import pytree_plugins as pt

from . import _private
from ._format import Format, Payload, check_dtype

_INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_FLOATS = frozenset({float, complex, *(np.dtype(code).type for code in np.typecodes["AllFloat"])})
_NUMBERS = _INTEGERS | _FLOATS | {bool, np.bool_}


def _check_indices(indices: Sequence[Any], size: int) -> None:
    pt.expect(indices, set(map(type, indices)) <= _INTEGERS, "an index is not an integer")
    fits = not indices or (min(map(int, indices)) >= 0 and max(map(int, indices)) < size)
    pt.expect(indices, fits, "an index lies outside its shape")


def _check_numbers(values: Iterable[Any]) -> None:
    pt.expect(values, set(map(type, values)) <= _NUMBERS, "an entry is not a number")


def _dok_parts(value: Any) -> Payload:
    return {"dtype": value.dtype, "keys": list(value.keys()), "values": list(value.values())}


def _check_dok(payload: Payload) -> None:
    pt.expect(payload, {"keys": list, "values": list})
    check_dtype(payload.get("dtype"))
    shape, keys, values = payload["shape"], payload["keys"], payload["values"]
    if len(shape) == 1:
        _check_indices(keys, shape[0])
    else:
        are_pairs = all(type(key) is tuple and len(key) == 2 for key in keys)
        pt.expect(keys, are_pairs, "a key is not a pair")
        for axis, size in enumerate(shape):
            _check_indices([key[axis] for key in keys], size)
    one_each = len(values) == len(keys) == len(set(keys))
    pt.expect(keys, one_each, "each of its values needs a key of its own")
    _check_numbers(values)


def _fill_dok(value: Any, payload: Payload) -> None:
    value.dtype = payload["dtype"]
    _private.set_entries(value, dict(zip(payload["keys"], payload["values"], strict=True)))


def _lil_parts(value: Any) -> Payload:
    return {"dtype": value.dtype, "rows": list(value.rows), "data": list(value.data)}


def _check_lil(payload: Payload) -> None:
    pt.expect(payload, {"rows": list[list[object]], "data": list[list[object]]})
    check_dtype(payload.get("dtype"))
    (height, width), rows, data = payload["shape"], payload["rows"], payload["data"]
    agree = len(rows) == height and list(map(len, rows)) == list(map(len, data))
    pt.expect(rows, agree, "its rows and data do not fit each other and its shape")
    _check_indices(list(chain.from_iterable(rows)), width)
    _check_numbers(chain.from_iterable(data))


def _fill_lil(value: Any, payload: Payload) -> None:
    value.dtype = payload["dtype"]
    # Copies, for if a file shared a list between rows, setting one entry would unbalance another.
    value.rows = np.fromiter(map(list, payload["rows"]), object, len(payload["rows"]))
    value.data = np.fromiter(map(list, payload["data"]), object, len(payload["data"]))


DOK = Format(_dok_parts, _check_dok, _fill_dok)
LIL = Format(_lil_parts, _check_lil, _fill_lil)
