"""Save many siblings, and all that they hold, as runs.

A survey goes down a level at a time, and takes the values of each class apart together. The runs
are then added from the deepest up, so that each refers only to earlier entries. Two sorts of values
are first handed back to the encoder, one by one: those that no run can hold, and those that are
held again further down, as in a cycle.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain, count
from operator import gt, ne
from typing import Any

import msgpack

from .._base.trampoline import Recursion
from .._document.columns import Column
from .._document.packing import Entries, Slot
from .._document.plain_packing import PlainPacker
from .._document.runs import Run, children_by_row
from .array_table import ArrayTable
from .batches import ArrayBatch, Batcher, RunBatch, some_rows
from .cells import Cells, Stretch
from .members import Members
from .survey_paths import SurveyPaths
from .trail import Step, Trail

_MOST_TRIED_AS_PLAIN = 32


class WithoutRunsError(Exception):
    """Ends a walk with runs. One without will save the tree, or say what is wrong and where."""


@contextmanager
def _or_without_runs() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise WithoutRunsError from error


class Surveyor:
    """Adds the runs of one walk.

    Args:
        saved: By the id of each value that the encoder has saved, its slot.
        is_open: The ids of the values that the encoder is within.

    Attributes:
        has_begun: Whether a survey was made. If so, a failed walk is repeated without runs.
    """

    def __init__(
        self,
        batcher: Batcher,
        entries: Entries,
        plain: PlainPacker,
        arrays: ArrayTable,
        trail: Trail,
        members: Members,
        saved: dict[int, Slot],
        is_open: dict[int, Any],
    ) -> None:
        self._batcher, self._entries, self._plain = batcher, entries, plain
        self._arrays, self._trail = arrays, trail
        self._members, self._saved, self._open = members, saved, is_open
        self.has_begun = False

    def column(
        self, values: list[Any], step: Step, save_one: Callable[[Any], Recursion[Slot]]
    ) -> Recursion[Column]:
        """Save some siblings, whose place is `step`. `save_one` has the encoder save a value."""
        self.has_begun = True
        batches: list[Any] = []
        paths = SurveyPaths(step, batches)
        self._trail.append(paths.steps)
        with _or_without_runs():
            paths.top = top = Cells(values)
            held_again, unbatched = self._survey(top, batches, paths)
        # Saving a value on its own also saves all that it holds, which may have rows waiting.
        # Those rows are then dropped, with whatever only they had led to.
        waiting, wanted = batches, None
        for singles in (held_again, unbatched):
            yield from self._save_singly(singles, wanted, paths, save_one)
            if singles and any(self._has_saved(batch.values) for batch in waiting):
                waiting, wanted = self._still_wanted(top, waiting)
        with _or_without_runs():
            for batch in reversed(waiting):
                self._add(batch)
        self._trail.pop()
        return self._column(top)

    def _save_singly(
        self,
        values: list[Any],
        wanted: set[int] | None,
        paths: SurveyPaths,
        save_one: Callable[[Any], Recursion[Slot]],
    ) -> Recursion[None]:
        """Have the encoder save some values; with `wanted`, only those whose ids are in it."""
        for value in values:
            if wanted is None or id(value) in wanted:
                paths.value = value
                if (slot := (yield save_one(value))) is None:
                    raise WithoutRunsError
                self._members.add([value], slot)

    def _survey(
        self, top: Cells, batches: list[Any], paths: SurveyPaths
    ) -> tuple[list[Any], list[Any]]:
        """Fill `batches`. Return their values that are held again, and the values in none."""
        tally, level, size = self._entries.tally, [(top, False)], 0
        met_again: dict[int, Any] = {}
        unbatched: list[Any] = []
        for height in range(len(self._open) + 1, tally.limits.max_depth + 3):
            groups, level = _by_class(level), []
            for group in groups:
                if not (fresh := self._fresh(group, met_again, unbatched)):
                    continue
                paths.value = fresh[0]
                batches += (made := self._batcher.batches(fresh))
                if sum(len(batch.values) for batch in made) < len(fresh):
                    taken = set(map(id, chain.from_iterable(batch.values for batch in made)))
                    unbatched += (value for value in fresh if id(value) not in taken)
                for run in (batch.run for batch in made if isinstance(batch, RunBatch)):
                    level += ((cells, cells is run.attributes) for cells in run.columns())
                    size += run.count + sum(len(cells.values) for cells in run.children)
                    tally.check_room(size)
            if not any(cells.others for cells, _ in level):
                # The shallowest come first, so that no cycle is entered from below.
                in_order = chain.from_iterable(b.values for b in batches) if met_again else ()
                again = [met_again.pop(id(value)) for value in in_order if id(value) in met_again]
                return again, [*unbatched, *met_again.values()]
            tally.check_height(height)
        raise WithoutRunsError

    def _fresh(
        self, values: list[Any], met_again: dict[int, Any], unbatched: list[Any]
    ) -> list[Any]:
        """Return each of some values once, unless it has been met before, and let it wait."""
        members, identities = self._members, set(map(id, values))
        known = (members.met, self._saved.keys(), self._open.keys(), self._plain.wholes.keys())
        may_be_plain = type(values[0]) in (list, dict) and len(identities) <= _MOST_TRIED_AS_PLAIN
        if len(identities) < len(values):
            values = list(dict(zip(map(id, values), values, strict=True)).values())
        if may_be_plain or not all(others.isdisjoint(identities) for others in known):
            members.keep_alive(values)
            values = [v for v in values if self._is_fresh(v, may_be_plain, met_again, unbatched)]
        members.meet(values, identities)
        return values

    def _is_fresh(
        self, value: Any, may_be_plain: bool, met_again: dict[int, Any], unbatched: list[Any]
    ) -> bool:
        members, identity = self._members, id(value)
        if identity in self._saved:
            members.add([value], self._saved[identity])
        elif identity in members.met:
            if identity not in members.numbers():
                met_again[identity] = value
        elif identity in self._open or identity in self._plain.wholes:
            unbatched.append(value)
        elif may_be_plain and (slot := self._plain.add(value)) is not None:
            self._saved[identity] = slot
            members.add([value], slot)
        else:
            return True
        return False

    def _has_saved(self, values: list[Any]) -> bool:
        return not self._saved.keys().isdisjoint(map(id, values))

    def _still_wanted(self, top: Cells, batches: list[Any]) -> tuple[list[Any], set[int]]:
        """Drop the rows that the encoder has saved meanwhile, and what was made only for them."""
        wanted, waiting = set(map(id, top.others)), []
        for batch in batches:
            identities = list(map(id, batch.values))
            saved = [value for value in batch.values if id(value) in self._saved]
            self._members.add(saved, [self._saved[id(value)][0] for value in saved])
            keep = [i in wanted and i not in self._saved for i in identities]
            if any(keep):
                waiting.append(batch := batch if all(keep) else batch.only(keep))
                for cells in batch.run.columns() if isinstance(batch, RunBatch) else ():
                    wanted.update(map(id, cells.others))
        return waiting, wanted

    def _column(self, cells: Cells) -> Column:
        if not cells.others:
            return Column(cells.scalars)
        return Column(cells.scalars, self._numbers(cells), cells.mask)

    def _numbers(self, cells: Cells) -> Sequence[int]:
        """Go by position where whole groups became runs, which is far quicker than by id."""
        by_class: dict[type, Sequence[int]] = {}
        for cls, (group, start, end) in cells.stretches.items():
            if (numbers := self._members.of_list(group)) is not None:
                by_class[cls] = numbers[start:end]
            else:
                by_class[cls] = self._members.numbers_of(group[start:end])
        if not by_class:  # These cells have replaced those that the survey met.
            return self._members.numbers_of(cells.others)
        if len(by_class) == 1:
            return by_class[type(cells.others[0])]
        sources = {cls: iter(numbers) for cls, numbers in by_class.items()}
        return list(map(next, map(sources.__getitem__, map(type, cells.others))))

    def _add(self, batch: RunBatch | ArrayBatch) -> None:
        numbers: Sequence[int]
        if isinstance(batch, ArrayBatch):
            numbers = self._arrays.add_all(batch)
        else:
            run = batch.run.converted(self._column)
            rows = _rows_of_equal_tuples(run) if run.kind == "tuple" else None
            if rows is not None:
                run = some_rows(run, _are_first(rows))
            is_object = self._batcher.is_object(run.type_number)
            (first,) = self._entries.add_run(run, is_object=is_object)
            numbers = range(first, first + run.count) if rows is None else [first + n for n in rows]
        self._members.add(batch.values, numbers)


def _by_class(level: list[tuple[Cells, bool]]) -> Iterable[list[Any]]:
    """Group a level's values. Dicts of attributes stay apart, so that a reader can check them."""
    groups: dict[tuple[type, bool], list[Any]] = {}
    for cells, are_attributes in level:
        is_mixed = len(cells.classes) > 1
        # In the order that they are met, unlike `classes`, which would vary between processes.
        classes = dict.fromkeys(map(type, cells.others if is_mixed else cells.others[:1]))
        own = {cls: groups.setdefault((cls, are_attributes), []) for cls in classes}
        starts = {cls: len(group) for cls, group in own.items()}
        if is_mixed:
            for value in cells.others:
                own[type(value)].append(value)
        elif cells.others:
            own[type(cells.others[0])] += cells.others
        cells.stretches = {cls: Stretch(own[cls], starts[cls], len(own[cls])) for cls in own}
    return groups.values()


def _rows_of_equal_tuples(run: Run[Column]) -> list[int] | None:
    """Give equal tuples one row, as Python shares them or not by chance; `None` if all differ."""
    if run.lengths is None and any(_all_differ(column, run.count) for column in run.children):
        return None
    slots = run.converted(lambda column: column.merged(zip(column.numbers)))
    keys: list[Any] = list(map(msgpack.Packer().pack, map(tuple, children_by_row(slots))))
    if any(any(map(ne, column.scalars, column.scalars)) for column in run.children):
        # With a NaN, a tuple equals no other.
        has_nan = (any(map(ne, row, row)) for row in map(tuple, children_by_row(slots)))
        keys = [object() if nan else key for key, nan in zip(keys, has_nan, strict=True)]
    rows = dict(zip(dict.fromkeys(keys), count()))
    return None if len(rows) == run.count else list(map(rows.__getitem__, keys))


def _all_differ(column: Column, rows: int) -> bool:
    return len(set(column.scalars)) + len(set(column.numbers)) == rows


def _are_first(rows: list[int]) -> list[bool]:
    highest = list(accumulate(rows, max, initial=-1))
    return list(map(gt, rows, highest))
