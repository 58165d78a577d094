"""All that this plugin needs from outside the public API of pandas.

The index of a `SparseArray` has no public class, and until pandas 3.1 there is no other way to
make such an array but from its dense form, which may not fit in memory. And nothing public tells
pandas' own attributes from a user's.
"""

import inspect
from typing import Any

import pandas as pd

_STATE = {"_mgr", "_attrs", "_flags", "_item_cache", "_is_copy", "_cacher"}
_MORE_STATE: dict[type, set[str]] = {
    pd.Series: {"_name"},
    pd.Timedelta: {"_seconds", "_microseconds"},
}


def is_own_state(value: Any, name: str, item: Any) -> bool:
    """Tell whether an entry of a value's `__dict__` is known to be pandas' own."""
    cls = type(value)
    if name == "_cache":  # Of properties, by their names.
        return type(item) is dict and all(type(key) is str and hasattr(cls, key) for key in item)
    if name in ("_typ", "_metadata"):  # Unpickling copies these from the class.
        usual = getattr(cls, name, ())
        return isinstance(item, str | list) and {*item} - {"name"} <= {*usual}
    if name in _STATE or name in _MORE_STATE.get(cls, ()):
        return True
    return type(inspect.getattr_static(cls, name, None)).__name__ == "CachedAccessor"


def is_reserved(owner: Any, name: str) -> bool:
    """Tell whether an attribute of this name would change how a frame or a series works."""
    is_state = name in {*_STATE, "_cache", *_MORE_STATE.get(type(owner), ())}
    return is_state or name.startswith("__") or hasattr(type(owner), name)


def sparse_positions(array: Any) -> Any:
    """Return where a sparse array has the values that it stores."""
    return array.sp_index.to_int_index().indices


def make_sparse(values: Any, positions: Any, length: int, kind: str, dtype: Any) -> Any:
    """Make a sparse array of positions that have been checked."""
    cls = pd.arrays.SparseArray
    if hasattr(cls, "from_indices"):
        return cls.from_indices(values, positions, length, dtype.fill_value, kind, dtype.subtype)
    index = type(cls([0], kind="integer").sp_index)(length, positions)
    return cls(values, index if kind == "integer" else index.to_block_index(), dtype=dtype)
