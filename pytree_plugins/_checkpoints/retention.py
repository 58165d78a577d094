"""Which steps a policy keeps, and which are the best."""

import heapq
from collections.abc import Iterable
from itertools import islice

from .._base.text import listing as joined
from .._base.warn import warn
from .facts import FactReader, StepFacts
from .listing import RunListing
from .policy import Policy

# A save looks for damage in this many of the steps just below the new one.
_CHECKED_AT_EACH_SAVE = 2
# To learn whether an old step is still among the best, a save reads at most this many of the steps
# that the policy keeps anyway. The old step stays meanwhile, and later saves go on with the search.
_MOST_SEARCHED_AT_EACH_SAVE = 20


class Retention:
    """Decides which of a run's steps to delete, according to one policy.

    It remembers what it has read, so that a save reads a few steps however many are kept. Another
    process may have replaced a step since, so the facts behind a deletion are always read anew.

    Args:
        policy: Which steps to keep.
        reader: Reads a step's facts.
        damaged: The steps in which a load has found damage.
    """

    def __init__(self, policy: Policy, reader: FactReader, damaged: set[int]) -> None:
        self.policy, self._reader, self._damaged = policy, reader, damaged
        self._known: dict[int, StepFacts] = {}
        self._just_read: set[int] = set()

    def best_step(self, listing: RunListing) -> int | None:
        """Return the step with the best metric, if any step has a metric."""
        self._listing = listing
        return next(iter(self._best_of(listing.numbers())), None) if self.policy.best else None

    def surplus(self, listing: RunListing, saved: int) -> list[int]:
        """List the old checkpoints that should be deleted, now that a new one has been saved.

        `saved` is the number of the new checkpoint.
        """
        keep, every = self.policy.keep, self.policy.keep_every
        if keep is None:
            return []
        # Consider only lower steps: higher ones may be rolled back, so they must not count towards
        # `keep`.
        older = [step for step in listing.numbers() if step < saved]
        self._listing, self._just_read = listing, set()
        self._forget_changed(older)
        if self.policy.best is not None:
            # Cache the new checkpoint's metric now, so that no later save has to open many
            # checkpoints at once.
            self._read(saved)
        if len(older) < keep:
            return []
        candidates, kept = older[:], 1
        while candidates and kept < keep:
            step = candidates.pop()
            kept += self._counts_as_kept(step, look_again=kept <= _CHECKED_AT_EACH_SAVE)
        if every is not None:
            candidates = [step for step in candidates if step % every]
        if self.policy.best is None or not candidates:
            return candidates
        return self._not_among_the_best(candidates, older)

    def _forget_changed(self, steps: list[int]) -> None:
        """Drop cached metrics for checkpoints that are gone or have newly reported metrics."""
        reports = self._listing.reports
        self._known = {
            step: self._known[step]
            for step in self._known.keys() & steps
            if self._known[step].reports == reports.get(step)
        }

    def _counts_as_kept(self, step: int, *, look_again: bool) -> bool:
        """Tell whether a checkpoint counts towards `keep=`, which ignores damaged checkpoints."""
        facts = self._known.get(step)
        if facts is None:
            # Assume that a single file without reports is intact, because opening every file would
            # slow the first save.
            look_again |= step in self._listing.folder_steps or step in self._listing.reports
        if look_again or (facts is not None and not facts.is_whole):
            facts = self._read(step)
        return (facts is None or facts.is_whole) and step not in self._damaged

    def _not_among_the_best(self, candidates: list[int], older: list[int]) -> list[int]:
        while True:
            if not (best := self._best_beside(candidates, older)):
                self._warn_of_no_metric()
                return []
            beaten = [step for step in candidates if self._is_beaten(step, best)]
            if not beaten or self._just_read.issuperset([*best, *beaten]):
                return beaten
            for step in {*best, *beaten} - self._just_read:
                self._read(step)

    def _best_beside(self, candidates: list[int], older: list[int]) -> list[int]:
        """Return the checkpoints with the best metrics, which must not be deleted.

        As few of the `older` checkpoints as possible are read.

        The search stops once none of the `candidates` for deletion is among the best.
        """
        best, doubtful = self._best_of({*candidates, *self._known}), set(candidates)
        unread = (step for step in reversed(older) if step not in self._known)
        for step in islice(unread, _MOST_SEARCHED_AT_EACH_SAVE):
            if best and doubtful.isdisjoint(best):
                break
            best = self._best_of([*best, step])
        return best

    def _best_of(self, steps: Iterable[int]) -> list[int]:
        """Return up to `keep_best` undamaged checkpoints, ordered from best to worst."""
        facts = {step: self._facts(step) for step in steps if step not in self._damaged}
        ranked = [step for step, f in facts.items() if f.is_whole and f.metric is not None]
        return heapq.nsmallest(self.policy.keep_best, ranked, key=self._rank)

    def _is_beaten(self, step: int, best: list[int]) -> bool:
        """Tell whether `keep_best` other checkpoints all have a better metric than this one.

        A damaged step with a better number is not beaten, as the user may restore or rescue it.
        """
        if (facts := self._facts(step)).metric is None:
            return not facts.is_opaque
        return len(best) == self.policy.keep_best and self._rank(step) > self._rank(best[-1])

    def _rank(self, step: int) -> tuple[float, int]:
        """Return a sort key that puts the best step first.

        For equal metrics, the earlier step wins.
        """
        metric = self._facts(step).metric
        assert metric is not None
        return -metric if self.policy.mode == "max" else metric, step

    def _facts(self, step: int) -> StepFacts:
        return self._known.get(step) or self._read(step)

    def _read(self, step: int) -> StepFacts:
        self._known[step] = self._reader.read(self._listing, step, self.policy.best)
        self._just_read.add(step)
        return self._known[step]

    def _warn_of_no_metric(self) -> None:
        keys = dict.fromkeys(key for facts in self._known.values() for key in facts.keys)
        warn(
            f"no step has a number under best={self.policy.best!r} in its metadata or its reports, "
            f"so no step is deleted yet; the keys are: {joined(list(keys)) or 'none'}"
        )
