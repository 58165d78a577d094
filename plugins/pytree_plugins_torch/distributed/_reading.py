"""DCP's load planner and storage reader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torch.distributed.checkpoint.metadata import (
    ChunkStorageMetadata,
    Metadata,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import LoadPlan, LoadPlanner
from torch.distributed.checkpoint.storage import StorageReader
from torch.futures import Future

import pytree_plugins as pt

from .._dtypes import from_name
from .._loading import from_array
from .._warn import warn
from ._location import Directory, Located
from ._matching import Match, Path, unclaimed
from ._state import is_sharded, unwrap

_MOST_LISTED = 20


@dataclass
class _Index:
    """The index, on its way from the reader to the planner of the same rank."""

    tree: Any
    planned: bool = False


class _Findings(NamedTuple):
    """Where a rank's state differs from the index.

    `rank_copies` has, for each tensor that differed between the ranks that saved it, their number.
    """

    mismatches: list[str]
    missing: list[str]
    extra: set[Path]
    rank_copies: dict[str, int]


class PytreeLoadPlanner(DefaultLoadPlanner):
    """Plans a load for `PytreeReader`, having checked the ranks' states against the index.

    Args:
        strict: If false, warn of entries that only the checkpoint or only the state has, and of
            tensors that differed between the ranks of a save by another number of ranks.
        registry: The declarations to use instead of the default ones. Give the reader the same.
    """

    def __init__(self, *, strict: bool = True, registry: pt.Registry | None = None) -> None:
        super().__init__(flatten_state_dict=False, flatten_sharded_tensors=False)
        self._strict, self._registry = strict, registry

    def set_up_planner(
        self,
        state_dict: dict[str, Any],
        metadata: Metadata | None = None,
        is_coordinator: bool = False,
    ) -> None:
        """Match this rank's state against the index."""
        index = metadata and metadata.planner_data
        if isinstance(index, Exception):
            raise index
        if not isinstance(index, _Index):
            raise TypeError("PytreeLoadPlanner needs storage_reader=PytreeReader(directory)")
        index.planned = True
        self._match = match = Match(unwrap(state_dict), index.tree, self._registry)
        super().set_up_planner({} if match.mismatches else match.tensors, metadata, is_coordinator)

    def create_local_plan(self) -> LoadPlan:
        """List the boxes that this rank needs, and what it found amiss."""
        match = self._match
        findings = _Findings(match.mismatches, match.missing, match.extra, match.rank_copies)
        return LoadPlan(super().create_local_plan().items, planner_data=findings)

    def create_global_plan(self, global_plan: list[LoadPlan]) -> list[LoadPlan]:
        """Raise for all ranks at once, before any of them has changed its state."""
        findings: list[_Findings] = [plan.planner_data for plan in global_plan]
        problems = _first(line for rank in findings for line in rank.mismatches)
        missing = ", ".join(_first(path for rank in findings for path in rank.missing))
        extra = ", ".join(_first(unclaimed(rank.extra for rank in findings)))
        if self._strict and missing:
            problems.append(f"the checkpoint lacks {missing}; pass strict=False to leave them")
        if self._strict and extra:
            problems.append(
                f"no rank's state has a place for the stored {extra}. A fresh optimizer has no "
                "state yet: make it with torch.distributed.checkpoint.state_dict.get_state_dict. "
                "To skip these entries, pass strict=False"
            )
        saved_by = {path: count for rank in findings for path, count in rank.rank_copies.items()}
        unplaced = {path: count for path, count in saved_by.items() if count != len(global_plan)}
        differed = (
            f"{', '.join(_first(unplaced))} differed between the ranks that saved the checkpoint, "
            f"which were {max(unplaced.values(), default=0)}, and now there are {len(global_plan)}"
        )
        if self._strict and unplaced:
            problems.append(
                f"{differed}. To keep the state's own values there, pass strict=False; "
                "pt.load gives every rank's copy, to redistribute them"
            )
        if problems:
            raise pt.StructureError("\n  ".join(["the checkpoint does not match:", *problems]))
        if missing or extra:
            warn(
                f"the checkpoint does not match. Missing, so left as it is: {missing or 'none'}. "
                f"Extra, so skipped: {extra or 'none'}"
            )
        if unplaced:
            warn(f"{differed}, so the state keeps its own values there")
        return [
            LoadPlan([item for item in plan.items if item.storage_index.fqn not in unplaced])
            for plan in global_plan
        ]

    def finish_plan(self, new_plan: LoadPlan) -> LoadPlan:
        """Put the values that are not tensors into the state."""
        self._match.apply()
        return new_plan


