"""Where a save puts `bytes`: in their slot, in an entry, or with the arrays."""

from .._base.array import Array
from .._document.packing import LONG, Entries, Slot
from .array_table import ArrayTable
from .trail import Trail

_MOST_IN_DOCUMENT = 1 << 20


class LongBytes:
    """The first megabyte of long bytes stays in the document, and the rest lie with the arrays."""

    def __init__(self, entries: Entries, arrays: ArrayTable, trail: Trail) -> None:
        self._entries, self._arrays, self._trail = entries, arrays, trail
        self._in_document = 0
        self._slots: dict[bytes, Slot] = {}

    def add(self, value: bytes) -> Slot:
        """Return the slot for some bytes."""
        size = len(value)
        if size < LONG:
            return value
        if size >= _MOST_IN_DOCUMENT and self._arrays.allowed:
            return self._as_array(value)
        # Keys are compared before any array is read, and metadata is read without arrays.
        if self._trail.is_within("key") or not self._arrays.allowed:
            return self._entries.add_bytes(value, size)
        if value not in self._slots:
            self._in_document += size
            if self._in_document <= _MOST_IN_DOCUMENT:
                self._slots[value] = self._entries.add_bytes(value, size)
            else:
                self._slots[value] = self._as_array(value)
        return self._slots[value]

    def _as_array(self, value: bytes) -> Slot:
        array = self._arrays.add(Array("uint8", (len(value),), value), None)
        return self._entries.add_bytes(array, len(value))
