"""The order in which a table's entries are built. A save checks that there is one.

Without cycles the order is that of the entries' numbers, as each entry comes after its parts. In a
cycle no member can wait for all its parts, so each is built by two *tasks*. `MAKE` creates the
value, and `FILL` gives it its contents. A mutable container or an ordinary object is made empty, so
that the other members can refer to it. A tuple, or any other value that cannot be empty, is made
whole, and its `FILL` sets only its instance attributes. For `a = []; t = (a,); a.append(t)` the
order is: make the empty list, make the tuple, fill the list.

Some tasks need more than that their parts exist. Take `node.peers = {node}`, where the node hashes
by its `name`. The set must not be filled before the node has its name, or the hash would fail or
be wrong. Such needs are expressed by further *stages*, which do no work and only become true:

- `_HASHABLE`: all that the value's hash may visit is filled. A dict or a set needs this of a key.
- `_FILLED_ITSELF`: a collection is filled. A standard container's constructor needs this of an
  argument, because it copies the argument's items.
- `_FILLED_WITH_CHILDREN`: so are the collections directly in it. `__setstate__` needs this of the
  state that it is given.
- `_FILLED_THROUGHOUT`: so are the collections three levels down. Any other constructor, and a
  plugin's function, needs this of what it is given, because its code may read that.

The tasks and stages form a graph of needs, which is sorted topologically. If that gets stuck, as
with two frozensets that hold each other, the tree cannot be built, and the save is refused.

Needs cannot say everything, because nobody knows what a class's own code looks at. So when several
tasks are ready, their *rank* decides: the more code a task runs, the later it goes, so that the
code sees as much of the finished cycle as possible. First come the tasks that only create an empty
value or set plain contents; then constructors; then fills that hash; and last `__setstate__` and
upgrades.
"""

import heapq
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from librt.vecs import vec
from mypy_extensions import i64

from .._base.errors import PytreeError, StructureError
from .._base.int_map import IntMap
from .._objects import hooks
from .._objects.object_types import ARGUMENTS, RESERVED, SELF, STATE, SUBCLASS
from .._types.codecs import codec_of
from .._types.rebuilding import ObjectType, is_argument
from . import graph
from .entries import Entry, kind_of
from .graph import Marks, Stretch
from .hashing import Hashing
from .labels import type_label
from .table import NO_REF, Shape
from .wire import DICT, LEAF, LIST, NODE, TUPLE

MAKE: Final = 0
FILL: Final = 1
# The remaining stages do no work, and the module's docstring explains them. Each stage from
# `_FILLED_ITSELF` to `_FILLED_THROUGHOUT` reaches one level deeper than the one before.
_HASHABLE: Final = 2
_FILLED_ITSELF: Final = 3
_FILLED_WITH_CHILDREN: Final = 4
_FILLED_THROUGHOUT: Final = 6
STAGES: Final = 8
"""A task is encoded as `entry number * STAGES + stage`."""

# The ranks. Among the tasks that are ready, the task with the lowest rank goes first.
_AT_ONCE: Final = 0
_MADE_WHOLE: Final = 1
_HASHING_FILL: Final = 2
_RUNS_CODE: Final = 3
_DONE: Final = -1
_UNSEEN: Final = -2

Cycle: TypeAlias = list[int]
"""The tasks that build the entries of one cycle, in order."""
Located: TypeAlias = Callable[[PytreeError, int], PytreeError]
"""A function that adds the path of the entry with a given number to an error."""


