"""Open the source of a load: a single file, or a sharded directory's index with its shards."""

from collections.abc import Mapping
from typing import Any, Self

from .._base.errors import ForeignFileError, FormatError
from .._base.limits import Limits, limits_or_default
from .._base.text import listing
from .._document.document import Document
from .._document.entries import entries_in
from .._document.layouts import StoredShards
from .._document.wire import ARRAY
from .._storage.foreign import advice_on
from .._storage.foreign_folders import directory_format
from .._storage.framing import INDEX_NAME
from .._storage.locations import place_of
from .._storage.places import NamedPlace, Place
from .opening import OpenFile
from .rank_copies import with_dicts_of_ranks
from .shards import ShardFiles

_CACHE_BYTES = 32 << 20


class NoIndexError(FormatError, IsADirectoryError):
    """A directory was given that is not a complete sharded checkpoint."""


class OpenCheckpoint(OpenFile):
    """An open file, and the shard files beside it if it is a directory's index.

    Attributes:
        shards: The shard files; `None` if this is no index.
        key_indexes: Cached indexes of the containers' keys, which all loads of this file share.
    """

    def __init__(
        self, place: Place, limits: Limits, directory: NamedPlace | None, reusable: bool
    ) -> None:
        super().__init__(place, limits, random_access=reusable, cache_bytes=_CACHE_BYTES)
        self.shards = None if directory is None else ShardFiles(directory, limits)
        if directory is not None:
            self.document = with_dicts_of_ranks(self.document, sharded_arrays_in(self.document))
        self.key_indexes: dict[int, dict[Any, int]] = {}

    def is_index_alone(self) -> bool:
        """Tell whether the user opened a sharded checkpoint's index file instead of its folder.

        The index file is named `index.pytree`.
        """
        is_so_named = self.shards is None and self.in_use.place.name.endswith(INDEX_NAME)
        return is_so_named and bool(sharded_arrays_in(self.document))

    def close(self) -> None:
        """Close the file, and any shard files that were opened."""
        super().close()
        if self.shards is not None:
            self.shards.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            self.in_use.__exit__(kind, error, traceback)
        finally:
            self.close()


def sharded_arrays_in(index: Document) -> dict[StoredShards, int]:
    """Find all the sharded arrays that a checkpoint's index file describes."""
    arrays = entries_in(index.tree, ARRAY)
    return {entry.value: entry.number for entry in arrays if type(entry.value) is StoredShards}


def open_checkpoint(
    source: Any,
    limits: Limits | None,
    storage_options: Mapping[str, Any] | None = None,
    *,
    reusable: bool = False,
) -> OpenCheckpoint:
    """Open a file or a sharded directory for one load, or for several if `reusable` is true."""
    place, limits = place_of(source, storage_options), limits_or_default(limits)
    try:
        return OpenCheckpoint(place, limits, None, reusable)
    except (IsADirectoryError, FileNotFoundError, PermissionError, ForeignFileError) as error:
        is_directory = isinstance(error, IsADirectoryError)
        if not isinstance(place, NamedPlace) or (place.knows_directories and not is_directory):
            raise
        try:
            return OpenCheckpoint(place.child(INDEX_NAME), limits, place, reusable)
        except (FileNotFoundError, PermissionError, ForeignFileError) as absent:
            if not is_directory:
                raise error from None
            if not isinstance(absent, FileNotFoundError):
                raise
    raise NoIndexError(_what_is_there(place))


def _what_is_there(directory: NamedPlace) -> str:
    """Explain why a directory that has no `index.pytree` file cannot be loaded."""
    if (kind := directory_format(directory)) is not None:
        return f"{directory.name}: {advice_on(kind)}"
    names = sorted(name for names in directory.listing() for name in names)
    return (
        f"{directory.name} is a directory without an {INDEX_NAME}. If it holds numbered steps, use "
        "pt.Checkpoints; otherwise no sharded save into it has finished. It holds "
        f"{listing(names, 10) or 'nothing'}"
    )
