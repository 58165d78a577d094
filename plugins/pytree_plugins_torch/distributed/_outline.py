"""The outline of a state: the same tree, with a description in place of each tensor."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

import pytree_plugins as pt

from .._dtypes import NAMES
from ._state import goes_in_shards, has_shape, is_open_dict, is_sharded, one_level


def split(
    state: Any, trust: pt.Trust, registry: pt.Registry | None
) -> tuple[bytes, dict[str, torch.Tensor]]:
    """Return one rank's outline, encoded, and its tensors by name."""
    tensors: dict[str, torch.Tensor] = {}

    def describe(path: tuple[Any, ...], value: Any) -> Any:
        if not goes_in_shards(value):
            return value
        name, shape = pt.keystr(path), tuple(value.shape)
        try:
            if value.is_meta:
                raise pt.UnsupportedTypeError("a tensor on the meta device has no values to save")
            if any(placement.is_partial() for placement in getattr(value, "placements", ())):
                raise pt.UnsupportedTypeError(
                    "this DTensor has a Partial placement, so no rank holds its values; "
                    "redistribute it first"
                )
            if vars(value):
                raise pt.UnsupportedTypeError(
                    f"a sharded save cannot keep a DTensor's attributes, {sorted(vars(value))}; "
                    "save them beside it, and tensor.detach() in its place"
                )
            if tensors.setdefault(name, value) is not value:
                raise pt.StructureError("two tensors have paths that print alike; rename a key")
            # Until the ranks have written, the one shard only holds the tensor's name.
            unwritten = pt.Shard("unwritten", name, (0,) * len(shape), shape)
            return pt.ShardedArray(NAMES[value.dtype], shape, (unwritten,), "torch", _flags(value))
        except pt.PytreeError as error:
            raise error.at(path)

    # Encoding it now makes a value that cannot be saved fail before any tensor is written.
    outline = pt.tree_map_with_path(describe, state, registry=registry)
    return pt.dumps(outline, trust=trust, registry=registry), tensors


def _flags(tensor: torch.Tensor) -> dict[str, bool] | None:
    flags = {"requires_grad": tensor.requires_grad}
    flags["parameter"] = isinstance(tensor, torch.nn.Parameter)
    return {name: True for name, is_set in flags.items() if is_set} or None


def merge(outlines: Iterable[bytes], registry: pt.Registry | None) -> Any:
    """Return the union of the ranks' outlines."""
    # The coordinator need not know every rank's types: placeholders are saved again as they were.
    # Tensors that stay in the index, such as sparse ones, lie on each rank's own GPU. They are
    # compared and stored without that label.
    options: Any = {"unknown": "keep", "device": "cpu", "registry": registry}
    trees = (pt.loads(data, **options) for data in dict.fromkeys(outlines))
    merged = next(trees)
    for tree in trees:
        merged = _union(merged, tree, (), registry)
    return merged


def _union(ours: Any, theirs: Any, path: tuple[Any, ...], registry: pt.Registry | None) -> Any:
    if type(ours) is type(theirs):
        if type(ours) in (str, int, bool, pt.ShardedArray) and ours == theirs:
            return ours
        if is_open_dict(ours):
            for key, value in theirs.items():
                inner = (*path, pt.MappingKey(key))
                ours[key] = _union(ours[key], value, inner, registry) if key in ours else value
            if hasattr(ours, "__dict__"):  # Such as the `_metadata` of one pipeline stage.
                _union(vars(ours), vars(theirs), path, registry)
            return ours
        if not is_sharded(ours) and not pt.tree_diff(ours, theirs, registry=registry):
            return ours
        mine, other = one_level(ours, registry), one_level(theirs, registry)
        if mine and other and mine[1] == other[1]:
            children = [_union(v, other[0][k], (*path, k), registry) for k, v in mine[0].items()]
            return pt.tree_unflatten(children, mine[1])
    raise pt.StructureError(
        f"the ranks disagree here ({brief(ours)} against {brief(theirs)}), and only one could be "
        "kept; put what differs under a key for each rank, such as {rank: value}"
    ).at(path)


def brief(value: Any) -> str:
    """Describe a value of a state or of an index for a message."""
    if is_sharded(value) or has_shape(value):
        return f"{NAMES.get(value.dtype, value.dtype)}{list(value.shape)}"
    if value is None or type(value) in (bool, float, str):
        return f"{value!r:.40}"
    return str(value) if type(value) is int and abs(value) < 1 << 64 else type(value).__name__


def fill(
    outline: Any,
    shards: Mapping[str, Sequence[pt.Shard]],
    written_as: Sequence[Mapping[str, str]],
    registry: pt.Registry | None,
) -> Any:
    """Return the index: the outline, with the shards that the ranks wrote.

    `written_as` gives, for each rank, the key in `shards` of each of its plain tensors.
    """
    known: dict[pt.ShardedArray, pt.ShardedArray] = {}

    def locate(path: tuple[Any, ...], value: Any) -> Any:
        if not is_sharded(value):
            return value
        name = value.shards[0].key
        # A rank that lacks the tensor, as a stage of a pipeline may, gets the first one's.
        first = next((own[name] for own in written_as if name in own), name)
        keys = [own.get(name, first) for own in written_as]
        copies = tuple(shards[key][0] for key in keys) if len(set(keys)) > 1 else ()
        try:
            array = replace(value, shards=tuple(shards.get(first, ())), rank_copies=copies)
        except pt.PytreeError as error:
            raise error.at(path)
        return known.setdefault(array, array) if array.shards else array  # Ties are kept.

    return pt.tree_map_with_path(locate, outline, is_leaf=is_sharded, registry=registry)
