"""The vocabulary of a document, which its writer and its reader share.

A document lists entries, each after the entries that it holds; only a link, which closes a cycle,
leads to a later one. Within an entry, a *slot* is a scalar, or a reference: `[n]` for entry `n`,
and `[-1 - n]` for array `n`. A *run* stands for many entries of one kind, a column at a time.
"""

from collections.abc import Sequence
from typing import Final

# The kinds of entry that are the same in a file and in a `Table`.
LIST: Final = 2
TUPLE: Final = 3
DICT: Final = 4
NODE: Final = 5
LEAF: Final = 6
BYTES: Final = 9  # In a table, this kind is used only for bytes that are stored like an array.
CLASS: Final = 10
OMITTED: Final = 11
ATTRIBUTED: Final = 12

# The kinds of entry that only a file has. A parsed `LINK` stays in the table, but nothing refers
# to it there.
PLAIN: Final = 0
PART: Final = 1
INTEGER: Final = 7
TEXT: Final = 8
SHARDED: Final = 13
LINK: Final = 14
RUN: Final = 15
SHARD_TABLE: Final = 16

# The kinds of entry that only a table has.
SCALAR: Final = -1  # An integer, a string or bytes that is too long to store inline.
ARRAY: Final = -2
# A Python object that comes from the caller, as from a template, and not from the file.
LIVE_VALUE: Final = -3

# The features that a document can have.
COLUMNS: Final = "columns"
CYCLES: Final = "cycles"
DIFFERENCES: Final = "differences"
OBJECTS: Final = "objects"
RANK_COPIES: Final = "rank_copies"
SHARD_TABLES: Final = "shard_tables"

MOST_DIMENSIONS: Final = 64


def buffer_starts(sizes: Sequence[int]) -> tuple[list[int], int]:
    """Lay out buffers end to end with alignment, and return their offsets and total size."""
    starts, end = [], 0
    for size in sizes:
        end += -end % (64 if size >= 64 else 16)
        starts.append(end)
        end += size
    return starts, end
