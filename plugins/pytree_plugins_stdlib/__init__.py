"""The types of Python's standard library, and attrs classes."""

import pytree_plugins as pt

from . import _containers, _partials, _records, _times, _values

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    *_records.TYPES,
    *_containers.TYPES,
    *_values.TYPES,
    *_times.TYPES,
    *_partials.TYPES,
]
"""The plugin's declarations."""
