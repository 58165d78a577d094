"""Keep an object's dict of state shared, if something else in the tree refers to that same dict.

An object's attributes are usually its children, so its dict has no entry. The walk may find a
second reference to that dict only later. The object's row is then replaced by one that holds the
dict.
"""

from collections.abc import Iterator
from typing import Any

from librt.vecs import vec
from mypy_extensions import i64

from .._base.int_map import IntMap
from .._base.keys import shortest_kinds
from .._document.entries import Entry
from .._document.table import NO_REF, LimitCounter, Run, Shape, Table
from .._document.wire import NODE
from .._objects.object_types import DICT
from .walk import UNSEEN, Walk


class SharedStates:
    """Tracks the state dicts whose items were stored as their objects' children.

    Attributes:
        owners: Maps the id of each state dict to the id of its object.
    """

    def __init__(self) -> None:
        self.owners = IntMap()
        self._states: dict[int, tuple[dict[str, Any], str]] = {}
        self._shared: list[tuple[int, int, int]] = []

    def add(self, owner: Any, state: dict[str, Any], key: str) -> None:
        """Remember an object's state dict, in case the tree refers to that dict elsewhere too."""
        self.owners.put(id(state), id(owner))
        self._states[id(state)] = state, key

    def find_shared(self, walk: Walk) -> None:
        """Find objects whose `__dict__` the tree also holds directly, as with `vars(args)`."""
        for handle, identity in walk.handles_of(self.owners):
            if (owner := walk.handle_of(self.owners.get(identity, 0))) != UNSEEN:
                self._shared.append((identity, owner, handle))

    def store_whole(self, walk: Walk, table: Table, counter: LimitCounter) -> None:
        """Store an object's `__dict__` only once if the tree also refers to that dict directly."""
        for identity, owner, handle in dict.fromkeys(self._shared):
            entry, whole = (Entry(table, walk.groups.number_of(each)) for each in (owner, handle))
            state, key = self._states.get(identity) or (dict.fromkeys(whole.keys), DICT)
            row = _with_whole_state(entry, state, key, whole.number)
            counter.add(row.value_count() - 1 - entry.size)
            table.replace(entry.number, row)


def _with_whole_state(entry: Entry, state: dict[str, Any], key: str, number: int) -> Run:
    kept = list(_other_children(entry, state, key))
    kinds = shortest_kinds("".join(map(entry.key_kind, kept)) + "a")
    run = entry.table.runs[entry.number]
    start = run.start(entry.number)

    def cell(index: int) -> tuple[Any, int]:
        return run.cells[index], run.ref(index)

    keys = [cell(start + n) if run.shape.has_own_keys else (entry.key(n), NO_REF) for n in kept]
    static_cell = run.static_cell(entry.number)
    children = [cell(static_cell - entry.size + n) for n in kept]
    tail = [cell(static_cell), cell(run.attributes_cell(entry.number))]
    cells = [*keys, (key, NO_REF), *children, (None, number), *tail]
    scalars, refs = map(list, zip(*cells, strict=True))
    return Run(Shape(NODE, entry.type, kinds, None, True), 1, scalars, vec[i64](refs))


def _other_children(entry: Entry, state: dict[str, Any], key: str) -> Iterator[int]:
    """Yield the index of each child of `entry` that is not an instance attribute."""
    for position, name in enumerate(entry.keys):
        if entry.key_kind(position) != "a" or (name not in state and name != key):
            yield position
