"""`verify`, which checks every checksum of a file without loading it."""

from collections.abc import Mapping
from typing import Any

from .._base.errors import StructureError
from .._base.limits import Limits
from .._base.signals import interruptible
from .._document.labels import paths_to
from .._document.layouts import StoredShards
from .._load.checkpoint import open_checkpoint, sharded_arrays_in
from .._load.opening import DamagedArraysError, OpenFile, damage_error, name_the_file
from .._load.progress import ProgressReporter
from .._load.shards import ShardFiles
from .._storage.locations import Location
from .._storage.places import NamedPlace
from .._storage.writer import Progress
from .._types.registry import Registry


@interruptible
def verify(
    source: Location,
    *,
    limits: Limits | None = None,
    progress: Progress | None = None,
    storage_options: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> None:
    """Check every byte of a checkpoint against its checksums, using little memory.

    As it needs no declaration, `registry` changes nothing here.

    Raises:
        CorruptFileError: If anything is damaged. It names the damaged arrays' paths.

    Examples:
        >>> import pytree_plugins as pt
        >>> import io
        >>> data = pt.dumps({"step": 7})
        >>> pt.verify(io.BytesIO(data))
        >>> try:
        ...     pt.verify(io.BytesIO(data[:-1]))
        ... except pt.CorruptFileError:
        ...     print("damaged")
        damaged
    """
    with open_checkpoint(source, limits, storage_options) as file:
        if file.shards is None and sharded_arrays_in(file.document):
            file.shards = _shards_beside(file)
        sharded = {} if file.shards is None else sharded_arrays_in(file.document)
        total = sum(file.document.buffers.segment_sizes) + sum(
            array.layout.nbytes for array in sharded
        )
        reporter = ProgressReporter(progress, total)
        reporter.advance(0)
        file.check_all(reporter.advance)
        if file.shards is not None:
            _verify_shards(file, file.shards, sharded, reporter)
        reporter.finish()


def _verify_shards(
    index: OpenFile, files: ShardFiles, arrays: dict[StoredShards, int], reporter: ProgressReporter
) -> None:
    damaged: dict[int, None] = {}
    damaged_files = []
    for name, file, shards in files.each_file(arrays):
        try:
            with file.in_use:
                file.check_all(reporter.advance)
        except DamagedArraysError as error:
            keys = {path[0].key for path in error.paths}
            damaged |= {arrays[array]: None for array, shard in shards if shard.key in keys}
            damaged_files.append(name)
    if damaged_files:
        paths = list(paths_to(index.document.tree, damaged).values())
        failure = damage_error(paths, f" in {', '.join(damaged_files)}")
        name_the_file(failure, files.directory)
        raise failure


def _shards_beside(index: OpenFile) -> ShardFiles:
    if not isinstance(place := index.in_use.place, NamedPlace):
        raise StructureError(
            "this is the index of a sharded checkpoint, and its arrays lie in other files; "
            "verify its directory"
        )
    return ShardFiles(place.parent(), index.limits)
