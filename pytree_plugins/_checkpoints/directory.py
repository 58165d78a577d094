"""A sharded checkpoint: shard files from many writers, and an index that commits them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, Unpack

from .._base.array import Array, ArraySpec
from .._base.errors import CorruptFileError
from .._base.limits import Limits, limits_or_default
from .._base.sharded import ShardedArray, check_box, table_of
from .._base.signals import interruptible
from .._base.text import listing
from .._document.document import Document
from .._load.api import load
from .._load.arrays.boxes import read_sharded_box
from .._load.checkpoint import open_checkpoint, sharded_arrays_in
from .._load.options import LoadOptions
from .._load.shards import ShardFiles
from .._objects.trust import Trust, Trusted
from .._save.api import save
from .._save.incremental import SEGMENT_NAME
from .._save.prepared import PreparedSave
from .._storage.atomic import target_of_temp
from .._storage.framing import INDEX_NAME
from .._storage.locations import named_place
from .._storage.places import NamedPlace
from .._trees.nodes import Walker
from .._types.registry import Registry
from .index_match import Match

_DATA_NAME = rf"shard-\d+-[0-9a-f]{{16}}\.pytree|{SEGMENT_NAME}"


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
        self._directory = named_place(directory, storage_options)
        self._writing: dict[str, Any] = {"compress": compress, "fsync": fsync}
        self._options: dict[str, Any] = {
            "trust": Trust(trust),
            "limits": limits,
            "registry": registry,
        }
        self._files = ShardFiles(self._directory, limits_or_default(limits))

    def write_shards(self, writer: int, arrays: Mapping[Any, Any]) -> str:
        """Save one writer's arrays, each under a str or int key; return the new file's name.

        The name is never one in use, so the committed checkpoint stays whole meanwhile.
        """
        name = f"shard-{writer:05d}-{os.urandom(8).hex()}.pytree"
        place, metadata = self._directory.child(name), {"shard_file": name}
        save(dict(arrays), place, metadata=metadata, **self._writing, **self._options)
        return name

    @interruptible
    def commit(self, tree: Any, *, metadata: Any = None) -> None:
        """Write the index, then delete the shard files of earlier and of unfinished saves."""
        index = self._directory.child(INDEX_NAME)
        prepared = PreparedSave(tree, metadata=metadata, **self._writing, **self._options)
        document = prepared.document()
        used = array_files_of(document)
        names = self._directory.listing().files
        if missing := sorted(used.difference(names)):
            raise FileNotFoundError(
                f"{self._directory.name} lacks {listing(missing)}, so nothing was committed; all "
                "writers must see one directory, and only one save may use it at a time"
            )
        if INDEX_NAME in names:  # That checkpoint must not give way to one that cannot be loaded.
            self._check_shards(document)
        prepared.write(index)
        remove_array_files(self._directory, set(names) - used)

    def _check_shards(self, index: Document) -> None:
        files = ShardFiles(self._directory, limits_or_default(self._options["limits"]))
        try:
            for _ in files.each_file(sharded_arrays_in(index)):
                pass  # Finding them is the check.
        except CorruptFileError as error:
            error.add_note("Nothing was committed, and the earlier checkpoint is as it was.")
            raise

    def index(self, **options: Unpack[LoadOptions]) -> Any:
        """Load the committed tree, its `ShardedArray`s unread. It takes the options of `load`."""
        merged: dict[str, Any] = {**self._options, **options}
        try:
            return load(self._directory.child(INDEX_NAME), **merged)
        except FileNotFoundError:
            pass
        # This raises what a user would get, unless the index is there by now.
        with open_checkpoint(self._directory, self._options["limits"]):
            return load(self._directory.child(INDEX_NAME), **merged)

    @interruptible
    def read(self, array: ShardedArray, start: Sequence[int], shape: Sequence[int]) -> Array:
        """Read a box of an array, fetching and verifying only the blocks that hold it."""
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
        """Match one process's state against what `index` returned, as `load_into` would.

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


def array_files_of(index: Document) -> set[str]:
    """Return the names of the files that an index needs."""
    arrays = sharded_arrays_in(index)
    copies = {copy.file for array in arrays for copy in array.sharded.rank_copies}
    return copies.union(
        index.segment_files.values(), *(table_of(array.sharded).files for array in arrays)
    )


def remove_array_files(directory: NamedPlace, names: Iterable[str]) -> None:
    """Delete those of a directory's files that hold arrays, or are temp files of dead writers."""
    for name in names:
        if re.fullmatch(_DATA_NAME, name):
            directory.child(name).remove_unless_in_use()
        elif re.fullmatch(f"{_DATA_NAME}|{INDEX_NAME}", target_of_temp(name) or ""):
            directory.child(name).remove_if_abandoned()
