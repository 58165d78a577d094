"""`Checkpoints`: a directory of numbered steps."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from .._background.queue import SaveQueue
from .._base.errors import PytreeError
from .._base.signals import interruptible
from .._load.api import load
from .._load.checkpoint import open_checkpoint
from .._load.options import LoadOptions
from .._save.api import SaveOptions
from .._save.incremental import Previous
from .._save.prepared import PreparedSave
from .._storage.locations import named_place
from .._storage.places import LocalPlace
from .directory import remove_array_files
from .policy import Policy
from .run import Run, StepOptions
from .step_files import step_number

if TYPE_CHECKING:
    from concurrent.futures import Future


class Checkpoints:
    """Numbered checkpoints in one directory, of which the latest few and the best are kept.

    A save stores the arguments from `keep` to `incremental` in the directory, and one that is left
    out takes the stored value. An old step is deleted only once a new one is on disk.

    A background save's error that nobody has taken from its future is raised by the next save,
    `wait` or `load`, or at the end of a `with` block, which waits for the saves.

    Args:
        directory: A path or a URL.
        keep: How many of the highest steps to keep, 3 in a new directory; `None` keeps all.
        keep_every: Also keep each step that is a multiple of this.
        best: Also keep the step whose `metadata` has the best number under this key.
        mode: Whether the lowest or the highest number is the best. It may be left out, for `"min"`,
            if the key has `loss`, `error` or `perplexity` in it.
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
        incremental: bool | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        place = named_place(directory, storage_options)
        self._run = Run(place, keep, keep_every, best, mode, options, incremental)
        self._queue = SaveQueue(place.identity())
        self.loaded_step: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._queue.wait()
        if error is None:  # Another error is not to be hidden. Ours is then logged.
            self._queue.raise_failure()

    @interruptible
    def save(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> None:
        """Save a step, then delete those no longer kept. It takes the options of `save`.

        After a `load` of an earlier step, a save at or below a step that is there is a rollback:
        the steps above the loaded one are set aside, as by `rewind`.

        Raises:
            StepExistsError: If there is a step as high as this one, unless this is a rollback or
                the step that this object last saved or loaded.
        """
        step = step_number(step)
        self._queue.finish()
        self._write(step, *self._prepare(step, tree, options))

    @interruptible
    def save_async(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> "Future[None]":
        """Do the same in the background, as `save_async` does."""
        step = step_number(step)
        if self._run.own_step is None or step < self._run.own_step:
            self._queue.wait()  # A pending save may be of a step that this one must not go below.
        self._queue.raise_failure()

        def snapshot() -> Callable[[], None]:
            prepared, policy = self._prepare(step, tree, options)
            prepared.snapshot()
            return partial(self._write, step, prepared, policy)

        return self._queue.submit(self._run.files.file(step).name, snapshot)

    def _prepare(
        self, step: int, tree: Any, given: Mapping[str, Any]
    ) -> tuple[PreparedSave, Policy]:
        options = {**self._run.save_options, **given}
        options.pop("storage_options", None)  # The directory has its own.
        prepared = PreparedSave(tree, **options)
        return prepared, self._run.begin_save(step, options.get("metadata"))

    def _write(self, step: int, prepared: PreparedSave, policy: Policy) -> None:
        if (folder := self._incremental_folder(step, policy)) is None:
            prepared.write(self._run.files.file(step))
        else:
            used = prepared.write_incrementally(folder, self._previous(step))
            remove_array_files(folder, set(folder.listing().files) - used)
        self._run.end_save(step, is_folder=folder is not None)

    def _incremental_folder(self, step: int, policy: Policy) -> LocalPlace | None:
        """An object store has no links, so there a step stays one file."""
        folder = self._run.files.folder(step)
        return folder if policy.incremental and isinstance(folder, LocalPlace) else None

    def _previous(self, step: int) -> Previous | None:
        """Return the latest step up to this one whose index can be read."""
        for number, place in reversed(self._run.files.contents().steps.items()):
            if number <= step and isinstance(place, LocalPlace):
                limits = self._run.load_options.get("limits")
                with suppress(PytreeError, OSError), open_checkpoint(place, limits) as file:
                    return Previous(place, list(file.document.segment_files.values()))
        return None

    def wait(self) -> None:
        """Wait for the directory's background saves, and raise an error that nobody has seen."""
        self._queue.finish()

    @interruptible
    def rewind(self, step: int) -> None:
        """Set aside every step above `step`; with -1, all of them.

        They move into a new folder such as `set-aside-001`, which is never deleted, and which
        `Checkpoints` can open.
        """
        self._queue.finish()
        self._run.rewind(step)

    @interruptible
    def steps(self) -> list[int]:
        """List the saved steps in ascending order, after waiting for background saves."""
        self._queue.wait()
        return list(self._run.files.saved())

    @interruptible
    def best_step(self) -> int | None:
        """Return the step with the best metric, or `None` if no step has one."""
        self._queue.wait()
        return self._run.best_step()

    @interruptible
    def load(self, step: int | None = None, **options: Unpack[LoadOptions]) -> Any:
        """Load a step, by default the latest undamaged one. It takes the options of `load`.

        Raises:
            FileNotFoundError: If there is no such step, or none at all.
        """
        self._queue.finish()
        chosen: dict[str, Any] = {**self._run.load_options, **options}
        self.loaded_step, tree = self._run.load(
            self._run.files.saved, step, partial(load, **chosen)
        )
        return tree

    def path(self, step: int) -> str:
        """Return the path or the URL of a step's file or directory, such as for `inspect`."""
        files, step = self._run.files, step_number(step)
        place = files.saved().get(step) or self._incremental_folder(
            step, self._run.current_policy()
        )
        return (place or files.file(step)).current_location()
