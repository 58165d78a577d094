"""The shard files of a directory."""

import errno
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._base.errors import CorruptFileError, ForeignFileError, MissingFileError, invalid
from .._base.limits import Limits
from .._base.locks import Lock
from .._base.sharded import Shard, ShardedArray
from .._document.entries import array_of, is_container, kind_of
from .._document.layouts import StoredArray, StoredShards
from .._document.wire import DICT
from .._storage.framing import BLOCK_BYTES
from .._storage.places import NamedPlace
from .opening import OpenFile


class _OpenShard(NamedTuple):
    file: OpenFile
    arrays: dict[object, object]


class ShardFiles:
    """Opens a sharded directory's files on first use, and keeps them open until `close`."""

    def __init__(self, directory: NamedPlace, limits: Limits) -> None:
        self.directory, self._limits = directory, limits
        self._files: dict[str, _OpenShard] = {}
        self._opening = Lock()

    def close(self) -> None:
        """Close all open shard files. A later read opens them again."""
        while self._files:
            _, opened = self._files.popitem()
            opened.file.close()

    def each_file(
        self, arrays: Iterable[StoredShards]
    ) -> Iterator[tuple[str, OpenFile, list[tuple[StoredShards, Shard]]]]:
        """Yield `(name, open file, shards)` for each shard file that the given arrays use."""
        by_file: dict[str, list[tuple[StoredShards, Shard]]] = {}
        for array in arrays:
            for shard in dict.fromkeys((*array.sharded.shards, *array.sharded.rank_copies)):
                by_file.setdefault(shard.file, []).append((array, shard))
        for name, shards in by_file.items():
            try:
                for array, shard in shards:
                    file, _ = self.locate(array.sharded, shard)
                yield name, file, shards
            finally:
                # Close each file before the next, as there may be more files than the process may
                # hold open.
                self.close()

    def locate(self, array: ShardedArray, shard: Shard) -> tuple[OpenFile, StoredArray]:
        """Return the open file that holds a shard, together with the shard's stored array.

        Raise if the array is missing, or if its dtype or shape differs from the checkpoint's index.
        """
        with self._opening.held:
            if shard.file not in self._files:
                self._files[shard.file] = self._open(shard.file)
            file, arrays = self._files[shard.file]
        stored = arrays.get(shard.key)
        if not isinstance(stored, StoredArray) or (
            (stored.layout.dtype, stored.layout.shape) != (array.dtype, tuple(shard.shape))
        ):
            raise invalid(f"{shard.file} lacks the shard {shard.key!r} that the index describes")
        return file, stored

    def _open(self, name: str) -> _OpenShard:
        place = self.directory.child(name)
        try:
            # A thousand shard files may be open at once, so give each a cache of only 2 MiB.
            file = OpenFile(place, self._limits, random_access=True, cache_bytes=BLOCK_BYTES)
        except FileNotFoundError:
            raise MissingFileError(f"the shard file {place.name} is missing") from None
        except ForeignFileError:
            raise CorruptFileError(f"the shard file {place.name} is damaged") from None
        except OSError as error:
            if error.errno == errno.EMFILE:
                error.strerror = (
                    f"{error.strerror}: a load keeps each shard file open, and has "
                    f"{len(self._files)} so far; raise the limit with `ulimit -n`"
                )
            raise
        tree, metadata = file.document.tree, file.document.metadata
        label = [*metadata.keys, *metadata.children] if kind_of(metadata) == DICT else None
        if not is_container(tree) or label != ["shard_file", name]:
            file.close()
            raise CorruptFileError(f"{place.name} is not the file that the index means")
        arrays = zip(tree.keys, map(array_of, tree.children), strict=True)
        return _OpenShard(file, {key: array for key, array in arrays if type(key) in (str, int)})
