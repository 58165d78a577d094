"""`ShardedCheckpoints`: numbered steps, for a plugin that coordinates several processes."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from types import EllipsisType
from typing import Any, Literal, Unpack

from .._base.signals import interruptible
from .._storage.locations import named_place
from .run import Run, StepOptions
from .step_files import step_number


class ShardedCheckpoints(ABC):
    """Keeps and finds sharded steps by the rules of `Checkpoints`, whose arguments it takes.

    A subclass supplies `on_leader`, and builds its `save` and `load` on `save_with` and
    `load_with`. Every process makes every call.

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
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[StepOptions],
    ) -> None:
        place = named_place(directory, storage_options)
        self._run = Run(place, keep, keep_every, best, mode, options)
        self._access = {"storage_options": place.storage_options}
        self.loaded_step: int | None = None

    @abstractmethod
    def on_leader(self, function: Callable[[], Any]) -> Any:
        """Call a function in one process. Give its result, or raise its error, in all."""

    def steps(self) -> list[int]:
        """List the saved steps in ascending order."""
        return list(self._saved())

    def best_step(self) -> int | None:
        """Return the step with the best metric, or `None` if no step has one."""
        best: int | None = self.on_leader(self._run.best_step)
        return best

    def path(self, step: int) -> str:
        """Return the path or the URL of a step's directory. One process alone may ask."""
        return self._run.files.folder(step_number(step)).current_location()

    @interruptible
    def rewind(self, step: int) -> None:
        """Set aside every step above `step`, as `Checkpoints.rewind` does."""
        self.on_leader(partial(self._run.rewind, step))

    @interruptible
    def save_with(self, save: Callable[..., Any], step: int, **options: Any) -> Any:
        """Return `save(directory, tidy, **options)`, with the defaults added to the options.

        Once the step is committed, `save` has one process call `tidy()`, which deletes old steps.
        """
        number, chosen = step_number(step), {**self._access, **self._run.save_options, **options}

        def begin() -> None:  # Its result would be sent to every process.
            self._run.begin_save(number, chosen.get("metadata"))

        self.on_leader(begin)
        tidy = partial(self._run.end_save, number, is_folder=True)
        return save(self.path(number), tidy, **chosen)

    @interruptible
    def load_with(self, load: Callable[..., Any], step: int | None, **options: Any) -> Any:
        """Return `load(directory, **options)` for a step, by default the latest undamaged one.

        If `load` fails in one process, it must raise the same class of error in all.
        """
        chosen = {**self._access, **self._run.load_options, **options}

        def load_step(name: str) -> Any:
            return load(self._run.files.directory.child(name).current_location(), **chosen)

        self.loaded_step, result = self._run.load(self._saved, step, load_step)
        return result

    def _saved(self) -> dict[int, str]:
        """Return the steps' names, as the leader sees them. Each process has its own way there."""

        def names() -> dict[int, str]:
            saved = self._run.files.saved()
            return {step: os.path.basename(place.location) for step, place in saved.items()}

        return dict(self.on_leader(names))
