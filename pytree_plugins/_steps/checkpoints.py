"""`Checkpoints`: a directory of numbered steps."""

import os
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from .._load.loading import load
from .._load.options import LoadOptions
from .._save.saving import SaveOptions, save
from .._save.turns import LINE
from .._storage.locations import named_place
from .background import in_background
from .retention import Retention, StepOptions
from .step_files import step_number

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .future import SaveFuture


class Checkpoints:
    """Numbered checkpoints in one directory, of which the latest few and the best are kept.

    An old step is deleted only once a new one is on disk, and no other file is ever touched.
    Within a `with` block, a background save's error that nobody has asked for is raised by the
    next save, by `wait`, or at the end of the block, which waits for the saves.

    Args:
        directory: A path or a URL.
        keep: How many of the highest steps to keep; `None` keeps all.
        keep_every: Also keep each step that is a multiple of this.
        best: Also keep the step whose `metadata` has the best number under this key.
        mode: Whether the lowest or the highest number is the best.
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
        keep: int | None = 3,
        *,
        keep_every: int | None = None,
        best: str | None = None,
        mode: Literal["min", "max"] = "min",
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        self._directory = named_place(directory, storage_options)
        self._retention = Retention(self._directory, keep, keep_every, best, mode, options)
        self._watched: list[SaveFuture] | None = None  # A list within a `with` block.
        self.loaded_step: int | None = None

    def __enter__(self) -> Self:
        self._watched = []
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._wait_quietly()
            if error is None:  # Another error is not to be hidden. Ours are then logged.
                self._raise_unclaimed()
        finally:
            self._watched = None

    def save(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> None:
        """Save a step, then delete those no longer kept. It takes the options of `save`."""
        step, chosen = step_number(step), self._retention.options_for_save(options)
        self.wait()
        save(tree, self._retention.files.file(step), **chosen)
        self._retention.tidy(step)

    def save_async(self, step: int, tree: Any, **options: Unpack[SaveOptions]) -> "Future[None]":
        """Do the same in the background, as `save_async` does."""
        step, chosen = step_number(step), self._retention.options_for_save(options)
        chosen.pop("storage_options", None)  # As in `save`, the directory has its own.
        self._raise_unclaimed()
        place, queue = self._retention.files.file(step), self._directory.identity()
        future = in_background(tree, place, queue, partial(self._retention.tidy, step), **chosen)
        if self._watched is not None:
            self._watched.append(future)
        return future

    def wait(self) -> None:
        """Wait for the directory's background saves. Only in a `with` block does it raise."""
        self._wait_quietly()
        self._raise_unclaimed()

    def _wait_quietly(self) -> None:
        LINE.wait_for(self._directory.identity())

    def _raise_unclaimed(self) -> None:
        errors = []
        for future in list(self._watched or ()):
            if self._watched and (future.done() or future.unclaimed is not None):
                self._watched.remove(future)
                if (error := future.claim()) is not None:
                    errors.append(error)
        for later in errors[1:]:
            errors[0].add_note(f"A later background save failed too: {later}")
        if errors:
            raise errors[0]

    def steps(self) -> list[int]:
        """List the saved steps in ascending order, after waiting for background saves."""
        self._wait_quietly()
        return list(self._retention.files.saved())

    def best_step(self) -> int | None:
        """Return the step with the best metric, or `None` if no step has one."""
        self._wait_quietly()
        return self._retention.best_step()

    def load(self, step: int | None = None, **options: Unpack[LoadOptions]) -> Any:
        """Load a step, by default the latest undamaged one. It takes the options of `load`.

        Raises:
            FileNotFoundError: If there is no such step, or none at all.
        """
        self._wait_quietly()
        retention = self._retention
        chosen: dict[str, Any] = {**retention.load_options, **options}
        self.loaded_step, tree = retention.load(
            retention.files.saved, step, partial(load, **chosen)
        )
        return tree

    def path(self, step: int) -> str:
        """Return the path or the URL of a step's file or directory, such as for `inspect`."""
        files, step = self._retention.files, step_number(step)
        return files.saved().get(step, files.file(step)).current_location()
