"""A hash table from integers to integers, for the loops that have a key for each value of a tree.

A `dict` needs an object for each key and each value, which took a fifth of the time of a save.
This is open addressing, with the probe sequence of CPython's own tables. That pays only as machine
code, so where the module is not compiled, `IntMap` is a thin subclass of `dict` instead.
"""

import importlib
from types import FunctionType
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

_FREE: Final = -1
_FIRST_SLOTS: Final = 16
_ODD_STRIDE: Final = 0x9E3779B1
_QUADRUPLED_BELOW: Final = 1 << 16


class IntMap:
    """Maps non-negative integers to integers. Keys cannot be removed.

    Attributes:
        size: How many keys it has.
    """

    def __init__(self) -> None:
        self.size: i64 = 0
        # Each slot is two numbers: a key, and then its value.
        self._slots = vec[i64]([_FREE] * (2 * _FIRST_SLOTS))

    def get(self, key: i64, default: i64) -> i64:
        """Return a key's value, or the default."""
        index = _find(self._slots, key)
        return default if self._slots[index] == _FREE else self._slots[index + 1]

    def put(self, key: i64, value: i64) -> None:
        """Set a key's value."""
        slots = self._slots
        index = _find(slots, key)
        slots[index + 1] = value
        if slots[index] == _FREE:
            slots[index] = key
            self.size += 1
            # Grow once the map is half full. Each entry takes two items of `slots`.
            if self.size * 4 > len(slots):
                self._grow()

    def keys(self) -> vec[i64]:
        """Return the keys, in no particular order."""
        slots = self._slots
        return vec[i64]([slots[n] for n in range(0, len(slots), 2) if slots[n] != _FREE])

    def _grow(self) -> None:
        old = self._slots
        new = vec[i64]([_FREE] * (len(old) * (4 if self.size < _QUADRUPLED_BELOW else 2)))
        for position in range(0, len(old), 2):
            if old[position] != _FREE:
                index = _find(new, old[position])
                new[index] = old[position]
                new[index + 1] = old[position + 1]
        self._slots = new


def _find(slots: vec[i64], key: i64) -> i64:
    """Return the index of the slot that holds `key`, or of the free slot where it would go."""
    mask: i64 = len(slots) - 2
    # Keys that are close get slots that are close, which the processor's cache rewards: both the
    # ids of objects, which end in four zero bits, and consecutive numbers.
    index = (((key >> 4) + (key & 15) * _ODD_STRIDE) << 1) & mask
    perturb = key
    while slots[index] != key and slots[index] != _FREE:
        perturb >>= 5
        index = (5 * index + 2 * perturb + 2) & mask
    return index


# `_find` is a Python function only if this module is not compiled.
if isinstance(_find, FunctionType):
    globals()["IntMap"] = importlib.import_module("pytree_plugins._base.int_dict").IntDict
