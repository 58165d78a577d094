"""Read `.npy` and `.npz` files, an array at a time."""

import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import IO, Any

from .._base.array import Array
from .._base.geometry import c_strides
from .._base.text import cause
from .._trees.lazy import Computed, LazyArray, lazy_array
from .contents import Contents
from .libraries import ConversionError, need
from .pickles import only
from .unpickling import Reading


def read_npy(path: str, run_pickle: bool, stack: ExitStack) -> Contents:
    """Read one array."""
    file = stack.enter_context(open(path, "rb"))  # noqa: SIM115 (The stack closes it.)
    array = _array(lambda: nullcontext(file), run_pickle)
    return Contents(array, is_neutral=type(array) is LazyArray)


def read_npz(path: str, run_pickle: bool, stack: ExitStack) -> Contents:
    """Read arrays by name."""
    archive = stack.enter_context(zipfile.ZipFile(path))
    arrays = {
        name.removesuffix(".npy"): (
            _array(partial(archive.open, name), run_pickle)
            if name.endswith(".npy")
            else archive.read(name)
        )
        for name in archive.namelist()
    }
    return Contents(arrays, is_neutral=all(type(each) is LazyArray for each in arrays.values()))


def _array(opened: Callable[[], AbstractContextManager[IO[bytes]]], run_pickle: bool) -> Any:
    """Return a lazy array; or if it holds objects, or has a rare header, the array itself."""
    npy = need("numpy.lib.format")

    def read() -> Any:
        with opened() as file:
            file.seek(0)
            try:
                return only(npy.read_array(file, allow_pickle=run_pickle), file)
            except ValueError as error:
                if "Object arrays" not in str(error):
                    raise
            reading = Reading()  # The header has been read, and a pickle follows.
            return only(reading.run(reading.pickle, file), file)

    def read_later() -> Any:
        try:
            return read()
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ConversionError(f"the source's array cannot be read: {cause(error)}") from error

    readers = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
    with opened() as file:
        reader = readers.get(npy.read_magic(file))
        header = reader and reader(file)
    if header is None or header[2].hasobject:
        return read()
    return lazy_array(Computed(_layout(*header), "numpy", read_later))


def _layout(shape: tuple[int, ...], is_fortran: bool, dtype: Any) -> Array:
    layout: Array = need("pytree_plugins_numpy", "numpy").to_array(need("numpy").empty(0, dtype))
    strides = c_strides(shape[::-1], layout.itemsize)[::-1] if is_fortran else None
    rest: Any = {"itemsize": layout.itemsize, "info": layout.info, "fields": layout.fields}
    return Array(layout.dtype, shape, None, strides, **rest)
