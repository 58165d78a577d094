"""DCP's save planner and storage writer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItem, WriteItemType
from torch.distributed.checkpoint.storage import StorageWriter, WriteResult
from torch.futures import Future

import pytree_plugins as pt

from . import _outline
from ._location import Directory, Located
from ._state import unwrap

_SHARED_OUT_FROM = 1 << 20


@dataclass(frozen=True)
class _Outline:
    """A rank's outline, on its way to the coordinator."""

    data: bytes


class PytreeSavePlanner(DefaultSavePlanner):
    """Plans a save for `PytreeWriter`: tensors go to shard files, and the rest into the index.

    Args:
        trust: As in `pytree_plugins.save`. Give the writer the same.
        registry: As in `pytree_plugins.save`. Give the writer the same.
    """

    def __init__(self, *, trust: Any = (), registry: pt.Registry | None = None) -> None:
        super().__init__(flatten_state_dict=False, flatten_sharded_tensors=False)
        self._trust, self._registry = pt.Trust(trust), registry

    def set_up_planner(
        self, state_dict: dict[str, Any], storage_meta: Any = None, is_coordinator: bool = False
    ) -> None:
        """Separate the tensors from the rest of the state."""
        self._outline, tensors = _outline.split(unwrap(state_dict), self._trust, self._registry)
        super().set_up_planner(dict(tensors), storage_meta, is_coordinator)

    def create_local_plan(self) -> SavePlan:
        """List this rank's shards, without the empty ones that uneven sharding leaves."""
        items = super().create_local_plan().items
        filled = [item for item in items if item.tensor_data and all(item.tensor_data.chunk.sizes)]
        return SavePlan(filled, planner_data=_Outline(self._outline))

    def create_global_plan(self, all_plans: list[SavePlan]) -> tuple[list[SavePlan], Metadata]:
        """Merge the ranks' states, and choose one writer for each replicated shard."""
        outline = _outline.merge((plan.planner_data.data for plan in all_plans), self._registry)
        # Small buffers may differ a little between ranks, so take them all from the same one.
        taken: set[str] = set()
        plans = []
        for plan in all_plans:
            items = [item for item in plan.items if item.index.fqn not in taken]
            taken.update(item.index.fqn for item in items if _is_small_and_whole(item))
            plans.append(SavePlan(items))
        plans, metadata = super().create_global_plan(plans)
        return plans, replace(metadata, planner_data=outline)


def _is_small_and_whole(item: WriteItem) -> bool:
    return (
        item.type is WriteItemType.TENSOR and (item.tensor_storage_size() or 0) < _SHARED_OUT_FROM
    )


class PytreeWriter(Located, StorageWriter):
    """Writes a `.pytree` file for each rank, and then the index. Use `PytreeSavePlanner` with it.

    Args:
        directory: A path or a URL that all ranks reach; or else pass DCP's `checkpoint_id=`.
        metadata: Stored in the index, where `inspect` shows it. The coordinator's is used.
        trust: As in `pt.save`.
        compress: As in `pt.save`.
        fsync: As in `pt.save`.
        limits: As in `pt.save`.
        storage_options: As in `pt.save`.
        registry: As in `pt.save`.
    """

    def __init__(
        self,
        directory: Directory | None = None,
        *,
        metadata: Any = None,
        trust: Any = (),
        compress: bool = False,
        fsync: bool = True,
        limits: pt.Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
        registry: pt.Registry | None = None,
    ) -> None:
        self._directory, self._metadata, self._registry = directory, metadata, registry
        self._options: dict[str, Any] = {
            "trust": pt.Trust(trust),
            "compress": compress,
            "fsync": fsync,
            "limits": limits,
            "storage_options": storage_options,
        }

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Refuse a save without coordination, where each rank would delete the others' files."""
        if not kwargs.get("use_collectives", True):
            raise ValueError("PytreeWriter commits one index for all ranks: keep use_collectives")

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        """Refuse the plans of DCP's own planner, which pickles."""
        if not isinstance(plan.planner_data, _Outline):
            raise TypeError("PytreeWriter needs planner=PytreeSavePlanner()")
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        """Tell each rank the number for its file."""
        return [replace(plan, storage_data=rank) for rank, plan in enumerate(plans)]

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        """Write this rank's shards to a new file."""
        arrays: dict[int, torch.Tensor] = {}
        key_of_memory: dict[object, int] = {}
        keys = []
        for item in plan.items:
            tensor = planner.resolve_data(item)
            assert isinstance(tensor, torch.Tensor)
            tensor = tensor.detach()
            keys.append(key := key_of_memory.setdefault(_memory_of(tensor), len(arrays)))
            arrays.setdefault(key, tensor)
        file = self._store().write_shards(plan.storage_data, arrays) if arrays else ""
        results = []
        for item, key in zip(plan.items, keys, strict=True):
            shard = pt.Shard(file, key, tuple(item.index.offset or ()), tuple(arrays[key].shape))
            results.append(WriteResult(item.index, arrays[key].nbytes, shard))
        done: Future[list[WriteResult]] = Future()
        done.set_result(results)
        return done

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        """Commit the index. DCP calls this only once every rank has written its file."""
        # DCP goes on to pickle `metadata` for the other ranks, and the user's values may not.
        outline, metadata.planner_data = metadata.planner_data, None
        shards: dict[str, list[pt.Shard]] = {}
        for result in (result for of_rank in results for result in of_rank):
            shards.setdefault(result.index.fqn, []).append(result.storage_data)
        index = _outline.fill(outline, shards, self._registry)
        self._store().commit(index, metadata=self._metadata)


def _memory_of(tensor: torch.Tensor) -> object:
    """Return what is equal for tied tensors, and for no others."""
    if type(tensor) is not torch.Tensor or not tensor.data_ptr():
        return object()
    view = (tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg())
    return tensor.device, tensor.untyped_storage().data_ptr(), tensor.storage_offset(), view
