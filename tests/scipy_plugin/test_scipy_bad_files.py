"""No index reaches SciPy's native code unchecked, and a save refuses what a load would."""

import numpy as np
import pytest

import pytree_plugins as pt
from across_plugins.test_foreign_payloads import CODE
from support import ROOT, peak_growth, run_python

sp = pytest.importorskip("scipy.sparse")

GRID = np.array([[1.0, 0, 2, 0], [0, 0, 0, 3]])
VAST = np.broadcast_to(np.ones(1), (10**6, 10**6))


def placeholder(form):
    data = pt.dumps(getattr(sp, f"{form}_array")(GRID))
    return pt.loads(data, unknown="keep", registry=pt.Registry(exclude=["scipy.sparse"]))


def load_with(form, **changes):
    stored = placeholder(form)
    stored.context |= changes
    return pt.loads(pt.dumps(stored))


def ints(*numbers):
    return np.array(numbers, "i4")


def lists(*rows):
    return np.fromiter(rows, object)


BAD_PARTS = [
    ("csr", {"indices": ints(0, 2, 4)}, "outside its shape"),
    ("csr", {"indices": ints(0, -1, 3)}, "outside its shape"),
    ("csr", {"indices": np.array([0.0, 2, 3])}, "int32 or int64"),
    ("csr", {"indices": np.ma.array([0, 2, 99], mask=[0, 0, 1])}, "plain 1-D"),
    ("csr", {"indices": ints(0, 2)}, "disagree"),
    ("csr", {"indptr": ints(0, 2, 2)}, "disagree"),
    ("csr", {"indptr": ints(0, 3)}, "length of its indptr"),
    ("csr", {"indptr": ints(1, 2, 3)}, "start at 0"),
    ("csr", {"indptr": ints(0, 99, 3)}, "never fall"),
    # SciPy's own full check accepts this one.
    ("csr", {"indptr": ints(0, 99, 0), "indices": ints(), "data": np.ones(0)}, "never fall"),
    ("csr", {"data": np.ones(2)}, "disagree"),
    ("csr", {"data": np.ones(3, object)}, "not one of numbers"),
    ("csc", {"indices": ints(0, 0, 2)}, "outside its shape"),
    ("bsr", {"data": np.ones((3, 1, 3))}, "do not divide"),
    ("bsr", {"data": np.ones((3, 0, 1))}, "do not divide"),
    ("bsr", {"data": np.ones((3, 1, 2))}, "outside its shape"),
    ("coo", {"coords": (ints(0, 0, 2), ints(0, 2, 3))}, "outside its shape"),
    ("coo", {"coords": (ints(0, 0, 1), ints(0, 2, -1))}, "outside its shape"),
    ("coo", {"coords": (ints(0, 0, 1), ints(0, 2))}, "disagree"),
    ("coo", {"coords": (ints(0, 0, 1),)}, "for each axis"),
    ("dia", {"offsets": ints(0)}, "offset of its own"),
    ("dia", {"offsets": ints(2, 2)}, "offset of its own"),
    ("dia", {"offsets": ints(0, 2**31 - 1)}, "overflows int32"),
    ("dia", {"offsets": ints(-(2**31), 0)}, "overflows int32"),
    ("lil", {"rows": lists([0, 4], [3])}, "outside its shape"),
    ("lil", {"rows": lists([0, 2.0], [3])}, "not an integer"),
    ("lil", {"rows": lists([0], [2, 3])}, "do not fit"),
    ("lil", {"data": lists([1, "2"], [3])}, "not a number"),
]


@pytest.mark.parametrize(("form", "parts", "problem"), BAD_PARTS)
def test_parts_that_do_not_fit_are_refused_both_ways(form, parts, problem):
    value = getattr(sp, f"{form}_array")(GRID)
    vars(value).update(parts)
    with pytest.raises(pt.UnsupportedTypeError, match=rf"at \['x'\].*{problem}"):
        pt.dumps({"x": value})
    stored = {name: list(part) for name, part in parts.items()} if form == "lil" else parts
    with pytest.raises(pt.CorruptFileError, match=problem):
        load_with(form, **stored)


@pytest.mark.parametrize(
    ("form", "changes", "problem"),
    [
        ("csr", {"shape": (10**11, 4)}, "length of its indptr"),
        ("lil", {"shape": (10**11, 4)}, "do not fit"),
        ("csr", {"shape": (2, -4)}, "out of range"),
        ("coo", {"shape": (2, 2**63)}, "out of range"),
        ("csc", {"shape": (8,)}, "cannot have 1 axes"),
        ("csr", {"shape": (2, 4, 1)}, "cannot have 3 axes"),
        ("coo", {"shape": ()}, "cannot have 0 axes"),
        ("dia", {"data": VAST}, "broadcast"),
        ("dok", {"keys": [(0, 0), (0, 2), (2, 3)]}, "outside its shape"),
        ("dok", {"keys": [(0, 0), (0, 2), (0, 2)]}, "key of its own"),
        ("dok", {"keys": [(0, 0), (0, 2), 3]}, "not a pair"),
        ("dok", {"values": [1, 2, None]}, "not a number"),
        ("dok", {"dtype": np.dtype("V1000000000")}, "not one of numbers"),
        *(
            ("csr", {"attributes": {name: ints(99)}}, "would hide")
            for name in ("indices", "_shape", "_has_sorted_indices", "tocoo", "__array__")
        ),
    ],
)
def test_what_only_a_file_can_say(form, changes, problem):
    with pytest.raises(pt.CorruptFileError, match=problem):
        load_with(form, **changes)


def test_a_files_attributes_cannot_replace_the_indices():
    stored = placeholder("csr")
    stored.attributes = {"indices": ints(0, 2, 99)}
    with pytest.raises(pt.PytreeError, match="attributes"):
        pt.loads(pt.dumps(stored))


@pytest.mark.parametrize("form", ["csr", "bsr", "coo", "dia", "dok", "lil"])
def test_a_vast_shape_takes_no_memory(form):
    changes = {"shape": (2, 10**9)}
    assert load_with(form, **changes).shape == (2, 10**9)
    assert peak_growth(lambda: load_with(form, **changes)) < 20 << 20


def test_changing_the_data_cannot_change_the_indices():
    shared = ints(0, 2, 3)
    loaded = load_with("csr", data=shared, indices=shared, indptr=shared)
    loaded.data *= 100
    loaded.indices[2] = 1
    assert (loaded.indices.tolist(), loaded.indptr.tolist()) == ([0, 2, 1], [0, 2, 3])


def test_rows_do_not_share_a_list():
    row = [1]
    loaded = load_with("lil", rows=[row, row], data=[[1.0], [2.0]])
    loaded[0, 3] = 5
    assert loaded.toarray().tolist() == [[0, 1, 0, 5], [0, 2, 0, 0]]


@pytest.mark.slow
def test_a_payload_of_another_type_is_refused_quickly():
    process = run_python(CODE, "scipy", ROOT / "tests/released/scipy-1.pytree", check=False)
    assert process.returncode == 0, process.stderr[-2500:]
    assert int(process.stdout) > 100
