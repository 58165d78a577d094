"""`ShardedCheckpoints`: numbered steps, for a plugin that coordinates several processes."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from types import EllipsisType
from typing import Any, Literal, Unpack

from .._base.signals import interruptible
from .._storage.locations import directory_place
from .._storage.places import NamedPlace
from .deleting import listed_files
from .listing import step_folder, step_number
from .run import RunDirectory, StepOptions
from .step_save import StepSave

_open_saves: "weakref.WeakKeyDictionary[StepSave, object]" = weakref.WeakKeyDictionary()
"""The unfinished sharded saves that this process leads, each with its step folder's identity."""


def open_save_of(folder: NamedPlace) -> StepSave | None:
    """Find this process's unfinished sharded save into `folder`, or return `None`.

    A plugin is given only the folder's path, and makes its own `ShardedDirectory` of it. This is
    how that object's `commit` finds the run that the folder belongs to.
    """
    identity = folder.identity()
    saves = [save for save, of_folder in _open_saves.copy().items() if of_folder == identity]
    return next((save for save in reversed(saves) if not save.is_committed), None)


class ShardedCheckpoints(ABC):
    """Keeps and finds sharded steps by the rules of `Checkpoints`.

    It takes the arguments of `Checkpoints`, except that `incremental` cannot be true. A subclass
    supplies `on_leader`, and builds its `save` and `load` on `save_with` and `load_with`. All
    processes must call each method together, except `path` and `report`.

    Attributes:
        loaded_step: The step that the last load returned.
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
        incremental: Literal[False] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        if incremental:
            raise ValueError(
                "sharded steps cannot be incremental: each process writes all its shards into one "
                "file, so no array has a file of its own that a later step could link to. Leave "
                "out incremental=, or save the frozen weights once, apart from the steps"
            )
        place = directory_place(directory, storage_options)
        policy = {"keep": keep, "keep_every": keep_every, "best": best, "keep_best": keep_best}
        self._run = RunDirectory(place, {**policy, "mode": ... if mode is None else mode}, options)
        self._access = {"storage_options": place.storage_options}
        self.loaded_step: int | None = None

    @abstractmethod
    def on_leader(self, function: Callable[[], Any]) -> Any:
        """Call `function` in the leading process, and give its result or error to all processes."""

    def steps(self) -> list[int]:
        """List the saved steps in ascending order."""
        return list(self.on_leader(self._run.steps))

    def best_step(self) -> int | None:
        """Return the step with the best metric, or `None` if no step has one."""
        best: int | None = self.on_leader(self._run.best_step)
        return best

    def path(self, step: int) -> str:
        """Return the path or the URL of a step's directory.

        A single process may call this alone.
        """
        return step_folder(self._run.place, step_number(step)).current_location()

    @interruptible
    def rewind(self, step: int) -> None:
        """Move all checkpoints above `step` into a backup folder, like `Checkpoints.rewind`."""
        self.on_leader(partial(self._run.rewind, step))

    @interruptible
    def report(self, step: int, numbers: Mapping[str, Any]) -> None:
        """Record metrics for a step, as `Checkpoints.report` does.

        One process may call this alone.
        """
        self._run.report(step, numbers)

    @interruptible
    def save_with(self, save: Callable[..., Any], step: int, **options: Any) -> Any:
        """Save a sharded checkpoint through a framework's own `save` function.

        The call is `save(directory, tidy, **options)`, and its result is returned.

        `save` has every process write its shards into `directory`. It then has the leader call
        `ShardedDirectory.commit`, and after that `tidy()`, which ends the save. To go on in the
        background, `save` returns a future. If `save` or that future fails, the step's new files
        are deleted.
        """
        number, chosen = step_number(step), {**self._access, **self._run.save_options, **options}
        step_save, folder = StepSave(self._run, number), step_folder(self._run.place, number)

        def begin() -> None:
            step_save.begin(chosen.get("metadata"))
            _open_saves[step_save] = folder.identity()

        def close(_: object = None) -> None:
            _open_saves.pop(step_save, None)
            step_save.close()

        def tidy() -> None:
            if step_save in _open_saves and not step_save.is_committed:
                step_save.adopt(listed_files(folder, self._run.reader.limits) or set())
            close()

        try:
            self.on_leader(begin)
            result = save(self.path(number), tidy, **chosen)
        except BaseException:
            close()
            raise
        if isinstance(result, Future):
            result.add_done_callback(close)
        return result

    @interruptible
    def load_with(self, load: Callable[..., Any], step: int | None, **options: Any) -> Any:
        """Load a sharded checkpoint by calling the `load` function that the caller passes.

        The call is `load(directory, **options)`, for `step` or else the latest undamaged step.

        If `load` fails in one process, it must raise the same class of error in all.
        """
        chosen = {**self._access, **self._run.load_options, **options}
        self.loaded_step, result = self._run.load(
            step, lambda place: load(place.current_location(), **chosen), self.on_leader
        )
        return result
