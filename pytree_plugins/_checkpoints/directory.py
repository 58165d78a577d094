"""A sharded checkpoint: shard files from many writers, and an index that commits them."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, Unpack

from .._base.array import Array, ArraySpec
from .._base.errors import CorruptFileError
from .._base.limits import Limits, limits_or_default
from .._base.sharded import ShardedArray, check_box
from .._base.signals import interruptible
from .._document.document import Document
from .._load.api import load
from .._load.arrays.boxes import read_sharded_box
from .._load.checkpoint import open_checkpoint, sharded_arrays_in
from .._load.options import LoadOptions
from .._load.shards import ShardFiles
from .._objects.trust import Trust, Trusted
from .._save.api import save
from .._save.prepared import PreparedSave
from .._storage.framing import INDEX_NAME
from .._storage.locations import directory_place
from .._trees.nodes import Walker
from .._types.registry import Registry
from .array_files import array_files_of, check_array_files, remove_array_files
from .index_match import Match
from .sharded_steps import open_save_of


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
        trust: Trusted = (),
        compress: bool = False,
        fsync: bool = True,
        limits: Limits | None = None,
        storage_options: Mapping[str, Any] | None = None,
        registry: Registry | None = None,
    ) -> None:
        self._directory = directory_place(directory, storage_options)
        self._writing: dict[str, Any] = {"compress": compress, "fsync": fsync}
        self._options: dict[str, Any] = {
            "trust": Trust(trust),
            "limits": limits,
            "registry": registry,
        }
        self._files = ShardFiles(self._directory, limits_or_default(limits))

    def write_shards(self, writer: int, arrays: Mapping[Any, Any]) -> str:
        """Save one process's arrays, keyed by strings or integers, and return the file's name.

        The new file has a unique name, so the committed checkpoint stays whole meanwhile.
        """
        name = f"shard-{writer:05d}-{os.urandom(8).hex()}.pytree"
        place, metadata = self._directory.child(name), {"shard_file": name}
        save(dict(arrays), place, metadata=metadata, **self._writing, **self._options)
        return name

    @interruptible
    def commit(self, tree: Any, *, metadata: Any = None) -> None:
        """Write the index file `index.pytree`, and delete the shard files that are now unused."""
        index = self._directory.child(INDEX_NAME)
        prepared = PreparedSave(tree, metadata=metadata, **self._writing, **self._options)
        document = prepared.document()
        used = array_files_of(document)
        check_array_files(self._directory, used)
        names = self._directory.listing().files
        # Check the new shards first, so that a working checkpoint is never replaced by a broken
        # one.
        if INDEX_NAME in names:
            self._check_shards(document)
        if (step_save := open_save_of(self._directory)) is not None:
            # This directory is one checkpoint of a training run, so let the run's code decide what
            # to delete.
            prepared.write(index, partial(step_save.commit, array_files=used))
        else:
            prepared.write(index)
            remove_array_files(self._directory, set(names) - used)

    def _check_shards(self, index: Document) -> None:
        files = ShardFiles(self._directory, limits_or_default(self._options["limits"]))
        try:
            for _ in files.each_file(sharded_arrays_in(index)):
                pass  # `each_file` raises if a shard is missing or does not match the index.
        except CorruptFileError as error:
            error.add_note("Nothing was committed, and the earlier checkpoint is as it was.")
            raise

    def index(self, **options: Unpack[LoadOptions]) -> Any:
        """Load the checkpoint's tree without reading any array's bytes.

        A `ShardedArray` stands in for each array.

        Options are as for `load`.
        """
        merged: dict[str, Any] = {**self._options, **options}
        try:
            return load(self._directory.child(INDEX_NAME), **merged)
        except FileNotFoundError:
            pass
        # Open the directory to raise the same clear error as `load` would. That succeeds if the
        # index has just appeared.
        with open_checkpoint(self._directory, self._options["limits"]):
            return load(self._directory.child(INDEX_NAME), **merged)

    @interruptible
    def read(self, array: ShardedArray, start: Sequence[int], shape: Sequence[int]) -> Array:
        """Read one rectangular slice of a sharded array, and verify its checksums."""
        check_box(start, shape, array.shape)
        box = [range(first, first + size) for first, size in zip(start, shape, strict=True)]
        return read_sharded_box(self._files, array, box, verify=True)

    @staticmethod
    def match(
        state: Any,
        index: Any,
        array_spec: Callable[[Any], ArraySpec | None],
        *,
        registry: Registry | None = None,
    ) -> Match:
        """Check that this process's model state has the structure of the saved checkpoint.

        The saved tree is the one that `index()` returns.

        Nothing is changed. Once every process has found its `pairs`, `mismatches`, `missing` and
        `extra` acceptable, each calls `apply()` on the result, and fills its arrays with `read`.

        Args:
            state: The tree to load into.
            index: The committed tree.
            array_spec: Describes the arrays that are to be filled; gives `None` for other values.
            registry: The declarations to use instead of the default ones.
        """
        return Match(state, index, Walker(registry), array_spec)

    def close(self) -> None:
        """Close the files that `read` opened."""
        self._files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
