"""Apply an in-place operator to leaves that may share memory, as tied weights do."""

import copy
import operator
from collections.abc import Hashable
from typing import Any, NamedTuple

from .._base.array import Array
from .._base.errors import StructureError
from .._base.keys import where
from .diff import same
from .mapping import apply
from .nodes import Walker, contents_of
from .spec import TreeSpec, registry_of


class _Memory(NamedTuple):
    """The range of addresses that an array occupies. Any other object is identified by its id."""

    space: str
    start: int
    end: int
    view: Hashable


def change_in_place(method: str, leaves: list[Any], operands: list[Any], spec: TreeSpec) -> Any:
    """Apply an in-place operator such as `__iadd__` to each leaf.

    The results are those that the leaves would get if none of them shared memory. It is an error if
    leaves that share memory would get different values.
    """
    change, walker = getattr(operator, method), Walker(registry_of(spec))
    mutable = [n for n, leaf in enumerate(leaves) if hasattr(type(leaf), method)]
    written = {n: _memory_of(leaves[n], walker) for n in mutable}
    read = {n: _memory_of(operand, walker) for n, operand in enumerate(operands)}
    shared = _sharing_memory(written, read)

    def on_a_copy(position: int, leaf: Any, operand: Any) -> Any:
        if position not in shared:
            return None
        return change(leaf.clone() if hasattr(leaf, "clone") else copy.copy(leaf), operand)

    columns = [list(range(len(leaves))), leaves, operands]
    results = apply(on_a_copy, columns, spec)
    firsts: dict[_Memory, int] = {}
    for position in sorted(shared.intersection(written)):
        first = firsts.setdefault(written[position], position)
        if not same(results[first], results[position], walker):
            raise _conflict(spec, first, position)

    def finish(position: int, leaf: Any, operand: Any) -> Any:
        if position not in shared:
            return change(leaf, operand)
        if position not in written:
            return results[position]
        # The same object may appear in the tree several times, but must be changed only once.
        if written[position].view is None:
            return change(leaf, operand) if firsts[written[position]] == position else leaf
        leaf[...] = results[position]
        return leaf

    finished = apply(finish, columns, spec)
    # Now that every array is updated, check that overlapping views did not overwrite each other.
    for position in firsts.values():
        if written[position].view is not None and not _has_values(
            leaves[position], results[position], walker
        ):
            raise _conflict(spec, position)
    return finished


def _memory_of(value: Any, walker: Walker) -> _Memory:
    array = contents_of(value, walker.declaration(type(value)))
    if type(array) is not Array or array.address is None:
        return _Memory("an object", id(value), id(value) + 1, None)
    start, end = (array.address + bound for bound in array.bounds())
    return _Memory(str(array.device), start, end, (array.dtype, array.shape, array.strides))


def _sharing_memory(written: dict[int, _Memory], read: dict[int, _Memory]) -> set[int]:
    """Find the arrays that share memory with another array, where one of the two is written.

    `written` holds the arrays that an in-place operator changes.
    """
    spans = [
        (*m[:3], n, memories is written)
        for memories in (written, read)
        for n, m in memories.items()
    ]
    groups: list[list[tuple[int, bool]]] = []
    reached = ("", 0)
    for space, start, end, position, is_written in sorted(spans):
        if (space, start) >= reached:
            groups.append([])
        groups[-1].append((position, is_written))
        reached = max(reached, (space, end))
    shared: set[int] = set()
    for group in groups:
        positions = {position for position, _ in group}
        if len(positions) > 1 and any(is_written for _, is_written in group):
            shared |= positions
    return shared


def _has_values(leaf: Any, result: Any, walker: Walker) -> bool:
    ours, theirs = (
        contents_of(v, walker.declaration(type(v))).contiguous() for v in (leaf, result)
    )
    return bool(ours == theirs)


def _conflict(spec: TreeSpec, position: int, other: int | None = None) -> StructureError:
    paths = spec.paths()
    partner = "another leaf" if other is None else where(paths[other])
    return StructureError(
        f"this shares memory with {partner}, and the two would get different values; "
        "use the operator without `=`, which makes new leaves"
    ).at(paths[position])
