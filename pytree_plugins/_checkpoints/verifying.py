"""`verify`."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from .._codec.stored import StoredArray, paths_to, reachable
from .._model.limits import Limits
from .._registry.registry import Registry
from .._storage.locations import Location
from .._storage.writer import Progress
from .opening import DamagedArraysError, OpenFile, damage_error, name_the_file, opened
from .shards import ShardFiles


def verify(
    source: Location,
    *,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> None:
    """Check every byte of a file or a sharded checkpoint, without a plugin, in little memory.

    As it needs no declaration, `registry` changes nothing here.

    Raises:
        CorruptFileError: If anything is damaged. It names the damaged arrays' paths.
    """
    with opened(source, limits, storage_options) as file:
        arrays = [a for a in reachable([file.document.tree])[1] if a.sharded and file.directory]
        file.check_all(None if arrays else progress)
        if arrays:
            _verify_shards(file, arrays, progress)


def _verify_shards(index: OpenFile, arrays: list[StoredArray], progress: Progress | None) -> None:
    assert index.directory is not None
    by_file: dict[str, list[tuple[StoredArray, Any]]] = {}
    for array in arrays:
        for shard in array.sharded.shards if array.sharded else ():
            by_file.setdefault(shard.file, []).append((array, shard))
    damaged: dict[StoredArray, None] = {}
    damaged_files = []
    done, total = 0, sum(array.layout.nbytes for array in arrays)
    for name, shards in by_file.items():
        with closing(ShardFiles(index.directory, index.limits)) as files:
            done += sum(files.locate(a.sharded, s)[1].layout.nbytes for a, s in shards if a.sharded)
            try:
                files.open(name).check_all(None)
            except DamagedArraysError as error:
                keys = {path[0].key for path in error.paths}
                damaged |= {array: None for array, shard in shards if shard.key in keys}
                damaged_files.append(name)
        if progress is not None:
            progress(done, total)
    if damaged_files:
        paths = list(paths_to(index.document.tree, damaged).values())
        failure = damage_error(paths, f" in {', '.join(damaged_files)}")
        name_the_file(failure, index.directory)
        raise failure
