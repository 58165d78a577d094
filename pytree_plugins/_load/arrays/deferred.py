"""Read an open file's arrays one at a time, on demand, for its lazy arrays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from ..._base.array import Array, BytesInFile
from ..._base.errors import PytreeError, StructureError, UnknownTypeError, from_plugin
from ..._base.indexing import Box, box_of
from ..._document.layouts import AnyArray, ArrayLayout, StoredArray
from ..._trees.lazy import ArraySource, LazyArray, cast_layout, lazy_array
from ..._trees.nodes import Walker
from ..._trust.finder import Unknown
from ..checkpoint import OpenCheckpoint
from ..options import Request
from ..resolve.conversions import Conversion, Target, conversion_for
from ..resolve.resolver import Resolver
from .boxes import read_box, whole_box

Locate: TypeAlias = Callable[[PytreeError], PytreeError]
"""A function that adds an array's path in the tree to an error."""


class DeferredReads:
    """Reads and makes single arrays of an open file. A plugin is loaded only for the first read.

    `on_read` is given the count of the bytes of each read.
    """

    def __init__(
        self,
        file: OpenCheckpoint,
        request: Request,
        resolver: Resolver,
        on_read: Callable[[int], object],
    ) -> None:
        self._file, self._request, self._resolver, self._on_read = file, request, resolver, on_read
        self._conversions: dict[object, tuple[Conversion, Unknown | None]] = {}

    def lazy(
        self, stored: AnyArray, target: Target, locate: Locate, shared: Any = None
    ) -> LazyArray:
        """Return a `LazyArray` for a stored array.

        Lazy arrays that are given the same `shared` dict still overlap when they are saved again.
        """
        return lazy_array(_InFile(self, stored, target, locate, shared))

    def conversion(self, layout: ArrayLayout, target: Target, locate: Locate) -> Conversion:
        """Work out how to convert an array's bytes to the requested array type.

        An unknown array type is an error, unless the load has `unknown="keep"`.
        """
        key = layout, target.framework, id(target.device), target.dtype
        if key not in self._conversions:
            try:
                self._conversions[key] = conversion_for(layout, target, self._resolver)
            except PytreeError as error:
                raise locate(error)
        conversion, unknown = self._conversions[key]
        if unknown is not None and layout.type and self._request.unknown != "keep":
            problem = f"{layout.type.label} cannot be built here: {unknown.advice}"
            raise locate(UnknownTypeError(problem))
        return conversion

    def ordinary(self, conversion: Conversion) -> Conversion:
        """Return load settings that give a plain array, such as `Tensor` instead of `Parameter`.

        The same holds for the other frameworks: the result is the framework's default array type.
        """
        if conversion.declaration is None or conversion.declaration.default:
            return conversion
        declaration = self._resolver.array_type(conversion.declaration.framework)
        return conversion._replace(declaration=declaration, saved_as=None)

    def box(self, stored: AnyArray, box: Box) -> Array:
        """Read a slice of an array from the file. `box` has one range of indices for each axis."""
        with self._open():
            array = read_box(self._file, stored, box, self._request.verify)
        self._on_read(array.nbytes)
        return array

    def buffer(self, number: int) -> BytesInFile:
        """Return a lazy reader for the raw array bytes in the file's buffer at index `number`.

        The reader fetches byte ranges on demand.
        """
        buffers = self._file.document.buffers
        segment, first = buffers.segments[number], buffers.starts[number]

        def read(start: int, end: int) -> memoryview:
            with self._open():
                data = self._file.read_copy(
                    segment, first + start, first + end, self._request.verify
                )
            self._on_read(len(data))
            return data

        return BytesInFile(read)

    @contextmanager
    def _open(self) -> Iterator[None]:
        if self._file.in_use.is_closed:
            raise StructureError(
                f"this lazy array comes from {self._file.in_use.place.name}, whose Reader has "
                "been closed; read or save it inside the Reader's `with` block"
            )
        with self._file.in_use:
            yield


def make_array(array: Array, layout: ArrayLayout, conversion: Conversion, locate: Locate) -> Any:
    """Convert raw array data from the file to a NumPy array, a torch tensor or the like."""
    array.device = layout.device
    array.info = None if conversion.changes_framework else layout.info
    try:
        return conversion.finish(conversion.prepare(array))
    except Exception as error:
        raise locate(from_plugin(error, "rebuild", "an array"))


class _InFile(ArraySource):
    """The source of a lazy array whose bytes are in one of our own files."""

    def __init__(
        self, reads: DeferredReads, stored: AnyArray, target: Target, locate: Locate, shared: Any
    ) -> None:
        self._reads, self._stored, self._target, self._locate = reads, stored, target, locate
        saved = stored.layout
        is_converted = target.changes_framework(saved)
        self.stored_type = None if is_converted else saved.type
        self.framework = target.framework or (saved.type.framework if saved.type else None)
        device = target.device if isinstance(target.device, str) else saved.device
        self.layout = Array(
            saved.dtype,
            saved.shape,
            None,
            itemsize=saved.itemsize,
            device=None if device == "cpu" or self.framework == "numpy" else device,
            info=None if is_converted else saved.info,
            shared=shared,
            copies=True,
        )
        if isinstance(stored, StoredArray):
            self.layout.strides, self.layout.offset = saved.strides, stored.offset
        if target.dtype is not None:
            self.layout = cast_layout(self.layout, target.dtype)

    def read(self, index: Any) -> Any:
        """Read `array[index]`, fetching only the part of the file that holds those elements."""
        box, shape = box_of(index, self.layout.shape)
        array = self._reads.box(self._stored, box)
        array.shape = shape
        conversion = self._reads.ordinary(self._conversion())
        return make_array(array, self._stored.layout, conversion, self._locate)

    def array(self, walker: Walker) -> Array:
        """Return an array object whose bytes are fetched from the file when they are needed."""
        if isinstance(self._stored, StoredArray) and self._target.dtype is None:
            return self._with_data(self._reads.buffer(self._stored.buffer))
        return self._with_data(self._row_major)

    def _row_major(self) -> memoryview:
        array = self._reads.box(self._stored, whole_box(self.layout.shape))
        if self._target.dtype is not None:
            array = self._conversion()._replace(upgrades=[]).prepare(array)
        return array.contiguous()

    def _conversion(self) -> Conversion:
        return self._reads.conversion(self._stored.layout, self._target, self._locate)
