"""Files that one platform writes and another loads: `exchange.py write|check FOLDER`."""

import pathlib
import sys

import numpy as np

import pytree_plugins as pt
from corpus import TREES

CODES = "?bBhHiIlLqQefdFD"
THIRD = np.longdouble(1) / 3


def write(folder):
    numbers = {code: [np.dtype(code).type(1), np.ones(2, code), np.dtype(code)] for code in CODES}
    long = {"scalar": THIRD, "array": np.full(2, THIRD)}
    sizes = {code: np.dtype(code).itemsize for code in CODES + "g"}
    tree = {"corpus": TREES, "numbers": numbers, "long": long, "path": pathlib.Path("a/b")}
    for compress in (False, True):
        pt.save(tree, folder / f"{compress}.pytree", compress=compress, metadata=sizes)
    steps = pt.Checkpoints(folder / "run", incremental=True)
    for step in (1, 2):
        steps.save(step, [np.arange(100_000), step])


def check(folder):
    for name in ("False.pytree", "True.pytree"):
        with pt.Reader(folder / name) as file:
            check_corpus(file)
            for code, (scalar, array, dtype) in file.load("numbers").items():
                assert scalar == 1 and array.tolist() == [1, 1], code
                assert scalar.dtype == array.dtype == dtype, code
                assert (dtype.kind, dtype.itemsize) == (np.dtype(code).kind, file.metadata[code])
            assert file.load("path").parts == ("a", "b")
            check_longdouble(file)
    array, step = pt.Checkpoints(folder / "run").load(mmap=True)
    assert (array.sum(), step) == (sum(range(100_000)), 2)


def check_corpus(file):
    """Pass over what the corpus makes of each platform's own paths and C types."""
    for name in TREES.keys() - {"paths", "namespaces", "dtypes", "scalars", "long doubles"}:
        assert pt.tree_diff(file.load(("corpus", name)), TREES[name]) == [], name


def check_longdouble(file):
    for name in file.keys("long"):
        try:
            loaded = file.load(("long", name))
        except pt.UnknownTypeError as error:
            assert file.metadata["g"] > THIRD.itemsize and "encoded as x87" in str(error)
        else:
            assert file.metadata["g"] == 8 and np.all(loaded == 1 / 3)


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](pathlib.Path(sys.argv[2]))
