"""The vocabulary of the document, and the rules that its writer and its reader share.

The document lists entries, each after the entries that it holds. Within an entry, a *slot* is a
scalar, or a reference: `[n]` for entry `n`, and `[-1 - n]` for array `n`.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, cycle
from typing import Any

import msgpack

from .._model.errors import invalid
from .._model.keys import GetAttrKey, MappingKey, SequenceKey
from .._model.limits import Limits, past_limit

PLAIN, PART, LIST, TUPLE, DICT, NODE, LEAF = range(7)
INTEGER, TEXT, BYTES, CLASS, OMITTED, ATTRIBUTED, SHARDED = range(7, 14)

KEY_CLASS_OF_KIND: dict[str, Any] = {"i": SequenceKey, "k": MappingKey, "a": GetAttrKey}
KIND_OF_KEY_CLASS = {cls: kind for kind, cls in KEY_CLASS_OF_KIND.items()}
MOST_DIMENSIONS = 64
_STR = frozenset({str})
_STARTS_NO_CONTAINER = bytes(b for b in range(256) if not (0x80 <= b <= 0x9F or 0xDC <= b <= 0xDF))
_BYTES_PER_WEIGHT = 1024
_CONTAINERS_OF_AN_EMPTY_DOCUMENT = 1000


def buffer_starts(sizes: Iterable[int]) -> tuple[list[int], int]:
    """Return where each buffer of a segment starts, and the size of the segment."""
    starts, end = [], 0
    for size in sizes:
        if end % 64:
            end += -end % (64 if size >= 64 else 16)
        starts.append(end)
        end += size
    return starts, end


def are_strings(values: Iterable[Any]) -> bool:
    """Tell whether some values are all exactly `str`."""
    try:
        return _STR.issuperset(map(type, values))
    except TypeError:  # A class that has no hash.
        return False


class Level:
    """The lists and dicts at one depth of some plain data. Going by levels leaves the work to C."""

    def __init__(self, lists: list[Any], dicts: list[Any]) -> None:
        self.lists, self.dicts = lists, dicts
        self.values = list(chain.from_iterable(chain(lists, map(dict.values, dicts))))
        self.types = set(map(type, self.values))

    def values_of(self, cls: type) -> list[Any]:
        """Return the values of one type."""
        if cls not in self.types:
            return []
        if len(self.types) == 1:
            return self.values
        return [value for value in self.values if type(value) is cls]


class Tally:
    """Counts entries against the limits. The writer and the reader make the same calls."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._sizes: list[tuple[int, int]] = []  # Each entry's height, and its size if unshared.
        self._values = 0
        self._static = 0

    def count(self, values: int) -> None:
        """Count values towards `max_nodes`."""
        self.check_room(values)
        self._values += values

    def check_room(self, values: int) -> None:
        """Raise if there is no room for this many more values."""
        if self._values + values > self.limits.max_nodes:
            raise past_limit(self.limits, "max_nodes", "the tree has too many values")

    def check_height(self, height: int) -> None:
        """Raise if values are nested too deeply."""
        if height > self.limits.max_depth:
            raise past_limit(self.limits, "max_depth", "the tree is nested too deeply")

    def add_plain(self, height: int, values: int) -> None:
        """Add an entry that holds no reference."""
        self._add(height, 1 + values, values)

    def add_scalar(self, size: int) -> None:
        """Add an entry for a long scalar, which takes longer to hash or copy than a short one."""
        self._add(0, 1 + size // _BYTES_PER_WEIGHT)

    def add_part(self, whole: int, steps: int) -> None:
        """Add an entry for a container inside the plain entry `whole`."""
        height, weight = self._sizes[whole]
        self._add(height - steps, weight)

    def add_holder(self, slots: Sequence[Any], static: Sequence[Any] = ()) -> None:
        """Add an entry that holds `slots`, and `static` ones, which get hashed or compared."""
        height, weight = self._measure(slots)
        if static:
            static_height, static_weight = self._measure(static)
            height, weight = max(height, static_height), weight + static_weight
            self._static += static_weight
            if self._static > self.limits.max_nodes:
                what = "keys, contexts and leaves hold too many values, counting each occurrence"
                raise past_limit(self.limits, "max_nodes", what)
        self._add(height + 1, weight + 1 + len(slots), len(slots))

    def _measure(self, slots: Sequence[Any]) -> tuple[int, int]:
        height = weight = 0
        for slot in slots:
            if type(slot) is list and slot[0] >= 0:
                inner_height, inner_weight = self._sizes[slot[0]]
                weight += inner_weight
                if inner_height > height:
                    height = inner_height
        return height, weight

    def _add(self, height: int, weight: int, values: int = 0) -> None:
        most = self.limits.max_nodes
        self._values += 1 + values
        if height > self.limits.max_depth or self._values > most:
            self.check_height(height)
            self.check_room(0)
        self._sizes.append((height, weight if weight <= most else most + 1))


def needs_counting(document: bytes | bytearray, limits: Limits) -> bool:
    """Tell whether more of a document's bytes could start a container than the limits allow."""
    return (
        len(document) > limits.max_nodes
        and len(document.translate(None, _STARTS_NO_CONTAINER)) > limits.max_nodes
    )


def unpack(document: bytes | bytearray, limits: Limits) -> Any:
    """Parse a document's msgpack, taking no more memory than its size and the limits justify."""
    remaining = limits.max_nodes + _CONTAINERS_OF_AN_EMPTY_DOCUMENT

    def count(container: Any) -> Any:
        nonlocal remaining
        remaining -= 1
        if remaining < 0:
            raise OverflowError
        return container

    def refuse_extension(code: int, data: bytes) -> None:
        raise ValueError("an extension type")

    hook = count if needs_counting(document, limits) else None
    try:
        # Unpacking reserves each list's declared length, so first see that all of it is there.
        skimmer = msgpack.Unpacker(max_buffer_size=len(document))
        skimmer.feed(document)
        skimmer.skip()
        del skimmer
        return msgpack.unpackb(
            document, max_ext_len=0, ext_hook=refuse_extension, list_hook=hook, object_hook=hook
        )
    except OverflowError:
        raise past_limit(limits, "max_nodes", "the document has too many containers") from None
    except msgpack.StackError:
        raise past_limit(limits, "max_depth", "the document is nested too deeply") from None
    except (msgpack.UnpackException, ValueError) as error:
        raise invalid(f"its document is not the msgpack that it should be: {error}") from error


def check_keys(kinds: str, keys: Sequence[Any]) -> None:
    """Raise unless each of a node's keys is of its kind. One kind may stand for all."""
    if type(kinds) is not str or len(kinds) not in (1, len(keys)) or set(kinds) - set("ika"):
        raise ValueError("the kinds of a node's keys are invalid")
    for kind, key in zip(cycle(kinds), keys, strict=False):
        if kind != "k" and type(key) is not (int if kind == "i" else str):
            raise ValueError("a position must be an int, and an attribute's name a str")
