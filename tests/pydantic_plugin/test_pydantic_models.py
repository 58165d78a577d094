"""pydantic's models come back with all their state, and none of their code runs."""

import io
import re
import threading
import warnings

import numpy as np
import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, create_model

import pytree_plugins as pt
import pytree_plugins_pydantic
from golden.of_pydantic import Box, Layer, Run, check, examples
from pytree_plugins.testing import check_plugin
from support import ROOT, rt, run_python

CALLS = []


class Watched(BaseModel):
    x: int
    _secret: int = 0

    def __init__(self, **fields):
        CALLS.append("init")
        super().__init__(**fields)

    def model_post_init(self, context):
        CALLS.append("post init")

    @pydantic.field_validator("x")
    @classmethod
    def double(cls, x):
        return 2 * x


class Locked(BaseModel):
    _lock = PrivateAttr(default_factory=threading.Lock)

    def __getstate__(self):
        return {**super().__getstate__(), "__pydantic_private__": {"_lock": None}}


class Slotted(BaseModel):
    __slots__ = ("hidden",)


class Service(BaseModel):
    url: pydantic.HttpUrl
    token: pydantic.SecretStr


@pytest.mark.parametrize("name", examples())
def test_all_state_comes_back(name):
    example = examples()[name]
    data = pt.dumps(example)
    check(pt.loads(data), example)
    check(pt.load(ROOT / "tests/released/pydantic-1.pytree", select=name), example)
    assert pt.loads(data) == example
    assert pt.tree_diff(pt.loads(data), examples()[name]) == []
    assert pt.dumps(pt.loads(data)) == data
    assert pt.inspect(io.BytesIO(data)).needs_trust == []


def test_the_page_runs_as_printed(tmp_path):
    text = (ROOT / "docs/configs.md").read_text()
    code, shown = (re.findall(rf"(?ms)^```{kind}\n(.*?)^```$", text) for kind in ("python", "text"))
    assert shown and run_python("\n".join(code), cwd=tmp_path).stdout == "".join(shown)


def test_the_kit():
    zone = examples()["run"].started.tzinfo
    check_plugin(pytree_plugins_pydantic.TYPES, {**examples(), "zone": zone})


@pytest.mark.parametrize("seed", ["1", "2"])
def test_another_process_gives_the_same_bytes(seed):
    code = "from golden.of_pydantic import examples; print(pt.dumps(examples()).hex())"
    found = run_python(code, env={"PYTHONHASHSEED": seed}).stdout
    assert bytes.fromhex(found) == pt.dumps(examples())


def test_a_model_is_found_as_a_record_is(path):
    pt.save(examples()["generic"], path)
    process = run_python("pt.load(sys.argv[1])", path, check=False)
    assert "import golden.of_pydantic first" in process.stderr
    process = run_python("print(pt.load(sys.argv[1], trust='golden'))", path)
    assert process.stdout == "[Box[int](item=1), Box(item='a')]\n"
    with pytest.raises(pt.UnknownTypeError, match="registered_only"):
        pt.load(path, registered_only=True)


def test_a_generic_that_no_name_leads_to_is_passed():
    box = Box[list[Layer]](item=[{}])
    with pytest.warns(UserWarning, match="types= or like="):
        data = pt.dumps(box)
    check(pt.loads(data, types=[Box[list[Layer]]]), box)
    check(pt.loads(data, like=box), box)


def test_no_code_of_the_model_runs():
    model = Watched(x=1)
    CALLS.clear()
    assert (rt(model).x, CALLS) == (2, [])


def test_a_loaded_model_works():
    run = rt(examples()["run"])
    assert run.model_dump(exclude_unset=True)["layers"] == [{"width": 4}, {}]
    run.other, run.more, run._never_set = 1, 2, 3
    assert run.model_fields_set - {"more"} == {"layers", "started", "note", "other"}
    assert (run.model_extra["more"], run._never_set) == (2, 3)
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        run.layers[0].width = 1


