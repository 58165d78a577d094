"""Trusted objects come back as they were, or the save says why not."""

import ast
import collections
import io
import re
import threading
import warnings

import numpy as np
import pytest

import forge
import ordinary
import pytree_plugins as pt
from graphs import assert_same_graph
from ordinary import TRUST, Plain
from support import run_python

pytestmark = pytest.mark.filterwarnings("error")


def rt(tree, trust=TRUST, **options):
    return pt.loads(pt.dumps(tree, trust=trust), trust=trust, **options)


def advice(error):
    return ast.literal_eval(re.search(r"trust=(\[.*?\])", str(error))[1])


@pytest.mark.parametrize("name", ordinary.objects())
def test_each_kind(name):
    value = ordinary.objects()[name]
    data = pt.dumps(value, trust=TRUST)
    loaded = pt.loads(data, trust=pt.inspect(io.BytesIO(data)).needs_trust)
    assert_same_graph(loaded, value)
    assert pt.tree_diff(loaded, value) == []
    assert_same_graph(pt.loads(data, trust=TRUST, like=value), value)
    assert pt.dumps(pt.loads(data, unknown="keep")) == data


@pytest.mark.parametrize("name", ordinary.objects())
def test_each_error_gives_just_the_trust_that_is_needed(name):
    value = ordinary.objects()[name]
    with pytest.raises(pt.UnsupportedTypeError) as caught:
        pt.dumps(value)
    data = pt.dumps(value, trust=advice(caught.value))
    with pytest.raises(pt.UnknownTypeError) as caught:
        pt.loads(data)
    names = advice(caught.value)
    assert names == pt.inspect(io.BytesIO(data)).needs_trust
    for dropped in names:
        with pytest.raises(pt.UnknownTypeError):
            pt.loads(data, trust=set(names) - {dropped})


def test_a_new_process_needs_only_names_and_gives_the_same_bytes(path):
    tree = [ordinary.objects(), ordinary.cycles(), ordinary.Branch()]
    pt.save(tree, path, trust=TRUST)
    code = """
        trust = ["ordinary", "ordinary.rebuild", "ordinary.set_doubled"]
        assert "ordinary" not in sys.modules
        again = pt.dumps(pt.load(sys.argv[1], trust=trust), trust=trust)
        assert again == open(sys.argv[1], "rb").read()
    """
    run_python(code, path)


def test_trust_lets_a_load_import_a_records_module(path):
    pt.save(ordinary.Pair(1, 2), path)
    run_python("assert pt.load(sys.argv[1], trust='ordinary').right == 2", path)


def test_only_the_files_that_use_a_feature_list_it():
    def features(tree):
        return forge.marker(pt.dumps(tree, trust=TRUST))[2]

    cycles = ordinary.cycles()
    assert features([ordinary.Pair(1, 2)]) == []
    assert features(ordinary.double) == features(Plain()) == ["objects"]
    assert features(cycles["list"]) == ["cycles"]
    assert features(cycles["object"]) == ["cycles", "objects"]


def test_sharing_holds_across_objects_their_state_and_the_tree():
    array, inner, state, borg = np.ones(2), Plain(), {"a": 1}, {"b": 2}
    first, second = Plain(), Plain()
    first.__dict__ = second.__dict__ = borg
    tree = [
        array,
        Plain(w=array, inner=inner),
        ordinary.Locked(array),
        ordinary.Reduced(inner),
        [ordinary.FalseState(x=state), {"plain": [state]}],
        [first, second],
    ]
    loaded = rt(tree)
    assert_same_graph(loaded, tree)
    assert vars(loaded[-1][0]) is vars(loaded[-1][1])
    assert_same_graph(rt(tree, like=tree), tree)


def test_an_instance_that_is_its_own_dict_stays_so():
    loaded = rt(ordinary.AttrDict(a=1))
    loaded.b = 2
    assert loaded == {"a": 1, "b": 2}


def test_the_hooks_of_a_dataclass_run_if_it_is_trusted():
    assert rt(ordinary.Client("secret")).token == ""
    assert pt.dumps(ordinary.Branch(), trust=TRUST) == pt.dumps(ordinary.Branch())


@pytest.mark.parametrize(
    ("value", "trust"),
    [
        (np.tanh, "numpy"),
        (np.tanh, "numpy.tanh"),
        (np.tanh, np),
        (np.linalg.norm, np.linalg.norm),
        (len, len),
        (re.sub, ["re.sub"]),
        (NotImplemented, "builtins.NotImplemented"),
        (ordinary.MISSING, ordinary.MISSING),
        (ordinary.decorated, pt.Trust("ordinary.decorated")),
    ],
)
def test_the_ways_to_name_what_is_trusted(value, trust):
    assert rt(value, trust) is value


