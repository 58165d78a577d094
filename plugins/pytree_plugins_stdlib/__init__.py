"""The types of Python's standard library, and attrs classes."""

import pytree_plugins as pt

from . import (
    _buffers,
    _classes,
    _containers,
    _exceptions,
    _hints,
    _partials,
    _patterns,
    _python315,
    _records,
    _structs,
    _times,
    _values,
    _wrappers,
)

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    *_records.TYPES,
    *_containers.TYPES,
    *_values.TYPES,
    *_times.TYPES,
    *_partials.TYPES,
    *_wrappers.TYPES,
    *_buffers.TYPES,
    *_patterns.TYPES,
    *_structs.TYPES,
    *_exceptions.TYPES,
    *_classes.TYPES,
    *_hints.TYPES,
    *_python315.TYPES,
]
"""The plugin's declarations."""
