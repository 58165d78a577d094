"""A sharded checkpoint: shard files from many writers, and an index that commits them."""

import os
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._codec.document import Document
from .._codec.stored import reachable
from .._model.array import Array
from .._model.limits import DEFAULT_LIMITS, Limits
from .._model.sharded import ShardedArray
from .._model.text import listing
from .._registry.registry import Registry
from .._storage.atomic import target_of_temp
from .._storage.locations import named_place
from .loading import load
from .opening import INDEX_NAME, opened
from .saving import array_paths_in_errors, encode_and_warn, save, write
from .shards import ShardFiles

_SHARD_NAME = r"shard-\d+-[0-9a-f]{16}\.pytree"


class ShardedDirectory:
    """Writes and reads a sharded checkpoint, for plugins that coordinate several processes.

    Each writer calls `write_shards`. When all have, one calls `commit` with a tree in which
    `ShardedArray`s say where the shards belong. `load(directory)` then assembles them. Use it in
    a `with` block, or call `close`, to close the files that `read` opened.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        *,
        fsync: bool = True,
        limits: Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
        registry: Registry | None = None,
    ) -> None:
        self._directory = named_place(directory, storage_options)
        self._fsync = fsync
        self._options: dict[str, Any] = {"limits": limits, "registry": registry}
        self._files = ShardFiles(self._directory, limits)
        weakref.finalize(self, self._files.close)  # At exit too, while the modules are still whole.

    def write_shards(self, writer: int, arrays: Mapping[Any, Any]) -> str:
        """Save one writer's arrays, each under a str or int key; return the new file's name.

        The name is never one in use, so the committed checkpoint stays whole meanwhile.
        """
        name = f"shard-{writer:05d}-{os.urandom(8).hex()}.pytree"
        place, metadata = self._directory.child(name), {"shard_file": name}
        save(dict(arrays), place, metadata=metadata, fsync=self._fsync, **self._options)
        return name

    def commit(self, tree: Any, *, metadata: Any = None) -> None:
        """Write the index, then delete the shard files of earlier and of unfinished saves."""
        index = self._directory.child(INDEX_NAME)
        encoded = encode_and_warn(tree, metadata, None, **self._options)
        document = Document(encoded.document, self._options["limits"] or DEFAULT_LIMITS)
        arrays = reachable([document.tree])[1]
        used = {shard.file for array in arrays if array.sharded for shard in array.sharded.shards}
        names = self._directory.names()
        if missing := sorted(used.difference(names)):
            raise FileNotFoundError(
                f"{self._directory.name} lacks {listing(missing)}, so nothing was committed; all "
                "writers must see one directory, and only one save may use it at a time"
            )
        with array_paths_in_errors(encoded, self._options["limits"]):
            write(encoded, index, self._fsync, None)
        for name in names:
            if re.fullmatch(_SHARD_NAME, name) and name not in used:
                self._directory.child(name).remove()
            elif re.fullmatch(f"{_SHARD_NAME}|{INDEX_NAME}", target_of_temp(name) or ""):
                self._directory.child(name).remove_if_abandoned()

    def index(self, **options: Any) -> Any:
        """Load the committed tree, its `ShardedArray`s unread. It takes the options of `load`."""
        try:
            return load(self._directory.child(INDEX_NAME), **self._options | options)
        except FileNotFoundError:
            pass
        with opened(self._directory, None):  # Raises what a user would get, unless it is there now.
            return load(self._directory.child(INDEX_NAME), **self._options | options)

    def read(self, array: ShardedArray, start: Sequence[int], shape: Sequence[int]) -> Array:
        """Read a box of an array, fetching and verifying only the blocks that hold it."""
        return self._files.read(array, start, shape)

    def close(self) -> None:
        """Close the files that `read` opened."""
        self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
