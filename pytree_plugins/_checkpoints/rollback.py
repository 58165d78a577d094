"""Roll a run back: move the steps above a given one into a folder such as `set-aside-001`.

That takes many operations, so a rollback first writes one marker file, which hides those steps. If
the process is killed, the next save finishes the move. If a move fails, the steps that have moved
are moved back. At every moment, each step is whole in at least one of the two places.
"""

from collections.abc import Collection
from contextlib import suppress

from .._base.limits import Limits
from .._base.warn import warn
from .._storage.atomic import target_of_temp
from .._storage.framing import INDEX_NAME
from .._storage.places import NamedPlace
from .array_files import is_array_file
from .deleting import listed_files
from .listing import Marker, RunListing, step_file, step_folder


class Rollback:
    """One rollback of a locked run.

    Args:
        listing: The run.
        marker: Says which steps move, and into which folder.
        busy: The steps that other saves are writing. Their unfinished files stay in the run.
        limits: For reading the index of such a step.
    """

    def __init__(
        self, listing: RunListing, marker: Marker, busy: Collection[int], limits: Limits | None
    ) -> None:
        self._listing, self._marker, self._busy, self._limits = listing, marker, busy, limits
        self._marker_file = listing.run.child(marker.name)
        self._aside = listing.run.child(marker.folder_name)
        # A pair `(name, is_folder)` for each file or folder that has been moved so far.
        self._moved: list[tuple[str, bool]] = []

    def carry_out(self) -> None:
        """Move the rolled-back checkpoints into a backup folder, undoing the moves on failure."""
        try:
            self._marker_file.write_bytes(b"The next save finishes this rollback.\n")
            self._move_steps()
            self._marker_file.remove()
        except BaseException as error:
            self.undo(is_only_a_copy=True)
            error.add_note(f"The steps above {self._marker.above} could not be set aside.")
            raise

    def undo(self, *, is_only_a_copy: bool = False) -> None:
        """Undo a rollback, by moving the checkpoints back from the backup folder.

        A checkpoint that fails to move stays whole in the backup folder.

        Args:
            is_only_a_copy: Whether a step that is in both places is sure to be the same step. It
                is not once the save has tried to commit, as an upload can fail and yet succeed.
        """
        run = self._listing.run
        while self._moved:
            name, is_folder = self._moved.pop()
            with suppress(Exception):
                if not _is_complete(run, name, is_folder):
                    _rename_or_copy(self._aside.child(name), run.child(name), is_folder)
                elif not is_only_a_copy:
                    continue
                _remove(self._aside.child(name), is_folder)
        self._aside.remove_if_empty()
        with suppress(Exception):
            self._marker_file.remove()

    def finish(self) -> None:
        """Finish a rollback that was interrupted when its process was killed.

        A rollback moves aside every checkpoint that is later than a given step.

        If the move fails, a warning is given and the rollback is cancelled.
        """
        try:
            self._move_steps()
        except Exception as error:
            warn(
                f"an interrupted rollback could not set aside every step above "
                f"{self._marker.above}, so the others are steps of the run again: {error}"
            )
        self._marker_file.remove()

    def _move_steps(self) -> None:
        """Move the checkpoints being rolled back into the backup folder, highest step first.

        That order means that the remaining steps never have a gap.

        In an object store, which cannot rename, every step is copied before any is deleted. A
        failed copy, which is the likely failure, then leaves nothing to be copied back.
        """
        listing, run = self._listing, self._listing.run
        steps = listing.file_steps | listing.folder_steps | listing.reports.keys()
        copied: list[tuple[NamedPlace, bool]] = []
        for step in sorted((n for n in steps if n > self._marker.above), reverse=True):
            places = [(step_file(run, step), False)] if step in listing.file_steps else []
            if step in listing.folder_steps:
                folder = step_folder(run, step)
                if step not in self._busy or folder.is_link():
                    places.append((folder, True))
                elif self._copy_from_busy_folder(folder):
                    copied.append((folder.child(INDEX_NAME), False))
            places += [(run.child(name), False) for name in listing.reports.get(step, ())]
            for place, is_folder in places:
                self._moved.append((place.base_name, is_folder))
                if not _rename_or_copy(place, self._aside.child(place.base_name), is_folder):
                    copied.append((place, is_folder))
        for place, is_folder in copied:
            _remove(place, is_folder)

    def _copy_from_busy_folder(self, folder: NamedPlace) -> bool:
        """Back up an old checkpoint from a folder that a new save is writing into.

        The new save is for the same step.

        That save is often the one that causes this rollback. Its new files must stay, so only the
        old index is deleted. The save clears the old array files when it ends.
        """
        if INDEX_NAME not in (names := folder.listing().files):
            return False
        listed = listed_files(folder, self._limits)
        new = [n for n in names if is_array_file(n) and listed is not None and n not in listed]
        self._moved.append((folder.base_name, True))
        _copy_folder(folder, self._aside.child(folder.base_name), leaving_out=new)
        return True


def _is_complete(directory: NamedPlace, name: str, is_folder: bool) -> bool:
    """Tell whether `name` exists in `directory`; a folder must also have its `index.pytree`."""
    if is_folder:
        directory, name = directory.child(name), INDEX_NAME
    return name in directory.listing().files


def _rename_or_copy(source: NamedPlace, target: NamedPlace, is_folder: bool) -> bool:
    """Rename `source` to `target`, or fall back to copying.

    The result is true if the rename worked.
    """
    if source.rename_to(target):
        return True
    if is_folder:
        _copy_folder(source, target)
    else:
        source.copy_to(target)
    return False


def _copy_folder(source: NamedPlace, target: NamedPlace, leaving_out: Collection[str] = ()) -> None:
    """Copy a checkpoint's folder, with `index.pytree` last, so that a partial copy never loads.

    Files that an interrupted call has already copied are kept.
    """
    files, folders = source.listing()
    for name in folders:
        _copy_folder(source.child(name), target.child(name))
    wanted = set(files).difference(leaving_out, target.listing().files)
    for name in sorted(wanted, key=lambda name: name == INDEX_NAME):
        if target_of_temp(name) is None:
            source.child(name).copy_to(target.child(name))


def _remove(place: NamedPlace, is_folder: bool) -> None:
    """Delete a checkpoint's file or folder, starting with `index.pytree` if there is one.

    A folder without its index does not count as a step, so an interruption leaves no half-deleted
    step.
    """
    if not is_folder or place.is_link():
        return place.remove()
    files, folders = place.listing()
    for name in (*sorted(files, key=lambda name: name != INDEX_NAME), *folders):
        _remove(place.child(name), name in folders)
    place.remove_if_empty()
