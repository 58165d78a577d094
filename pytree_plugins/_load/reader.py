"""`Reader`: an open file."""

from typing import Any, Self, Unpack, overload

from .. import _load as stages
from .._base.errors import CheckpointGoneError
from .._base.locks import cached_property
from .._base.signals import interruptible
from .._storage.locations import Location
from .._storage.places import LocalPlace, NamedPlace
from .._trees.lazy import LazyArray
from .adapt.keys import build_without_arrays
from .checkpoint import open_checkpoint
from .lookup import Lookup
from .options import (
    ArrayOptions,
    LoadOptions,
    NoTemplate,
    ReadOptions,
    Request,
    Template,
    TreeOptions,
)
from .pipeline import Pipeline

_CHANGE_HOW_KEYS_RESOLVE = {"types", "trust", "registered_only", "registry"}


class Reader:
    """An open file or sharded checkpoint, to take many parts of. Threads can share one.

    The document is parsed once, and the last few blocks are kept, so that reading every array one
    at a time reads each block about once. A stream is first copied to a temp file.

    A `Reader` of a path or a URL can be pickled for a worker process, which opens the file again.

    Args:
        source: A path, a URL, a binary file object, or a sharded checkpoint's directory.
        options: Those of `load`, as defaults for each call.

    Examples:
        >>> import io, numpy as np, pytree_plugins as pt
        >>> data = pt.dumps({"model": {"table": np.arange(12).reshape(4, 3)}})
        >>> with pt.Reader(io.BytesIO(data)) as file:
        ...     file.keys("model"), file.array(("model", "table"))[-1, ::2].tolist()
        (['table'], [9, 11])
    """

    @interruptible
    def __init__(self, source: Location, **options: Unpack[LoadOptions]) -> None:
        limits, storage_options = options.pop("limits", None), options.pop("storage_options", None)
        self._defaults = Request().changed(options)
        self._file = open_checkpoint(source, limits, storage_options, reusable=True)
        self._last_lookup: Lookup | None = None
        self._options = options

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the reader as its location, so that a worker process opens the same file again."""
        file = self._file
        place = file.in_use.place if file.shards is None else file.shards.directory
        if not isinstance(place, NamedPlace):
            raise TypeError(
                "a Reader of a file object cannot be pickled or copied; give the Reader a path or "
                "a URL, or open a Reader in each worker"
            )
        location = place.path if isinstance(place, LocalPlace) else place.location
        options = {**self._options, "limits": file.limits, "storage_options": place.storage_options}
        return _reopen, (location, options, file.checksum)

    @cached_property
    def metadata(self) -> Any:
        """The file's metadata. Values of unknown types in it become `Placeholder` objects."""
        return build_without_arrays(self._file.document.metadata, self._lookup().pipeline.resolver)

    @interruptible
    def keys(self, path: Any = ()) -> list[Any]:
        """List the dict keys, indices or attribute names of the container at `path`."""
        with self._file.in_use:
            return self._lookup().keys(path)

    @overload
    def load(  # type: ignore[misc]
        self,
        select: Any = ...,
        *,
        lazy: bool = False,
        like: NoTemplate = None,
        **options: Unpack[ArrayOptions],
    ) -> Any: ...
    @overload
    def load(  # type: ignore[misc]
        self,
        select: Any = ...,
        *,
        lazy: bool = False,
        like: Template,
        **options: Unpack[ArrayOptions],
    ) -> Template: ...
    @interruptible
    def load(self, select: Any = ..., *, lazy: bool = False, **options: Unpack[TreeOptions]) -> Any:  # type: ignore[misc]
        """Load the tree, or the part at the path `select`. The other options are those of `load`.

        With `lazy`, each array that tree operations see becomes a `LazyArray`, which works while
        this reader is open. Arrays inside a leaf, such as a sparse tensor, are not lazy: they are
        read at once.
        """
        request = self._defaults.changed(options) if options else self._defaults
        path = request.select if select is ... else select
        with self._file.in_use:
            lookup = self._lookup()
            is_plain = not (options or lazy) and request.is_plain()
            if is_plain and (array := lookup.small_array(path)) is not None:
                return array
            pipeline = Pipeline(self._file, request._replace(select=path, lazy=lazy))
            if _CHANGE_HOW_KEYS_RESOLVE.isdisjoint(options) and request.like is None:
                pipeline.file_keys = lookup.pipeline.file_keys
            return pipeline.load()

    @interruptible
    def load_into(self, state: Any, **options: Unpack[ReadOptions]) -> Any:
        """Load this file into the existing arrays of `state`, like `pytree_plugins.load_into`."""
        if unknown := sorted(options.keys() - ReadOptions.__optional_keys__):
            raise TypeError(f"{unknown} are not options of a load in place")
        unused = {"like": None, "arrays": None, "device": None, "mmap": False}
        with self._file.in_use:
            return stages.fill(state, self._file, self._defaults.changed({**options, **unused}))

    @interruptible
    def array(self, path: Any) -> LazyArray:
        """Return the array at a path as a `LazyArray`. Index the result to read part of it.

        A part is verified, and comes in the framework that saved it, unless the reader was given
        `arrays=`. It is that framework's ordinary array, even if a `Parameter` was saved.
        """
        with self._file.in_use:
            return self._lookup().lazy_array(path)

    def _lookup(self) -> Lookup:
        if self._last_lookup is None or not self._last_lookup.is_current():
            self._last_lookup = Lookup(self._file, self._defaults)
        return self._last_lookup

    def close(self) -> None:
        """Close the file. Values already loaded stay valid, including memory-mapped arrays."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _reopen(location: str, options: dict[str, Any], checksum: int) -> Reader:
    reader = Reader(location, **options)
    if reader._file.checksum != checksum:
        reader.close()
        raise CheckpointGoneError(
            f"{reader._file.in_use.place.name} has been replaced since its Reader was opened"
        )
    return reader
