"""Sparse arrays and matrices come back exactly, and need no trust."""

import copy

import numpy as np
import pytest

import pytree_plugins as pt
from pytree_plugins.testing import check_plugin
from support import ROOT, assert_same, rt, run_python

sp = pytest.importorskip("scipy.sparse")

from golden.of_scipy import CLASSES, GRID, check, examples  # noqa: E402
from pytree_plugins_scipy import TYPES  # noqa: E402

each_class = pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)


def test_the_kit():
    check_plugin(TYPES, examples(), same=check)


@each_class
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f4", "f8", "c16"])
def test_each_format_and_dtype(cls, dtype):
    value = cls(GRID.astype(dtype))
    loaded = rt(value)
    check(loaded, value)
    assert np.array_equal(loaded.toarray(), GRID.astype(dtype))


@each_class
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (2, 3)])
def test_no_entries(cls, shape):
    check(rt(cls(shape)), cls(shape))


@pytest.mark.parametrize(
    ("name", "shape"), [("coo", (16,)), ("csr", (16,)), ("dok", (16,)), ("coo", (2, 2, 1, 4))]
)
def test_other_numbers_of_axes(name, shape):
    try:
        value = getattr(sp, f"{name}_array")(GRID.reshape(shape))
    except (TypeError, ValueError):
        pytest.skip("this SciPy has no such arrays")
    check(rt(value), value)
    assert np.array_equal(rt(value).toarray(), GRID.reshape(shape))


@each_class
def test_what_scipys_operations_return(cls):
    value = cls(GRID)
    resized = value.copy()
    resized.resize((2, 2))
    results = [value.T, value @ value, value + value.T, value * 0, value.astype("i2"), resized]
    results += [value.asformat(form) for form in ("csr", "csc", "bsr", "coo", "dia", "dok", "lil")]
    for result in results:
        check(rt(result), result)


@pytest.mark.parametrize("cls", [sp.dok_array, sp.lil_array, sp.dok_matrix, sp.lil_matrix])
def test_entries_that_were_assigned_and_are_assigned_again(cls):
    value = cls((3, 4))
    value[2, 1], value[0, :], value[[1, 2], [3, 3]] = 1, 2.5, [7, 8]
    loaded = rt(value)
    check(loaded, value)
    loaded[1, 0] = value[1, 0] = 9
    check(loaded, value)


def test_a_save_changes_nothing():
    for value in examples().values():
        before = copy.deepcopy(vars(value))
        pt.dumps(value)
        assert_same(vars(value), before)


def test_cached_flags_are_worked_out_again():
    value = sp.csr_array(([1, 2, 3], [2, 0, 2], [0, 3]), shape=(1, 3))
    data = pt.dumps(value)
    value.has_canonical_format = True
    assert pt.dumps(value) == data
    assert not rt(value).has_sorted_indices


def test_data_that_the_constructors_would_refuse_or_that_is_broadcast():
    value = sp.coo_array(GRID)
    value.data = np.broadcast_to(np.float16(2), value.data.shape)
    check(rt(value), value)


def test_a_diagonal_outside_the_shape():
    value = sp.dia_array((np.ones((2, 3)), [0, 100]), shape=(3, 3))
    check(rt(value), value)


def test_a_transpose_still_shares_its_arrays():
    value = sp.csr_array(GRID)
    loaded, transposed = rt([value, value.T])
    loaded.data[0] = 9
    assert transposed.toarray()[0, 0] == 9


def test_a_mapped_file(path):
    value = sp.csr_array(np.tri(300))
    pt.save(value, path)
    assert_same(pt.load(path, mmap=True) @ np.ones(300), value @ np.ones(300))


@each_class
def test_a_template_checks_the_shape_and_dtype(cls):
    value = cls(GRID)
    check(rt(value, like=cls((4, 4), dtype="f4")), value)
    check(rt(value, like=pt.ArraySpec((4, -1), "float32")), value)
    for like in (cls((4, 5), dtype="f4"), cls((4, 4), dtype="f8")):
        with pytest.raises(pt.StructureError, match="float32"):
            rt(value, like=like)


def test_they_are_fallbacks():
    value = sp.csr_array(GRID)
    assert pt.tree_leaves([value])[0] is value
    omitted = pt.dumps([value], omit=sp.issparse)
    assert pt.loads(omitted, unknown="keep")[0].kind == "omitted"


def test_a_subclass_does_not_come_back_as_its_base():
    class Mine(sp.csr_array):
        pass

    with pytest.raises(pt.UnsupportedTypeError, match="Mine"):
        pt.dumps(Mine(GRID))


def test_a_new_process_needs_no_import_and_no_trust():
    file = ROOT / "tests/released/scipy-1.pytree"
    assert pt.inspect(file).needs_trust == []
    code = "print(pt.load(sys.argv[1])['csc_matrix'].sum())"
    assert run_python(code, file).stdout == "21.0\n"


def test_an_old_scipy_is_named():
    code = """
        import scipy.sparse
        value, scipy.__version__ = scipy.sparse.csr_array((1, 1)), "1.12.0"
        print(pt.check(value)[0])
    """
    assert "needs scipy 1.13 or later" in run_python(code).stdout


def test_spare_capacity_is_refused_and_not_stored_once_it_is_pruned():
    array = sp.csr_array(np.array([[1], [np.frombuffer(b"SECRET!!", "i8")[0]]]))
    array.indptr[-1] = 1
    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\].*prune\(\)"):
        pt.dumps([array])
    array.prune()
    assert b"SECRET!!" not in pt.dumps(array)
