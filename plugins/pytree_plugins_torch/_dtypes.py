"""The names of torch's dtypes in files."""

import torch

import pytree_plugins as pt

NAMES = {
    dtype: str(dtype).removeprefix("torch.")
    for dtype in vars(torch).values()
    if type(dtype) is torch.dtype
}

# A tensor of a quantized dtype needs a quantizer too, and can crash torch without one.
_PLAIN = {name: dtype for dtype, name in NAMES.items() if not name.startswith(("qint", "quint"))}

BIG_ENDIAN = {
    f">{code}{dtype.itemsize}": dtype
    for code, dtypes in {
        "i": [torch.int16, torch.int32, torch.int64],
        "u": [torch.uint16, torch.uint32, torch.uint64],
        "f": [torch.float16, torch.float32, torch.float64],
        "c": [torch.complex64, torch.complex128],
    }.items()
    for dtype in dtypes
} | {">bfloat16": torch.bfloat16}
"""NumPy's names for dtypes that torch has, but with their bytes the other way round."""

INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
"""Stand-ins for copying, since many dtypes have no kernels of their own."""


def from_name(name: str) -> torch.dtype:
    """Return the dtype of a tensor that holds elements of this name."""
    dtype = _PLAIN.get(name) or BIG_ENDIAN.get(name)
    if dtype is None:
        raise pt.UnknownTypeError(
            f"torch {torch.__version__} has no tensors of the dtype {name!r}; "
            "load this array with arrays='numpy'"
        )
    return dtype