def test_paths_lead_inside():
    run = Run(layers=[{}], other=np.arange(3), note=1)
    data = pt.dumps(run)
    assert pt.loads(data, select=("layers", 0, "width")) == 8
    assert (pt.loads(data, select="note"), pt.loads(data, select="_step")) == (1, 0)
    template = Run(layers=[{"name": "given"}], other=np.zeros(3, int), note=0)
    assert pt.tree_diff(pt.loads(data, like=template), run) == []
    (difference,) = pt.tree_diff(Layer(), Layer(name="dense"))
    assert pt.keystr(difference.path) == ".__pydantic_fields_set__"


def test_a_cycle():
    run = Run(layers=[])
    run.other, run._step = run, [run]
    loaded = rt(run)
    assert loaded.other is loaded is loaded._step[0]


def test_many_models():
    layers = [Layer(Width=n) if n % 3 else Layer() for n in range(5000)]
    check(rt(layers), layers)


def changed(value, cls):
    with warnings.catch_warnings(action="ignore"):
        return pt.loads(pt.dumps(value), types=[cls])


def test_a_changed_class():
    class Before(BaseModel):
        model_config = ConfigDict(extra="allow")
        a: int
        b: int

    class After(BaseModel):
        b: int
        a: int
        was_extra: int
        c: list[int] = Field(default_factory=lambda: [3])
        _d: list[int] = PrivateAttr(default_factory=list)
        _e: int

    After.__name__ = "Before"
    loaded = changed(Before(a=1, b=2, was_extra=5), After)
    assert loaded == After(a=1, b=2, was_extra=5)
    assert loaded.model_fields_set == {"a", "b", "was_extra"}
    with pytest.raises(pt.StructureError, match="no default for the new field 'was_extra'"):
        changed(Before(a=1, b=2), After)
    with pytest.raises(pt.StructureError, match="no longer has the stored field 'b'"):
        changed(Before(a=1, b=2), create_model("Before", a=(int, ...)))
    with pytest.raises(pt.StructureError, match="no longer has the stored field '_secret'"):
        changed(Watched(x=1), create_model("Watched", x=(int, ...)))


def test_a_model_with_its_own_hooks_needs_trust():
    with pytest.raises(pt.UnsupportedTypeError, match="trust="):
        pt.dumps(Locked())
    assert pt.loads(pt.dumps(Locked(), trust=Locked), trust=Locked)._lock is None


def test_secrets_and_urls_need_trust():
    service, trust = Service(url="https://example.org/a", token="t"), ["pydantic", "pydantic_core"]
    assert [pt.keystr(problem.path) for problem in pt.check(service)] == [".url", ".token"]
    assert pt.loads(pt.dumps(service, trust=trust), trust=trust) == service


def test_what_would_be_lost_is_refused():
    with pytest.raises(pt.UnsupportedTypeError, match=r"\[0\].*slot 'hidden'"):
        pt.dumps([Slotted()])
    with pytest.raises(pt.UnsupportedTypeError, match="never initialized"):
        pt.dumps(Layer.__new__(Layer))
    with pytest.raises(pt.UnsupportedTypeError, match=r"\.other"):
        pt.dumps(Run(layers=[], other=threading.Lock()))


def stored(value):
    return pt.loads(pt.dumps(value), unknown="keep", registry=pt.Registry(exclude=["pydantic"]))


@pytest.mark.parametrize("vast", [range(10**11), np.broadcast_to(1, (10**11,)), 10**11])
def test_a_bad_payload_is_refused(vast):
    models, zone = [stored(Layer()) for _ in range(3)], stored(examples()["run"].started.tzinfo)
    zone.context = models[0].context = vast
    models[1].context = {"unset": vast}
    models[2].context = {"given": vast}
    for value in [*models, zone]:
        with pytest.raises(pt.CorruptFileError):
            rt(value)


def test_a_file_cannot_hide_a_method():
    layer = stored(Layer())
    layer.attributes = {"model_dump": 1}
    with pytest.raises(pt.StructureError, match="hides a method"):
        rt(layer)


class Affine(pydantic.BaseModel):
    weight: int
    bias: int = 1


def test_tree_operations_reach_a_models_fields():
    total = pt.tree_map(lambda a, b: a + b, Affine(weight=1), Affine(weight=2, bias=5))
    assert (total.weight, total.bias, total.model_fields_set) == (3, 6, {"weight"})
