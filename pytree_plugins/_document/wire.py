"""The vocabulary of the document, which its writer and its reader share.

The document lists entries, each after the entries that it holds; only a link, which closes a cycle,
leads to a later one. Within an entry, a *slot* is a scalar, or a reference: `[n]` for entry `n`,
and `[-1 - n]` for array `n`. A *run* stands for many entries of one kind, a column at a time.
"""

from collections.abc import Sequence
from itertools import cycle
from operator import attrgetter
from typing import Any

from .._base.keys import GetAttrKey, Key, MappingKey, SequenceKey, bare

PLAIN, PART, LIST, TUPLE, DICT, NODE, LEAF = range(7)
INTEGER, TEXT, BYTES, CLASS, OMITTED, ATTRIBUTED, SHARDED = range(7, 14)
LINK, RUN, SHARD_TABLE = 14, 15, 16

COLUMNS, CYCLES, OBJECTS, SHARD_TABLES = "columns", "cycles", "objects", "shard_tables"
RANK_COPIES = "rank_copies"
"""The features that a document can have."""

KEY_CLASS_OF_KIND: dict[str, Any] = {"i": SequenceKey, "k": MappingKey, "a": GetAttrKey}
KIND_OF_KEY_CLASS = {cls: kind for kind, cls in KEY_CLASS_OF_KIND.items()}
_BARE_OF_KIND = {"i": attrgetter("idx"), "k": attrgetter("key"), "a": attrgetter("name")}
MOST_DIMENSIONS = 64
_FEW_KEYS = 32


def buffer_starts(sizes: Sequence[int]) -> tuple[list[int], int]:
    """Return where each buffer of a segment starts, and the size of the segment."""
    if sizes and sizes[0] and sizes.count(sizes[0]) == len(sizes):
        step = sizes[0] + -sizes[0] % (64 if sizes[0] >= 64 else 16)
        return list(range(0, step * len(sizes), step)), step * (len(sizes) - 1) + sizes[0]
    starts, end = [], 0
    for size in sizes:
        if end % 64:
            end += -end % (64 if size >= 64 else 16)
        starts.append(end)
        end += size
    return starts, end


def check_keys(kinds: str, keys: Sequence[Any]) -> None:
    """Raise unless each of a node's keys is of its kind. One kind may stand for all."""
    if type(kinds) is not str or len(kinds) not in (1, len(keys)) or set(kinds) - set("ika"):
        raise ValueError("the kinds of a node's keys are invalid")
    if len(kinds) == 1 and len(keys) > _FEW_KEYS:  # One of each class tells as much.
        keys = list(dict(zip(map(type, keys), keys, strict=True)).values())
    for kind, key in zip(cycle(kinds), keys, strict=False):
        if kind != "k" and type(key) is not (int if kind == "i" else str):
            raise ValueError("a position must be an int, and an attribute's name a str")


def shortest_kinds(kinds: str) -> str:
    """Return one letter for all of a node's keys, if they are of one kind."""
    return kinds[:1] if len(set(kinds)) == 1 else kinds


def split_keys(keys: Sequence[Key]) -> tuple[str, list[Any]]:
    """Return the kinds of a node's keys, and the keys without their classes."""
    kinds = shortest_kinds("".join(map(KIND_OF_KEY_CLASS.__getitem__, map(type, keys))))
    return kinds, list(map(_BARE_OF_KIND.get(kinds, bare), keys))
