"""Every deletion in a run's directory. The run is locked during each.

No writer deletes files because its save has failed, or because it has replaced a step. It only
gives up its lease, and `clear_step` then deletes whatever the step's index does not list. The same
function clears up after a writer that was killed. It never runs for a step that has a live lease,
so the files of a save under way are safe, though no index lists them yet.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from .._base.errors import PytreeError
from .._base.limits import Limits
from .._load.checkpoint import open_checkpoint
from .._storage.atomic import target_of_temp
from .._storage.framing import INDEX_NAME
from .._storage.places import NamedPlace
from .array_files import array_files_of, remove_array_files
from .leases import Lease, Writers
from .listing import MARKER, REPORT, STEP_FILE, RunListing, step_file, step_folder
from .policy import POLICY_NAME
from .reports import remove_reports


def clear_leftovers(listing: RunListing, writers: Writers, limits: Limits | None) -> None:
    """Delete the files that failed or killed saves have left in a run's directory.

    What cannot be deleted now keeps its abandoned lease, so a later save tries again.
    """
    busy = set(writers.busy.values())
    for step, lease in writers.abandoned:
        with suppress(Exception):
            # If another save is writing this checkpoint, leave its leftover files for that save to
            # delete.
            if step not in busy:
                clear_step(listing, step, limits)
            lease.remove()
    for name in listing.hidden_files():
        target = target_of_temp(name) or ""
        if (of_step := re.fullmatch(STEP_FILE, target)) is not None:
            is_leftover = int(of_step[1]) not in busy
        # Policies, markers and reports are written only under the run's lock, which we hold, so
        # their temp files are leftovers.
        else:
            is_leftover = target == POLICY_NAME or bool(re.fullmatch(f"{MARKER}|{REPORT}", target))
        if is_leftover:
            with suppress(Exception):
                listing.run.child(name).remove_if_abandoned()


def clear_unfinished_folders(listing: RunListing, up_to: int, busy: Iterable[int]) -> None:
    """Delete the folders of half-written checkpoints, unless a save is still writing them.

    The search goes downwards from the step `up_to`, and stops at the first complete step.

    Release 0.2.0 left such folders when it was killed, and a power failure can lose a lease.
    """
    for step in sorted(listing.folder_steps.difference(busy), reverse=True):
        if step <= up_to:
            if INDEX_NAME in step_folder(listing.run, step).listing().files:
                return
            with suppress(Exception):
                clear_step(listing, step, None)


def clear_step(
    listing: RunListing, step: int, limits: Limits | None, listed: set[str] | None = None
) -> None:
    """Delete the files in a checkpoint's folder that its `index.pytree` does not refer to.

    No save may be writing the step.

    Args:
        listing: The run.
        step: The step, which need not exist.
        limits: For reading the step's index.
        listed: The array files that the index lists, if the caller has just written the index.
    """
    folder = step_folder(listing.run, step)
    names = folder.listing().files if step in listing.folder_steps else []
    if INDEX_NAME in names and step in listing.file_steps:
        # The checkpoint exists both as a folder and as a single file. Loads use the folder, so
        # delete the file.
        step_file(listing.run, step).remove_unless_in_use()
    # Skip a symlinked folder, whose files do not belong to this checkpoint directory.
    if step in listing.folder_steps and not folder.is_link():
        if listed is None:
            listed = listed_files(folder, limits) if INDEX_NAME in names else set()
        if listed is not None:
            remove_array_files(folder, set(names) - listed)
        if INDEX_NAME not in names:
            folder.remove_if_empty()
    if INDEX_NAME not in names and step not in listing.file_steps:
        remove_reports(listing.run, listing.reports.pop(step, ()))


def listed_files(folder: NamedPlace, limits: Limits | None) -> set[str] | None:
    """List the data files of the checkpoint in `folder`, or return `None` if it is unreadable."""
    with suppress(PytreeError), open_checkpoint(folder, limits) as index:
        return array_files_of(index.document)
    return None


def remove_index(folder: NamedPlace) -> None:
    """Delete a checkpoint's `index.pytree`, so that the checkpoint no longer loads.

    If `folder` is a symbolic link, only the link is deleted.
    """
    (folder if folder.is_link() else folder.child(INDEX_NAME)).remove()


def prune_step(listing: RunListing, step: int) -> None:
    """Delete an old checkpoint, unless Windows refuses because its file is open.

    A later save then tries again.
    """
    folder = step_folder(listing.run, step)
    if step in listing.file_steps:
        if not step_file(listing.run, step).remove_unless_in_use():
            return
        listing.file_steps.remove(step)
    if step not in listing.folder_steps:
        return clear_step(listing, step, None)
    # Deleting a folder takes many operations. If the process is killed, the lease tells the next
    # save to finish them.
    lease = Lease(listing.run, step)
    try:
        # Go on even if the lease cannot be written, because a full disk needs this deletion the
        # most.
        with suppress(Exception):
            lease.take()
        if (folder if folder.is_link() else folder.child(INDEX_NAME)).remove_unless_in_use():
            clear_step(listing, step, None)
        lease.release()
    finally:
        lease.abandon()
