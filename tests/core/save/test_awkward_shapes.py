"""Trees whose time or size once grew much faster than they did."""

import dataclasses
import datetime
import io
import time

import pytest

import pytree_plugins as pt
from ordinary import Plain
from support import assert_same


@dataclasses.dataclass
class Row:
    step: int
    tags: list


def seconds(call):
    def once():
        started = time.process_time()
        call()
        return time.process_time() - started

    return max(min(once() for _ in range(3)), 0.02)  # Windows counts in steps of 16 ms.


def assert_linear(prepare, size):
    """Eight times the size may take twenty times as long; a quadratic call takes sixty-four."""
    assert seconds(prepare(8 * size)) < 20 * seconds(prepare(size))


def test_a_diff_of_two_sets_of_objects():
    def prepare(size):
        one, other = ({Plain(v=n) for n in range(size)} for _ in range(2))
        assert pt.tree_diff(one, other) == []
        assert pt.tree_diff(one | {Plain(v=-1)}, other | {Plain(v=-2)}) != []
        return lambda: pt.tree_diff(one, other)

    assert_linear(prepare, 100)


def test_one_large_tuple_as_a_key_of_many_dicts():
    class Counted:
        hashes = 0

        def __hash__(self):
            Counted.hashes += 1
            return 1

    registry = pt.Registry()
    functions = {"encode": lambda _: None, "decode": lambda _: Counted()}
    registry.register(pt.LeafType(Counted, serialized_type_name="tests.Counted", **functions))
    key = (Counted(), *range(100))
    tree, Counted.hashes = [{"a": 0, key: n} for n in range(500)], 0
    loaded = pt.loads(pt.dumps(tree, registry=registry), registry=registry)
    assert Counted.hashes < 10
    key = list(loaded[0])[1]
    assert loaded == [{"a": 0, key: n} for n in range(500)]


def test_rename_by_a_function_on_a_deep_chain():
    def prepare(depth):
        tree = 1
        for _ in range(depth):
            tree = {"a": tree}
        data = pt.dumps(tree)
        renamed = pt.loads(data, rename=lambda path: ("b",) * len(path))
        assert pt.tree_leaves_with_path(renamed) == [((pt.MappingKey("b"),) * depth, 1)]
        return lambda: pt.loads(data, rename=lambda path: ("b",) * len(path))

    assert_linear(prepare, 150)


def test_a_counter_compresses_to_almost_nothing():
    rows = [{"step": n, "tag": "train"} for n in range(50_000)]
    assert len(data := pt.dumps(rows, compress=True)) < 1000
    assert pt.loads(data) == rows
    for column in ([2**52 + n for n in range(300)], [*range(300), True], [*range(300), 0.0]):
        assert_same(pt.loads(pt.dumps(column, compress=True)), column)


@pytest.mark.parametrize("count", [1, 40])
def test_times_keep_their_fold_and_large_integers_their_sign(count):
    tree = [datetime.datetime(2000, 1, 1, fold=n % 2) for n in range(1, count + 1)]
    assert [each.fold for each in pt.loads(pt.dumps(tree))] == [each.fold for each in tree]
    scalars = [
        each for n in range(count) for each in (-(2**99) - n, "x" * 5000 + str(n), 2**64 + n)
    ]
    assert_same(pt.loads(pt.dumps(scalars)), scalars)


def test_load_into_many_records_fills_each_in_place():
    saved = [Row(n, ["new", n]) for n in range(100)]
    saved[60].tags = saved[50].tags  # One list in the file, and two in the state.
    state = [Row(0, ["old", 0]) for _ in saved]
    state[80].tags = state[70].tags  # And the other way round.
    state[90].stale, state[95].tags = True, []
    rows, lists = state[:], [row.tags for row in state]
    pt.load_into(state, io.BytesIO(pt.dumps(saved)))
    assert state == saved and not hasattr(state[90], "stale")
    assert all(row is before for row, before in zip(state, rows, strict=True))
    assert [n for n, row in enumerate(state) if row.tags is not lists[n]] == [80]
