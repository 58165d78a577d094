"""`LazyArray`: an array that is read from a file, or computed, only when its bytes are due."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .._base.array import ITEMSIZES, Array, ArraySpec, describe
from .._base.errors import StructureError, from_plugin
from .._base.placeholder import StoredType
from .._base.signals import interruptible
from .._base.text import class_name
from .._types.declarations import ArrayType
from .nodes import Walker, contents_of


class ArraySource:
    """Where a lazy array's elements come from.

    Attributes:
        layout: All that a save stores of the array but its `data`.
        framework: The framework in which the array is returned; `None` for a bare `Array`.
        stored_type: The array's stored type; `None` for that framework's ordinary array.
    """

    layout: Array
    framework: str | None
    stored_type: StoredType | None

    def read(self, index: Any) -> Any:
        """Read `array[index]`, and return it as a real NumPy array, torch tensor or the like."""
        raise NotImplementedError

    def array(self, walker: Walker) -> Array:
        """Return an `Array` whose bytes are read only when a save asks for them."""
        raise NotImplementedError

    def _with_data(self, data: Any) -> Array:
        array = copy.copy(self.layout)
        array.data = data
        return array


class Computed(ArraySource):
    """The source of a lazy array that a function computes. Its shape and dtype are checked."""

    def __init__(
        self,
        layout: Array,
        framework: str | None,
        make: Callable[[], Any],
        stored_type: StoredType | None = None,
    ) -> None:
        self.layout, self.framework, self.stored_type = layout, framework, stored_type
        self._make = make

    def read(self, index: Any) -> Any:
        """Compute the whole array, and return the part `[index]` of it."""
        value, _ = self._checked(self._make(), Walker(None))
        return value if index is ... else value[index]

    def array(self, walker: Walker) -> Array:
        """Return an `Array` whose bytes are computed only on demand.

        Its dtype and shape are known at once.

        An empty array is computed now, as a check, because a save never asks for its bytes.
        """

        def data() -> memoryview:
            try:
                _, array = self._checked(self._make(), walker)
            except MemoryError:
                raise
            except Exception as error:
                failure = from_plugin(error, "make", "a lazy array")
                # Drop the error's path, which refers to the source file. The save adds the path in
                # its own tree.
                failure.path = None
                raise failure from failure.__cause__
            return array.contiguous() if self.layout.strides is None else array.span()

        if not self.layout.nbytes:
            data()
        return self._with_data(data)

    def _checked(self, value: Any, walker: Walker) -> tuple[Any, Array]:
        is_array = isinstance(walker.declaration(type(value)), ArrayType)
        if type(value) is LazyArray or (not is_array and getattr(value, "ndim", None) == 0):
            # Read a lazy result. Also turn a NumPy scalar back into the 0-d array that arithmetic
            # made it from.
            value = value[...]
        declaration = walker.declaration(type(value))
        array = contents_of(value, declaration) if isinstance(declaration, ArrayType) else value
        wanted = self.layout
        if type(array) is not Array:
            made = f"a {class_name(type(value))}, which is no plain, dense array"
        elif _elements(array) != _elements(wanted):
            made = f"{describe(array.dtype, array.shape)}; give it that shape= and dtype="
        else:
            return value, array
        raise StructureError(
            f"this lazy array is to be {describe(wanted.dtype, wanted.shape)}, "
            f"but its function gave {made}"
        )


def _elements(array: Array) -> tuple[object, ...]:
    return array.dtype, tuple(array.shape), dtype_info(array)


def dtype_info(array: Array) -> dict[str, Any] | None:
    """Return `array.info` for a special dtype (such as a structured one), or else `None`."""
    return None if array.dtype in ITEMSIZES else array.info


class LazyArray:
    """An array that is made only when it is indexed, or when a save is about to write it.

    A save computes, writes and frees one lazy array at a time, so the tree can be larger than
    memory. `Reader.array` and `Reader.load(lazy=True)` return a file's arrays as lazy arrays. A
    file's lazy array that is saved unchanged keeps its type, flags, strides, attributes and ties,
    and is copied without its framework.

    Args:
        shape: The sizes.
        dtype: A name such as `"float32"`, or a framework's dtype.
        make: Returns the array. It is called each time that the elements are needed, and the
            result must have this shape and dtype.
        framework: A save stores the elements as an ordinary array of this framework.

    Attributes:
        attributes: The instance attributes that a file has for the array, if any.

    Examples:
        >>> import numpy as np, pytree_plugins as pt
        >>> ones = pt.LazyArray((2, 3), "float32", lambda: np.ones((2, 3), "float32"))
        >>> pt.save({"twos": ones.map(lambda x: x + x)}, "run.pytree")
        >>> pt.load("run.pytree")["twos"].tolist(), ones[0, :2].tolist()
        ([[2.0, 2.0, 2.0], [2.0, 2.0, 2.0]], [1.0, 1.0])
    """

    __slots__ = ("_source", "attributes")

    def __init__(
        self, shape: Sequence[int], dtype: Any, make: Callable[[], Any], framework: str = "numpy"
    ) -> None:
        if not callable(make):
            raise TypeError(f"make must be a function, not a {class_name(type(make))}")
        if not isinstance(framework, str):
            raise TypeError('framework= takes a name, such as "torch"')
        self._source: ArraySource = Computed(_layout(shape, dtype), framework, make)
        self.attributes: dict[str, Any] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's size along each axis."""
        return self._source.layout.shape

    @property
    def dtype(self) -> str:
        """The name of the array's dtype, such as `"float32"`."""
        return self._source.layout.dtype

    @property
    def framework(self) -> str | None:
        """The framework whose array type a read returns, such as `"torch"`."""
        return self._source.framework

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    @interruptible
    def __getitem__(self, index: Any) -> Any:
        """Read part of the array, using NumPy's basic indexing. `lazy[...]` reads all of it."""
        return self._source.read(index)

    def map(
        self,
        fn: Callable[..., Any],
        *others: Any,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
    ) -> "LazyArray":
        """Return a lazy array that applies `fn` to this array's data when it is read.

        The call is `fn(self[...], *others)`.

        Any lazy array in `others` is read before `fn` is called.

        The result has this array's shape and dtype, unless you give others. It is an ordinary
        array of the same framework, with no flags, attributes or ties.
        """
        if not callable(fn):
            raise TypeError(f"map takes a function, not a {class_name(type(fn))}")
        sizes, own = self.shape if shape is None else shape, self._source.layout
        layout = _layout(sizes, own.dtype if dtype is None else dtype, own)

        def make() -> Any:
            return fn(*[each[...] if type(each) is LazyArray else each for each in (self, *others)])

        return lazy_array(Computed(layout, self.framework, make))

    def __copy__(self) -> "LazyArray":
        other = object.__new__(LazyArray)
        other._source, other.attributes = self._source, self.attributes
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> "LazyArray":
        # The copy shares the source, which is immutable and returns new memory for each read.
        other = self.__copy__()
        other.attributes = copy.deepcopy(self.attributes, memo)
        return other

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a lazy array cannot be pickled. Read it first, with lazy[...]; or send its Reader to "
            "the worker, and call reader.array(path) there"
        )

    def __repr__(self) -> str:
        return f"<LazyArray {describe(self.dtype, self.shape)} of {self.framework}>"


