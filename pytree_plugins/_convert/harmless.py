"""The globals that a pickle may name without `run_pickle`: those of types that we store.

A pickle can call any of them with any arguments, so each must only make a value. Where the real one
could do more, a stand-in takes its place.
"""

import builtins
import importlib
import re
import sys
from typing import Any

from .._base.array import ITEMSIZES
from . import pickled_arrays

_NAMES = {
    "builtins": "bool bytearray bytes complex dict float frozenset int list object range set slice "
    "str tuple Ellipsis NotImplemented",
    "_io": "BytesIO",
    "argparse": "Namespace",
    "array": "array _array_reconstructor",
    "collections": "ChainMap Counter OrderedDict UserDict UserList defaultdict deque",
    "copyreg": "_reconstructor",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "pathlib": "Path PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "random": "Random",
    "re": "_compile",
    "time": "struct_time",
    "types": "SimpleNamespace",
    "uuid": "SafeUUID UUID",
    "zoneinfo": "ZoneInfo",
    "flax.core.frozen_dict": "FrozenDict",
    "ml_dtypes": " ".join(name for name in ITEMSIZES if name.startswith(("bfloat", "float8"))),
    "numpy": "bool bool_ complex64 complex128 float16 float32 float64 int8 int16 int32 int64 "
    "uint8 uint16 uint32 uint64",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64 PCG64DXSM",
    "numpy.random._philox": "Philox",
    "numpy.random._sfc64": "SFC64",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "torch": "Size Tensor device per_channel_affine per_channel_affine_float_qparams "
    "per_tensor_affine",
    "torch._tensor": "_rebuild_from_type_v2",
    "torch._utils": "_rebuild_meta_tensor_no_storage _rebuild_parameter "
    "_rebuild_parameter_with_state _rebuild_qtensor _rebuild_sparse_tensor _rebuild_tensor "
    "_rebuild_tensor_v2 _rebuild_tensor_v3",
    "torch.nn.parameter": "Parameter",
    "torch.serialization": "_get_layout",
    "torch.storage": "UntypedStorage",
    "torch.torch_version": "TorchVersion",
}
# Maps the module names of Python 2, Python 3.13 and older libraries to the names in `_NAMES`.
_MODULES = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "exceptions": "builtins",
    "pathlib._local": "pathlib",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
    "numpy.core.memmap": "numpy",
    "numpy.matrixlib.defmatrix": "numpy",
    "numpy.random.mt19937": "numpy.random._mt19937",
    "numpy.random.pcg64": "numpy.random._pcg64",
    "numpy.random._bit_generator": "numpy.random.bit_generator",
    "sklearn.externals.joblib.numpy_pickle": "joblib.numpy_pickle",
}
_OLD_BUILTINS = {"long": "int", "unicode": "str", "xrange": "range"}
_OLD_TORCH_CLASS = r"(Byte|Char|Short|Int|Long|Half|Float|Double)(?:Storage|Tensor)"
_SPARSE_FORMATS = ("bsr", "coo", "csc", "csr", "dia")


class NotHarmlessError(LookupError):
    """A pickle names a global that is not on the list of harmless ones."""


def find(module: str, name: str) -> Any:
    """Return the object that a pickle may use for `module.name`, or raise `NotHarmlessError`."""
    module = _MODULES.get(module, module)
    name = _OLD_BUILTINS.get(name, name) if module == "builtins" else name
    if (stand_in := _STAND_INS.get(f"{module}.{name}")) is not None:
        return stand_in
    if module == "builtins" and _is_exception(vars(builtins).get(name)):
        return vars(builtins)[name]
    if module == "torch":
        torch = importlib.import_module("torch")
        if isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
    # Very old torch files refer to classes such as `FloatTensor`, but only to give an array's
    # dtype.
    if module in ("torch", "torch.cuda") and (old := re.fullmatch(_OLD_TORCH_CLASS, name)):
        return importlib.import_module("torch.serialization").StorageType(f"{old[1]}Storage")
    layout, _, kind = name.partition("_")
    if layout in _SPARSE_FORMATS and kind in ("array", "matrix"):
        if module in (f"scipy.sparse._{layout}", f"scipy.sparse.{layout}"):
            return getattr(importlib.import_module("scipy.sparse"), name)
    elif name in _NAMES.get(module, "").split():
        if module == "pathlib" and name == (
            "PosixPath" if sys.platform == "win32" else "WindowsPath"
        ):
            name = f"Pure{name}"
        return getattr(importlib.import_module(module), name)
    raise NotHarmlessError(name)


def _is_exception(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def _encode(text: str, encoding: str) -> bytes:
    """Stand in for `codecs.encode`, allowing only latin1, which old pickles use for bytes."""
    if encoding != "latin1":
        raise ValueError(f"it asks for the codec {encoding!r}")
    return str.encode(text, "latin1")


def _getattr(owner: Any, name: str) -> Any:
    """Act as a `getattr` that lets a pickle look up only `ZoneInfo._unpickle`."""
    zone = find("zoneinfo", "ZoneInfo")
    if owner is not zone or name != "_unpickle":
        raise NotHarmlessError("builtins.getattr")
    return _zone


def _zone(key: str, is_cached: bool) -> Any:
    return find("zoneinfo", "ZoneInfo")(key)


_STAND_INS: dict[str, Any] = {
    "_codecs.encode": _encode,
    "builtins.getattr": _getattr,
    **pickled_arrays.STAND_INS,
}
