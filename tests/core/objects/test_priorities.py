"""Trust among the declarations: fallbacks, plugins that only trust, and ordinary records."""

import functools
import io
import threading
import warnings

import numpy as np
import pytest

import ordinary
import pytree_plugins as pt
from distributions import install
from graphs import assert_same_graph
from ordinary import Locked, Plain
from support import Stream, run_python


def registry_of(*declarations):
    registry = pt.Registry()
    for declaration in declarations:
        registry.register(declaration)
    return registry


def node(name="t.Plain", cls=Plain, **options):
    return pt.NodeType(
        cls,
        serialized_type_name=name,
        flatten_with_keys=lambda value: ([(pt.GetAttrKey("x"), value.x)], None),
        unflatten=lambda children, _: cls(x=children[0]),
        **options,
    )


def type_in_file(value, **options):
    return pt.inspect(io.BytesIO(pt.dumps(value, **options))).items[0].type_name


@pytest.mark.parametrize("last", [pt.Trust("ordinary"), node("t.Last", fallback=True, opaque=True)])
def test_a_declaration_and_omit_come_first(last):
    value = Plain(x=np.ones(2))
    for order in ([last, node()], [node(), last]):
        assert type_in_file(value, registry=registry_of(*order)) == "t.Plain"
    options = {"registry": registry_of(last)}
    assert type_in_file(value, omit=lambda _: True, **options) == "omitted ordinary.Plain"
    assert pt.tree_leaves(value, **options) == [value]
    data = pt.dumps(value, **options)
    assert_same_graph(pt.loads(data, like=value, **options), value)
    assert pt.loads(data, select="x", **options).tolist() == [1, 1]
    with pytest.raises(pt.StructureError, match=r"\.x: the file has float64\[2\]"):
        pt.loads(data, like=Plain(x=np.ones(3)), **options)
    assert [pt.keystr(d.path) for d in pt.tree_diff(value, Plain(x=1), **options)] == [".x"]
    with pytest.raises(pt.UnsupportedTypeError, match="never"):
        pt.dumps(value, registry=registry_of(last, pt.Refusal(Plain, advice="never")))


def test_a_program_that_has_taken_a_fallbacks_name_keeps_it():
    registry, value = registry_of(node("functools.partial")), functools.partial(list, [1])
    assert pt.loads(pt.dumps(Plain(x=1), registry=registry), registry=registry).x == 1
    assert pt.loads(pt.dumps(value), registry=registry)() == [1]
    with pytest.raises(pt.UnsupportedTypeError):
        pt.dumps(value, registry=registry)


def test_trust_overrules_only_a_refusal_that_says_so():
    registry = registry_of(pt.Refusal(Plain, advice="save its x", unless_trusted=True))
    with pytest.raises(
        pt.UnsupportedTypeError, match=r"save its x; or add trust=\['ordinary.Plain"
    ):
        pt.dumps(Plain(), omit=callable, registry=registry)
    assert type_in_file(Plain(), trust=Plain, registry=registry) == "ordinary.Plain"


def test_one_line_is_a_whole_plugin(tmp_path, path):
    modules = {
        "geo/__init__.py": "class Point: ...",
        "geo/pytree.py": "import pytree_plugins as pt\nTYPES = [pt.Trust('geo')]",
    }
    site = install(
        tmp_path / "site", "geo", modules, "[pytree_plugins.on_demand]\ngeo = geo.pytree:TYPES"
    )
    code = """
        import geo, geo.pytree
        from pytree_plugins.testing import check_plugin
        point = geo.Point()
        point.x = 1
        check_plugin(geo.pytree.TYPES, [point])
        pt.save(point, sys.argv[1])
    """
    run_python(code, path, path=[site])
    run_python("assert pt.load(sys.argv[1]).x == 1", path, path=[site])


