"""The framework-neutral array, which every array plugin converts to and from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from .errors import PluginError
from .geometry import Strided, c_strides, copy_elements, extent

ITEMSIZES = {
    name: size
    for size, names in {
        1: "bool int8 uint8 float8_e3m4 float8_e4m3 float8_e4m3b11fnuz float8_e4m3fn "
        "float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu",
        2: "int16 uint16 float16 bfloat16",
        4: "int32 uint32 float32 complex32",
        8: "int64 uint64 float64 complex64",
        16: "complex128",
    }.items()
    for name in names.split()
}
"""The dtypes that mean the same, little-endian, in every framework."""

BYTEARRAY_INFO = {"bytearray": True}

_PIECE_BYTES = 8 << 20


class BytesInFile(NamedTuple):
    """The `data` of an array that is still in a file.

    `read(start, end)` reads that range of bytes into new memory.
    """

    read: Callable[[int, int], memoryview]


class Array:
    """Elements of one dtype in strided memory.

    The element at `index` starts at byte `offset + sum(index * strides)` of `data`.

    Attributes:
        dtype: A common name such as `"float32"`, or any other with an explicit `itemsize`.
        shape: A tuple of sizes.
        data: A contiguous buffer, or a function that returns one. A save calls the function
            when it is about to write the array. After a load it is a writable `memoryview`,
            which may hold other arrays as well.
        strides: Bytes between neighbours along each axis; `None` for row-major order.
        offset: Where the first element is in `data`.
        itemsize: Bytes per element.
        device: Where the array lives, such as `"cuda:0"`; `None` for the CPU.
        info: What else the framework needs, as a dict of plain scalars, lists and dicts. The core
            knows only `{"bytearray": True}`: if other arrays overlap this one, a load puts them
            all on one `bytearray`, which is `data.obj`; and in metadata it becomes `bytes`.
        address: The address of `data` on `device`. Arrays that give one keep their overlaps.
        gather: A function that returns just the elements, in row-major order. It replaces the
            core's slower copy for an array with gaps between its elements.
        shared: After a load, a dict common to all the arrays that overlap this one, in which a
            plugin can keep their storage; `data` is then exactly that storage. Otherwise `None`.
        copies: `data` and `gather` return new memory that nothing else will change, as when they
            fetch from a device. A background save then keeps that, rather than copy it again.
        fields: If an element has padding, the `(start, end)` of each range of its bytes that holds
            data. The padding may be another array's memory, so a save writes zeros in its place.
    """

    __slots__ = (
        "address",
        "copies",
        "data",
        "device",
        "dtype",
        "fields",
        "gather",
        "info",
        "itemsize",
        "offset",
        "shape",
        "shared",
        "strides",
    )

    def __init__(
        self,
        dtype: str,
        shape: tuple[int, ...],
        data: Any,
        strides: tuple[int, ...] | None = None,
        offset: int = 0,
        itemsize: int | None = None,
        device: str | None = None,
        info: dict[str, Any] | None = None,
        shared: dict[Any, Any] | None = None,
        address: int | None = None,
        gather: Callable[[], Any] | None = None,
        copies: bool = False,
        fields: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        if itemsize is None:
            if dtype not in ITEMSIZES:
                raise ValueError(f"{dtype!r} is not a common dtype, so give its itemsize=")
            itemsize = ITEMSIZES[dtype]
        self.dtype = dtype
        self.shape = shape
        self.data = data
        self.strides = strides
        self.offset = offset
        self.itemsize = itemsize
        self.device = device
        self.info = info
        self.address = address
        self.gather = gather
        self.shared = shared
        self.copies = copies
        self.fields = fields

    @property
    def nbytes(self) -> int:
        """The size in bytes of the array's elements, without any gaps between them."""
        return prod(self.shape) * self.itemsize

    def bounds(self) -> tuple[int, int]:
        """Return the range of bytes in the underlying buffer that this array's elements span."""
        if self.strides is None:
            return self.offset, self.offset + prod(self.shape) * self.itemsize
        low, high = extent(self.shape, self.strides, self.itemsize)
        return self.offset + low, self.offset + high

    def span(self) -> memoryview:
        """Return a view of the part of the underlying buffer that this array's elements span."""
        start, end = self.bounds()
        if start == end:
            return memoryview(bytearray())
        data = self.data
        if type(data) is BytesInFile:
            return data.read(start, end)
        return _exactly(_as_bytes(data() if callable(data) else data)[start:end], end - start)

    def contiguous(self) -> memoryview:
        """Return the array's elements in row-major order, copying them only if necessary.

        Any padding bytes within the elements are zeros in the result.
        """
        if self.fields is not None:
            memory = memoryview(bytearray(self.nbytes))
            self.copy_to(Strided(memory, 0, c_strides(self.shape, self.itemsize)))
            return memory
        if self.strides is None or not self.nbytes:
            return self.span()
        row_major = c_strides(self.shape, self.itemsize)
        if self.strides == row_major:
            return self.span()
        if self.gather is not None:
            return _exactly(_as_bytes(self.gather()), self.nbytes)
        self.copy_to(target := Strided(memoryview(bytearray(self.nbytes)), 0, row_major))
        return target.memory

    def copy_to(self, target: tuple[memoryview, int, Sequence[int]]) -> None:
        """Copy the array's elements into `target`, which is `(memory, offset, strides)`.

        The bytes of `target` that belong to no element are left unchanged.
        """
        memory, to, to_strides = target
        start = self.offset - self.bounds()[0]
        shape, to_steps, steps = list(self.shape), list(to_strides), []
        for axis, step in enumerate(self.strides or c_strides(self.shape, self.itemsize)):
            # The target has a stride of 0 along this axis, so copying one element is enough.
            if not to_steps[axis] and shape[axis]:
                shape[axis] = 1
            # Flip an axis whose target stride is negative, as `copy_elements` only writes forwards.
            if to_steps[axis] < 0:
                to, start = (
                    to + (shape[axis] - 1) * to_steps[axis],
                    start + (shape[axis] - 1) * step,
                )
                to_steps[axis], step = -to_steps[axis], -step
            steps.append(step)
        span = self.span()
        for low, high in [(0, self.itemsize)] if self.fields is None else self.fields:
            places = Strided(memory, to + low, to_steps), Strided(span, start + low, steps)
            copy_elements(*places, shape, high - low)

    def __repr__(self) -> str:
        return f"Array({describe(self.dtype, self.shape)})"


