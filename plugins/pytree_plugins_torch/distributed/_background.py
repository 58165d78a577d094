"""A sharded save in the background: DCP's steps, on copies of the shards, over a side group."""

import io
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.planner import SavePlan, WriteItem
from torch.distributed.tensor import DTensor

import pytree_plugins as pt

from . import _outline
from ._location import Directory
from ._side_group import SideGroup, side_group_of
from ._writing import PytreeSavePlanner, PytreeWriter, memory_of


def start_save(
    get_state: Callable[[], Any],
    directory: Directory,
    group: dist.ProcessGroup | None,
    afterwards: Callable[[], None] = lambda: None,
    **options: Any,
) -> "Future[None]":
    """Take a snapshot on every rank, and go on in the background.

    `options` are those of `PytreeWriter`. The first rank calls `afterwards` once it has committed.
    """
    side = side_group_of(group)
    side.queue.wait()
    state = get_state()  # This may make collectives, so no rank may skip it by failing earlier.

    def snapshot() -> Callable[[], None]:
        saves: list[_Save] = []

        def take() -> None:
            side.queue.raise_failure()
            saves.append(_Save(state, directory, side, afterwards, **options))

        side.agree(take, None)
        return saves.pop().finish

    return side.queue.submit("a sharded directory", snapshot)


class _Save:
    """One rank's part of a save. Creating this takes all that is needed from the live state."""

    def __init__(
        self,
        state: Any,
        directory: Directory,
        side: SideGroup,
        afterwards: Callable[[], None],
        *,
        metadata: Any = None,
        **options: Any,
    ) -> None:
        self._side, self._afterwards = side, afterwards
        shared = {name: options[name] for name in ("trust", "registry") if name in options}
        # Encoding the metadata checks it, and decoding it without plugins gives an exact copy.
        limits, no_plugins = options.get("limits"), pt.Registry(discover=False)
        encoded = io.BytesIO(pt.dumps(None, metadata=metadata, limits=limits, **shared))
        metadata = pt.inspect(encoded, limits=limits, registry=no_plugins).metadata
        self._writer = PytreeWriter(directory, metadata=metadata, **options)
        self._planner = _SnapshotPlanner(state, **shared)

    def finish(self) -> None:
        """Take the steps of `dcp.save`: plan on each rank, merge the plans, write, and commit."""
        planner, writer, side = self._planner, self._writer, self._side
        merged: list[Any] = []

        def plan_here() -> SavePlan:
            planner.set_up_from_snapshot(side)
            return writer.prepare_local_plan(planner.create_local_plan())

        def merge(plans: list[SavePlan]) -> list[SavePlan]:
            plans, metadata = planner.create_global_plan(plans)
            merged.append(metadata)
            return writer.prepare_global_plan(plans)

        def commit(results: list[Any]) -> None:
            writer.finish(merged.pop(), results)
            self._afterwards()

        try:
            plan = side.agree(plan_here, merge)
            side.agree(lambda: writer.write_data(planner.finish_plan(plan), planner).wait(), commit)
        finally:
            vars(planner).clear()  # The copies go now, whatever may still refer to the planner.


class _SnapshotPlanner(PytreeSavePlanner):
    """Copies a state's tensors at once, and leaves the planning for later.

    A `DTensor` itself is kept only to tell where its shard belongs, which training does not change.
    """

    def __init__(self, state: Any, **options: Any) -> None:
        super().__init__(**options)
        self._encoded_outline, self._tensors = _outline.split(state, self._trust, self._registry)
        self._copies: dict[str, torch.Tensor] = {}
        copy_of_memory: dict[object, torch.Tensor] = {}  # Tied tensors share one copy.
        with torch.no_grad():
            for name, tensor in self._tensors.items():
                local = (tensor.to_local() if isinstance(tensor, DTensor) else tensor).detach()
                if (memory := memory_of(local)) not in copy_of_memory:
                    copy_of_memory[memory] = local.to("cpu", copy=True)
                self._copies[name] = copy_of_memory[memory]

    def set_up_from_snapshot(self, side: SideGroup) -> None:
        """Do what `set_up_planner` does with a live state."""
        tensors = {
            name: tensor if isinstance(tensor, DTensor) else self._copies[name]
            for name, tensor in self._tensors.items()
        }
        self._tensors = {}
        self._set_up(self._encoded_outline, tensors, side.rank == 0, is_alone=side.size == 1)

    def create_local_plan(self) -> SavePlan:
        """List this rank's shards, and let go of the live tensors."""
        plan = super().create_local_plan()
        self.state_dict = {
            key: self._copies[key] if isinstance(tensor, DTensor) else tensor
            for key, tensor in self.state_dict.items()
        }
        return plan

    def resolve_data(self, write_item: WriteItem) -> torch.Tensor:
        """Return the copy of a shard."""
        copy: torch.Tensor = self.state_dict[write_item.index.fqn]
        return copy
