"""Read `.npy` and `.npz` files, and write `.npz` files, an array at a time."""

import io
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any

from .._base.array import Array
from .._base.geometry import c_strides
from .._base.locks import Lock
from .._base.text import listing
from .._storage.foreign import UNREADABLE
from .._trees.lazy import LazyArray, source_of
from .contents import Contents, Opening
from .flattening import numpy_dtype, numpy_values, refuse_dtypes
from .libraries import ConversionError, need
from .output import Output
from .pickles import only
from .unpickling import Reading


def read_npy(path: str, opening: Opening) -> Contents:
    """Open a `.npy` file, whose tree is its single array."""
    file, lock = opening.stack.enter_context(open(path, "rb")), Lock()  # noqa: SIM115

    @contextmanager
    def from_the_start() -> Any:
        with lock.held:  # Hold the lock while reading, because threads share the file's position.
            file.seek(0)
            yield file

    array = _array(from_the_start, opening)
    # Seek past the array's bytes, to see whether the file holds a second array after it.
    if type(array) is LazyArray:
        file.seek(source_of(array).layout.nbytes, io.SEEK_CUR)
        if file.peek(6).startswith(b"\x93NUMPY"):
            raise ConversionError(UNREADABLE["equinox"])
        only(array, file)
    return Contents(array, is_neutral=type(array) is LazyArray)


def read_npz(path: str, opening: Opening) -> Contents:
    """Open a `.npz` archive as a dict of its arrays by name."""
    archive = opening.stack.enter_context(zipfile.ZipFile(path))
    arrays = {
        name.removesuffix(".npy"): (
            _array(partial(archive.open, name), opening)
            if name.endswith(".npy")
            else archive.read(name)
        )
        for name in archive.namelist()
    }
    return Contents(arrays, is_neutral=all(type(each) is LazyArray for each in arrays.values()))


def _array(opened: Callable[[], AbstractContextManager[IO[bytes]]], opening: Opening) -> Any:
    """Open `.npy` data as a lazy array if possible, and otherwise read it now."""
    npy, plugin = need("numpy.lib.format"), need("pytree_plugins_numpy", "numpy")

    def read() -> Any:
        with opened() as file:
            try:
                return only(npy.read_array(file, allow_pickle=opening.run_pickle), file)
            except ValueError as error:
                if "Object arrays" not in str(error):
                    raise
            # An array of objects is stored as a pickle after the header, so use the restricted
            # unpickler.
            reading = Reading()
            return only(reading.run(reading.pickle, file), file)

    readers = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
    with opened() as file:
        reader = readers.get(npy.read_magic(file))
        header = reader and reader(file)
    if header is None or header[2].hasobject:
        return read()
    return opening.lazy.fetched_whole(layout_of(*header), lambda: plugin.to_array(read()), "numpy")


def layout_of(shape: tuple[int, ...], is_fortran: bool, dtype: Any) -> Array:
    """Describe a NumPy array's shape, memory order and dtype as an `Array` with no data."""
    layout: Array = need("pytree_plugins_numpy", "numpy").to_array(need("numpy").empty(0, dtype))
    strides = c_strides(shape[::-1], layout.itemsize)[::-1] if is_fortran else None
    rest: Any = {"itemsize": layout.itemsize, "info": layout.info, "fields": layout.fields}
    return Array(layout.dtype, shape, None, strides, **rest)


def write_npz(arrays: dict[str, Array], output: Output) -> None:
    """Write arrays by name, as `numpy.savez` does."""
    dtypes = {name: numpy_dtype(array) for name, array in arrays.items()}
    unfit = [name for name, d in dtypes.items() if d is None or d.type.__module__ != "numpy"]
    refuse_dtypes(unfit, arrays, ".npz")
    # Refuse names that would be confused: zip cuts a name at a NUL, and NumPy reads the key "b.npy"
    # as "b".
    if unfit := [repr(name) for name in arrays if "\0" in name or f"{name}.npy" in arrays]:
        raise ConversionError(f".npz cannot tell the name {listing(unfit, 10)} from another")
    # Avoid `numpy.savez`, which would take arrays named "file" or "allow_pickle" for its own
    # arguments.
    write_array = need("numpy.lib.format").write_array
    output.expect(sum(array.nbytes for array in arrays.values()))
    with output.file(output.total) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, numpy_values(name, array), allow_pickle=False)
