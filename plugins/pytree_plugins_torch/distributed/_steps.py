"""Numbered steps for a run of several ranks."""

from collections.abc import Callable
from typing import Any

import torch.distributed as dist

import pytree_plugins as pt

from . import _calls


class Checkpoints(pt.ShardedCheckpoints):
    """Numbered sharded checkpoints. It takes `pt.Checkpoints`' arguments, but for `incremental`.

    Every rank of `process_group`, by default all, makes every call.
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

    def load(self, state: dict[Any, Any], step: int | None = None, **options: Any) -> None:
        """Load a step in place, by default the latest one that is undamaged for every rank."""

        def load(directory: str, **chosen: Any) -> None:
            _calls.load(state, directory, process_group=self._group, **chosen)

        self.load_with(load, step, **options)

    def on_leader(self, function: Callable[[], Any]) -> Any:
        """Call a function on the group's first rank, and broadcast how that ended."""
        if not (dist.is_available() and dist.is_initialized()):
            return function()
        outcome: list[Any] = [None, None]
        if dist.get_rank(self._group) == 0:
            try:
                outcome[0] = function()
            except Exception as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome, group=self._group, group_src=0)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]
