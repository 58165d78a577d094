"""`load_into`."""

import copy
import dataclasses
import io
from collections import Counter, OrderedDict, UserDict, defaultdict, deque

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import Point
from support import Stream, assert_same, flipped, load_into, run_python


def state(n):
    return {
        "model": OrderedDict(w=np.full((2, 3), n, "f4").T, empty=np.ones(0)),
        "moments": [Point(np.full(2, n), n), (np.array(n), str(n))],
        "log": list(range(n)),
        "step": n,
    }


def arrays_in(tree):
    return [leaf for leaf in pt.tree_leaves(tree) if isinstance(leaf, np.ndarray)]


@pytest.mark.parametrize("source", [io.BytesIO, Stream])
def test_arrays_are_filled_and_the_rest_is_replaced(source):
    target, calls = state(0), []
    before = arrays_in(target)
    data = pt.dumps({"run": state(3)})
    result = pt.load_into(target, source(data), select="run", progress=lambda *a: calls.append(a))
    assert result is target
    assert_same(target, state(3))
    assert list(map(id, arrays_in(target))) == list(map(id, before))
    assert calls[-1][0] == calls[-1][1]


def test_a_root_that_is_an_array_or_cannot_change():
    array = np.zeros(2)
    assert load_into(array, np.ones(2)) is array
    result = load_into((array, 0), (np.full(2, 5.0), 1))
    assert (result[0] is array, array.tolist(), result[1]) == (True, [5, 5], 1)


def test_one_saved_array_fills_two_and_a_view_fills_its_base():
    tied, whole = np.arange(3.0), np.zeros(6)
    load_into([whole[::2], whole[1::2]], [tied, tied])
    assert whole.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "cut", [lambda m: [m, m], lambda m: [m, m[:]], lambda m: [m, m.T], lambda m: [m[0], m[:, 0]]]
)
def test_arrays_that_share_memory_in_the_state_must_agree_in_the_file(cut):
    saved = np.arange(1.0, 5.0).reshape(2, 2)
    for agreeing in (cut(saved), [part.copy() for part in cut(saved)]):
        assert_same(load_into(cut(np.zeros((2, 2))), agreeing), cut(saved))
    first, second = cut(saved)
    with pytest.raises(pt.StructureError, match=r"\[.\]: it shares memory with \[.\]"):
        load_into(cut(tied := np.zeros((2, 2))), [first, second + 1])
    assert not tied.any()


def test_what_is_shared_on_both_sides_stays_shared():
    def make(number):
        config, weights = {"lr": number}, np.full(2, number)
        return {"config": config, "groups": [config], "w": weights, "in": UserDict(w=weights)}

    config = (target := make(0))["config"]
    load_into(target, make(1))
    assert target["config"] is target["groups"][0] is config and config == {"lr": 1}
    assert target["w"] is target["in"]["w"] and target["w"].all()


def test_a_dict_that_only_the_state_shares_becomes_two():
    group = {"lr": 0}
    assert load_into([group, group], [{"lr": 1}, {"lr": 2}]) == [{"lr": 1}, {"lr": 2}]


@pytest.mark.parametrize(
    ("before", "saved"),
    [
        (OrderedDict(a=0, b=0), OrderedDict(b=1, a=2)),
        ({"a": 0}, OrderedDict(a=1)),
        (defaultdict(int, a=0), defaultdict(list, a=[1])),
        (Counter(a=1), Counter(b=2)),
        (deque([1], 5), deque([2, 3], 2)),
        ([1, {"a": 2}], [{"b": 3}]),
        (None, {"a": (1,)}),
    ],
)
def test_containers_without_arrays_come_back_as_saved(before, saved):
    result = load_into({"x": before}, {"x": saved})["x"]
    assert_same(result, saved)
    assert (result is before) == (type(before) is type(saved))


@dataclasses.dataclass
class Progress:
    weights: object
    step: int


def test_a_record_is_filled_at_the_root_too():
    weights = (target := Progress(np.zeros(2), 0)).weights
    target.cached = "stale"
    assert load_into(target, Progress(np.ones(2), 100)) is target
    assert (target.step, target.weights is weights, weights.all()) == (100, True, True)
    assert not hasattr(target, "cached")


@pytest.mark.parametrize("root", [{1}, 0])
def test_a_root_that_cannot_be_filled_is_refused(root):
    with pytest.raises(pt.StructureError, match="cannot be filled in place"):
        load_into(root, root)


class Picky:
    def __init__(self, level):
        self.level = level

    def __setstate__(self, state):
        if state["level"] > 1:
            raise ValueError("too high")
        vars(self).update(state)


