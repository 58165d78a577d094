"""A private gloo connection between the ranks, over which a background save coordinates them.

Collectives on a process group must come in the same order on every rank, so a background thread
cannot use the group that training uses. A group from `dist.new_group` would not do either: every
rank of the whole job has to create it, and `dist.destroy_process_group` would end it under a save
that is still running. So this connection is made with the gloo backend directly.
"""

import os
import pickle
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

import pytree_plugins as pt

from .._internals import gloo_beside
from .._saving import elements


def has_ranks() -> bool:
    """Tell whether this process is one of the ranks of a job, and not on its own."""
    return dist.is_available() and dist.is_initialized()


def on_first_rank(function: Callable[[], Any], group: dist.ProcessGroup | None) -> Any:
    """Call a function on a group's first rank. Return its result, or raise its error, on all."""
    if not has_ranks():
        return function()
    outcome = [_attempt(function) if dist.get_rank(group) == 0 else None]
    dist.broadcast_object_list(outcome, group=group, group_src=0)
    assert outcome[0] is not None
    return outcome[0].unwrap()


class _Outcome(NamedTuple):
    """How a call on one rank ended."""

    result: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result

    def __reduce__(self) -> tuple[Any, ...]:
        """Replace an error that cannot travel, as the other ranks must not be left waiting."""
        try:
            error = pickle.loads(pickle.dumps(self.error))
        except Exception:
            error = RuntimeError(f"{type(self.error).__name__} on another rank: {self.error}")
        return _Outcome, (self.result, error)


def _attempt(function: Callable[[], Any]) -> _Outcome:
    try:
        return _Outcome(function())
    except BaseException as error:  # Even after Ctrl-C, the other ranks must get an answer.
        return _Outcome(error=error)


class SideGroup:
    """The ranks of one process group, as its background saves reach them.

    Attributes:
        queue: The group's background saves. There is never more than one at a time.
        rank: This process's number within the group.
        size: How many ranks the group has.
    """

    def __init__(self, group: dist.ProcessGroup | None) -> None:
        self.queue = pt.SaveQueue(object())
        self.rank, self.size = (0, 1) if group is None else (group.rank(), group.size())
        if group is not None and self.size > 1:
            # The store may still hold the addresses from before the job was restarted.
            name = on_first_rank(lambda: f"pytree_plugins/{os.urandom(8).hex()}", group)
            self._gloo = gloo_beside(group, name)

    def agree(
        self, work: Callable[[], Any], decide: Callable[[list[Any]], Sequence[Any] | None] | None
    ) -> Any:
        """Have each rank do its `work`, and the first rank `decide` on the list of the results.

        `decide` may return an answer for each rank, which this method then returns on that rank.
        If any rank fails, all raise: a rank that failed its own error, and the others the first.
        """
        own = _attempt(work)
        if self.rank != 0:
            self._send(0, own)
            answer = self._receive(0)
        else:
            others = range(1, self.size)
            arrivals = [_attempt(partial(self._receive, rank)) for rank in others]
            outcomes = [own, *(each if each.error else each.result for each in arrivals)]
            decision = _attempt(lambda: _decided(decide, [each.unwrap() for each in outcomes]))
            answer, *answers = [
                _Outcome(decision.result and decision.result[rank], decision.error)
                for rank in range(self.size)
            ]
            for rank, theirs in zip(others, answers, strict=True):
                _attempt(partial(self._send, rank, theirs))  # That rank may have died.
        own.unwrap()
        return answer.unwrap()

    def _send(self, rank: int, outcome: _Outcome) -> None:
        data = torch.frombuffer(bytearray(pickle.dumps(outcome)), dtype=torch.uint8)
        for tensor in (torch.tensor([len(data)], device="cpu"), data):
            self._gloo.send([tensor], rank, 0).wait()

    def _receive(self, rank: int) -> _Outcome:
        size = torch.zeros(1, dtype=torch.int64, device="cpu")
        self._gloo.recv([size], rank, 0).wait()
        data = torch.empty(int(size), dtype=torch.uint8, device="cpu")
        self._gloo.recv([data], rank, 0).wait()
        outcome: _Outcome = pickle.loads(elements(data))  # As DCP does between the job's ranks.
        return outcome


def _decided(decide: Callable[[list[Any]], Any] | None, results: list[Any]) -> Any:
    return None if decide is None else decide(results)


_ALONE = SideGroup(None)
_SIDE_GROUPS: "weakref.WeakKeyDictionary[Any, SideGroup]" = weakref.WeakKeyDictionary()


def side_group_of(group: dist.ProcessGroup | None) -> SideGroup:
    """Return a group's side group. The first call connects it, so every rank must make that."""
    if not has_ranks():
        return _ALONE
    if (group := group or dist.group.WORLD) not in _SIDE_GROUPS:
        _SIDE_GROUPS[group] = SideGroup(group)
    return _SIDE_GROUPS[group]


def used_side_group(group: dist.ProcessGroup | None) -> SideGroup:
    """Return a group's side group, or one of this rank alone if the group has not needed any."""
    return _SIDE_GROUPS.get(group or dist.group.WORLD, _ALONE) if has_ranks() else _ALONE


def finish_background_save(group: dist.ProcessGroup | None) -> None:
    """Wait for a group's background save. If any rank has not seen that it failed, all raise."""
    side = used_side_group(group)
    side.queue.wait()
    side.agree(side.queue.raise_failure, None)