@pytest.mark.parametrize("trust", [True, 1, b"a", lambda: 0, "", "a.*", "a..b", [Plain()]])
def test_what_cannot_be_trusted(trust):
    with pytest.raises((TypeError, ValueError), match="trust= takes"):
        pt.dumps(1, trust=trust)


class NeedsArguments:
    def __new__(cls, required):
        return super().__new__(cls)


class WrongReduce(ordinary.Reduced):
    def __reduce__(self):
        return WrongReduce, (1, 2)


class BecomesList:
    def __reduce__(self):
        return list, ([1],)


class ByLambda:
    def __reduce__(self):
        return (lambda: 0), ()


class ListState:
    def __getstate__(self):
        return [1]


def closure():
    return lambda: closure


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (lambda: 0, "no name leads to"),
        (closure(), "no name leads to"),
        (threading.Lock(), "cannot be copied"),
        (np, "a module"),
        (NeedsArguments(1), "__getnewargs__"),
        (WrongReduce(1), "__reduce__"),
        (BecomesList(), "only a class that has a __reduce__"),
        (ByLambda(), "rebuilt by"),
        (ListState(), "no __setstate__"),
        (np.zeros(1).view(type("Mapped", (np.memmap,), {})), "np.asarray"),
    ],
    ids=range(10),
)
def test_no_trust_saves_what_could_not_come_back(value, reason):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"^at \.x\[0\]: .*{reason}"):
        pt.dumps(Plain(x=[value]), trust=["ordinary", "numpy", __name__, type(value), list])


def test_the_standard_library_is_trusted_name_by_name():
    value = collections.UserString("a")
    with pytest.raises(pt.UnsupportedTypeError, match="only name by name"):
        pt.dumps(value, trust="collections")
    data = pt.dumps(value, trust="collections.UserString")
    with pytest.raises(pt.UnknownTypeError, match="only name by name"):
        pt.loads(data, trust="collections")
    assert pt.loads(data, trust=collections.UserString) == value


class Tagged(np.ndarray):
    pass


def test_a_subclass_keeps_the_attributes_that_its_compiled_base_would_drop():
    value = np.arange(3).view(Tagged)
    value.tag = "t"
    (problem,) = pt.check(value)
    with warnings.catch_warnings(action="ignore"):
        loaded = rt(value, [Tagged, *advice(problem)])
    assert (type(loaded), loaded.tolist(), loaded.tag) == (Tagged, [0, 1, 2], "t")


def test_a_local_class_is_passed_as_a_record_is():
    def define():
        class Local(Plain):
            pass

        return Local

    old, new = define(), define()
    with pytest.warns(UserWarning, match="cannot be found under its name"):
        data = pt.dumps([old(x=1), old], trust=old)
    with pytest.raises(pt.UnknownTypeError, match="define it first"):
        pt.loads(data, trust=__name__)
    for options in ({"trust": new}, {"trust": __name__, "types": [new]}):
        instance, cls = pt.loads(data, **options)
        assert (type(instance), cls, instance.x) == (new, new, 1)
    with pytest.raises(pt.UnknownTypeError, match="not trusted"):
        pt.loads(data, types=[new])
    with pytest.raises(pt.UnsupportedTypeError, match="two different classes"):
        pt.dumps([old(), new()], trust=old)


def test_a_scripts_class_loads_as_its_namesake(path):
    code = """
        class Plain:
            x = 0
        value = Plain()
        value.x = 5
        pt.save(value, sys.argv[1], trust="__main__")
        assert pt.load(sys.argv[1], trust="__main__").x == 5
    """
    run_python(code, path)
    for options in (
        {"trust": Plain},
        {"trust": "ordinary", "types": Plain},
        {"trust": "ordinary", "like": Plain(x=0)},
    ):
        loaded = pt.load(path, **options)
        assert (type(loaded), loaded.x) == (Plain, 5)


def test_every_call_takes_trust(tmp_path, path):
    tree = {"o": Plain(x=1), "w": np.ones(2)}
    pt.save_async(tree, path, trust=Plain, metadata=Plain(x=2)).result()
    assert pt.inspect(path, trust=Plain).metadata.x == 2
    with pt.Reader(path, trust=Plain) as file:
        assert (file.load("o").x, file.metadata.x) == (1, 2)
    assert pt.load_into({"o": None, "w": np.zeros(2)}, path, trust=Plain)["o"].x == 1
    with pt.Checkpoints(tmp_path / "steps", trust=Plain) as steps:
        steps.save(1, tree), steps.save_async(2, tree)
        assert steps.load()["o"].x == 1
    with pt.ShardedDirectory(tmp_path / "sharded", trust=Plain) as directory:
        directory.write_shards(0, {})
        directory.commit(tree)
        assert directory.index()["o"].x == 1
