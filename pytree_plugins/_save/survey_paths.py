"""The path of a value that a survey has met, which is worked out only when it is needed."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

from .batches import ArrayBatch, RunBatch
from .cells import Cells
from .trail import Step


class _FirstMet(NamedTuple):
    """Where a value was first met: in which column of which batch, and at which position."""

    batch: RunBatch | None
    cells: Cells
    position: int


class SurveyPaths:
    """Knows the way from some siblings, `top`, to the `value` at hand within them."""

    def __init__(self, step: Step, batches: list[RunBatch | ArrayBatch]) -> None:
        self._step, self._batches = step, batches
        self.top = Cells([])
        self.value: Any = None
        self._places: dict[int, _FirstMet] = {}
        self._indexed = 0  # How many of the batches are in `_places`.
        self._ends: dict[int, list[int]] = {}  # Where the rows end, by the id of their run.

    def steps(self) -> list[Step]:
        """Return the steps that lead to the value at hand."""
        self._index()
        steps, place = [], self._places[id(self.value)]
        while place.batch is not None:
            row, step = self._step_to(place.batch, place.cells, place.position)
            place = self._places[id(place.batch.values[row])]
            in_attributes = place.batch is not None and place.cells is place.batch.run.attributes
            steps.append(Step("a", step.keys, role=step.role) if in_attributes else step)
        first = Step(self._step.key_kinds, self._step.keys, place.position, self._step.role)
        return [first, *reversed(steps)]

    def _index(self) -> None:
        columns: list[tuple[RunBatch | None, Cells]] = [] if self._places else [(None, self.top)]
        for batch in self._batches[self._indexed :]:
            if isinstance(batch, RunBatch):
                columns += ((batch, cells) for cells in batch.run.columns())
        self._indexed = len(self._batches)
        for owner, cells in columns:
            for position, value in enumerate(cells.values if cells.others else ()):
                if id(value) not in self._places:
                    self._places[id(value)] = _FirstMet(owner, cells, position)

    def _step_to(self, batch: RunBatch, cells: Cells, position: int) -> tuple[int, Step]:
        """Return the row that holds a value, and the step from there."""
        run = batch.run
        if cells is run.attributes:
            return position, Step("-", [""])
        if cells is run.static:
            role = "payload" if run.kind == "leaf" else "context"
            return position, Step("-", [role], role=role)
        if run.lengths is None:
            row, index = position, run.children.index(cells)
            within = index
        else:
            if id(run) not in self._ends:
                self._ends[id(run)] = [0, *accumulate(run.lengths)]
            row = bisect_right(self._ends[id(run)], position) - 1
            index, within = position, position - self._ends[id(run)][row]
        key = within if run.keys is None else run.keys.values[index]
        kind = run.key_kinds[index % len(run.key_kinds)]
        return row, Step(kind, [key], role="key" if cells is run.keys else None)