def schedule(
    hashing: Hashing, roots: list[int], marks: Marks, located: Located, *, is_saving: bool = False
) -> list[Stretch | Cycle]:
    """Decide the order in which a load creates a tree's objects.

    The order allows reference cycles to be rebuilt.
    """
    table = hashing.table
    if not table.has_links:
        return list(graph.stretches(table, marks))
    linked = graph.linked(table, marks)
    unlinked = (int.from_bytes(marks) ^ int.from_bytes(linked)).to_bytes(len(marks))
    steps: list[Stretch | Cycle] = list(graph.stretches(table, bytearray(unlinked)))
    for group in graph.components(roots, table.refs_of, linked):
        if not graph.is_cycle(table, group):
            steps.append((table.runs[group[0]], group[0], group[0] + 1))
            continue
        order = _CycleOrder(hashing, group, True)
        # Files from release 0.1 may hold cycles that the strict ordering rejects, so retry
        # leniently.
        if order.stuck is not None and not is_saving:
            order = _CycleOrder(hashing, group, False)
        if order.stuck is not None:
            problem = (
                f"this {type_label(Entry(table, order.stuck))} contains itself, and nothing on the "
                "way can be made empty and filled later; keep such a link as data (an index or a "
                "name) instead"
            )
            raise located(StructureError(problem), order.stuck)
        steps.append(order.tasks)
    return steps


def can_be_empty(declaration: Any) -> bool:
    """Tell whether instances of a type can be created empty and filled in later.

    Rebuilding a reference cycle requires this.
    """
    is_object = isinstance(declaration, ObjectType)
    return declaration is None or is_object or getattr(declaration, "empty", None) is not None


class _Rules:
    """How the entries of one shape are built in a cycle.

    Attributes:
        is_holder: The values are created empty, and filled later.
        is_collection: The values may be temporaries that a plugin or a constructor copies.
        hashes: The values may have keys or items to hash.
        runs_code: Filling a value runs code that may look at anything in it.
        fills_early: The values hash by their contents, and a fill only sets attributes. So they are
            also filled as soon as they are made, with what there is by then.
    """

    def __init__(self, hashing: Hashing, number: int) -> None:
        shape, facts = hashing.table.runs[number].shape, hashing.facts(number)
        declaration = facts.declaration
        self.shape = shape
        self.facts = facts
        self.hashes = shape.has_own_keys or facts.is_set
        self.is_holder = shape.kind != TUPLE and can_be_empty(declaration)
        self.is_collection = shape.kind in (LIST, TUPLE, DICT, LEAF) or (
            declaration is not None and shape.key_kinds != "a" and not facts.is_object
        )
        self.runs_code = False
        self.fills_early = False
        if shape.type is not None and declaration is not None:
            has_hooks = facts.is_object and bool(
                shape.type.setter or hooks.has_setstate(declaration.cls) or shape.key_kinds != "a"
            )
            self.runs_code = has_hooks or shape.type.version < declaration.version
            may_fill = facts.by_value and shape.kind == NODE and not self.runs_code
            self.fills_early = may_fill and codec_of(declaration).only_sets_attributes
        self.has_special_keys = facts.is_object and not (
            shape.keys is not None and RESERVED.isdisjoint(shape.keys)
        )


