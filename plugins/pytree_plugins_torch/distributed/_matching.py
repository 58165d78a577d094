"""Match one rank's state against an index, and work out how to fill it in."""

from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import torch

import pytree_plugins as pt

from .._dtypes import NAMES
from .._filling import copy_into
from ._outline import brief
from ._state import has_shape, is_shardable, is_sharded

Path: TypeAlias = tuple[str, ...]
"""Keys as text, which any rank can be sent."""


class Match:
    """What a load would do to `state`. Nothing is changed until `apply`.

    Attributes:
        tensors: Those to fill from the shard files, by their paths.
        rank_copies: For each of those tensors that differed between ranks, how many ranks saved it.
        mismatches: A line for each error.
        missing: The places that only the state has.
        extra: Those that only the index has.
    """

    def __init__(self, state: Any, index: Any, registry: pt.Registry | None) -> None:
        self._match = match = pt.ShardedDirectory.match(state, index, _spec, registry=registry)
        self._in_the_index: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.tensors: dict[str, torch.Tensor] = {}
        self.rank_copies: dict[str, int] = {}
        self.mismatches = [_differ(*mismatch) for mismatch in match.mismatches]
        self.missing = list(map(pt.keystr, match.missing))
        self.extra: set[Path] = {tuple(map(str, path)) for path in match.extra}
        for path, given, given_spec, stored, stored_spec in match.pairs:
            if given.is_meta:
                problem = f"{pt.keystr(path)} is on the meta device; call to_empty() first"
                self.mismatches.append(problem)
            elif given_spec != stored_spec or not _is_alike(given, stored):
                self.mismatches.append(_differ(path, brief(stored), brief(given)))
            elif is_sharded(stored):
                self.tensors[pt.keystr(path)] = given
                if stored.rank_copies:
                    self.rank_copies[pt.keystr(path)] = len(stored.rank_copies)
            else:
                self._in_the_index.append((given, stored))

    def apply(self) -> None:
        """Put the index's values into the state."""
        self._match.apply()
        for given, stored in self._in_the_index:
            copy_into(given, stored)


def _spec(value: Any) -> pt.ArraySpec | None:
    if has_shape(value):
        return pt.ArraySpec(tuple(value.shape), NAMES[value.dtype])
    return None


def _is_alike(given: torch.Tensor, stored: Any) -> bool:
    return is_shardable(given) if is_sharded(stored) else given.layout == stored.layout


def _differ(path: tuple[Any, ...], stored: str, given: str) -> str:
    return f"{pt.keystr(path) or 'the root'}: the checkpoint has {stored}, the state {given}"


def unclaimed(extra_of_ranks: Iterable[Collection[Path]]) -> list[str]:
    """Return the stored entries that every rank lacks, given those that each one lacks."""
    ranks = set(map(frozenset, extra_of_ranks))
    return sorted(
        "".join(path)
        for path in frozenset().union(*ranks)
        if all(any(path[: n + 1] in extra for n in range(len(path))) for extra in ranks)
    )