@dataclass(frozen=True)
class ArraySpec:
    """Stands for an array in a `like=` template.

    Attributes:
        shape: The sizes, with -1 for any size.
        dtype: A name or a framework's dtype; `None` accepts any.
        framework: The framework to load into; `None` keeps the one that saved the array.
        device: Where to put the array, in a form that the framework accepts.
    """

    shape: Sequence[int]
    dtype: Any = None
    framework: str | None = None
    device: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple([-1 if n is None else n for n in self.shape]))
        if self.dtype is not None and not isinstance(self.dtype, str):
            name = self.dtype.__name__ if isinstance(self.dtype, type) else str(self.dtype)
            object.__setattr__(self, "dtype", name.rpartition(".")[2])


def pieces_of(array: Array, skipped: int = 0) -> Iterator[memoryview]:
    """Yield an array's underlying bytes in pieces, leaving out the first `skipped` bytes.

    An array that is still in a file is read a few megabytes at a time.
    """
    if type(array.data) is not BytesInFile:
        yield array.span()[skipped:]
        return
    start, end = array.bounds()
    for first in range(start + skipped, end, _PIECE_BYTES):
        yield array.data.read(first, min(first + _PIECE_BYTES, end))


def in_memory(array: Array) -> Array:
    """Fetch an array's bytes, and return an `Array` whose `data` is a `memoryview` of them."""
    offset = array.offset - array.bounds()[0]
    rest = array.itemsize, array.device, array.info
    return Array(array.dtype, array.shape, array.span(), array.strides, offset, *rest)


def describe(dtype: str | None, shape: Sequence[int]) -> str:
    """Format a dtype and a shape for a message, as in `float32[2, 3]`."""
    return f"{dtype or 'array'}{list(shape)}"


def _as_bytes(buffer: Any) -> memoryview:
    return memoryview(buffer).cast("B")


def _exactly(memory: memoryview, size: int) -> memoryview:
    if len(memory) != size:
        raise PluginError(f"an array's shape needs {size} bytes, but its data has {len(memory)}")
    return memory
