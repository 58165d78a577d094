"""Match one rank's state against an index, and work out how to fill it in."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from operator import setitem
from typing import Any, TypeAlias

import torch

import pytree_plugins as pt

from .._dtypes import NAMES
from ._outline import brief
from ._state import goes_in_shards, is_open_dict, is_sharded, one_level

Path: TypeAlias = tuple[str, ...]
"""Keys as text, which any rank can be sent."""


class Match:
    """What a load would do to `state`. Nothing is changed until `apply`."""

    def __init__(self, state: Any, index: Any, registry: pt.Registry | None) -> None:
        self._registry = registry
        self._changes: list[Callable[[], object]] = []
        self.tensors: dict[str, torch.Tensor] = {}
        self.mismatches: list[str] = []
        self.missing: list[str] = []
        self.extra: set[Path] = set()
        if is_open_dict(index):
            self._visit(state, index, ())
        else:
            self._mismatch(state, index, ())

    def apply(self) -> None:
        """Put the index's values into the state."""
        for change in self._changes:
            change()

    def _visit(self, given: Any, stored: Any, path: Path) -> Any:
        """Return what belongs at this place of the state after the load."""
        if is_open_dict(given) and is_open_dict(stored):
            if hasattr(given, "__dict__"):  # `load_state_dict` reads versions from `_metadata`.
                self._changes.append(partial(vars(given).update, getattr(stored, "__dict__", {})))
            ours, theirs = ({pt.MappingKey(k): v for k, v in d.items()} for d in (given, stored))
            for key, value in self._children(ours, theirs, path).items():
                self._changes.append(partial(setitem, given, key.key, value))
            return given
        if isinstance(given, torch.Tensor):
            return self._tensor(given, stored, path)
        if not self._holds_tensors(given) and not self._holds_tensors(stored):
            return stored
        mine, other = one_level(given, self._registry), one_level(stored, self._registry)
        if mine is None or other is None or type(given) is not type(stored):
            return self._mismatch(given, stored, path)
        children = self._children(mine[0], other[0], path)
        if type(given) is list:
            self._changes.append(partial(setitem, given, slice(None), list(children.values())))
            return given
        keys, spec = other if mine[0].keys() == other[0].keys() else mine
        return pt.tree_unflatten([children[key] for key in keys], spec)

    def _children(
        self, given: dict[Any, Any], stored: dict[Any, Any], path: Path
    ) -> dict[Any, Any]:
        self.extra.update((*path, str(key)) for key in stored if key not in given)
        self.missing += ["".join((*path, str(key))) for key in given if key not in stored]
        spelling = {key: str(key) for key in stored}  # Equal keys, such as 1 and 1.0, can differ.
        return {
            key: self._visit(child, stored[key], (*path, spelling[key])) if key in stored else child
            for key, child in given.items()
        }

    def _tensor(self, given: torch.Tensor, stored: Any, path: Path) -> torch.Tensor:
        if given.is_meta:
            self.mismatches.append(f"{''.join(path)} is on the meta device; call to_empty() first")
        elif is_sharded(stored) and goes_in_shards(given):
            if (NAMES[given.dtype], tuple(given.shape)) != (stored.dtype, tuple(stored.shape)):
                self._mismatch(given, stored, path)
            self.tensors["".join(path)] = given
        elif isinstance(stored, torch.Tensor) and _kind(given) == _kind(stored):
            self._changes.append(partial(_copy, given, stored))  # The index holds it whole.
        else:
            self._mismatch(given, stored, path)
        return given

    def _holds_tensors(self, tree: Any) -> bool:
        leaves = pt.tree_leaves(tree, is_leaf=is_sharded, registry=self._registry)
        return any(is_sharded(leaf) or isinstance(leaf, torch.Tensor) for leaf in leaves)

    def _mismatch(self, given: Any, stored: Any, path: Path) -> Any:
        place = "".join(path) or "the root"
        self.mismatches.append(
            f"{place}: the checkpoint has {brief(stored)}, the state {brief(given)}"
        )
        return given


def _kind(tensor: torch.Tensor) -> object:
    return tensor.is_nested or (tensor.layout, tensor.dtype, tensor.shape)


def _copy(target: torch.Tensor, source: torch.Tensor) -> None:
    with torch.no_grad():
        target.copy_(source)


def unclaimed(extra_of_ranks: Iterable[Collection[Path]]) -> list[str]:
    """Return the stored entries that every rank lacks, given those that each one lacks."""
    ranks = set(map(frozenset, extra_of_ranks))
    return sorted(
        "".join(path)
        for path in frozenset().union(*ranks)
        if all(any(path[: n + 1] in extra for n in range(len(path))) for extra in ranks)
    )
