"""`RunDirectory`: the rules of a directory of numbered steps, for every form of step.

A save has three phases:

1. `StepSave.begin`, with the run locked, clears what failed saves have left, decides whether this
   save is allowed and whether it is a rollback, and takes a lease on the step.
2. The step's files are written, with the run unlocked. No reader sees them yet.
3. `StepSave.commit`, with the run locked again, makes the step visible, and prunes old steps.

So a save that fails in the second phase has changed nothing that a reader can see. `leases.py`
explains the lock and the leases, and `deleting.py` explains what may be deleted.
"""

import errno
import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any

from .._base.errors import StepExistsError
from .._base.limits import Limits
from .._base.text import listing as joined
from .._base.warn import warn
from .._load.checkpoint import NoIndexError
from .._load.options import LoadOptions, TreeOptions
from .._objects.trust import Trust
from .._save.api import SaveOptions
from .._storage.places import NamedPlace
from .._trees.ordering import Omit
from .deleting import clear_leftovers, clear_unfinished_folders
from .facts import DAMAGE, FactReader
from .leases import Writers, while_locked
from .listing import Marker, RunListing, step_number
from .policy import POLICY_NAME, Policy, implies_min, stored_policy
from .reports import Report, add_report, checked_numbers
from .retention import Retention
from .rollback import Rollback


class StepOptions(TreeOptions, total=False):
    """The options of `save` and of `load`, which `Checkpoints` takes as defaults."""

    metadata: Any
    omit: Omit
    compress: bool
    fsync: bool
    limits: Limits | None


