import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pytree_plugins as pt
from corpus import Config, Frozen
from support import assert_same, rt


def doubled(levels, wrap=list):
    value = wrap([])
    for _ in range(levels):
        value = wrap([value, value])
    return value


@pytest.mark.parametrize(
    "shared", [[1], {"a": [1]}, [np.zeros(1)], {1}, bytearray(1), Config(1, [])]
)
def test_an_object_reached_twice_is_one_object(shared):
    copy = rt({"deep": {"in": [0, shared]}, "top": shared, "tuple": (shared,), "plain": [[shared]]})
    assert copy["deep"]["in"][1] is copy["top"] is copy["tuple"][0] is copy["plain"][0][0]


def test_equal_objects_stay_apart():
    copy = rt([[1], [1], ([1],), ([1],)])
    assert len({id(copy[0]), id(copy[1]), id(copy[2][0]), id(copy[3][0])}) == 4


@given(st.data())
def test_any_graph_of_containers_keeps_its_identities(data):
    pool = [[], {}]
    for _ in range(12):
        items = data.draw(st.lists(st.integers(0, len(pool) - 1), max_size=3))
        items = [pool[index] for index in items]
        pool.append(data.draw(st.sampled_from([items, dict(zip("abc", items, strict=False))])))
    tree = data.draw(st.permutations(pool))

    def identities(value, numbers):
        if id(value) in numbers:
            return numbers[id(value)]
        numbers[id(value)] = len(numbers)
        return [identities(v, numbers) for v in (value.values() if type(value) is dict else value)]

    assert identities(rt(tree), {}) == identities(tree, {})


def test_tree_operations_refuse_a_cycle_with_its_path():
    tree = {"me": []}
    tree["me"].append(tree)
    for operation in (pt.tree_flatten, lambda t: pt.tree_map(id, t)):
        with pytest.raises(pt.StructureError, match=r"^at \['me'\]\[0\]: .*contains itself"):
            operation(tree)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [list, tuple, lambda items: dict(enumerate(items))])
def test_nothing_takes_exponential_time(wrap, path):
    tree, started = doubled(40, wrap), time.monotonic()
    pt.save(tree, path, metadata=tree)
    assert path.stat().st_size < 2000
    for copy in (pt.load(path), pt.load(path, like=tree), pt.inspect(path).metadata):
        assert copy[0] is copy[1]
        assert pt.tree_diff(copy, tree) == []
    summary = pt.inspect(path)
    assert len(summary.items) < 100
    assert len(repr(summary)) + len(summary._repr_html_()) < 100_000
    assert len(pt.tree_diff(tree, doubled(41, wrap))) < 100
    with pytest.raises(pt.LimitError, match="every occurrence"):
        pt.tree_flatten(tree)
    assert time.monotonic() - started < 60


def test_a_value_that_a_load_would_hash_for_ever_is_refused():
    with pytest.raises(pt.LimitError, match=r"^at \['s'\]"):
        pt.dumps({"s": slice(doubled(40, tuple))})
    level = rt(Frozen(doubled(40, tuple))).value  # A child is never hashed.
    for _ in range(40):
        assert type(level) is tuple and len(level) == 2 and level[0] is level[1]
        level = level[0]
    assert level == ()


def test_overlapping_arrays_are_stored_once_and_still_overlap():
    base = np.arange(100_000.0)
    tree = [base[10:], base[:50_000].reshape(100, -1).T, base[::-7], base.view("u1")[81:90]]
    assert len(pt.dumps(tree)) < base.nbytes + 5000
    for copy in (rt(tree), rt(rt(tree))):
        assert_same(copy, tree)
        assert all(array.flags.aligned for array in copy)
        copy[0][:] = -1
        assert copy[1][10, 0] == copy[2][0] == -1


@pytest.mark.parametrize(
    "cut",
    [
        lambda m: m[0, :3],
        lambda m: np.broadcast_to(m[0, 2::-1], (999, 3)),
        lambda m: m[:3, 0],
        lambda m: [m[::200, 0], m[::200, 1]],
        lambda m: [m[::200, 5], m[::200, 5]],
        lambda m: [m[0, :3], m[-1, :3]],
    ],
)
def test_slices_store_only_their_own_elements(cut):
    tree = cut(np.arange(2e6).reshape(2000, 1000))
    assert len(pt.dumps(tree)) < 700
    assert_same(rt(tree), tree)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.slices(6), st.slices(5), st.booleans()), min_size=2, max_size=4))
@pytest.mark.slow
def test_any_views_overlap_afterwards_as_they_did(cuts):
    base = np.arange(30, dtype="i2").reshape(6, 5)
    views = [base[rows, columns].T if flip else base[rows, columns] for rows, columns, flip in cuts]
    copies = rt(views)
    assert_same(copies, views)
    for number, (view, copy) in enumerate(zip(views, copies, strict=True)):
        view[...] = copy[...] = -number
        assert_same(copies, views)
