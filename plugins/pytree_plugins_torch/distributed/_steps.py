"""Numbered steps for a run of several ranks."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import torch.distributed as dist

import pytree_plugins as pt

from . import _calls
from ._background import start_save
from ._side_group import finish_background_save, on_first_rank, used_side_group


class Checkpoints(pt.ShardedCheckpoints):
    """Numbered sharded checkpoints. It takes `pt.Checkpoints`' arguments, but for `incremental`.

    Every rank of `process_group`, by default all, makes every call but `path`, `report` and `wait`.
    Each call first waits for a background save.
    """

    def __init__(
        self, *arguments: Any, process_group: dist.ProcessGroup | None = None, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._group = process_group

    def save(self, step: int, state: dict[Any, Any], **options: Any) -> None:
        """Save a step, then delete those no longer kept. It takes the options of `save`."""

        def save(directory: str, tidy: Callable[[], None], **chosen: Any) -> None:
            _calls.save(state, directory, process_group=self._group, **chosen)
            self.on_leader(tidy)

        self.save_with(save, step, **options)

    def save_async(self, step: int, state: dict[Any, Any], **options: Any) -> "Future[None]":
        """Save a step in the background, as the function `save_async` saves a directory."""

        def start(directory: str, tidy: Callable[[], None], **chosen: Any) -> "Future[None]":
            get_state = partial(_calls.with_state_dicts, state)
            return start_save(get_state, directory, self._group, tidy, **chosen)

        future: Future[None] = self.save_with(start, step, **options)
        return future

    def wait(self) -> None:
        """Wait for a background save, and raise its error unless this rank has seen that."""
        used_side_group(self._group).queue.finish()

    def report(self, step: int, numbers: Mapping[str, Any]) -> None:
        """Record numbers for a step, as `pt.Checkpoints` does. One rank alone may call this."""
        used_side_group(self._group).queue.wait()
        super().report(step, numbers)

    def load(self, state: dict[Any, Any], step: int | None = None, **options: Any) -> None:
        """Load a step in place, by default the latest one that is undamaged for every rank."""

        def load(directory: str, **chosen: Any) -> None:
            _calls.load(state, directory, process_group=self._group, **chosen)

        self.load_with(load, step, **options)

    def on_leader(self, function: Callable[[], Any]) -> Any:
        """Wait for a background save, then call a function on the first rank for all."""
        finish_background_save(self._group)
        return on_first_rank(function, self._group)
