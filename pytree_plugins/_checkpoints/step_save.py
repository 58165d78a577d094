"""`StepSave`: one save of one step, from taking its lease to pruning the older steps."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from .._base.errors import FormatError
from .._base.signals import holding_back_ctrl_c
from .._base.text import listing as joined
from .._base.warn import warn
from .._storage.atomic import NotSyncedError
from .._storage.framing import INDEX_NAME
from .array_files import check_array_files
from .deleting import clear_step, prune_step, remove_index
from .leases import Lease, Writers
from .listing import Marker, RunListing, step_file, step_folder
from .policy import POLICY_NAME, Policy
from .reports import (
    Report,
    add_report,
    checked_number,
    next_report_name,
    read_reports,
    remove_reports,
)
from .run import RunDirectory


class StepSave:
    """One save into a run. Call `begin`, then `commit` once the files are written, and `close`.

    Attributes:
        step: The step's number.
        policy: The run's policy, as of `begin`.
        listing: The run's directory, as of `begin`.
        is_committed: Whether the step has become visible.
    """

    policy: Policy
    listing: RunListing

    def __init__(self, run: RunDirectory, step: int) -> None:
        self._run, self.step, self._ticket = run, step, run.new_ticket()
        self._lease: Lease | None = None
        self._rolls_back_to: int | None = None
        self._metadata_keys: Collection[object] = ()
        self._sync_error: OSError | None = None
        self.is_committed = False

    def begin(self, metadata: Any) -> None:
        """Check that this step may be saved, and tell other writers that the save has begun."""

        def take_lease(listing: RunListing, writers: Writers) -> None:
            self.listing, (_, self.policy) = listing, self._run.policies(listing)
            if isinstance(metadata, Mapping) and (key := self.policy.best) and key in metadata:
                checked_number(metadata[key], f"metadata[{key!r}]")
            self._rolls_back_to = self._run.admit(listing, writers, self.step)
            self._lease = Lease(self._run.place, self.step)
            self._lease.take()

        self._metadata_keys = set(metadata if isinstance(metadata, Mapping) else dir(metadata))
        self._run.change(take_lease)

    def close(self) -> None:
        """End the save. If it did not commit, delete the files that it has written."""
        if self._lease is not None and self._lease.abandon():
            with suppress(Exception):  # If the clean-up fails, the next save will try it again.
                self._run.change(lambda listing, writers: None)

    def commit(
        self,
        publish: Callable[[], object],
        array_files: set[str] | None = None,
        damaged_files: Collection[str] = (),
    ) -> None:
        """Make the new checkpoint visible to readers, and then delete old checkpoints.

        If `publish` or anything before it fails, the changes made so far are undone.

        Args:
            publish: Makes the step's file, or its index, visible in one operation.
            array_files: The files that the index lists; `None` for a step that is one file.
            damaged_files: The array files of earlier steps in which this save has found damage.
        """

        def commit_and_prune(listing: RunListing, writers: Writers) -> None:
            stored, policy = self._run.policies(listing)
            with ExitStack() as undo:
                if policy != stored:
                    self._store_policy(policy, stored, undo)
                if (above := self._rollback_still_due(listing)) is not None:
                    undo.callback(self._run.rollback(listing, writers, above).undo)
                    listing = RunListing(listing.run)
                self._prepare_reports(listing, policy.best, undo)
                if array_files is not None:
                    check_array_files(step_folder(listing.run, self.step), array_files)
                is_file = array_files is None
                holding_back_ctrl_c(partial(self._publish, listing, publish, is_file, above, undo))
            try:
                self._tidy(listing, writers, policy, array_files, damaged_files)
            # The step is already committed, so a failed clean-up only warns.
            except Exception as error:
                warn(
                    f"step {self.step} of {listing.run.name} is saved, but older files stay until "
                    f"the next save: {error}"
                )

        self._run.change(commit_and_prune)

    def adopt(self, array_files: set[str]) -> None:
        """Register a checkpoint that another process has finished writing, and prune old ones."""
        # It is too late to roll back: that would move the new checkpoint away together with the old
        # ones.
        if self._rolls_back_to is not None:
            raise RuntimeError(
                f"step {self.step} is saved, but the later steps have not been set aside, as the "
                "step was not committed by ShardedDirectory.commit in the leader's process; call "
                f"rewind({self._rolls_back_to}) before such a save"
            )
        self.commit(lambda: None, array_files)

    def _store_policy(self, policy: Policy, stored: Policy | None, undo: ExitStack) -> None:
        place = self._run.place
        restore = partial(stored.store, place) if stored else place.child(POLICY_NAME).remove
        undo.callback(_try_to, restore)
        policy.store(place)

    def _rollback_still_due(self, listing: RunListing) -> int | None:
        """Return the step that this save must still roll back to, or `None`.

        A save rolls back, by moving newer checkpoints to a backup folder, when the user has resumed
        from an older checkpoint.

        Another rank, or a signal handler, may have set the same steps aside and saved a new one.
        That new step belongs to the history that this save continues, so it must stay.
        """
        if (above := self._rolls_back_to) is None:
            return None
        old = {step for step in self.listing.numbers() if step > above}
        for number in set(listing.set_aside_numbers()).difference(self.listing.set_aside_numbers()):
            aside = self._run.place.child(Marker(number, above).folder_name)
            old.difference_update(RunListing(aside).numbers())
        return above if any(map(listing.find, old)) else None

    def _prepare_reports(self, listing: RunListing, key: str | None, undo: ExitStack) -> None:
        """When overwriting a checkpoint, keep the metric `key` unless the new save supplies it."""
        step = self.step
        # Delete reports left from an earlier step of this number, so that they do not apply to the
        # new one.
        if listing.find(step) is None:
            remove_reports(listing.run, listing.reports.pop(step, ()))
        elif key is not None and key not in self._metadata_keys:
            metric = self._run.reader.read(listing, step, key).metric
            if metric is not None and key not in read_reports(listing, step).numbers:
                name = next_report_name(listing, step)
                undo.callback(_try_to, listing.run.child(name).remove)
                add_report(listing, step, Report({key: metric}, []), name)

    def _publish(
        self,
        listing: RunListing,
        publish: Callable[[], object],
        is_file: bool,
        rolled_back_to: int | None,
        undo: ExitStack,
    ) -> None:
        """Call `publish` to put the new checkpoint in place. This is the point of no return."""
        folder = step_folder(listing.run, self.step)
        # A folder with an index takes priority over a file of the same step, so the old index must
        # be deleted.
        replaces_folder = is_file and getattr(listing.find(self.step), "name", "") == folder.name
        try:
            publish()
        except NotSyncedError as error:
            self._sync_error = error
        if replaces_folder:
            undo.callback(_try_to, step_file(listing.run, self.step).remove)
            remove_index(folder)
        undo.pop_all()
        self.is_committed = True
        if rolled_back_to is not None:
            self._run.forget_above(rolled_back_to)
        self._run.note_saved(self.step, self._ticket)
        (listing.file_steps if is_file else listing.folder_steps).add(self.step)

    def _tidy(
        self,
        listing: RunListing,
        writers: Writers,
        policy: Policy,
        array_files: set[str] | None,
        damaged_files: Collection[str],
    ) -> None:
        """Clean up after a save, by deleting outdated files and checkpoints.

        These are the files that the save replaced, and the steps that the retention policy no
        longer keeps.
        """
        assert self._lease is not None
        self._drop_outdated_reports(listing)
        writers.busy.pop(self._lease.name, None)
        busy, limits = set(writers.busy.values()), self._run.reader.limits
        # If another process is saving the same step, leave the deletion of leftover files to that
        # process.
        if self.step not in busy:
            clear_step(listing, self.step, limits, array_files)
        self._lease.release()
        if damaged_files:
            _report_damage(listing, damaged_files)
        # If `fsync` failed, the new step might not survive a power failure, so delete no old steps.
        if self._sync_error is not None:
            raise OSError(f"the directory could not be synced ({self._sync_error})")
        # `ExitStack` runs every deletion, even if one of them fails.
        with ExitStack() as deletions:
            for step in reversed(self._run.retention(policy).surplus(listing, self.step)):
                if step not in busy:
                    deletions.callback(prune_step, listing, step)

    def _drop_outdated_reports(self, listing: RunListing) -> None:
        """Delete the previously reported metrics that the new save supplies again.

        This applies when a save overwrites an existing step.
        """
        if names := listing.reports.get(self.step, [])[:]:
            # Ignore a metrics file that cannot be parsed. Its only effect is that this checkpoint
            # is not deleted.
            with suppress(FormatError):
                old = read_reports(listing, self.step)
                numbers = {k: v for k, v in old.numbers.items() if k not in self._metadata_keys}
                if len(numbers) < len(old.numbers):
                    if numbers:
                        add_report(listing, self.step, Report(numbers, []))
                    remove_reports(listing.run, names)


def _try_to(action: Callable[[], object]) -> None:
    """Run one undo action, ignoring any error, so that the original error is the one raised."""
    with suppress(Exception):
        action()


def _report_damage(listing: RunListing, names: Collection[str]) -> None:
    """Flag as damaged each checkpoint that uses one of the damaged files `names`."""
    steps = []
    for step in sorted(listing.folder_steps):
        held = step_folder(listing.run, step).listing().files
        if INDEX_NAME in held and (damaged := sorted(set(held).intersection(names))):
            add_report(listing, step, Report({}, damaged))
            steps.append(str(step))
    if steps:
        warn(
            f"the array file {joined(sorted(names))} is damaged, and with it these steps of "
            f"{listing.run.name}, which no longer count for keep= or best=: {joined(steps)}"
        )
