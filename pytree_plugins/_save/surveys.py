"""Save many siblings, and all that they hold, as runs.

A survey goes down a level at a time, and takes the values of each class apart together. The runs
are then added from the deepest up, so that each refers only to earlier entries. Two sorts of values
are first handed back to the encoder, one by one: those that no run can hold, and those that are
held again further down, as in a cycle.
"""

from collections.abc import Callable, Iterable
from itertools import accumulate, chain
from operator import eq, gt
from typing import Any

import msgpack

from .._document.columns import Column
from .._document.packing import Entries, Slot
from .._document.plain_packing import PlainPacker
from .._document.runs import Run, children_by_row
from .._model.trampoline import Recursion
from .array_table import ArrayTable
from .batches import ArrayBatch, Batch, Batcher
from .cells import Cells
from .survey_paths import SurveyPaths
from .trail import Step, Trail

_MOST_TRIED_AS_PLAIN = 32


class WithoutRunsError(Exception):
    """Ends a walk with runs. One without will save the tree, or say what is wrong and where."""


class Surveyor:
    """Adds the runs of one walk.

    Args:
        numbers: By the id of each value in a run, the number in its slot; `None` while it waits.
        saved: By the id of each value that the encoder has saved, its slot.
        is_open: The ids of the values that the encoder is within.
    """

    def __init__(
        self,
        batcher: Batcher,
        entries: Entries,
        plain: PlainPacker,
        arrays: ArrayTable,
        trail: Trail,
        numbers: dict[int, Any],
        saved: dict[int, Slot],
        is_open: dict[int, Any],
    ) -> None:
        self._batcher, self._entries, self._plain = batcher, entries, plain
        self._arrays, self._trail = arrays, trail
        self._numbers, self._saved, self._open = numbers, saved, is_open
        self._alive: list[Any] = []  # A freed object's id could pass to another.
        self.has_begun = False

    def column(
        self, values: list[Any], step: Step, save_one: Callable[[Any], Recursion[Slot]]
    ) -> Recursion[Column]:
        """Save some siblings, whose place is `step`. `save_one` has the encoder save a value."""
        self.has_begun = True
        batches: list[Any] = []
        paths = SurveyPaths(step, batches)
        self._trail.append(paths.steps)
        try:
            paths.top = top = Cells(values)
            again, odd = self._survey(top, batches, paths)
        except MemoryError:
            raise
        except Exception as error:
            raise WithoutRunsError from error
        waiting, wanted = batches, None
        for singles in (again, odd):
            for paths.value in singles:
                if wanted is None or id(paths.value) in wanted:
                    if (slot := (yield save_one(paths.value))) is None:
                        raise WithoutRunsError
                    self._numbers[id(paths.value)] = slot[0]
            if singles and any(self._has_saved(batch.values) for batch in waiting):
                waiting, wanted = self._still_wanted(top, waiting)
        for batch in reversed(waiting):
            self._add(batch)
        self._trail.pop()
        return self._column(top)

    def _survey(
        self, top: Cells, batches: list[Any], paths: SurveyPaths
    ) -> tuple[list[Any], list[Any]]:
        """Fill `batches`. Return their values that are held again, and the values in none."""
        tally, level, size = self._entries.tally, [(top, False)], 0
        met_again: dict[int, Any] = {}
        odd: list[Any] = []
        for height in range(len(self._open) + 1, tally.limits.max_depth + 3):
            groups, level = _by_class(level), []
            for group in groups:
                if not (fresh := self._fresh(group, met_again, odd)):
                    continue
                paths.value = fresh[0]
                batches += (made := self._batcher.batches(fresh))
                if sum(len(batch.values) for batch in made) < len(fresh):
                    taken = set(map(id, chain.from_iterable(batch.values for batch in made)))
                    odd += (value for value in fresh if id(value) not in taken)
                for run in (batch.run for batch in made if isinstance(batch, Batch)):
                    level += ((cells, cells is run.attributes) for cells in run.columns())
                    tally.check_room(
                        size := size + run.count + sum(len(c.values) for c in run.children)
                    )
            if not any(cells.others for cells, _ in level):
                # The shallowest come first, so that no cycle is entered from below.
                in_order = chain.from_iterable(b.values for b in batches) if met_again else ()
                again = [met_again.pop(id(value)) for value in in_order if id(value) in met_again]
                return again, [*odd, *met_again.values()]
            tally.check_height(height)
        raise WithoutRunsError

    def _fresh(self, values: list[Any], met_again: dict[int, Any], odd: list[Any]) -> list[Any]:
        """Return each of some values once, unless it has been met before, and let it wait."""
        numbers, saved, wholes = self._numbers, self._saved, self._plain.wholes
        fresh = dict(zip(map(id, values), values, strict=True))
        for identity in saved.keys() & fresh.keys():
            numbers[identity] = saved[identity][0]
        for identity in _among(fresh, numbers):
            value = fresh.pop(identity)
            if numbers[identity] is None:
                met_again[identity] = value
        singles = [fresh.pop(identity) for identity in _among(fresh, self._open)]
        singles += (fresh.pop(identity) for identity in _among(fresh, wholes))
        if type(values[0]) in (list, dict) and len(fresh) <= _MOST_TRIED_AS_PLAIN:
            for identity, value in list(fresh.items()):
                if (slot := self._plain.add(value)) is not None:
                    saved[identity], numbers[identity] = slot, slot[0]
                    self._alive.append(fresh.pop(identity))
        odd += singles
        numbers.update(dict.fromkeys(chain(fresh, map(id, singles))))
        self._alive.append(values := values if len(fresh) == len(values) else list(fresh.values()))
        return values

    def _has_saved(self, values: list[Any]) -> bool:
        return not self._saved.keys().isdisjoint(map(id, values))

    def _still_wanted(self, top: Cells, batches: list[Any]) -> tuple[list[Any], set[int]]:
        """Drop the rows that the encoder has saved meanwhile, and what was made only for them."""
        wanted, waiting = set(map(id, top.others)), []
        for batch in batches:
            identities = list(map(id, batch.values))
            for identity in self._saved.keys() & identities:
                self._numbers[identity] = self._saved[identity][0]
            keep = [i in wanted and i not in self._saved for i in identities]
            if any(keep):
                waiting.append(batch := batch if all(keep) else batch.only(keep))
                for cells in batch.run.columns() if isinstance(batch, Batch) else ():
                    wanted.update(map(id, cells.others))
        return waiting, wanted

    def _column(self, cells: Cells) -> Column:
        numbers = list(map(self._numbers.__getitem__, map(id, cells.others)))
        return Column(cells.scalars, numbers, cells.mask)

    def _add(self, batch: Batch | ArrayBatch) -> None:
        numbers: Iterable[int]
        if isinstance(batch, ArrayBatch):
            if batch.are_copied:
                self._arrays.copied_types.add(batch.type_number)
            numbers = self._arrays.add_all(batch.arrays, batch.type_number)
        else:
            run = batch.run.converted(self._column)
            rows = _rows_of_equal_tuples(run) if run.kind == "tuple" else None
            if rows is not None:
                run = batch.only(_are_first(rows)).run.converted(self._column)
            is_object = self._batcher.is_object(run.type_number)
            (first,) = self._entries.add_run(run, is_object=is_object)
            numbers = range(first, first + run.count) if rows is None else [first + n for n in rows]
        self._numbers.update(zip(map(id, batch.values), numbers, strict=True))


