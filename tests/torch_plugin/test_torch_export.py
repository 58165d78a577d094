"""`export_nodes`."""

import collections
import dataclasses
import io

import pytest
import torch
from torch.utils import _pytree

import pytree_plugins as pt
import pytree_plugins_immutable
import pytree_plugins_stdlib
from pytree_plugins_torch import export_nodes
from support import assert_same, rt

X = torch.tensor([1.0, 2.0])


class Interval:
    def __init__(self, lo, hi, unit):
        self.lo, self.hi, self.unit = lo, hi, unit


@dataclasses.dataclass(frozen=True)
class Batch:
    tokens: object
    extra: object


Bounds = collections.namedtuple("Bounds", "low high")

INTERVAL = pt.NodeType(
    Interval,
    serialized_type_name="tests.export.Interval",
    flatten_with_keys=lambda i: (
        [(pt.GetAttrKey("lo"), i.lo), (pt.GetAttrKey("hi"), i.hi)],
        i.unit,
    ),
    unflatten=lambda children, unit: Interval(*children, unit),
)
TYPES = [
    INTERVAL,
    pt.record(Batch, serialized_type_name="tests.export.Batch"),
    pt.record(Bounds, serialized_type_name="tests.export.Bounds"),
]


@pytest.fixture(autouse=True)
def exported():
    export_nodes(TYPES, pytree_plugins_immutable)  # Before every test, so many times over.


def test_torch_sees_the_keys_and_rebuilds():
    batch = Batch(Interval(1, 2, "m"), pytree_plugins_immutable.immutable_dict({4: 3}))
    vars(batch)["source"] = "train"
    pairs, spec = _pytree.tree_flatten_with_path(batch)
    assert [_pytree.keystr(path) for path, _ in pairs] == [".tokens.lo", ".tokens.hi", ".extra[4]"]
    assert [_pytree.key_get(batch, path) for path, _ in pairs] == [1, 2, 3]
    stored = _pytree.treespec_dumps(spec)
    assert '"tests.export.Interval"' in stored
    assert _pytree.treespec_loads(stored) == spec
    rebuilt = _pytree.tree_unflatten([5, 6, 7], _pytree.treespec_loads(stored))
    assert (type(rebuilt), rebuilt.source) == (Batch, "train")
    assert vars(rebuilt.tokens) == {"lo": 5, "hi": 6, "unit": "m"}
    assert_same(rebuilt.extra, pytree_plugins_immutable.immutable_dict({4: 7}))


class Widen(torch.nn.Module):
    def forward(self, batch):
        span, bounds = batch.tokens, batch.extra
        return Interval(span.lo - bounds.low, span.hi + bounds.high, span.unit)


def test_through_torch_export_with_save_and_load():
    unit = ("m", 2)  # JSON would bring this back as a list.
    program = torch.export.export(Widen(), (Batch(Interval(X, X + 1, unit), Bounds(X * 2, X * 3)),))
    program.example_inputs = None  # torch would pickle them.
    torch.export.save(program, file := io.BytesIO())
    file.seek(0)
    module = torch.export.load(file).module()
    result = module(Batch(Interval(X * 5, X * 6, unit), Bounds(X, X)))
    assert type(result) is Interval
    assert_same(vars(result), {"lo": X * 4, "hi": X * 7, "unit": unit})


def test_exporting_does_not_change_what_is_saved():
    assert_same(Batch(1, 2), rt(Batch(1, 2), registry=pt.Registry(exclude=["torch"])))
    with pytest.raises(pt.UnsupportedTypeError, match="Interval"):
        pt.dumps(Interval(1, 2, "m"))


def test_torchs_own_registrations_are_left_alone():
    before = _pytree.SUPPORTED_NODES[collections.OrderedDict]
    export_nodes(d for d in pytree_plugins_stdlib.TYPES if getattr(d, "cls", 0) is before.type)
    assert _pytree.SUPPORTED_NODES[collections.OrderedDict] is before


def test_another_version_is_refused():
    stored = _pytree.treespec_dumps(_pytree.tree_structure(Interval(1, 2, "v")))
    export_nodes(dataclasses.replace(INTERVAL, version=2))
    with pytest.raises(pt.FormatError, match="export it again"):
        _pytree.treespec_loads(stored)


def test_bad_arguments():
    with pytest.raises(TypeError, match="declarations"):
        export_nodes(Interval)
    with pytest.raises(pt.PluginError, match="cannot rename"):
        export_nodes(dataclasses.replace(INTERVAL, serialized_type_name="tests.export.Other"))
