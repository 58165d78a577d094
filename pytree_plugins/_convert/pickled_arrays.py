"""Stand-ins for the globals of pickled NumPy arrays.

NumPy's own would let a pickle forge a dtype or an array that takes raw bytes for objects.
"""

from dataclasses import dataclass
from math import prod
from typing import IO, Any

from .._load.resolve.resolver import default_array_type
from .._types.registry import DEFAULT_REGISTRY
from .libraries import need

_ALIGNED = 0x80


@dataclass(frozen=True)
class ArrayClass:
    """Stands in for an array class such as `ndarray`, so that a pickle cannot call the class."""

    name: str


@dataclass(frozen=True)
class PendingDtype:
    """Stands in a pickle for a NumPy dtype until the pickle supplies the dtype's state."""

    code: Any

    def finished(self, state: tuple[Any, ...]) -> Any:
        """Build the real dtype from its pickled state, using NumPy's validating constructor."""
        numpy = need("numpy")
        _, order, subarray, names, fields, itemsize, _, flags, *rest = state
        metadata: Any = rest[0] if rest else None
        if subarray is not None:
            dtype = numpy.dtype(subarray)
        elif names is not None:
            layout = {
                "names": names,
                "formats": [fields[name][0] for name in names],
                "offsets": [fields[name][1] for name in names],
                "titles": [(*fields[name], None)[2] for name in names],
            }
            dtype = numpy.dtype({**layout, "itemsize": itemsize}, align=bool(flags & _ALIGNED))
        elif self.code in ("M8", "m8"):
            metadata, (unit, count, *_) = metadata
            unit = unit.decode() if type(unit) is bytes else unit
            dtype = numpy.dtype(self.code if unit == "generic" else f"{self.code}[{count}{unit}]")
        else:
            dtype = numpy.dtype("O" if self.code in ("O4", "O8") else self.code)
        dtype = dtype.newbyteorder(">") if order == ">" else dtype
        return numpy.dtype(dtype, metadata=metadata) if metadata else dtype


def _dtype(code: Any, *flags: Any) -> PendingDtype:
    return PendingDtype(code)


def _empty(kind: ArrayClass, *ignored: Any) -> Any:
    numpy = need("numpy")
    if kind.name == "MaskedArray":
        return need("numpy.ma").MaskedArray(numpy.empty(0, "b"), mask=numpy.empty(0, bool))
    return numpy.empty(0, "b").view({"ndarray": numpy.ndarray, "matrix": numpy.matrix}[kind.name])


def check_state(array: Any, state: Any) -> None:
    """Raise unless a pickled state is safe to pass to a NumPy array's `__setstate__`."""
    _, shape, dtype, _, contents, *_ = state
    # Refuse an array that has data already: `__setstate__` would free memory that views may still
    # use.
    if array.size:
        raise ValueError("an array is given its state twice")
    if dtype.hasobject and (type(contents) is not list or len(contents) != prod(shape)):
        raise ValueError("an array's objects do not fill it")


def _from_buffer(data: Any, dtype: Any, shape: Any, order: str, axes: Any = None) -> Any:
    if type(data) not in (bytes, bytearray):
        raise ValueError("an array's data is not bytes")
    # `frombuffer` refuses a dtype that holds objects, so raw bytes cannot become pointers.
    flat = need("numpy").frombuffer(data, dtype)
    if order == "K" and axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


def _scalar(dtype: Any, data: Any) -> Any:
    if not dtype.itemsize:
        return dtype.type()
    return _from_buffer(data.encode("latin1") if type(data) is str else data, dtype, (), "C")[()]


def _jax_array(make: Any, arguments: Any, state: Any, properties: Any) -> Any:
    """Unpickle a JAX array, after validating the pickled data.

    This stands in for JAX's own unpickling function.
    """
    if make is not _empty:
        raise ValueError("a JAX array is not made of a NumPy array")
    need("jax")
    check_state(host := _empty(*arguments), state)
    host.__setstate__(state)
    array = need("pytree_plugins_numpy", "numpy").to_array(host)
    array.data = memoryview(bytearray(array.contiguous()))
    array.strides, array.offset = None, 0
    array.info = {"weak_type": True} if properties.get("weak_type") else None
    return default_array_type("jax", DEFAULT_REGISTRY).from_array(array, None)


class JoblibArray:
    """What joblib pickles in an array's place. The array's bytes follow it in the file."""

    def read(self, file: IO[bytes], read_pickle: Any) -> Any:
        """Read the bytes of one array from the current position in a joblib file.

        An array of objects is a pickle.
        """
        fields = vars(self)
        dtype, shape = fields["dtype"], tuple(fields["shape"])
        if dtype.hasobject:
            return read_pickle()
        if fields.get("numpy_array_alignment_bytes") is not None:
            file.read(file.read(1)[0])
        array = _from_buffer(file.read(prod(shape) * dtype.itemsize), dtype, shape, fields["order"])
        return array.view(need("numpy").matrix) if fields["subclass"].name == "matrix" else array


STAND_INS: dict[str, Any] = {
    "numpy.dtype": _dtype,
    "numpy.ndarray": ArrayClass("ndarray"),
    # A pickled memmap holds its elements and not its file, so it loads as a plain array.
    "numpy.memmap": ArrayClass("ndarray"),
    "numpy.matrix": ArrayClass("matrix"),
    "numpy.ma.MaskedArray": ArrayClass("MaskedArray"),
    "numpy.ma.core.MaskedArray": ArrayClass("MaskedArray"),
    "numpy.ma.core._mareconstruct": _empty,
    "numpy._core.multiarray._reconstruct": _empty,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "jax._src.array._reconstruct_array": _jax_array,
    # The function's name before JAX 0.4.
    "jax._src.device_array.reconstruct_device_array": _jax_array,
    "joblib.numpy_pickle.NumpyArrayWrapper": JoblibArray,
}
