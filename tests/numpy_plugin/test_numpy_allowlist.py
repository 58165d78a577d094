"""What `trust="numpy"` covers."""

import numpy as np
import pytest

from allowlists import assert_covers_what_was_reviewed, assert_needs_its_exact_name, rt


@pytest.mark.slow
def test_what_the_list_covers():
    assert_covers_what_was_reviewed("numpy", "numpy")


@pytest.mark.parametrize(
    "name",
    [
        *("load", "save", "loadtxt", "fromfile", "memmap", "lib.format.read_array"),
        *("apply_along_axis", "piecewise", "vectorize", "seterr", "set_printoptions"),
        *("bmat", "empty", "copyto", "ctypeslib.load_library", "lib.stride_tricks.as_strided"),
    ],
)
def test_the_rest_needs_its_exact_name(name):
    assert_needs_its_exact_name(f"numpy.{name}")


@pytest.mark.parametrize("function", [np.tanh, np.abs, np.median, np.linalg.norm, np.fft.rfft])
def test_ufuncs_and_pure_functions(function):
    assert rt(function, "numpy") is function


def test_a_module_covers_its_part_of_the_list():
    assert rt(np.linalg.norm, "numpy.linalg") is np.linalg.norm
    with pytest.raises(TypeError, match="trust="):
        rt(np.median, "numpy.linalg")


@pytest.mark.parametrize("cls", [np.poly1d, np.polynomial.Chebyshev])
def test_polynomials(cls):
    assert rt(cls([1, 2]), "numpy") == cls([1, 2])