class TestAnOrdinaryRecord:
    def test_is_a_node_that_needs_no_trust(self):
        records = [
            pt.record(c, serialized_type_name=c.__name__) for c in (Plain, Locked, ordinary.Slots)
        ]
        options = {"registry": registry_of(*records)}
        value = Plain(x=1, inner=Locked(2), slots=ordinary.Slots())
        assert sorted(pt.tree_leaves(value, **options)) == [1, 1, 2, 2]
        assert pt.tree_map(str, value, **options).inner.weights == "2"
        value.me = value
        assert_same_graph(pt.loads(pt.dumps(value, **options), **options), value)
        with pytest.raises(pt.UnsupportedTypeError, match="hides a method"):
            pt.dumps(Plain(total=1), **options)

    @pytest.mark.parametrize("options", [{}, {"like": ordinary.Derived(y=0)}])
    def test_upgrades_what_was_saved_by_trust(self, options):
        record = pt.record(
            ordinary.Derived,
            serialized_type_name="t.New",
            aliases=["ordinary.Plain"],
            version=2,
            upgrades={1: lambda fields: {"y": fields["x"] + 1}},
        )
        loaded = pt.loads(
            pt.dumps(Plain(x=1), trust=Plain), registry=registry_of(record), **options
        )
        assert (type(loaded), vars(loaded)) == (ordinary.Derived, {"y": 2})

    @pytest.mark.parametrize("cls", [ordinary.Reduced, ordinary.Doubling, int])
    def test_cannot_be_one_that_holds_more(self, cls):
        with pytest.raises(pt.UnsupportedTypeError, match="NodeType"):
            pt.record(cls, serialized_type_name="t.X")


class Quantity:
    def __init__(self, unit):
        self.unit = unit


class TestDataInAContextThatMayHoldCode:
    registry = registry_of(
        pt.NodeType(
            Quantity,
            serialized_type_name="t.Quantity",
            flatten_with_keys=lambda quantity: ([], quantity.unit),
            unflatten=lambda _, unit: Quantity(unit),
            context_holds_code=True,
        )
    )

    def dumps(self, unit, **options):
        return pt.dumps({"d": Quantity(unit)}, registry=self.registry, **options)

    def load(self, data, like=None, **options):
        like = like and {"d": Quantity(like)}
        return pt.load(Stream(data), like=like, registry=self.registry, **options)["d"].unit

    def test_is_built_if_trusted_and_else_must_be_the_templates(self):
        def unit(name):
            made = Plain(name=name, base=Plain(scale={1000}))
            made.base.derived = made
            return made

        with warnings.catch_warnings(action="error"):
            data = self.dumps(unit("km"))
        assert self.load(data, trust=Plain).name == "km"
        assert self.load(data, unit("miles"), trust=Plain).name == "km"
        assert self.load(data, same := unit("km")) is same
        with pytest.raises(pt.StructureError, match=r"^at \['d'\].*'km' against 'miles'.*trust="):
            self.load(data, unit("miles"))
        with pytest.raises(pt.UnknownTypeError, match="not trusted"):
            self.load(data)

    def test_with_arrays_is_compared_too(self):
        data, like = self.dumps(Plain(w=np.ones(2))), {"d": Quantity(Plain(w=np.zeros(2)))}
        with pytest.raises(pt.StructureError, match="values of float64"):
            pt.loads(data, like=like, registry=self.registry)

    def test_is_refused_if_it_cannot_be_stored_but_code_and_locks_are_not(self):
        with pytest.raises(pt.UnsupportedTypeError, match=r"generator.*omit="):
            self.dumps(n for n in range(3))
        data = self.dumps([Plain(lock=threading.Lock()), threading.Lock()])
        assert self.load(data, like := [Plain(lock=threading.Lock()), 0]) == like
        code = [len, lambda: 0, object(), np, functools.partial(len, []), Plain, Plain().total]
        with warnings.catch_warnings(action="error"):
            assert self.load(self.dumps(code), code) == code

    def test_is_not_thereby_allowed_elsewhere(self):
        unit = Plain()
        with pytest.raises(pt.UnsupportedTypeError, match=r"^at \[1\]"):
            pt.dumps([Quantity(unit), unit], registry=self.registry)


def test_trust_can_overrule_a_refusal_that_only_gives_advice():
    registry = registry_of(pt.Refusal(Plain, advice="no", fallback=True, unless_trusted=True))
    with pytest.raises(pt.UnsupportedTypeError, match="Plain: no"):
        pt.dumps(Plain(x=1), registry=registry)
    assert pt.loads(pt.dumps(Plain(x=1), trust=Plain, registry=registry), trust=Plain).x == 1


def test_a_sentinel_is_saved_if_object_is_trusted():
    first, second = pt.loads(pt.dumps([object()] * 2, trust=object), trust=object)
    assert first is second
    assert type(first) is object
