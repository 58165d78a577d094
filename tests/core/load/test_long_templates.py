"""The matcher passes over records of scalars, and still sees the one among them that differs."""

import collections
import dataclasses
import time

import numpy as np
import pytest

import pytree_plugins as pt
from ordinary import Plain
from support import run_python


@dataclasses.dataclass
class Step:
    loss: object
    note: object


@dataclasses.dataclass
class Other:
    loss: object
    note: object


Pair = collections.namedtuple("Pair", "loss note")
RECORDS = {
    "dataclass": Step,
    "namedtuple": Pair,
    "dict": lambda loss, note: {"loss": loss, "note": note},
    "OrderedDict": lambda loss, note: collections.OrderedDict(loss=loss, note=note),
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "nested": lambda loss, note: {"note": note, "stats": [0, Step((loss, 1), [])]},
    "object": lambda loss, note: Plain(loss=loss, note=note),
}
each_record = pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
each_length = pytest.mark.parametrize("length", [3, 100])  # Single entries, and a run.


def history(record, length):
    return [record(n / 7, f"step {n}") for n in range(length)]


def load(saved, template, **options):
    return pt.loads(pt.dumps(saved, trust=[Plain]), like=template, trust=[Plain], **options)


@each_record
@each_length
def test_the_values_are_the_files(record, length):
    loaded = load(history(record, length), [record(0, None) for _ in range(length)])
    assert pt.dumps(loaded, trust=[Plain]) == pt.dumps(history(record, length), trust=[Plain])


@each_record
@each_length
@pytest.mark.parametrize("odd", [np.zeros(2), [1]], ids=["array", "list"])
@pytest.mark.parametrize("side", ["file", "template"])
def test_one_field_that_is_no_scalar_is_a_mismatch(record, length, odd, side):
    trees = {"file": history(record, length), "template": history(record, length)}
    trees[side][-1] = record(odd, "")
    with pytest.raises(pt.StructureError, match=rf"\[{length - 1}\]"):
        load(trees["file"], trees["template"])


@each_length
@pytest.mark.parametrize(
    ("record", "odd"),
    [
        (Step, Other(1, "")),
        (Pair, (1, "")),
        (RECORDS["list"], [1, "", 2]),
        (RECORDS["list"], (1, "")),
        (RECORDS["dict"], {"loss": 1, "remark": ""}),
        (RECORDS["dict"], {"loss": 1}),
        (RECORDS["OrderedDict"], collections.OrderedDict(loss=1, remark="")),
        (RECORDS["nested"], {"note": "", "stats": [0, Other((1, 1), [])]}),
        (RECORDS["nested"], {"note": "", "stats": [0, Step((1, 1), [2])]}),
        (RECORDS["nested"], {"note": "", "stats": [0, Step(1, [])]}),
        (RECORDS["object"], Plain(loss=1, remark="")),
    ],
)
def test_one_record_of_another_class_or_with_other_keys_is_a_mismatch(record, odd, length):
    with pytest.raises(pt.StructureError, match=rf"\[{length - 1}\]"):
        load(history(record, length), [*history(record, length - 1), odd])


def test_one_record_gets_what_it_lacks_from_the_template():
    saved, template = history(RECORDS["dict"], 100), history(RECORDS["dict"], 100)
    template[70] = {"note": "", "loss": 0, "rate": 0.5}
    with pytest.warns(UserWarning, match=r"\[70\]\['rate'\]"):
        loaded = load(saved, template, strict=False)
    saved[70]["rate"] = 0.5
    assert loaded == saved


def test_a_flatten_that_fails_for_one_record_is_reported_with_its_path():
    class Box(dict):
        def items(self):
            return super().items() if self["n"] != -1 else 1 / 0

    registry = pt.Registry()
    registry.register(pt.mapping(Box, serialized_type_name="t.Box"))
    data = pt.dumps([Box(n=n) for n in range(5)], registry=registry)
    with pytest.raises(pt.PytreeError, match="ZeroDivisionError") as caught:
        pt.loads(data, like=[Box(n=n) for n in (0, 0, 0, -1, 0)], registry=registry)
    assert pt.keystr(caught.value.path) == "[3]"


def test_records_that_hold_themselves_or_share_a_doubling_chain_are_matched():
    chain = []
    for _ in range(100):
        chain = [chain, chain]
    tree = [[0], *([n, chain] for n in range(20))]
    for record in tree[1:]:
        record.insert(0, record)
    loaded = load(tree, tree)
    assert [record[1] for record in loaded[1:]] == list(range(20))
    assert all(record[0] is record and record[2] is loaded[1][2] for record in loaded[1:])


def test_a_long_shared_list_is_matched_once():
    def seconds(size):
        tree = [[0]] + [list(range(size))] * size
        data, start = pt.dumps(tree), time.process_time()
        pt.loads(data, like=tree)
        return time.process_time() - start

    assert min(map(seconds, [20_000] * 2)) < 40 * max(min(map(seconds, [2000] * 2)), 0.005)


@pytest.mark.slow
def test_a_plain_load_imports_no_matcher_walk_or_diff(path):
    pt.save({"w": np.ones(2), "steps": [Pair(1, "")]}, path)
    code = """
        pt.load(sys.argv[1], unknown="keep", select="w")
        print(sorted(name for name in sys.modules if name.endswith((".matcher", ".walk", ".diff"))))
    """
    assert run_python(code, path).stdout.strip() == "[]"


@pytest.mark.parametrize("odd_one", [0, 50, None])
def test_each_of_many_small_arrays_goes_by_its_own_template(odd_one):
    saved = [np.full(3, n, "f4") for n in range(100)]
    dtypes = ["f8" if n == odd_one else "f4" for n in range(100)]
    loaded = load(saved, [np.empty(3, dtype) for dtype in dtypes], cast=True)
    assert [array.dtype for array in loaded] == dtypes and np.array_equal(loaded, saved)
