"""What a `Reader` works out once, and uses for each of thousands of small requests."""

from functools import partial
from typing import Any

from .._base.array import Array
from .._base.errors import PytreeError, StructureError, UnknownTypeError, from_plugin
from .._document.entries import array_of, is_container, kind_of
from .._document.labels import description
from .._document.layouts import AnyArray, StoredArray
from .._document.wire import ARRAY
from .._trust.finder import Unknown
from .._types.registry import catalog_of
from .adapt.selecting import as_path
from .arrays.boxes import Box, is_small_and_row_major, read_box, whole_box
from .arrays.slices import LazyArray
from .checkpoint import OpenCheckpoint
from .options import Request
from .pipeline import Pipeline
from .resolve.conversions import Conversion, Target, conversion_for
from .subtree import Subtree


class Lookup:
    """Finds keys and arrays in an open file, by the declarations that there were at its start.

    Attributes:
        pipeline: Has the resolver, and the indexes of the keys.
    """

    def __init__(self, file: OpenCheckpoint, request: Request) -> None:
        self._file, self._request = file, request
        self.pipeline = Pipeline(file, request._replace(like=None, progress=None))
        self._registry = self.pipeline.resolver.walker.registry
        self._catalog = catalog_of(self._registry)
        self._conversions: dict[int, tuple[Any, Conversion, Unknown | None]] = {}

    def is_current(self) -> bool:
        """Tell whether no type has been declared since."""
        return catalog_of(self._registry) is self._catalog

    def keys(self, path: Any) -> list[Any]:
        """Return the plain keys of a container."""
        tree = self.pipeline.select_to_view(as_path(path))
        if not is_container(tree.root):
            problem = f"there are no keys, because this is a leaf: {description(tree.root)}"
            raise StructureError(problem).at(tree.path)
        return list(self.pipeline.file_keys.live_keys(tree.root))

    def small_array(self, path: Any) -> Any:
        """Load a small row-major array as the pipeline would, but sooner; or else give `None`."""
        tree, steps_left = self.pipeline.select_until_outdated(as_path(path))
        stored = tree.root.value if kind_of(tree.root) == ARRAY else None
        if steps_left or type(stored) is not StoredArray:
            return None
        if not is_small_and_row_major(stored.layout):
            return None
        conversion, _ = self._conversion(tree, stored)
        if conversion.declaration is None:
            return None
        array = read_box(self._file, stored, whole_box(stored.layout.shape), self._request.verify)
        return _make(array, stored, conversion, tree)

    def lazy_array(self, path: Any) -> LazyArray:
        """Return an array that is read where it is indexed."""
        tree = self.pipeline.select_to_view(as_path(path))
        if (stored := array_of(tree.root)) is None:
            raise StructureError(f"this is no plain array: {description(tree.root)}").at(tree.path)
        read = partial(self._read_part, tree, stored)
        return LazyArray(stored.layout.dtype, stored.layout.shape, read)

    def _read_part(self, tree: Subtree, stored: AnyArray, box: Box, shape: tuple[int, ...]) -> Any:
        with self._file.in_use:
            conversion, unknown = self._conversion(tree, stored)
            if unknown is not None and stored.layout.type and self._request.unknown != "keep":
                problem = f"{stored.layout.type.label} cannot be built here: {unknown.advice}"
                raise UnknownTypeError(problem).at(tree.path)
            if conversion.declaration is not None and not conversion.declaration.default:
                ordinary = self.pipeline.resolver.array_type(conversion.declaration.framework)
                conversion = conversion._replace(declaration=ordinary, saved_as=None)
            array = read_box(self._file, stored, box, self._request.verify)
            array.shape = shape
            return _make(array, stored, conversion, tree)

    def _conversion(self, tree: Subtree, stored: AnyArray) -> tuple[Conversion, Unknown | None]:
        layout = stored.layout
        if id(layout) not in self._conversions:
            target = Target(self._request.arrays, self._request.device)
            try:
                conversion, unknown = conversion_for(layout, target, self.pipeline.resolver)
            except PytreeError as error:
                raise error.at(tree.path)
            self._conversions[id(layout)] = (
                layout,
                conversion,
                unknown,
            )  # The layout keeps its id its own.
        return self._conversions[id(layout)][1:]


def _make(array: Array, stored: AnyArray, conversion: Conversion, tree: Subtree) -> Any:
    array.device = stored.layout.device
    array.info = None if conversion.changes_framework else stored.layout.info
    try:
        return conversion.finish(conversion.prepare(array))
    except Exception as error:
        raise from_plugin(error, "rebuild", "an array").at(tree.path)
