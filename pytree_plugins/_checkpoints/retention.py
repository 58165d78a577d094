"""Which steps a policy keeps, and which is the best."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from .._base.errors import CorruptFileError, ForeignFileError, FormatError, LimitError, PytreeError
from .._base.keys import bare
from .._base.limits import Limits
from .._base.text import brief, listing
from .._base.warn import warn
from .._document.entries import is_container
from .._document.labels import shown_keys
from .._load.adapt.keys import KeyFinder, build_without_arrays
from .._load.adapt.selecting import MissingKeyError, select
from .._load.checkpoint import NoIndexError, OpenCheckpoint, open_checkpoint
from .._load.resolve.resolver import Resolver
from .._load.subtree import Subtree
from .._storage.places import NamedPlace
from .._trees.nodes import Walker
from .._types.registry import Registry
from .directory import array_files_of
from .policy import Policy

DAMAGE = (CorruptFileError, ForeignFileError)

_CHECKED_AT_EACH_SAVE = 2  # How many of the steps just below the new one.


class StepFacts(NamedTuple):
    """What a quick look at a step shows: at its document, and its size or its shard files.

    Attributes:
        is_whole: Whether that found no damage.
        metric: Its number under the policy's `best` key.
        is_unreadable: Whether it may have such a number that cannot be read here.
        keys: The keys of its metadata.
    """

    is_whole: bool = True
    metric: float | None = None
    is_unreadable: bool = False
    keys: tuple[str, ...] = ()


class Retention:
    """Applies one policy to a directory's steps.

    It remembers what it has read, so that a save reads a few steps however many are kept. Another
    process may have replaced a step since, so the facts behind a deletion are always read anew.

    Args:
        policy: Which steps to keep.
        damaged: The steps in which a load has found damage.
        limits: For reading the steps.
        registry: For reading their metrics.
    """

    def __init__(
        self, policy: Policy, damaged: set[int], limits: Limits | None, registry: Registry | None
    ) -> None:
        self.policy, self._damaged, self._limits, self._registry = policy, damaged, limits, registry
        self._steps: dict[int, NamedPlace] = {}
        self._known: dict[int, StepFacts] = {}
        self._just_read: set[int] = set()

    def best_step(self, steps: dict[int, NamedPlace]) -> int | None:
        """Return the step with the best metric, if any has one."""
        self._steps = steps
        return None if self.policy.best is None else self._best_of(steps)

    def surplus(self, steps: dict[int, NamedPlace], saved: int) -> list[int]:
        """Return the steps that are no longer kept, now that one has been saved."""
        keep, every = self.policy.keep, self.policy.keep_every
        # Higher steps may be set aside next, so they displace none.
        older = [step for step in steps if step < saved]
        self._steps = {step: steps[step] for step in (*older, saved)}
        self._just_read = set()
        self._known = {step: self._known[step] for step in older if step in self._known}
        if keep is not None and self.policy.best is not None:
            self._read(saved)  # Now, or some later save would have to read many at once.
        if keep is None or len(older) < keep:
            return []
        kept = 1
        while older and kept < keep:  # A damaged step does not count as one that is kept.
            step = older.pop()
            if kept <= _CHECKED_AT_EACH_SAVE or not self._known.get(step, StepFacts()).is_whole:
                self._read(step)
            kept += self._known.get(step, StepFacts()).is_whole and step not in self._damaged
        inherited = set(self.policy.inherited)
        older = [
            step for step in older if (every is None or step % every) and step not in inherited
        ]
        return older if self.policy.best is None or not older else self._not_the_best(older)

    def _not_the_best(self, candidates: list[int]) -> list[int]:
        while True:
            if (best := self._best_beside(candidates)) is None:
                self._warn_of_no_metric()
                return []
            beaten = [step for step in candidates if self._is_beaten(step, best)]
            if not beaten or self._just_read.issuperset([best, *beaten]):
                return beaten
            for step in {best, *beaten} - self._just_read:
                self._read(step)

    def _best_beside(self, candidates: list[int]) -> int | None:
        """Return the best step; or sooner, any other step that beats all the candidates."""
        best = self._best_of({*candidates, *self._known})
        for step in reversed(self._steps):
            if best is not None and best not in candidates:
                break
            best = self._best_of([step] if best is None else [best, step])
        return best

    def _best_of(self, steps: Iterable[int]) -> int | None:
        facts = {step: self._facts(step) for step in steps if step not in self._damaged}
        ranked = [step for step, f in facts.items() if f.is_whole and f.metric is not None]
        return min(ranked, key=self._rank, default=None)

    def _is_beaten(self, step: int, best: int) -> bool:
        return not self._facts(step).is_unreadable and self._rank(step) > self._rank(best)

    def _rank(self, step: int) -> tuple[float, float]:
        """Return what is lowest for the best step. Of equals, that is the earliest."""
        if (metric := self._facts(step).metric) is None:
            return math.inf, math.inf
        return -metric if self.policy.mode == "max" else metric, step

    def _facts(self, step: int) -> StepFacts:
        return self._known.get(step) or self._read(step)

    def _read(self, step: int) -> StepFacts:
        place = self._steps[step]
        try:
            with open_checkpoint(place, self._limits) as file:
                facts = StepFacts() if self.policy.best is None else self._with_metric(file)
                if file.shards is not None:
                    missing = array_files_of(file.document).difference(place.listing().files)
                    facts = facts._replace(is_whole=not missing)
        except (*DAMAGE, FileNotFoundError, NoIndexError):
            facts = StepFacts(is_whole=False)
        except (FormatError, LimitError):  # Too new or too large, which is no fault of the file.
            facts = StepFacts(is_unreadable=True)
        self._known[step] = facts
        self._just_read.add(step)
        return facts

    def _with_metric(self, file: OpenCheckpoint) -> StepFacts:
        """Build just the metric, as the rest of the metadata may need classes that have changed."""
        metadata, resolver = file.document.metadata, Resolver(Walker(self._registry), file.document)
        try:
            with suppress(MissingKeyError):
                stored, _ = select(
                    Subtree(file.document.table, metadata), (self.policy.best,), KeyFinder(resolver)
                )
                metric = float(build_without_arrays(stored.root, resolver, keep_unknown=False))
                if not math.isnan(metric):
                    return StepFacts(metric=metric)
        except (PytreeError, TypeError, ValueError):
            return StepFacts(is_unreadable=True)
        keys = shown_keys(metadata) if is_container(metadata) else []
        return StepFacts(keys=tuple(brief(bare(key)) for key in keys))

    def _warn_of_no_metric(self) -> None:
        keys = dict.fromkeys(key for facts in self._known.values() for key in facts.keys)
        warn(
            f"no step has a number under best={self.policy.best!r} in its metadata, so no step is "
            f"deleted yet; the keys are: {listing(list(keys)) or 'none'}"
        )
