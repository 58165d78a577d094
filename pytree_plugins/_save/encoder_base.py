"""One walk over a tree: where it is, what it has saved already, and when it turns to runs."""

from collections.abc import Callable, Iterable
from types import GeneratorType
from typing import Any

from .._base.errors import PytreeError
from .._base.limits import Limits
from .._base.text import what_is
from .._base.trampoline import Recursion
from .._document.columns import Column
from .._document.packing import LARGEST_INT, LONG, SMALLEST_INT, Entries, Slot, Slots
from .._document.plain_packing import PlainPacker
from .._document.tally import Tally
from .._objects.trust import Trust
from .._trees.nodes import Walker
from .._trees.ordering import Omit, Ordering
from .array_table import ArrayTable
from .batches import Batcher
from .members import Members
from .objects import Objects
from .problems import Problems
from .surveys import Surveyor
from .trail import Step, Trail
from .type_table import TypeTable

# Below these, values keep their single entries, which every release can read.
_RUNS_FROM, _LARGE_TREE, _COLUMN_FROM = 256, 4096, 64
_SHARED_BY_CHANCE = (str, bytes, int)


class EncoderBase:
    """Gives each value a slot, once. What a new value becomes is up to `Encoder`."""

    def __init__(
        self,
        walker: Walker,
        omit: Omit,
        trust: Trust,
        limits: Limits,
        every_problem: bool,
        with_runs: bool,
    ) -> None:
        self.trail = Trail()
        self.problems = Problems(self.trail, every=every_problem)
        self._tally = Tally(limits)
        self.entries = Entries(self._tally)
        self._members = Members()
        self._plain = PlainPacker(self.entries, self._members.met)
        self.types = TypeTable(walker, self.trail)
        self.objects = Objects(walker, self.types, trust)
        self._omit = omit = self.objects.is_left_out_as_code if omit is callable else omit
        self._arrays = ArrayTable(self._tally, self.types.listed)
        self._ordering = Ordering(walker, limits.max_depth, omit, self.objects.is_trusted)

        self._seen: dict[int, Slot] = {}  # By the id of each value that has been saved.
        self._alive: list[Any] = []  # A freed object's id could pass to another.
        self._open: dict[int, int] = {}  # `_excusing` for each value that the trail leads through.
        self._links: dict[int, Slot] = {}  # For those of them that have been reached again.

        self._excusing = 0  # Within how many contexts that may hold code.
        self._excused: dict[int, Slot] = {}  # Holds what is only allowed in such contexts.
        self._excuses = 0  # How often something has been excused so far.

        self._with_runs = with_runs
        self._singles = 0  # How many values have been saved one by one, since a survey asked.
        batcher = Batcher(self.types, self.objects, self._ordering, omit, self._tally)
        self.surveyor = Surveyor(
            batcher,
            self.entries,
            self._plain,
            self._arrays,
            self.trail,
            self._members,
            self._seen,
            self._open,
        )

    def _encode(self, value: Any) -> Any:
        """Return the slot for a new value, or a `Recursion` that results in one."""
        raise NotImplementedError

    def _slots(self, values: Iterable[Any], step: Step, *, alone: bool = False) -> Recursion[Slots]:
        """Encode some siblings, each object only once. One that is `alone` gets its own entry."""
        self._tally.check_room(len(step.keys))
        seen, values = self._seen, list(values)
        slots, before = values.copy(), self._singles
        self.trail.append(step)
        for index, value in enumerate(values):
            cls = type(value)
            if (  # The common cases of `cells._are_slots`, without the call.
                (cls is str and len(value) < LONG and value.isascii())
                or (cls is int and SMALLEST_INT <= value <= LARGEST_INT)
                or cls is float
                or value is None
                or cls is bool
            ):
                continue
            step.index = index
            if self._singles + len(values) >= _RUNS_FROM and not alone:
                # If the others are like those so far, this is what the tree will come to.
                expected = before + len(values) * max(1, (self._singles - before) / (index or 1))
                if self._is_worth_a_survey(cls, len(values), expected):
                    self.trail.pop()
                    column: Column = yield self.surveyor.column(values, step, self._alone)
                    return column if len(values) >= _COLUMN_FROM else column.slots()
            identity = id(value)
            if identity in seen:
                slots[index] = seen[identity]
                continue
            if identity in self._open:
                slots[index] = self._back_to(value)
                continue
            if identity in self._members.met and identity in (numbers := self._members.numbers()):
                slots[index] = [numbers[identity]]
                continue
            excuses, entries = self._excuses, self.entries.count
            self._singles += 1
            try:
                slot = self._encode(value)
            except PytreeError as error:
                self.problems.add(error)
                slots[index] = None
                continue
            if type(slot) is GeneratorType:
                self._open[identity] = self._excusing
                self._tally.check_height(len(self._open))
                slot = yield slot
                del self._open[identity]
                if self._links and identity in self._links:
                    self.entries.close_link(self._links.pop(identity), slot)
            if cls in _SHARED_BY_CHANCE or (cls is tuple and entries == self.entries.count):
                self._singles -= 1  # Or equal trees could turn to runs at different points.
            slots[index] = (seen if excuses == self._excuses else self._excused)[identity] = slot
            self._alive.append(value)
        self.trail.pop()
        return slots

    def _is_worth_a_survey(self, cls: type, siblings: int, expected: float) -> bool:
        is_scalar = cls in _SHARED_BY_CHANCE
        if is_scalar or self._excusing or not (self._with_runs and self._arrays.allowed):
            return False
        return expected >= _LARGE_TREE or (siblings >= _RUNS_FROM and not self.types.is_array(cls))

    def _alone(self, value: Any) -> Recursion[Slot]:
        """Encode a value that a survey has handed back."""
        singles, self._singles = self._singles, 0
        slots: Any = yield from self._slots([value], Step("-", [""]), alone=True)
        self._singles = singles
        return slots[0]

    def _back_to(self, value: Any) -> Slot:
        """Refer to a value that holds the one at hand."""
        identity = id(value)
        self._excuses += bool(self._excusing)
        if self._excusing and not self._open[identity]:  # A context that holds its own node.
            return self.entries.add_omitted(what_is(value))
        if identity not in self._links:
            self._links[identity] = self.entries.add_link()
        return self._links[identity]

    def _check(self, check: Callable[..., None], *arguments: Any) -> None:
        try:
            check(*arguments)
        except PytreeError as error:
            self.problems.add(error)

    def _part(self, role: str, value: Any) -> Recursion[Slot]:
        """Encode a context or a payload."""
        slots: Any = yield from self._slots([value], Step("-", [role], role=role))
        return slots[0]
