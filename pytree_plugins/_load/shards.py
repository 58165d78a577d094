"""The shard files of a directory."""

import threading

from .._document.stored import StoredArray, as_array, as_container
from .._model.errors import CorruptFileError, ForeignFileError, invalid
from .._model.limits import Limits
from .._model.sharded import Shard, ShardedArray
from .._storage.framing import BLOCK_BYTES
from .._storage.places import NamedPlace
from .opening import OpenFile


class MissingShardError(CorruptFileError):
    """The index names a file that is not there, perhaps because a later save has replaced both."""


class ShardFiles:
    """Opens each shard file when it is first needed, until `close`."""

    def __init__(self, directory: NamedPlace, limits: Limits) -> None:
        self.directory, self._limits = directory, limits
        self._files: dict[str, tuple[OpenFile, dict[object, object]]] = {}
        self._opening = threading.Lock()

    def close(self) -> None:
        """Close the files. They are opened again if they are needed again."""
        while self._files:
            self._files.popitem()[1][0].close()

    def locate(self, array: ShardedArray, shard: Shard) -> tuple[OpenFile, StoredArray]:
        """Return where a shard is stored, having checked it against the index."""
        with self._opening:
            if shard.file not in self._files:
                self._files[shard.file] = self._open(shard.file)
            file, arrays = self._files[shard.file]
        stored = arrays.get(shard.key)
        if not isinstance(stored, StoredArray) or (
            (stored.layout.dtype, stored.layout.shape) != (array.dtype, tuple(shard.shape))
        ):
            raise invalid(f"{shard.file} lacks the shard {shard.key!r} that the index describes")
        return file, stored

    def _open(self, name: str) -> tuple[OpenFile, dict[object, object]]:
        place = self.directory.child(name)
        try:
            # There may be a thousand, so each keeps just one block, for its small arrays.
            file = OpenFile(place, self._limits, random_access=True, cache_bytes=BLOCK_BYTES)
        except FileNotFoundError:
            raise MissingShardError(f"the shard file {place.name} is missing") from None
        except ForeignFileError:
            raise CorruptFileError(f"the shard file {place.name} is damaged") from None
        tree = as_container(file.document.tree)
        if tree is None or file.document.metadata != {"shard_file": name}:
            file.close()
            raise CorruptFileError(f"{place.name} is not the file that the index means")
        arrays = zip(tree.keys, map(as_array, tree.children), strict=True)
        return file, {key: array for key, array in arrays if type(key) in (str, int)}
