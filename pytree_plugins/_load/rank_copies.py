"""Present the arrays that differed between the ranks of a sharded save to a single reader.

Such arrays are often whole weights, as with expert parallelism, so no rank's copy may stand for
all. Each becomes a dict `{rank: array}` when the directory is opened, so that every way of reading
the directory agrees.
"""

from collections.abc import Mapping

from .._document.document import Document
from .._document.entries import Entry, add_container, add_entry
from .._document.layouts import StoredShards
from .._document.wire import DICT
from .subtree import Subtree


def with_dicts_of_ranks(index: Document, arrays: Mapping[StoredShards, int]) -> Document:
    """Turn each tensor that differed between the saving ranks into a dict `{rank: tensor}`."""
    tree, dicts = Subtree(index.table, index.tree).forked(), {}
    for array, number in arrays.items():
        if ranks := range(len(array.sharded.rank_copies)):
            shape = Entry(tree.table, number).shape
            copies = [StoredShards(array.layout, array.sharded.of_rank(rank)) for rank in ranks]
            entries = [add_entry(tree.table, shape, [copy]) for copy in copies]
            dicts[number] = add_container(tree.table, DICT, ranks, entries).number
    if not dicts:
        return index
    tree = tree.redirected(dicts)
    return index._replace(table=tree.table, tree=tree.root, metadata=tree.at(index.metadata).root)
