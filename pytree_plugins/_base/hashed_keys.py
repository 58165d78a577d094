"""Put keys into dicts without hashing a large tuple more than once.

Python hashes a tuple anew each time that it is put into a dict. With one large tuple as a key of
many dicts, that would take quadratic time. But `dict.update` and `dict.fromkeys` take over the
hashes that another dict has stored, so each large key is kept in a dict of its own.
"""

from typing import Any, Final

_LARGE_FROM: Final = 32


class HashedKeys:
    """Remembers the hashes of the large tuples that one save or load has used as dict keys."""

    def __init__(self) -> None:
        # Maps each large tuple's id to the dict `{tuple: None}`, in which Python has cached the
        # tuple's hash.
        self._holders: dict[int, dict[Any, None]] = {}

    def put(self, mapping: dict[Any, Any], key: Any, value: Any) -> None:
        """Set `mapping[key] = value`, caching the hash of `key` if it is a large tuple."""
        if type(key) is not tuple or len(key) < _LARGE_FROM:
            mapping[key] = value
            return
        if id(key) not in self._holders:
            self._holders[id(key)] = {key: None}
        mapping.update(dict.fromkeys(self._holders[id(key)], value))

    def count_distinct(self, keys: list[Any]) -> int:
        """Return `len(set(keys))`, without hashing any large tuple a second time."""
        distinct: dict[Any, Any] = {}
        for key in keys:
            self.put(distinct, key, None)
        return len(distinct)