def test_a_hook_that_fails_does_so_before_anything_changes():
    target = {"w": np.zeros(2), "step": 0, "picky": Picky(0)}
    data = pt.dumps({"w": np.ones(2), "step": 1, "picky": Picky(2)}, trust=Picky)
    with pytest.raises(pt.PluginError, match=r"\['picky'\].*too high"):
        pt.load_into(target, io.BytesIO(data), trust=Picky)
    assert (target["w"].any(), target["step"], target["picky"].level) == (False, 0, 0)


def test_the_index_of_a_sharded_checkpoint_cannot_fill_arrays(tmp_path):
    with pt.ShardedDirectory(tmp_path) as directory:
        shard = pt.Shard(directory.write_shards(0, {"w": np.ones(2)}), "w", (0,), (2,))
        directory.commit({"w": pt.ShardedArray("float64", (2,), (shard,), "numpy")})
    with pytest.raises(pt.StructureError, match="open their directory"):
        pt.load_into({"w": np.zeros(2)}, tmp_path / "index.pytree")


def test_every_mismatch_is_named_and_nothing_changes():
    saved = dict.fromkeys(["fine", "shape", "dtype", "frozen", "scalar", "extra"], np.ones(2))
    target = {name: np.zeros(2) for name in ("fine", "frozen", "missing", "array")}
    target |= {"shape": np.zeros(3), "dtype": np.zeros(2, "f4"), "scalar": 0, "step": 0}
    target["frozen"].flags.writeable = False
    before = copy.deepcopy(target)
    with pytest.raises(pt.StructureError) as caught:
        load_into(target, saved | {"step": 1, "array": None})
    named = {line.split("'")[1] for line in str(caught.value).splitlines()[1:]}
    assert named == {"shape", "dtype", "frozen", "scalar", "extra", "missing", "array"}
    assert_same(target, before)


def test_not_strict_and_another_head_and_precision():
    target = {"body": np.zeros(2, "f2"), "head": np.zeros(3), "new": np.zeros(1)}
    saved = {"m.body": np.ones(2), "m.head": np.ones(9), "m.old": np.ones(1)}
    options = {"strict": False, "cast": True, "skip_mismatch": True}
    with pytest.warns(UserWarning, match=r"\['new'\].*\['old'\].*\['head'\]"):
        load_into(target, saved, rename=lambda path: (path[0][2:],), **options)
    assert_same(target, {"body": np.ones(2, "f2"), "head": np.zeros(3), "new": np.zeros(1)})


@pytest.mark.parametrize("source", [io.BytesIO, Stream])
def test_damaged_data_is_never_copied_in(source):
    saved = {name: np.ones(3_000_000) for name in "abc"} | {"step": 1}
    data = pt.dumps(saved)
    target = {name: np.zeros(3_000_000) for name in "abc"} | {"step": 0}
    with pytest.raises(pt.CorruptFileError, match=r"\['b'\]"):
        pt.load_into(target, source(flipped(data, len(data) // 2)))
    assert not target["b"].any()
    assert target["step"] == 0


def test_omitted_code_stays_and_is_checked():
    data = pt.dumps({"w": np.ones(1), "f": len}, omit=callable)
    target = pt.load_into({"w": np.zeros(1), "f": len}, io.BytesIO(data))
    assert (target["f"], target["w"][0]) == (len, 1)
    with pytest.raises(pt.StructureError, match=r"\['f'\].*len.*print"):
        pt.load_into({"w": np.zeros(1), "f": print}, io.BytesIO(data))


@pytest.mark.parametrize("option", ["like", "device", "arrays", "mmap", "selct"])
def test_options_that_make_no_sense_in_place(option):
    with pytest.raises(TypeError, match=option):
        load_into({}, {}, **{option: None})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "size", "dtype"), [(5, 80 << 20, "f4"), (5, 80 << 20, "f8"), (8000, 40_000, "f4")]
)
def test_it_takes_64_mib_and_one_array(path, count, size, dtype):
    pt.save([np.ones(size // 4, "f4") for _ in range(count)], path, fsync=False)
    code = f"""
        import numpy as np
        from support import peak_growth
        state = [np.full({size // 4}, 2, "{dtype}") for _ in range({count})]
        pt.loads(pt.dumps(state[0][:1]))  # Imports are not counted.
        print(peak_growth(lambda: pt.load_into(state, sys.argv[1], cast=True)))
        assert all(array[-1] == 1 for array in state)
    """
    growth = int(run_python(code, path).stdout)
    path.unlink()
    assert growth < (64 << 20) + size + (2 * size if dtype == "f8" else 0)
