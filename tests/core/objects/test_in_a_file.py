"""Objects have paths, as any container's children do."""

import io
import json

import numpy as np
import pytest

import forge
import ordinary
import pytree_plugins as pt
from ordinary import TRUST, Locked, Plain, Reduced, TupleState
from support import command, is_mapped, run_python


def model(size=2):
    arrays = [np.ones(size) for _ in range(4)]
    inner = {"hooked": Locked(arrays[1]), "made": Reduced(arrays[2])}
    return Plain(w=arrays[0], odd=TupleState(x=arrays[3], y=0), f=ordinary.double, **inner)


DATA = pt.dumps(model(), trust=TRUST)
ARRAYS = [".w", ".odd.__state__[0]", ".hooked.weights", ".made.__args__[0]"]


def test_inspect_and_show_open_them(path):
    summary = pt.inspect(io.BytesIO(DATA))
    assert [pt.keystr(item.path) for item in summary.items if item.shape] == ARRAYS
    names = ["Locked", "Plain", "Reduced", "TupleState", "double"]
    assert summary.needs_trust == [f"ordinary.{name}" for name in names]
    path.write_bytes(DATA)
    assert "trust    ordinary.Locked" in command("show", path).stdout
    assert json.loads(command("show", "--json", path).stdout)["needs_trust"] == summary.needs_trust


def test_select_needs_no_trust_in_the_owner():
    assert pt.loads(DATA, select=("hooked", "weights")).tolist() == [1, 1]
    assert type(pt.loads(DATA, select="hooked", trust=Locked)) is Locked
    with pt.Reader(io.BytesIO(DATA)) as file:
        assert file.keys() == ["w", "odd", "f", "hooked", "made"]
        assert file.array(("made", "__args__", 0))[1:].tolist() == [1]


def test_a_template_matches_by_name():
    with pytest.raises(pt.StructureError) as caught:
        pt.loads(DATA, like=model(3), trust=TRUST)
    assert all(f"{place}: the file has float64[2]" in str(caught.value) for place in ARRAYS)
    data = pt.dumps(Plain(old=np.ones(2), gone=1, f=lambda: 0), trust=Plain, omit=callable)
    template = Plain(f=len, added=2, new=np.zeros(2, "f4"))
    options = {"like": template, "rename": {"old": "new"}, "cast": True, "strict": False}
    with pytest.warns(UserWarning, match=r"Missing.*\.added.*Extra.*\.gone"):
        loaded = pt.loads(data, trust=Plain, **options)
    assert (loaded.new.dtype, loaded.f, loaded.added) == ("f4", len, 2)
    for other in (Locked(1), 0, {"w": ...}):
        with pytest.raises(pt.StructureError, match=r"the file has ordinary.Plain"):
            pt.loads(DATA, like=other, trust=TRUST)
    with pytest.raises(pt.UnknownTypeError, match="not trusted"):
        pt.loads(DATA, like=model())


def test_mmap_reaches_their_arrays(path):
    pt.save(model(100_000), path, trust=TRUST)
    loaded = pt.load(path, trust=TRUST, mmap=True)
    assert all(map(is_mapped, [loaded.w, loaded.odd.x, loaded.hooked.weights, loaded.made.value]))


def test_a_diff_compares_their_state(tmp_path):
    a, b = model(), model()
    b.hooked.weights[0], b.f = 3, ordinary.cached
    assert [pt.keystr(d.path) for d in pt.tree_diff(a, b)] == [".f", ".hooked.weights"]
    assert [pt.keystr(d.path) for d in pt.tree_diff(object(), object())] == [""]
    pt.save(a, tmp_path / "a", trust=TRUST), pt.save(b, tmp_path / "b", trust=TRUST)
    for trust in ([], ["--trust", "ordinary"]):
        lines = command("diff", tmp_path / "a", tmp_path / "b", *trust, status=1).stdout
        assert [line.split(":")[0] for line in lines.splitlines()] == [".f", ".hooked.weights"]


def test_tree_operations_see_one_leaf():
    registry = pt.Registry()
    registry.register(pt.Trust("ordinary"))
    assert pt.tree_leaves([value := model()], registry=registry) == [value]


def test_a_load_in_place_fills_an_object():
    fitted, fresh = Plain(w=(weights := np.zeros(2)), n=0), Plain(stale=1)
    data = pt.dumps([Plain(w=np.ones(2), n=5), Plain(w=np.ones(3))], trust=Plain)
    assert pt.load_into([fitted, fresh], io.BytesIO(data), trust=Plain)[0] is fitted
    assert (fitted.w is weights, weights.tolist(), fitted.n) == (True, [1, 1], 5)
    assert list(vars(fresh)) == ["w"] and fresh.w.tolist() == [1, 1, 1]
    with pytest.raises(pt.StructureError, match=r"\[0\]\.w: the file has float64\[2\]"):
        pt.load_into([fresh, fitted], io.BytesIO(data), trust=Plain)


def test_a_path_leads_into_an_object_below_an_outdated_node():
    old, new = pt.Registry(), pt.Registry()
    old.register(pt.record(ordinary.Pair, serialized_type_name="t.Pair"))
    upgrades = {1: lambda fields: {"left": fields["right"], "right": fields["left"]}}
    new.register(
        pt.record(ordinary.Pair, serialized_type_name="t.Pair", version=2, upgrades=upgrades)
    )
    data = pt.dumps(ordinary.Pair(Plain(x=7), 0), trust=Plain, registry=old)
    for trust in ((), Plain):
        assert pt.loads(data, select=("right", "x"), trust=trust, registry=new) == 7


@pytest.mark.parametrize("version", [0, -1, True, None])
def test_a_type_whose_version_is_not_from_1_on_is_invalid(version):
    document, segments = forge.split(pt.dumps(Plain(x=1), trust=Plain))
    document["types"][0]["version"] = version
    with pytest.raises(pt.CorruptFileError, match="no valid version"):
        pt.loads(forge.join(document, segments), trust=Plain)


class Table(dict):
    pass


@pytest.mark.parametrize("key", ["__dict__", "__state__", "__args__"])
def test_an_item_with_a_reserved_name_matches_its_template(key):
    tree = Table({key: 1, "a": 2})
    assert pt.loads(pt.dumps(tree, trust=Table), trust=Table, like=tree) == tree


def test_a_subclass_of_set_gives_the_same_bytes_in_any_process():
    code = """
        class Tags(set): ...
        class Frozen(frozenset): ...
        tree = [Tags("abcdefgh"), {Frozen("abc"), Frozen("def"), Frozen("ghi"), Frozen("jkl")}]
        print(pt.dumps(tree, trust=[Tags, Frozen]))
    """
    assert len({run_python(code, env={"PYTHONHASHSEED": seed}).stdout for seed in "123"}) == 1


def test_a_class_whose_call_gives_an_untrusted_class_fails_the_save():
    rational = pytest.importorskip("numpy._core._rational_tests").rational
    with pytest.raises(pt.UnsupportedTypeError, match="may not set the state"):
        pt.dumps(np.dtype(rational), trust=[rational, "numpy.dtype"])