class _CycleOrder:
    """Orders the tasks of one cycle, each after those that it needs.

    Args:
        hashing: Gives the table, and says what each entry's hash visits.
        members: The cycle's entries.
        is_strict: Take a class's own `__hash__` to visit all that the object holds.

    Attributes:
        tasks: The result.
        stuck: An entry that cannot be built, if there is one.
    """

    def __init__(self, hashing: Hashing, members: list[int], is_strict: bool) -> None:
        self._hashing = hashing
        self._table = hashing.table
        self._members = members
        self._is_strict = is_strict
        self._positions = IntMap()
        for position, number in enumerate(members):
            self._positions.put(number, position)
        self._rules_of_shape: dict[Shape, _Rules] = {}
        self._last_rules: _Rules | None = None
        self._hash_groups: dict[int, list[int]] = {}
        # Within this class a task is encoded with its entry's position in `members`, not with the
        # entry's number. `_unmet` counts the tasks that each task still waits for.
        self._unmet = vec[i64]([_UNSEEN] * (len(members) * STAGES))
        self._waiting: dict[int, list[int]] = {}
        # A priority queue of the construction steps whose prerequisites are done.
        self._ready: list[int] = []
        self._pending: list[int] = []
        self._due: list[int] = []
        self._made = 0
        self.tasks: list[int] = []
        for stage in (MAKE, FILL):
            for position in range(len(members)):
                graph.check_every(position)
                self._add(position * STAGES + stage)
        while self._ready:
            self._take(heapq.heappop(self._ready) % len(self._unmet))
        self.stuck: int | None = None
        for stage in (FILL, MAKE):
            for position, number in enumerate(members):
                if self._unmet[position * STAGES + stage] != _DONE:
                    self.stuck = number

    def _add(self, task: int) -> None:
        """Schedule `task` and all of its prerequisites.

        A task is one step in building an object.
        """
        pending = self._pending
        while True:
            if self._unmet[task] == _UNSEEN:
                count = 0
                for need in self._needs(self._members[task // STAGES], task % STAGES):
                    need = self._positions.get(need // STAGES, -1) * STAGES + need % STAGES
                    if need >= 0 and self._unmet[need] != _DONE:
                        self._waiting.setdefault(need, []).append(task)
                        pending.append(need)
                        count += 1
                self._unmet[task] = count
                if not count and self._is_due(task):
                    self._take(task)
            if not pending:
                return
            task = pending.pop()

    def _is_due(self, task: int) -> bool:
        """Return true if `task` should run immediately, and otherwise queue it for later.

        A task is one step in constructing an object.
        """
        rank = self._rank(self._members[task // STAGES], task % STAGES)
        if rank != _AT_ONCE:
            heapq.heappush(self._ready, rank * len(self._unmet) + task)
        return rank == _AT_ONCE

    def _take(self, task: int) -> None:
        due = self._due
        while True:
            self._unmet[task] = _DONE
            number, stage = self._members[task // STAGES], task % STAGES
            if stage <= FILL:
                self.tasks.append(number * STAGES + stage)
            if stage == MAKE:
                self._made += 1
                if self._fills_early(number):
                    self.tasks.append(number * STAGES + FILL)
            if self._waiting:
                for waiter in self._waiting.pop(task, []):
                    self._unmet[waiter] -= 1
                    if not self._unmet[waiter] and self._is_due(waiter):
                        due.append(waiter)
            if not due:
                return
            task = due.pop()

    def _rules(self, number: int) -> _Rules:
        shape, rules = self._table.runs[number].shape, self._last_rules
        if rules is None or rules.shape is not shape:
            if shape not in self._rules_of_shape:
                self._rules_of_shape[shape] = _Rules(self._hashing, number)
            rules = self._last_rules = self._rules_of_shape[shape]
        return rules

    def _special_children(self, number: int) -> dict[str, Any]:
        """Return what an object stores besides attributes, such as its constructor's arguments."""
        entry = Entry(self._table, number)
        return {
            key: entry.child(position)
            for position, key in enumerate(entry.keys)
            if entry.key_kind(position) == "a" and key in RESERVED
        }

    def _fills_early(self, number: int) -> bool:
        rules = self._rules(number)
        return rules.fills_early and not (rules.has_special_keys and self._special_children(number))

    def _rank(self, number: int, stage: int) -> int:
        """Return a sort key that decides when to create or fill one object of a cycle.

        The more of a class's own code a task runs, the later it goes.
        """
        rules = self._rules(number)
        if stage == MAKE:
            has_arguments = rules.has_special_keys and any(
                is_argument(key) for key in self._special_children(number)
            )
            return _AT_ONCE if rules.is_holder and not has_arguments else _MADE_WHOLE
        if stage == FILL and rules.runs_code:
            return _RUNS_CODE
        is_hashing = stage == FILL and rules.hashes and bool(self._hashing.keys_in(number))
        return _HASHING_FILL if is_hashing else _AT_ONCE

    def _needs(self, number: int, stage: int) -> list[int]:
        rules, run = self._rules(number), self._table.runs[number]
        needs: list[int] = []
        if stage == MAKE and rules.has_special_keys:
            self._add_arguments(number, needs)
        elif stage == MAKE and not rules.is_holder:
            self._add_contents(number, rules, needs)
        elif stage == FILL:
            if self._made < len(self._members):
                needs.append(number * STAGES + MAKE)
            attributes = run.ref(run.attributes_cell(number)) if run.shape.tail else NO_REF
            if attributes != NO_REF:
                needs.append(attributes * STAGES + FILL)
            if rules.is_holder:
                self._add_contents(number, rules, needs)
        elif stage == _HASHABLE:
            self._add_hashed(number, needs)
        elif stage >= _FILLED_ITSELF and rules.is_collection:
            needs.append(number * STAGES + FILL)
            if stage > _FILLED_ITSELF:
                entry = Entry(self._table, number)
                for part in [entry.static] if entry.kind == LEAF else entry.children:
                    _need(needs, part, stage - 1)
        return needs

    def _add_contents(self, number: int, rules: _Rules, needs: list[int]) -> None:
        run = self._table.runs[number]
        if self._made < len(self._members):
            end = run.attributes_cell(number) if run.shape.tail else run.end(number)
            for ref in run.refs_between(run.start(number), end):
                needs.append(ref * STAGES + MAKE)
        if rules.hashes and (not rules.facts.is_object or run.shape.has_own_keys):
            for key in self._hashing.keys_in(number):
                needs.extend([key * STAGES + MAKE, key * STAGES + _HASHABLE])
        static = NO_REF if rules.facts.declaration is None else run.ref(run.static_cell(number))
        if static != NO_REF:
            needs.extend([static * STAGES + FILL, static * STAGES + _FILLED_THROUGHOUT])
        if rules.has_special_keys:
            _need(needs, self._special_children(number).get(STATE), _FILLED_WITH_CHILDREN)

    def _add_arguments(self, number: int, needs: list[int]) -> None:
        entry = Entry(self._table, number)
        kept = entry.static.children if kind_of(entry.static) == TUPLE else []
        # A constructor such as `tuple(items)` copies the list `items`, but does not look inside
        # each item.
        is_shallow = entry.type.name == SUBCLASS or issubclass(
            self._hashing.facts(number).declaration.cls, tuple
        )
        for key, child in self._special_children(number).items():
            if is_argument(key):
                _need(needs, child, MAKE)
            if key == ARGUMENTS and kind_of(child) == TUPLE:
                for position, part in enumerate(child.children):
                    if position not in kept:
                        _need(needs, part, _FILLED_ITSELF if is_shallow else _FILLED_THROUGHOUT)
            elif is_argument(key) and key != SELF:
                _need(needs, child, _FILLED_THROUGHOUT)
        if self._hashing.facts(number).is_set:
            needs.extend([item * STAGES + _HASHABLE for item in self._hashing.keys_in(number)])

    def _add_hashed(self, number: int, needs: list[int]) -> None:
        """Append to `needs` the prerequisites for hashing the value at index `number`."""
        if not self._hash_groups:
            for group in graph.components(self._members, self._visited_by_hash):
                self._hash_groups.update(dict.fromkeys(group, group))
        group = self._hash_groups[number]
        # Values whose `__hash__` methods may call each other can be hashed only once all of them
        # are filled.
        if number != group[0]:
            needs.append(group[0] * STAGES + _HASHABLE)
            return
        for member in group:
            if self._hashing.facts(member).by_value:
                refs = self._hashing.visited_by_hash(member)
                is_final = self._fills_early(member) and not self._members_among(refs)
                needs.append(member * STAGES + (MAKE if is_final else FILL))
            for ref in self._visited_by_hash(member):
                if self._hash_groups[ref] is not group:
                    needs.append(ref * STAGES + _HASHABLE)

    def _visited_by_hash(self, number: int) -> list[int]:
        if self._hashing.facts(number).has_own_hash and not self._is_strict:
            return []
        return self._members_among(self._hashing.visited_by_hash(number))

    def _members_among(self, numbers: list[int]) -> list[int]:
        return [number for number in numbers if self._positions.get(number, -1) >= 0]


def _need(needs: list[int], stored: Any, stage: int) -> None:
    if isinstance(stored, Entry):
        needs.append(stored.number * STAGES + stage)
