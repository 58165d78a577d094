"""The hash table behind the walk's memo answers as a dict does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytree_plugins._base.int_map import IntMap

KEYS = st.integers(0, 40) | st.integers(0, 2**63 - 1)


def assert_same(pairs, absent):
    ours, theirs = IntMap(), dict(pairs)
    for key, value in pairs:
        ours.put(key, value)
    assert (ours.size, sorted(ours.keys())) == (len(theirs), sorted(theirs))
    assert all(ours.get(key, -7) == theirs.get(key, -7) for key in (*theirs, *absent))


@given(st.lists(st.tuples(KEYS, st.integers(-(2**63), 2**63 - 1))), st.lists(KEYS))
def test_any_keys(pairs, absent):
    assert_same(pairs, absent)


@pytest.mark.parametrize("step", [1, 48, 4096, 1 << 40])
def test_many_evenly_spaced_keys(step):
    assert_same([(n * step, -n) for n in range(70_000)], [70_000 * step, step * 70_001 + 1])
