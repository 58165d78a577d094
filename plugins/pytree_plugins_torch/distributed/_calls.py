"""`save`, `save_async` and `load`, which wire the planners and the storage up with DCP."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch.distributed as dist
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.stateful import Stateful

import pytree_plugins as pt

from ._background import start_save
from ._location import Directory
from ._reading import PytreeLoadPlanner, QuietReader
from ._side_group import finish_background_save
from ._state import ROOT, is_open_dict
from ._writing import PytreeSavePlanner, PytreeWriter


def save(
    state: dict[Any, Any],
    directory: Directory,
    *,
    process_group: dist.ProcessGroup | None = None,
    metadata: Any = None,
    trust: Any = (),
    compress: bool = False,
    fsync: bool = True,
    limits: pt.Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: pt.Registry | None = None,
) -> None:
    """Save a sharded state. Every rank calls this, and if one fails, all raise.

    Args:
        state: A dict of trees. A value with `state_dict` and `load_state_dict` is asked for its.
        directory: A path or a URL that all ranks reach. A checkpoint there is replaced atomically.
        process_group: The ranks that take part, if not all.
        metadata: As in `pt.save`.
        trust: As in `pt.save`.
        compress: As in `pt.save`.
        fsync: As in `pt.save`.
        limits: As in `pt.save`.
        storage_options: As in `pt.save`.
        registry: As in `pt.save`.
    """
    writer = PytreeWriter(
        directory,
        metadata=metadata,
        trust=trust,
        compress=compress,
        fsync=fsync,
        limits=limits,
        storage_options=storage_options,
        registry=registry,
    )
    finish_background_save(process_group)
    with _plain_errors():
        state_dict_saver.save(
            {ROOT: with_state_dicts(state)},
            storage_writer=writer,
            planner=PytreeSavePlanner(trust=trust, registry=registry),
            process_group=process_group,
        )


def save_async(
    state: dict[Any, Any],
    directory: Directory,
    *,
    process_group: dist.ProcessGroup | None = None,
    **options: Any,
) -> "Future[None]":
    """Copy this rank's shards, and `save` them in the background. It takes the options of `save`.

    Every rank calls this. It first waits for the group's previous background save, and it returns
    once training may change the state. The rest of the save uses none of training's collectives.

    If a rank's state cannot be saved, every rank raises at once. A later failure on any rank, such
    as a full disk, is in the future of every rank. If some rank never asks its future for the
    result, the group's next save or load raises that error on all ranks.
    """
    return start_save(partial(with_state_dicts, state), directory, process_group, **options)


def load(
    state: dict[Any, Any],
    directory: Directory,
    *,
    strict: bool = True,
    process_group: dist.ProcessGroup | None = None,
    types: Iterable[type] = (),
    trust: Any = (),
    registered_only: bool = False,
    limits: pt.Limits | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: pt.Registry | None = None,
) -> None:
    """Load into `state` in place, however it is sharded. Every rank calls this.

    Args:
        state: As in `save`. Its tensors are filled, and its other values replaced.
        directory: The checkpoint.
        strict: If false, warn of entries that only the checkpoint or only the state has.
        process_group: The ranks that take part, if not all.
        types: As in `pt.load`.
        trust: As in `pt.load`.
        registered_only: As in `pt.load`.
        limits: As in `pt.load`.
        storage_options: As in `pt.load`.
        registry: As in `pt.load`.
    """
    finish_background_save(process_group)
    filled = with_state_dicts(state)
    reader = QuietReader(
        directory,
        types=[*types, *_classes_in(filled, registry)],
        trust=trust,
        registered_only=registered_only,
        limits=limits,
        storage_options=storage_options,
        registry=registry,
    )
    with _plain_errors():
        state_dict_loader.load(
            {ROOT: filled},
            storage_reader=reader,
            planner=PytreeLoadPlanner(strict=strict, registry=registry),
            process_group=process_group,
        )
    for key in _same_order_everywhere(state):
        if isinstance(state[key], Stateful):
            state[key].load_state_dict(filled[key])
        else:
            state[key] = filled[key]
    if hasattr(state, "__dict__"):
        vars(state).update(vars(filled))


def _same_order_everywhere(state: dict[Any, Any]) -> list[Any]:
    return sorted(state, key=repr)  # `state_dict` and `load_state_dict` may be collectives.


def with_state_dicts(state: dict[Any, Any]) -> dict[Any, Any]:
    """Return a state with a state dict in the place of each model, optimizer and the like."""
    if not is_open_dict(state):
        raise TypeError(f"the state must be a dict, not a {type(state).__name__}")
    result = copy.copy(state)
    for key in _same_order_everywhere(state):
        if isinstance(state[key], Stateful):
            result[key] = state[key].state_dict()
    return result


def _classes_in(tree: Any, registry: pt.Registry | None) -> list[type]:
    classes: dict[type, bool] = {}
    pt.tree_leaves(tree, is_leaf=lambda v: classes.setdefault(type(v), False), registry=registry)
    return list(classes)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise the first failure itself. DCP's wrapper is not even an `Exception`."""
    try:
        yield
    except CheckpointException as wrapper:
        error, _ = wrapper.failures[min(wrapper.failures)]
        raise error from wrapper
