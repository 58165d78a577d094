"""`Checkpoints`: a directory of numbered steps."""

import operator
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from .._background.queue import SaveQueue
from .._base.errors import PytreeError
from .._base.signals import interruptible
from .._load.api import load
from .._load.checkpoint import open_checkpoint
from .._load.options import LoadOptions, LoadOptionsButLike, NoTemplate, Template
from .._save.api import SaveOptions
from .._save.incremental import IncrementalWriter, Previous
from .._save.prepared import PreparedSave
from .._storage.locations import directory_place
from .._storage.places import LocalPlace
from .listing import RunListing, step_file, step_folder, step_number
from .policy import Policy
from .run import RunDirectory, StepOptions
from .step_save import StepSave

if TYPE_CHECKING:
    from concurrent.futures import Future


class Checkpoints:
    """Numbered checkpoints in one directory. With `keep=`, old steps are deleted.

    `keep`, `keep_every`, `best`, `mode`, `keep_best` and `incremental` are stored in the directory
    by each save. If you leave one of them out, the stored value applies.

    A save that returns leaves a step that loads, and a save that fails leaves the run as it was.
    That holds while other processes, threads and signal handlers save into the same directory.

    If a background save fails and you never ask its future for the result, the next save, `wait`
    or `load` raises that error. So does the end of a `with` block, which waits for the saves.

    Args:
        directory: A path or a URL.
        keep: How many of the highest steps to keep. If it is `None`, or has never been given for
            this directory, no step is deleted.
        keep_every: Also keep each step that is a multiple of this.
        best: Also keep the step that has the best number under this key, in its `metadata` or
            from `report`.
        mode: Whether the lowest or the highest number is the best. It may be left out, for `"min"`,
            if the key has `loss`, `error` or `perplexity` in it.
        keep_best: How many of the best steps to keep, by default 1.
        incremental: Write only the large arrays that have changed since the last step. Each step
            is then a directory, whole by itself, with hard links to what is unchanged.
        storage_options: Passed to fsspec, for a URL.
        options: Options of `save` and of `load`, as defaults for every call.

    Attributes:
        loaded_step: The step that the last `load` returned.

    Examples:
        >>> import pytree_plugins as pt
        >>> checkpoints = pt.Checkpoints("run", keep=2)
        >>> for step in (100, 200, 300):
        ...     checkpoints.save(step, {"step": step})
        >>> checkpoints.steps(), checkpoints.load()
        ([200, 300], {'step': 300})
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        keep: int | EllipsisType | None = ...,
        *,
        keep_every: int | EllipsisType | None = ...,
        best: str | EllipsisType | None = ...,
        mode: Literal["min", "max"] | None = None,
        keep_best: int | EllipsisType | None = ...,
        incremental: bool | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        place = directory_place(directory, storage_options)
        policy: dict[str, Any] = {
            "keep": keep,
            "keep_every": keep_every,
            "best": best,
            "mode": ... if mode is None else mode,
            "keep_best": keep_best,
            "incremental": ... if incremental is None else incremental,
        }
        self._run = RunDirectory(place, policy, options)
        self._queue = SaveQueue(place.identity())
        self.loaded_step: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._queue.wait()
        # Raise a background save's error only if the `with` body has raised no error of its own.
        if error is None:
            self._queue.raise_failure()

    @interruptible
    def save(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> None:
        """Save a numbered checkpoint, and delete the old ones that `keep=` does not cover.

        The options are those of `pt.save`.

        After a `load` of an earlier step, a save at or below a step that is there is a rollback:
        the steps above the loaded one are set aside, as by `rewind`.

        Raises:
            StepExistsError: If there is a step as high as this one, unless this is a rollback or
                the step that this object last saved or loaded.
        """
        step_save = StepSave(self._run, step_number(step))
        self._queue.finish()
        try:
            self._write(step_save, self._begin(step_save, tree, options))
        finally:
            step_save.close()

    @interruptible
    def save_async(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> "Future[None]":
        """Copy a tree's arrays, and write the numbered checkpoint on a background thread.

        This first waits for the run's previous background save, as that save decides which steps
        the run has. A tree that cannot be saved and a `StepExistsError` are raised at once; a later
        error, such as a full disk, is set on the returned future.
        """
        step_save = StepSave(self._run, step_number(step))
        self._queue.finish()

        def write(prepared: PreparedSave) -> None:
            try:
                self._write(step_save, prepared)
            finally:
                step_save.close()

        def snapshot() -> Callable[[], None]:
            try:
                prepared = self._begin(step_save, tree, options)
                prepared.snapshot()
            except BaseException:
                step_save.close()
                raise
            return partial(write, prepared)

        return self._queue.submit(step_file(self._run.place, step_save.step).name, snapshot)

    def _begin(self, step_save: StepSave, tree: Any, given: Mapping[str, Any]) -> PreparedSave:
        options = {**self._run.save_options, **given}
        # Drop `storage_options`, which was applied when the checkpoint directory was opened.
        options.pop("storage_options", None)
        prepared = PreparedSave(tree, **options)
        step_save.begin(options.get("metadata"))
        return prepared

    def _write(self, step_save: StepSave, prepared: PreparedSave) -> None:
        step = step_save.step
        if (folder := self._incremental_folder(step, step_save.policy)) is None:
            return prepared.write(step_file(self._run.place, step), step_save.commit)
        writer = IncrementalWriter(folder, self._previous(step_save.listing, step))
        prepared.write_incrementally(
            writer, lambda publish: step_save.commit(publish, writer.used, writer.damaged)
        )

    def _incremental_folder(self, step: int, policy: Policy) -> LocalPlace | None:
        """Return the folder for an incremental checkpoint, or `None` to save a single file.

        An object store has no hard links. And a symbolic link leads to a folder that is not the
        run's, so a save replaces the link rather than write into that folder.
        """
        folder = step_folder(self._run.place, step)
        if policy.incremental and isinstance(folder, LocalPlace) and not folder.is_link():
            return folder
        return None

    def _previous(self, listing: RunListing, step: int) -> Previous | None:
        """Find the latest readable checkpoint, so that a new one can hard-link to its files."""
        for _, place in listing.descending(below=step + 1):
            assert isinstance(place, LocalPlace)
            limits = self._run.reader.limits
            with suppress(PytreeError, OSError), open_checkpoint(place, limits) as file:
                return Previous(place, list(file.document.segment_files.values()))
        return None

    @interruptible
    def report(self, step: int, numbers: Mapping[str, Any]) -> None:
        """Record metrics, such as a validation loss, for a checkpoint that is already saved.

        Any process may report, such as a separate evaluator. In every process, a reported number
        counts for `best=` in place of the same key in the step's metadata.

        Raises:
            FileNotFoundError: If the run has no such step, perhaps because it has been pruned.

        Examples:
            >>> import pytree_plugins as pt
            >>> checkpoints = pt.Checkpoints("evaluated", best="loss")
            >>> for step in (100, 200):
            ...     checkpoints.save(step, {"step": step})
            >>> pt.Checkpoints("evaluated").report(100, {"loss": 0.1})
            >>> checkpoints.best_step()
            100
        """
        self._queue.wait()
        self._run.report(step, numbers)

    def wait(self) -> None:
        """Wait for the background saves, and raise any save error not yet reported."""
        self._queue.finish()

    @interruptible
    def rewind(self, step: int) -> None:
        """Move all checkpoints with a number above `step` into a backup folder.

        With `step=-1`, all checkpoints are moved.

        They move into a new folder such as `set-aside-001`, which is never deleted, and which
        `Checkpoints` can open.
        """
        self._queue.finish()
        self._run.rewind(step)

    @interruptible
    def steps(self) -> list[int]:
        """List the saved steps in ascending order, after waiting for background saves."""
        self._queue.wait()
        return self._run.steps()

    @interruptible
    def best_step(self) -> int | None:
        """Return the step with the best metric, or `None` if no step has one."""
        self._queue.wait()
        return self._run.best_step()

    @overload
    def load(
        self,
        step: int | None = None,
        *,
        like: NoTemplate = None,
        **options: Unpack[LoadOptionsButLike],
    ) -> Any: ...
    @overload
    def load(
        self, step: int | None = None, *, like: Template, **options: Unpack[LoadOptionsButLike]
    ) -> Template: ...
    @interruptible
    def load(self, step: int | None = None, **options: Unpack[LoadOptions]) -> Any:
        """Load a checkpoint, by default the latest undamaged one, with `pt.load`'s options.

        Raises:
            FileNotFoundError: If there is no such step, or none at all.
        """
        self._queue.finish()
        chosen: dict[str, Any] = {**self._run.load_options, **options}
        self.loaded_step, tree = self._run.load(step, partial(load, **chosen), operator.call)
        return tree

    def path(self, step: int) -> str:
        """Return the path or the URL of the checkpoint with the number `step`."""
        self._queue.wait()
        run, step = self._run.place, step_number(step)
        place = RunListing(run).find(step) or self._incremental_folder(
            step, self._run.current_policy()
        )
        return (place or step_file(run, step)).current_location()
