"""Lazy arrays whose elements lie in a file of another format, or in a live array."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._base.array import Array, BytesInFile
from .._base.errors import StructureError, from_encoder, from_plugin
from .._base.geometry import Strided, c_strides
from .._base.indexing import box_of
from .._base.placeholder import StoredType
from .._base.text import class_name
from .._load.resolve.resolver import default_array_type
from .._storage.memory import allocate
from .._trees.lazy import ArraySource, LazyArray, dtype_info, lazy_array
from .._trees.nodes import Walker, attributes_of
from .._types.catalog import Registration
from .._types.declarations import ArrayType
from .._types.registry import DEFAULT_REGISTRY
from .libraries import library_errors


class LazyArrays:
    """Creates the lazy arrays for one opened checkpoint, and invalidates them when it closes.

    Args:
        name: The file's name, for messages.
        framework: `arrays=`. With `None`, each array keeps the framework that its format implies.
    """

    def __init__(self, name: str = "the tree", framework: str | None = None) -> None:
        self._name, self._framework, self._is_closed = name, framework, False
        self._storages: dict[object, dict[Any, Any]] = {}

    def close(self) -> None:
        """Close these lazy arrays, so that reading one afterwards raises an error."""
        self._is_closed = True

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Guard a read of an array: raise if the file is closed, and translate library errors."""
        if self._is_closed:
            raise StructureError(
                f"this lazy array comes from {self._name}, which has been closed; read or save "
                "it inside the `with` block of open_tree"
            )
        with library_errors(f"an array of {self._name} cannot be read"):
            yield

    def in_file(
        self,
        layout: Array,
        read: Callable[[int, int], memoryview],
        framework: str,
        check: Callable[[], object] = lambda: None,
    ) -> LazyArray:
        """Return a lazy array that calls `read(start, end)` to fetch its bytes from a file.

        Args:
            layout: The array without its `data`.
            read: Takes the start and the end of a range, and returns new memory with those bytes.
            framework: The one that the format implies.
            check: Is called after each array or part is read, to raise if the file has changed.
        """

        def read_range(start: int, end: int) -> memoryview:
            with self.reading():
                memory = read(start, end)
                # Check for a changed file only after the last piece, since a save reads the pieces
                # in order.
                if end == layout.bounds()[1]:
                    check()
            return memory

        layout.data, layout.copies = BytesInFile(read_range), True
        return lazy_array(self._source(layout, framework, None, check))

    def fetched_whole(self, layout: Array, fetch: Callable[[], Array], framework: str) -> LazyArray:
        """Wrap `fetch`, a function that reads a whole array at once, as a lazy array."""

        def data() -> memoryview:
            with self.reading():
                array = fetch()
                if (array.dtype, tuple(array.shape)) != (layout.dtype, layout.shape):
                    raise ValueError(f"it is {array!r}, and was described as {layout!r}")
                return array.contiguous() if layout.strides is None else array.span()

        layout.data, layout.copies = data, True
        return lazy_array(self._source(layout, framework))

    def of_live(self, value: Any, walker: Walker) -> LazyArray | None:
        """Wrap an in-memory array in a `LazyArray`, keeping flags such as `requires_grad`.

        The result is `None` for any value but a dense array.
        """
        # Some plugins, such as ONNX's, hold weights as `pt.Array` and not as a framework's array.
        if type(value) is Array:
            return lazy_array(self._source(copy.copy(value), "numpy"))
        claim = walker.claim(type(value))
        if not isinstance(claim, Registration) or not isinstance(claim.declaration, ArrayType):
            return None
        try:
            array = claim.declaration.to_array(value)
        except Exception as error:
            raise from_encoder(error, "describe", class_name(type(value)))
        if array is None:
            return None
        # Give arrays that view the same memory the same `shared` dict, so that tied weights stay
        # tied after a cast.
        if array.address is not None:
            array.shared = self._storages.setdefault((array.device, array.address), {})
        source = self._source(array, claim.declaration.framework, claim.stored_type())
        lazy = lazy_array(source)
        if source.stored_type is not None:
            lazy.attributes = attributes_of(claim.declaration, value)
        return lazy

    def _source(
        self,
        array: Array,
        own_framework: str,
        stored_type: StoredType | None = None,
        check: Callable[[], object] = lambda: None,
    ) -> "_Described":
        # Drop flags such as `requires_grad`, which mean nothing to the new framework.
        if self._framework not in (None, own_framework):
            array.info, stored_type = dtype_info(array), None
        return _Described(self, array, self._framework or own_framework, stored_type, check)


class _Described(ArraySource):
    """The source of a lazy array whose `Array.data` knows how to fetch the bytes."""

    def __init__(
        self,
        owner: LazyArrays,
        array: Array,
        framework: str,
        stored_type: StoredType | None,
        check: Callable[[], object],
    ) -> None:
        self._owner, self.layout, self._check = owner, array, check
        self.framework: str = framework
        self.stored_type = stored_type

    def array(self, walker: Walker) -> Array:
        """Return a new `Array` that describes this lazy array's dtype, shape and bytes."""
        return copy.copy(self.layout)

    def read(self, index: Any) -> Any:
        """Read `array[index]`, fetching only the bytes between its first and last elements."""
        whole = self.layout
        box, shape = box_of(index, whole.shape)
        strides = whole.strides or c_strides(whole.shape, whole.itemsize)
        axes = list(zip(box, strides, strict=True))
        part = Array(
            whole.dtype,
            tuple(map(len, box)),
            whole.data,
            tuple(indices.step * stride for indices, stride in axes),
            whole.offset + sum(indices.start * stride for indices, stride in axes),
            whole.itemsize,
        )
        with self._owner.reading():
            row_major = c_strides(part.shape, part.itemsize)
            # Avoid a second copy if the bytes just fetched are exactly the requested elements.
            is_own = type(whole.data) is BytesInFile or (whole.copies and index is ...)
            if not (is_own and part.strides == row_major) or (memory := part.span()).readonly:
                part.copy_to(Strided(memory := allocate(part.nbytes), 0, row_major))
            if part.bounds()[1] != whole.bounds()[1]:
                self._check()
        declaration = default_array_type(self.framework, DEFAULT_REGISTRY)
        try:
            result = Array(whole.dtype, shape, memory, itemsize=whole.itemsize, info=whole.info)
            return declaration.from_array(result, None)
        except Exception as error:
            raise from_plugin(error, "rebuild", "an array")


def leaves_once(tree: Any, walker: Walker) -> Iterator[Any]:
    """Yield each distinct leaf of a tree, which may have cycles."""
    seen, pending = {id(tree)}, [tree]
    for value in pending:
        if (opened := walker.open(value)) is None:
            yield value
            continue
        for child in opened[1]:
            if id(child) not in seen:
                seen.add(id(child))
                pending.append(child)


def with_lazy_arrays(tree: Any, lazy: LazyArrays) -> Any:
    """Return a copy of an unpickled tree in which each dense array is a `LazyArray`."""
    walker = Walker(None)
    leaves = list(leaves_once(tree, walker))
    arrays = [lazy.of_live(leaf, walker) for leaf in leaves]
    # Preload `deepcopy`'s memo with each leaf's replacement. It then copies the containers, keeping
    # sharing and cycles.
    memo = {id(old): old if new is None else new for old, new in zip(leaves, arrays, strict=True)}
    return copy.deepcopy(tree, memo)
