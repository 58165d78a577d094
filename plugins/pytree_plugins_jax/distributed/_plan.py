"""Decide which process writes each shard. Shardings are global, so each works out the same."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

import pytree_plugins as pt

from .. import _devices, _dtypes, _internals
from .._arrays import box_of

NO_PLUGINS = pt.Registry(discover=False)
"""With this, a tree of any types loads as placeholders, which are saved again as they were."""


class Plan:
    """A tree, split into this process's shards and the rest.

    Attributes:
        outline: The encoded tree, with a `ShardedArray` in each array's place. Until the files have
            been written, a shard has the number of its process in place of a file's name.
        shards: The arrays that this process writes, by key.
        digests: By path, those of the arrays that each process has a copy of by itself.
    """

    def __init__(self, tree: Any, **options: Any) -> None:
        self.shards: dict[int, Any] = {}
        self.digests: dict[str, bytes] = {}
        self._described: dict[int, tuple[Any, Any]] = {}  # The array keeps its id its own.
        self._bytes, self._counts = [0] * jax.process_count(), [0] * jax.process_count()
        described = pt.tree_map_with_path(self._describe, tree, registry=options["registry"])
        self.outline = pt.dumps(described, **options)

    def _describe(self, path: tuple[Any, ...], value: Any) -> Any:
        if type(value) not in (_internals.ARRAY_CLASS, _internals.KEY_CLASS) or value.is_deleted():
            return value
        if id(value) not in self._described:
            try:
                self._described[id(value)] = self._sharded(value, pt.keystr(path)), value
            except pt.PytreeError as error:
                raise error.at(path)
        return self._described[id(value)][0]

    def _sharded(self, value: Any, name: str) -> Any:
        info: dict[str, Any] | None
        if _dtypes.is_key(value.dtype):
            with _devices.eagerly():
                value, info = jax.random.key_data(value), {"impl": _dtypes.impl_name(value)}
        else:
            info = {"weak_type": True} if value.weak_type else None
        if value.dtype.name not in _dtypes.COMMON and value.is_fully_replicated:
            return value  # The index can hold it.
        if value.is_fully_addressable and jax.process_count() > 1:
            self.digests[name] = hashlib.sha256(np.asarray(value).tobytes()).digest()
            local = {((0,) * value.ndim, value.shape): value}
            holders = {box: [0] for box in local}
        else:
            local = {box_of(s.index, value.shape): s.data for s in value.addressable_shards}
            holders = {}
            for device, index in value.sharding.devices_indices_map(value.shape).items():
                holders.setdefault(box_of(index, value.shape), []).append(device.process_index)
        shards = []
        for box, processes in holders.items() if value.size else ():
            writer = min(processes, key=self._bytes.__getitem__)
            key = self._counts[writer]
            self._counts[writer] += 1
            self._bytes[writer] += int(np.prod(box[1])) * value.dtype.itemsize
            shards.append(pt.Shard(str(writer), key, *box))
            if writer == jax.process_index():
                self.shards[key] = local[box]
        return pt.ShardedArray(value.dtype.name, value.shape, tuple(shards), "jax", info)

    def fingerprint(self) -> bytes:
        """Return what is equal in two processes if their trees are."""
        return hashlib.sha256(b"".join([self.outline, *self.digests.values()])).digest()


def disagreement(first: tuple[bytes, Mapping[str, bytes]], other: Any, limits: Any) -> str:
    """Say where two processes' outlines and digests differ."""
    trees = [_tree(outline, limits) for outline, _ in (first, other)]
    places = [str(each) for each in pt.tree_diff(*trees, registry=NO_PLUGINS)]
    places += [f"{name}: its values" for name in first[1] if first[1][name] != other[1].get(name)]
    return places[0] if places else "which of its values are one object"


def index_of(outline: bytes, files: list[str], limits: Any) -> Any:
    """Return the tree to commit, given the file that each process has written."""
    known: dict[int, pt.ShardedArray] = {}

    def locate(value: Any) -> Any:
        if type(value) is not pt.ShardedArray:
            return value
        if id(value) not in known:  # Tied arrays stay one.
            shards = (pt.Shard(files[int(s.file)], s.key, s.start, s.shape) for s in value.shards)
            known[id(value)] = replace(value, shards=tuple(shards))
        return known[id(value)]

    return pt.tree_map(locate, _tree(outline, limits), registry=NO_PLUGINS)


def _tree(outline: bytes, limits: Any) -> Any:
    return pt.loads(outline, unknown="keep", registry=NO_PLUGINS, limits=limits)