def _by_class(level: list[tuple[Cells, bool]]) -> Iterable[list[Any]]:
    """Group a level's values. Dicts of attributes stay apart, so that a reader can check them."""
    groups: dict[tuple[type, bool], list[Any]] = {}
    for cells, are_attributes in level:
        if cells.others and len(cells.classes) == 1:
            groups.setdefault((type(cells.others[0]), are_attributes), []).extend(cells.others)
            continue
        for value in cells.others:
            groups.setdefault((type(value), are_attributes), []).append(value)
    return groups.values()


def _among(identities: dict[int, Any], others: dict[int, Any]) -> list[int]:
    """Return the keys that two dicts share, in the order of the first."""
    if identities.keys().isdisjoint(others.keys()):
        return []
    return list(filter(others.__contains__, identities))


def _rows_of_equal_tuples(run: Run[Column]) -> list[int] | None:
    """Give equal tuples one row, as Python shares them or not by chance; `None` if all differ."""
    if run.lengths is None and any(_all_differ(column, run.count) for column in run.children):
        return None
    roughly = run.converted(lambda column: column.merged(column.numbers))
    if len(set(map(tuple, children_by_row(roughly)))) == run.count:
        return None
    pack, rows = msgpack.Packer().pack, dict[object, int]()
    return [
        # With a NaN, a tuple equals no other.
        rows.setdefault(pack(slots) if all(map(eq, slots, slots)) else object(), len(rows))
        for slots in map(tuple, children_by_row(run.converted(Column.slots)))
    ]


def _all_differ(column: Column, count: int) -> bool:
    return len(set(column.scalars)) + len(set(column.numbers)) == count


def _are_first(rows: list[int]) -> list[bool]:
    highest = list(accumulate(rows, max, initial=-1))
    return list(map(gt, rows, highest))
