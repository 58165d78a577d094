"""All that this plugin needs from outside the public API of pandas.

The index of a `SparseArray` has no public class, and until pandas 3.1 there is no other way to
make such an array but from its dense form, which may not fit in memory.
"""

from typing import Any

import pandas as pd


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
