"""SciPy's sparse arrays and matrices."""

import numpy as np
import scipy.sparse as sp

from support import assert_same

FORMATS = ("csr", "csc", "bsr", "coo", "dia", "dok", "lil")
CLASSES = [getattr(sp, f"{form}_{kind}") for form in FORMATS for kind in ("array", "matrix")]
GRID = np.array([[1, 0, 0, 2], [0, 0, 3, 0], [0, 0, 0, 0], [4, 5, 0, 6]], "f4")


def _of_grid(cls):
    if not cls.__name__.startswith(("dok", "lil")):
        return cls(GRID)
    value = cls(GRID.shape, dtype=GRID.dtype)
    entries = {(int(i), int(j)): GRID[i, j] for i, j in zip(*GRID.nonzero(), strict=True)}
    # Entry by entry, as the types of the numbers that SciPy would choose vary with its release.
    for (i, j), number in entries.items():
        if value.format == "dok":
            value.setdefault((i, j), number)
        else:
            value.rows[i].append(j)
            value.data[i].append(float(number))
    return value


def examples():
    untidy = sp.csr_array(([1j, 0, -0.0, np.nan], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    untidy.indices, untidy.indptr = untidy.indices.astype("i8"), untidy.indptr.astype("i4")
    untidy.maxprint, untidy.label = 7, {"genes": ("a", "b")}
    row = sp.dok_array((5,), dtype="i2")
    row.setdefault(3, np.int16(0))
    row.setdefault(np.int32(1), 2)
    return {cls.__name__: _of_grid(cls) for cls in CLASSES} | {
        "untidy": untidy,
        "blocks": sp.bsr_array(GRID, blocksize=(2, 4)),
        "duplicates": sp.coo_array(([True, True], (np.int32([1, 1]), np.int32([0, 0]))), (2, 2)),
        "vast": sp.coo_array(([1.5], ([2**61], [3])), shape=(2**62, 2**62)),
        "1-D coo": sp.coo_array(GRID[0]),
        "1-D dok": row,
    }


def state(value):
    return {name: part for name, part in vars(value).items() if not name.startswith("_has_")}


def check(loaded, example):
    assert type(loaded) is type(example)
    assert_same(sorted(state(loaded).items()), sorted(state(example).items()))
