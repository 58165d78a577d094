"""A file holds nothing that the tree cannot reach: gaps, padding, parents and dropped state."""

import dataclasses
import random

import numpy as np
import pytest

import pytree_plugins as pt
from across_plugins.leaky_tables import arrow_view, pandas_view
from across_plugins.leaky_tensors import torch_view

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|prototype|experimental|deprecated)")


def marked(shape, marker):
    return np.full(shape, int.from_bytes(marker, "little"), "uint64")


def some_slice(rng, size):
    start = rng.randrange(size - 1)
    return slice(start, rng.randrange(start + 1, size), rng.choice([1, 1, 2, 3]))


def numpy_views(rng, marker):
    """Up to four views of one table, which may overlap, be reversed, transposed or broadcast."""
    table, views = marked((12, 9), marker), []
    for _ in range(rng.randint(1, 4)):
        view = table[some_slice(rng, 12), some_slice(rng, 9)][:: rng.choice([1, -1])]
        view[...] = rng.randrange(1000)
        view = view.T if rng.random() < 0.3 else view
        views.append(np.broadcast_to(view, (50, *view.shape)) if rng.random() < 0.3 else view)
    return views


def numpy_padding(rng, marker):
    """Elements with bytes that no field covers."""
    table = marked((6, 4), marker).view([(name, "u8") for name in "abcd"])[:, 0]
    first, second = sorted(rng.sample("abcd", 2))
    table[first], table[second] = 1, 2
    chosen = table[[first, second]]
    wide = marked(12, marker).view(np.longdouble)
    if np.finfo(np.longdouble).nmant == 63:  # Its last 6 bytes are padding.
        wide.view("u1").reshape(-1, 16)[:, :10] = 0
    else:
        wide[:] = 0
    return rng.choice(
        [chosen, chosen[::2], chosen[0], [chosen, table[first]], chosen.view(np.recarray), wide]
    )


@dataclasses.dataclass
class Client:
    address: str
    token: bytes

    def __getstate__(self):
        return {**vars(self), "token": None}


def dropped_state(rng, marker):
    return [Client("here", marker) for _ in range(rng.choice([1, 300]))]


@pytest.mark.parametrize(
    "make", [numpy_views, numpy_padding, dropped_state, torch_view, pandas_view, arrow_view]
)
def test_a_marker_that_the_tree_cannot_reach_is_in_no_file(make):
    for seed in range(150):
        rng = random.Random(seed)
        marker = rng.randbytes(8)
        data = pt.dumps(tree := make(rng, marker), trust=Client)
        assert marker[2:] not in data, f"seed {seed}"
        assert make is dropped_state or not pt.tree_diff(pt.loads(data), tree), f"seed {seed}"


def test_overlapping_views_still_overlap_with_zeros_between():
    table = np.arange(1, 21).reshape(4, 5)
    wide, first = pt.loads(pt.dumps([table[:, :3], table[::-1, 0]]))
    first[0] = -1
    assert wide.tolist() == [[1, 2, 3], [6, 7, 8], [11, 12, 13], [-1, 17, 18]]
