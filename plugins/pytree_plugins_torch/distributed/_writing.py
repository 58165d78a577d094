"""DCP's save planner and storage writer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.distributed as dist
import xxhash
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner
from torch.distributed.checkpoint.storage import StorageWriter, WriteResult
from torch.distributed.tensor import DTensor
from torch.futures import Future

import pytree_plugins as pt

from .._saving import elements
from . import _outline
from ._location import Directory, Located
from ._side_group import has_ranks
from ._state import unwrap


@dataclass(frozen=True)
class _Outline:
    """A rank's outline, on its way to the coordinator, and the keys of its plain tensors."""

    data: bytes
    written_as: dict[str, str]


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
        outline, tensors = _outline.split(unwrap(state_dict), self._trust, self._registry)
        is_alone = not has_ranks() or dist.get_world_size() == 1
        self._set_up(outline, tensors, is_coordinator, is_alone=is_alone)

    def _set_up(
        self, outline: bytes, tensors: dict[str, torch.Tensor], is_coordinator: bool, is_alone: bool
    ) -> None:
        self._outline = _Outline(outline, _keys_by_content(tensors, is_alone))
        tensors = {self._outline.written_as.get(name, name): t for name, t in tensors.items()}
        super().set_up_planner(dict(tensors), None, is_coordinator)

    def create_local_plan(self) -> SavePlan:
        """List this rank's shards, without the empty ones that uneven sharding leaves."""
        items = super().create_local_plan().items
        filled = [item for item in items if item.tensor_data and all(item.tensor_data.chunk.sizes)]
        return SavePlan(filled, planner_data=self._outline)

    def create_global_plan(self, all_plans: list[SavePlan]) -> tuple[list[SavePlan], Metadata]:
        """Merge the ranks' states, and choose one writer for each replicated shard."""
        outline = _outline.merge((plan.planner_data.data for plan in all_plans), self._registry)
        written_as = [plan.planner_data.written_as for plan in all_plans]
        plans, metadata = super().create_global_plan([SavePlan(plan.items) for plan in all_plans])
        return plans, replace(metadata, planner_data=(outline, written_as))


def _keys_by_content(tensors: dict[str, torch.Tensor], is_alone: bool) -> dict[str, str]:
    """Return a key for each plain tensor, which is the same on the ranks where its values are.

    DCP takes all plain tensors of one key for replicas, and writes just one. But a random state, or
    the statistics of a batch norm, differs between ranks.
    """
    keys: dict[str, str] = {}
    key_of_memory: dict[object, str] = {}
    for name, tensor in tensors.items():
        if not isinstance(tensor, DTensor) and tensor.numel():
            if (memory := memory_of(tensor.detach())) not in key_of_memory:
                digest = "" if is_alone else xxhash.xxh3_128_hexdigest(elements(tensor))
                key_of_memory[memory] = f"{name} {digest}"
            keys[name] = key_of_memory[memory]
    return keys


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
            keys.append(key := key_of_memory.setdefault(memory_of(tensor), len(arrays)))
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
        (outline, written_as), metadata.planner_data = metadata.planner_data, None
        shards: dict[str, list[pt.Shard]] = {}
        for result in (result for of_rank in results for result in of_rank):
            shards.setdefault(result.index.fqn, []).append(result.storage_data)
        index = _outline.fill(outline, shards, written_as, self._registry)
        self._store().commit(index, metadata=self._metadata)


def memory_of(tensor: torch.Tensor) -> object:
    """Return what is equal for tied tensors, and for no others."""
    if type(tensor) is not torch.Tensor or not tensor.data_ptr():
        return object()
    view = (tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg())
    return tensor.device, tensor.untyped_storage().data_ptr(), tensor.storage_offset(), view