class RunDirectory:
    """The state and the operations that `Checkpoints` and `ShardedCheckpoints` have in common.

    Args:
        place: The directory.
        policy: The caller's arguments for the fields of `Policy`, with `...` for those left out.
        options: The defaults for each save and load.

    Attributes:
        save_options: The defaults for a save.
        load_options: The defaults for a load.
        reader: Reads the facts of a step.
        damaged: The steps in which a load has found damage.
    """

    def __init__(
        self, place: NamedPlace, policy: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        self.place = place
        self._given = {name: value for name, value in policy.items() if value is not ...}
        given = Policy(**self._given)  # Constructing a `Policy` validates the caller's arguments.
        needs_mode = given.best is not None and not (given.mode or implies_min(given.best))
        if needs_mode or (self._given.get("keep_best") and given.best is None):
            # Validate the retention settings now, and not at the first save, hours into training.
            self.current_policy()

        options = dict(options)
        for name, keep_all in (("trust", Trust), ("types", tuple)):
            # The option may be an iterator, which only the first call could read, so store its
            # items.
            if name in options:
                options[name] = keep_all(options[name])
        self.save_options, self.load_options = (
            {name: value for name, value in options.items() if name in kind.__optional_keys__}
            for kind in (SaveOptions, LoadOptions)
        )
        if unknown := options.keys() - self.save_options.keys() - self.load_options.keys():
            raise TypeError(f"{sorted(unknown)} are not options of save or load")

        self.reader = FactReader(options.get("limits"), options.get("registry"))
        self.damaged: set[int] = set()
        self._retention = Retention(Policy(), self.reader, self.damaged)
        self._tickets = count()
        # The most recently started save that has finished, as `(sequence number, step)`.
        self._saved: tuple[int, int | None] = (-1, None)
        # The most recently loaded step. Saving a different step resets this to `None`.
        self._loaded: int | None = None

    def policies(self, listing: RunListing) -> tuple[Policy | None, Policy]:
        """Return the directory's saved retention settings, and the settings to use now.

        The settings to use are the saved ones, overridden by the user's arguments.
        """
        stored = stored_policy(self.place) if listing.has_file(POLICY_NAME) else None
        return stored, (stored or Policy()).updated(self._given)

    def current_policy(self) -> Policy:
        """Return the retention settings to use: the stored ones, plus the user's arguments."""
        return (stored_policy(self.place) or Policy()).updated(self._given)

    def retention(self, policy: Policy) -> Retention:
        """Return the object that decides which checkpoints to delete under the given settings.

        It is reused between saves, as it caches step facts.
        """
        if policy != self._retention.policy:
            self._retention = Retention(policy, self.reader, self.damaged)
        return self._retention

    def change(self, action: Callable[[RunListing, Writers], object]) -> None:
        """Lock the checkpoint directory, clean up after killed writers, and call `action`."""

        def recover_and_act(writers: Writers) -> None:
            listing = RunListing(self.place)
            for marker in listing.markers:
                Rollback(listing, marker, set(writers.busy.values()), self.reader.limits).finish()
                listing = RunListing(self.place)
            clear_leftovers(listing, writers, self.reader.limits)
            action(listing, writers)

        def make_room(writers: Writers) -> None:
            clear_leftovers(RunListing(self.place), writers, self.reader.limits)

        while_locked(self.place, recover_and_act, make_room)

    def admit(self, listing: RunListing, writers: Writers, step: int) -> int | None:
        """Raise `StepExistsError` if saving this step would conflict with existing checkpoints.

        The result is the step to roll back to before saving, or `None` if there is no need to.
        """
        clear_unfinished_folders(listing, step, writers.busy.values())
        highest, _ = next(listing.descending(), (-1, None))
        if step > highest or step in (self._saved[1], self._loaded):
            return None
        if self._loaded is not None and self._loaded < step:
            return self._loaded
        raise StepExistsError(
            f"cannot save step {step}, as {self.place.name} already has step {highest}. "
            f"To resume that run, call load() first. To set aside its steps from {step} on, call "
            f"rewind({step - 1}). For a new run, use another directory"
        )

    def new_ticket(self) -> int:
        """Return the next value of a counter that records the order in which saves began."""
        return next(self._tickets)

    def note_saved(self, step: int, ticket: int) -> None:
        """Record `step` as the most recently saved step.

        That step may then be saved again without an overwrite error.
        """
        # Keep the save that began last: a signal handler's save ends before the save that it
        # interrupted.
        self._saved = max(self._saved, (ticket, step))
        if step != self._loaded:
            self._loaded = None
        self.damaged.discard(step)

    def rollback(self, listing: RunListing, writers: Writers, above: int) -> Rollback:
        """Move the checkpoints numbered higher than `above` into a new backup folder.

        The result is a `Rollback`, which can undo the move.

        The run must be locked.
        """
        marker = Marker(max(listing.set_aside_numbers(), default=0) + 1, above)
        rollback = Rollback(listing, marker, set(writers.busy.values()), self.reader.limits)
        rollback.carry_out()
        return rollback

    def forget_above(self, step: int) -> None:
        """Clear cached information about checkpoints above `step`, which were rolled back."""
        self.damaged.difference_update([other for other in self.damaged if other > step])
        self._retention = Retention(Policy(), self.reader, self.damaged)
        if self._loaded is not None and self._loaded > step:
            self._loaded = None
        if self._saved[1] is not None and self._saved[1] > step:
            self._saved = (self._saved[0], None)

    def rewind(self, step: int) -> None:
        """Move all checkpoints with a number above `step` into a new backup folder."""
        step = step_number(step, lowest=-1)

        def set_aside(listing: RunListing, writers: Writers) -> None:
            if _has_step_above(listing, step):
                self.rollback(listing, writers, step)

        if _has_step_above(RunListing(self.place), step):
            self.change(set_aside)
        self.forget_above(step)

    def report(self, step: int, numbers: Any) -> None:
        """Record metrics for a saved step, or raise an error if there is no such step."""
        step, report = step_number(step), Report(checked_numbers(numbers), [])

        def add(listing: RunListing, writers: Writers) -> None:
            if listing.find(step) is None:
                raise _no_such_step(listing, step)
            add_report(listing, step, report)

        # Raise before locking, because locking would create the missing directory.
        if not any(self.place.listing()):
            raise _no_such_step(RunListing(self.place), step)
        self.change(add)

    def steps(self) -> list[int]:
        """Return the saved steps in ascending order."""
        return list(RunListing(self.place).steps())

    def best_step(self) -> int | None:
        """Return the step with the best metric, if any step has a metric."""
        retention = Retention(self.current_policy(), self.reader, self.damaged)
        return retention.best_step(RunListing(self.place))

    def load(
        self, step: Any, load: Callable[[NamedPlace], Any], ask: Callable[[Callable[[], Any]], Any]
    ) -> tuple[int, Any]:
        """Load a checkpoint, by default the latest undamaged one; return its number and tree.

        `ask` calls a function and returns its result. For a sharded run, it calls the function in
        one process and gives all the same result, so that all load the same step.
        """
        wanted = None if step is None else step_number(step)
        found = ask(partial(self._step_to_load, wanted))
        while True:
            number, name = found
            try:
                tree = load(self.place.child(name))
            except (*DAMAGE, OSError) as error:
                if not _may_be_pruned(error):
                    raise
                # Another save deleted this checkpoint while we were loading it, so choose a
                # checkpoint again.
                if ask(partial(self._highest, number + 1)) != found:
                    found = ask(partial(self._step_to_load, wanted))
                    continue
                if not isinstance(error, DAMAGE):
                    raise
                self.damaged.add(number)
                if wanted is not None or (found := ask(partial(self._highest, number))) is None:
                    raise
                warn(f"step {number} is damaged, so an earlier one is loaded: {error}")
            else:
                # The checkpoint has loaded, so forget any earlier damage: the user may have
                # repaired the file.
                self.damaged.discard(number)
                self._loaded = number
                return number, tree

    def _step_to_load(self, wanted: int | None) -> tuple[int, str]:
        """Return the number and file name of the requested checkpoint, by default the latest."""
        listing = RunListing(self.place)
        while True:
            found = _highest_in(listing, math.inf if wanted is None else wanted + 1)
            if found is not None and wanted in (None, found[0]):
                return found
            # List the directory again, because another process may have replaced the checkpoints
            # meanwhile.
            before, listing = listing, RunListing(self.place)
            if before.numbers() == listing.numbers():
                raise _no_such_step(listing, wanted)

    def _highest(self, below: float) -> tuple[int, str] | None:
        return _highest_in(RunListing(self.place), below)


def _highest_in(listing: RunListing, below: float) -> tuple[int, str] | None:
    return next(((step, place.base_name) for step, place in listing.descending(below)), None)


def _has_step_above(listing: RunListing, step: int) -> bool:
    return next(listing.descending(), (-1, None))[0] > step


def _may_be_pruned(error: Exception) -> bool:
    """Tell whether a load's error could mean that another save deleted the step meanwhile."""
    # NFS reports a deleted file as a stale handle.
    is_stale = isinstance(error, OSError) and error.errno == errno.ESTALE
    return is_stale or isinstance(error, (*DAMAGE, FileNotFoundError, NoIndexError))


def _no_such_step(listing: RunListing, step: int | None) -> FileNotFoundError:
    name, steps = listing.run.name, list(map(str, listing.steps()))
    if step is None or not steps:
        return FileNotFoundError(f"{name} holds no checkpoint")
    return FileNotFoundError(f"{name} has no step {step}; it has [{joined(steps)}]")
