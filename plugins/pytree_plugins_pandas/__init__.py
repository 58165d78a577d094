"""The frames, series, indexes, arrays, dtypes, scalars and offsets of pandas."""

import pandas

import pytree_plugins as pt

pt.require_version(pandas, "2.2")  # Before the modules that rely on it.

from . import _arrays, _dtypes, _frames, _indexes, _memory, _offsets, _times

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    *_frames.TYPES,
    *_indexes.TYPES,
    *_arrays.TYPES,
    *_memory.TYPES,
    *_dtypes.TYPES,
    *_times.TYPES,
    *_offsets.TYPES,
]
"""The plugin's declarations."""
