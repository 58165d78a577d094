"""What a `Reader` works out once, and uses for each of thousands of small requests."""

from functools import partial
from typing import Any

from .._base.errors import PytreeError, StructureError
from .._document.entries import array_of, is_container, kind_of
from .._document.labels import description
from .._document.layouts import StoredArray
from .._document.wire import ARRAY
from .._storage.framing import BLOCK_BYTES
from .._trees.lazy import LazyArray
from .._types.registry import catalog_of
from .adapt.selecting import as_path
from .arrays.boxes import read_box, whole_box
from .arrays.deferred import make_array
from .checkpoint import OpenCheckpoint
from .options import Request
from .pipeline import Pipeline
from .resolve.conversions import Target


class Lookup:
    """Finds keys and arrays in an open file, using the types that were declared at its creation.

    Attributes:
        pipeline: Has the resolver, and the indexes of the keys.
    """

    def __init__(self, file: OpenCheckpoint, request: Request) -> None:
        self._file, self._request = file, request
        self.pipeline = Pipeline(file, request._replace(like=None, progress=None))
        self._registry = self.pipeline.resolver.walker.registry
        self._catalog = catalog_of(self._registry)
        self._reads, self._target = self.pipeline.deferred(), Target(request.arrays, request.device)

    def is_current(self) -> bool:
        """Tell whether this cache is still valid. Registering a type invalidates it."""
        return catalog_of(self._registry) is self._catalog

    def keys(self, path: Any) -> list[Any]:
        """List the dict keys, indices or attribute names of the stored container at `path`."""
        tree = self.pipeline.select_to_view(as_path(path))
        if not is_container(tree.root):
            problem = f"there are no keys, because this is a leaf: {description(tree.root)}"
            raise StructureError(problem).at(tree.path)
        return list(self.pipeline.file_keys.live_keys(tree.root))

    def small_array(self, path: Any) -> Any:
        """Load the small row-major array at `path` directly; return `None` for any other value."""
        tree, steps_left = self.pipeline.select_until_outdated(as_path(path))
        stored = tree.root.value if kind_of(tree.root) == ARRAY else None
        if steps_left or type(stored) is not StoredArray:
            return None
        if (layout := stored.layout).strides is not None or layout.nbytes > BLOCK_BYTES:
            return None
        locate = partial(PytreeError.at, path=tree.path)
        conversion = self._reads.conversion(layout, self._target, locate)
        array = read_box(self._file, stored, whole_box(layout.shape), self._request.verify)
        return make_array(array, layout, conversion, locate)

    def lazy_array(self, path: Any) -> LazyArray:
        """Return the array at `path` as a `LazyArray`, without reading its bytes."""
        tree = self.pipeline.select_to_view(as_path(path))
        if array_of(tree.root) is None:
            raise StructureError(f"this is no plain array: {description(tree.root)}").at(tree.path)
        lazy: LazyArray = self.pipeline.build_lazily(tree)
        return lazy
