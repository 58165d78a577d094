"""Searches of a table, by number. Each takes linear time, and none uses Python's recursion."""

from collections.abc import Callable, Iterable
from typing import Final, TypeAlias

from librt.vecs import append, vec
from mypy_extensions import i64

from .._base.int_map import IntMap
from .._base.signals import check_signals
from .table import NO_REF, Run, Table
from .wire import DICT, LEAF, NODE

Marks: TypeAlias = bytearray
"""A set of a table's entries, as one byte for each entry's number: 1 if it is in the set."""
Stretch: TypeAlias = tuple[Run, int, int]
"""A `Run`, with the first number and the end of a range of consecutive entries in that run."""

_FINISHED: Final = 1 << 60


def reachable(table: Table, roots: Iterable[int]) -> Marks:
    """Return a bitmap that marks the `roots` and every value that is nested inside them."""
    runs, pending = table.runs, vec[i64](roots)
    marks = bytearray(len(runs))
    for root in pending:
        marks[root] = 1
    pending = vec[i64]([root for root in pending if runs[root].has_refs])
    done = 0
    while done < len(pending):
        number = pending[done]
        done += 1
        check_every(done)
        run = runs[number]
        refs = run.refs
        for index in range(run.start(number), run.end(number)):
            ref = refs[index]
            if ref != NO_REF and not marks[ref]:
                marks[ref] = 1
                if runs[ref].has_refs:
                    pending = append(pending, ref)
    return marks


def check_every(count: int) -> None:
    """Let signal handlers run if the loop counter `count` is a multiple of 4096."""
    if not count & 4095:
        check_signals()


def stretches(table: Table, marks: Marks) -> list[Stretch]:
    """Group the indices that are set in `marks` into ranges of values of the same type.

    Each range is `(run, start, end)`, and lies within that one `Run`.
    """
    found: list[Stretch] = []
    runs = table.runs
    start: int = marks.find(1)
    while start >= 0:
        stop: int = marks.find(0, start)
        stop = len(marks) if stop < 0 else stop
        while start < stop:
            run, end = runs[start], start + 1
            while end < stop and runs[end] is run:
                end += 1
            found.append((run, start, end))
            start = end
        start = marks.find(1, stop)
    return found


def linked(table: Table, marks: Marks) -> Marks:
    """Return a bitmap of the values from which a reference cycle can be reached.

    This includes the values that are part of a cycle.

    Only the entries in `marks` are considered.

    A value in the result refers to an entry of its own run or of a later run, directly or through
    its descendants.
    """
    found = bytearray(len(marks))
    for run, start, end in stretches(table, marks):
        refs = run.refs
        for number in range(start, end if run.has_refs else start):
            for index in range(run.start(number), run.end(number)):
                ref = refs[index]
                if ref != NO_REF and (ref >= run.first or found[ref]):
                    found[number] = 1
                    break
    return found


def holders_of(
    table: Table, marks: Marks, targets: Iterable[int], refs_of: Callable[[int], list[int]]
) -> set[int]:
    """Return `targets` and all of their ancestor containers.

    Only ancestors that are set in `marks` are considered.
    """
    pending = list(targets)
    found = set(pending)
    holders: dict[int, list[int]] = {}
    for run, start, end in stretches(table, marks) if found else []:
        for number in range(start, end if run.has_refs else start):
            for ref in refs_of(number):
                # Skip a container of scalars, since none of the wanted values can be inside it.
                if ref in found or table.runs[ref].has_refs:
                    holders.setdefault(ref, []).append(number)
    while pending:
        for holder in holders.get(pending.pop(), []):
            if holder not in found:
                found.add(holder)
                pending.append(holder)
    return found


class _Visit:
    """An entry on the path of a depth-first search."""

    def __init__(self, number: int, order: int, left_before: int, refs: list[int]) -> None:
        self.number = number
        self.order = order
        # Tarjan's low-link: the earliest unfinished vertex that this vertex is known to reach.
        self.lowest = order
        self.left_before = left_before
        self.refs = refs
        self.at = 0


def components(
    roots: list[int], refs_of: Callable[[int], list[int]], within: Marks | None = None
) -> list[list[int]]:
    """List the strongly connected components of a stored tree's graph, children first.

    A group is in the order in which a depth-first search leaves its entries. This is Tarjan's
    algorithm. It visits only the entries `within`, if that is given.
    """
    groups: list[list[int]] = []
    orders = IntMap()
    left: list[int] = []
    stack = [_Visit(NO_REF, -1, 0, roots)]
    while True:
        visit = stack[-1]
        if visit.at < len(visit.refs):
            ref = visit.refs[visit.at]
            visit.at += 1
            order = orders.get(ref, -1) if within is None or within[ref] else _FINISHED
            if order < 0:
                order = orders.size
                orders.put(ref, order)
                check_every(order)
                stack.append(_Visit(ref, order, len(left), refs_of(ref)))
            elif order < visit.lowest:
                visit.lowest = order
            continue
        stack.pop()
        if not stack:
            return groups
        left.append(visit.number)
        if visit.lowest == visit.order:
            groups.append(left[visit.left_before :])
            del left[visit.left_before :]
            for number in groups[-1]:
                orders.put(number, _FINISHED)
        elif visit.lowest < stack[-1].lowest:
            stack[-1].lowest = visit.lowest


def is_cycle(table: Table, group: list[int]) -> bool:
    """Tell whether a strongly connected component is a cycle, and not just a single value."""
    return len(group) > 1 or group[0] in table.refs_of(group[0])


def on_cycles(table: Table, root: int) -> set[int]:
    """Return the indices of the stored values under `root` that are part of a reference cycle."""
    if not table.has_links:
        return set()
    groups = components([root], table.refs_of, linked(table, reachable(table, [root])))
    return {number for group in groups if is_cycle(table, group) for number in group}


def shortest_routes(table: Table, root: int, targets: set[int]) -> dict[int, tuple[int, int]]:
    """Search a stored tree breadth first, from `root` until all of the `targets` are found.

    Return, for each entry but the root, its parent and the position of the cell that refers to it.
    """
    routes: dict[int, tuple[int, int]] = {}
    pending, wanted = [root], len(targets - {root})
    for number in pending:
        if not wanted:
            break
        run = table.runs[number]
        start = run.start(number)
        for index in range(start, run.end(number) if run.has_refs else start):
            ref = run.refs[index]
            if ref != NO_REF and ref != root and ref not in routes:
                routes[ref] = number, index - start
                pending.append(ref)
                wanted -= ref in targets
    return routes


def static_refs(found: list[Stretch]) -> list[int]:
    """List the table indices of the values that are used as dict keys or as plugin data.

    Plugin data is a leaf's payload or a node's context.
    """
    refs: list[int] = []
    for run, start, end in found:
        shape = run.shape
        for number in range(start, end if run.has_refs and shape.kind >= DICT else start):
            first, last = run.start(number), run.end(number)
            refs.extend(run.refs_between(first, first + shape.key_cells(last - first)))
            if shape.kind == NODE or shape.kind == LEAF:
                static = run.static_cell(number)
                refs.extend(run.refs_between(static, static + 1))
    return refs