def _layout(shape: Sequence[int], dtype: Any, like: Array | None = None) -> Array:
    """Validate a user's shape and dtype, and return a description of such an array.

    An unusual dtype is accepted only if it is the dtype of `like`.
    """
    sizes, name = tuple(map(operator.index, shape)), ArraySpec((), dtype).dtype
    if min(sizes, default=0) < 0:
        raise ValueError(f"a lazy array's sizes cannot be negative, as in {sizes}")
    if like is not None and name == like.dtype:
        return Array(name, sizes, None, itemsize=like.itemsize, info=dtype_info(like))
    if name not in ITEMSIZES:
        raise ValueError(f"a lazy array takes a numeric dtype such as 'float32', not {name!r}")
    return Array(name, sizes, None)


def lazy_array(source: ArraySource) -> LazyArray:
    """Wrap an `ArraySource` in a `LazyArray`."""
    lazy = object.__new__(LazyArray)
    lazy._source, lazy.attributes = source, None
    return lazy


def source_of(lazy: LazyArray) -> ArraySource:
    """Return the `ArraySource` from which a lazy array reads its elements."""
    return lazy._source


def replace_source(lazy: LazyArray, source: ArraySource) -> None:
    """Point a lazy array at a different data source, by changing the array in place."""
    lazy._source = source


def cast_layout(layout: Array, dtype: str) -> Array:
    """Return an `Array` like `layout`, but with the given `dtype` and no data.

    Tied weights stay tied.
    """
    tie = layout.offset, layout.shape, layout.strides, layout.dtype, dtype
    shared = None if layout.shared is None else layout.shared.setdefault(tie, {})
    return Array(dtype, layout.shape, None, device=layout.device, info=layout.info, shared=shared)