def _first(lines: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    more = len(distinct) - _MOST_LISTED
    return [*distinct[:_MOST_LISTED], f"and {more:,} more"] if more > 0 else distinct


class PytreeReader(Located, StorageReader):
    """Reads and verifies only the blocks that a rank needs. Use `PytreeLoadPlanner` with it.

    Args:
        directory: A path or a URL that all ranks reach; or else pass DCP's `checkpoint_id=`.
        types: As in `pt.load`.
        trust: As in `pt.load`.
        registered_only: As in `pt.load`.
        limits: As in `pt.load`.
        storage_options: As in `pt.load`.
        registry: As in `pt.load`.
    """

    def __init__(
        self,
        directory: Directory | None = None,
        *,
        types: Iterable[type] = (),
        trust: Any = (),
        registered_only: bool = False,
        limits: pt.Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
        registry: pt.Registry | None = None,
    ) -> None:
        self._directory, self._registry = directory, registry
        self._types, self._registered_only = list(types), registered_only
        self._options: dict[str, Any] = {
            "trust": pt.Trust(trust),
            "limits": limits,
            "storage_options": storage_options,
        }
        self._arrays: dict[str, pt.ShardedArray] = {}

    def read_metadata(self) -> Metadata:
        """Read the index. Tensors are named by their paths, as `keystr` writes them."""
        # An earlier release's index may name the GPU of the rank that wrote it.
        options: Any = {"types": self._types, "registered_only": self._registered_only}
        tree = self._store().index(device="cpu", **options)
        leaves, _ = pt.tree_flatten_with_path(tree, is_leaf=is_sharded, registry=self._registry)
        self._arrays = {pt.keystr(path): leaf for path, leaf in leaves if is_sharded(leaf)}
        described = {name: _describe(a.dtype, a.shape) for name, a in self._arrays.items()}
        return Metadata(dict(described), planner_data=_Index(tree))

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        """Refuse DCP's own planner, which would look for other names and for pickles."""
        if not metadata.planner_data.planned:
            raise TypeError("PytreeReader needs planner=PytreeLoadPlanner()")

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        """Return the plan as it is."""
        return plan

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        """Tell each rank whose copies to read, of the tensors that differed between ranks."""
        return [replace(plan, storage_data=rank) for rank, plan in enumerate(plans)]

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        """Read each box, and once it is verified, copy it into the state."""
        with self._store() as store:
            for item in plan.items:
                name = item.storage_index.fqn
                if 0 in item.lengths:
                    continue
                array = self._arrays[name].of_rank(plan.storage_data)
                try:
                    box = store.read(array, item.storage_offsets, item.lengths)
                except pt.PytreeError as error:
                    raise error.at([name])
                target = planner.resolve_tensor(item).detach()
                planner.commit_tensor(item, target.copy_(from_array(box)))
        done: Future[None] = Future()
        done.set_result(None)
        return done


def _describe(dtype: str, shape: Sequence[int]) -> TensorStorageMetadata:
    # The store reads any box from whichever shards hold it, so DCP need see only one chunk.
    whole = ChunkStorageMetadata(torch.Size([0] * len(shape)), torch.Size(shape))
    return TensorStorageMetadata(TensorProperties(from_name(dtype)), whole.sizes, [whole])


class QuietReader(PytreeReader):
    """Leaves it to the planner to raise for a bad index, as DCP would log and discard the error."""

    def read_metadata(self) -> Metadata:
        """Read the index, or return the error in its place."""
        try:
            return super().read_metadata()
        except Exception as error:
            return Metadata({}, planner_data=error)
