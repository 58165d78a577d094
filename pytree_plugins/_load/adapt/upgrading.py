"""The stage that brings outdated nodes up to date, for the stages that go by today's keys.

Say that version 1 of a type stored the child `weight`, that version 2 calls it `kernel`, and that
the user loads an old file with `select=("layer", "kernel")`. `select`, `rename` and the matcher all
work on the table, which still says `weight`. But a plugin's upgrade function takes live values, and
may compute new arrays from the old ones. So this stage goes from entries to values and back:

1. It builds each outdated node, which runs the type's upgrades as any load would.
2. It walks the built values as a save would (`describing.py`), which adds entries with today's keys
   to a fork of the table. Their arrays are not copied: each entry holds the array as a `LiveArray`.
3. It has every reference to an old entry lead to the new one.

The later stages then see an up-to-date table, and the last stage builds the result from it, the
upgraded nodes for a second time. A load with none of those options skips all this, and upgrades
each node as it builds it.
"""

from collections.abc import Callable
from typing import Any

from ..._document import graph
from ..._document.entries import Entry, entries_in, numbers_of
from ..._document.layouts import StoredArray
from ..._document.wire import ARRAY, NODE, SCALAR
from ..._objects.object_types import is_by_trust
from ..resolve.resolver import Resolver
from ..subtree import Subtree
from .describing import describe


def upgrade(
    tree: Subtree, resolver: Resolver, build: Callable[[Subtree, list[int]], Any], *, whole: bool
) -> Subtree:
    """Run plugins' upgrade functions on values that were saved in an older version.

    With `whole`, all arrays are read now, as a stream can be read only once.
    """
    table = tree.table
    stretches = graph.stretches(table, graph.reachable(table, numbers_of([tree.root])))
    types: set[Any] = {run.shape.type for run, _, _ in stretches if run.shape.kind == NODE}
    if not (outdated := set(filter(resolver.is_outdated, types))):
        return tree
    roots = [
        number
        for run, start, end in stretches
        if run.shape.kind == NODE and run.shape.type in outdated
        for number in range(start, end)
    ]
    roots = [tree.root.number] if whole else roots + _overlapping_arrays(tree, roots)
    built = build(tree, roots)
    entries = [
        Entry(table, number)
        for run, start, end in graph.stretches(table, graph.reachable(table, roots))
        if run.shape.kind != SCALAR
        for number in range(start, end)
        if built[number] is not None or run.shape.type is not None
    ]
    objects = {id(built[e.number]) for e in entries if e.kind == NODE and is_by_trust(e.type)}
    tree = tree.forked()
    values = [built[entry.number] for entry in entries]
    numbers = describe(values, tree.table, resolver, trusted_ids=objects)
    return tree.redirected({e.number: number for e, number in zip(entries, numbers, strict=True)})


def _overlapping_arrays(tree: Subtree, roots: list[int]) -> list[int]:
    """List the arrays that use the same buffer as any array nested in the given values.

    `roots` holds the indices of those values.

    Arrays with one buffer must be built together, or they would no longer share memory.
    """
    arrays = [e for e in entries_in(tree.root, ARRAY) if type(e.value) is StoredArray]
    is_held = graph.reachable(tree.table, roots)
    buffers = {array.value.buffer for array in arrays if is_held[array.number]}
    return [array.number for array in arrays if array.value.buffer in buffers]
