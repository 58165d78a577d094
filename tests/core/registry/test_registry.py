import dataclasses
import itertools
import sys

import numpy as np
import pytest

import pytree_plugins as pt
from corpus import Config, Point
from support import assert_same


class Interval:
    def __init__(self, lo, hi, unit="m"):
        self.lo, self.hi, self.unit = lo, hi, unit

    def __repr__(self):
        return f"Interval({self.lo}, {self.hi}, {self.unit})"


def node(cls=Interval, name="geo.Interval", **options):
    functions = {
        "flatten_with_keys": lambda i: (
            [(pt.GetAttrKey("lo"), i.lo), (pt.GetAttrKey("hi"), i.hi)],
            i.unit,
        ),
        "unflatten": lambda children, unit: cls(*children, unit),
    }
    return pt.NodeType(cls, serialized_type_name=name, **functions | options)


def leaf(cls=Interval, name="geo.Interval", **options):
    functions = {"encode": lambda i: (i.lo, i.hi), "decode": lambda pair: cls(*pair)}
    return pt.LeafType(cls, serialized_type_name=name, **functions | options)


def registry_of(*declarations):
    registry = pt.Registry()
    pt.register(*declarations, registry=registry)
    return registry


def test_a_declaration_counts_only_where_it_is_registered():
    registry, value = registry_of(node()), Interval(1, [2], {"unit": np.arange(2)})
    assert pt.tree_leaves(value, registry=registry) == [1, 2]
    assert_same(pt.loads(pt.dumps(value, registry=registry), registry=registry), value)
    assert pt.tree_leaves(value) == [value]
    with pytest.raises(pt.UnknownTypeError, match=r"geo\.Interval at the root.*pt\.register"):
        pt.loads(pt.dumps(value, registry=registry))


def test_a_subclass_is_not_its_base():
    with pytest.raises(pt.UnsupportedTypeError, match="Sub"):
        pt.dumps(type("Sub", (Interval,), {})(1, 2), registry=registry_of(node()))


@pytest.mark.parametrize("options", [{"exclude": ["stdlib"]}, {"discover": False}])
def test_a_registry_can_leave_plugins_out(options):
    assert pt.tree_leaves(Point(1, 2), registry=pt.Registry(**options)) == [Point(1, 2)]


def test_register_pytree_node():
    registry = pt.Registry()
    pt.register_pytree_node(
        Interval,
        lambda i: ([i.lo, i.hi], i.unit),
        lambda children, unit: Interval(*children, unit),
        serialized_type_name="geo.Interval",
        to_dumpable_context=lambda unit: unit.__name__,
        from_dumpable_context={"abs": abs}.get,
        registry=registry,
    )
    copy = pt.loads(pt.dumps(Interval(1, 2, abs), registry=registry), registry=registry)
    assert vars(copy) == {"lo": 1, "hi": 2, "unit": abs}
    assert list(map(pt.keystr, pt.tree_structure(copy, registry=registry).paths())) == [
        "[0]",
        "[1]",
    ]


def test_a_redefined_class_replaces_the_earlier_one():
    def cell():
        @dataclasses.dataclass
        class Config:
            x: int

        pt.register(pt.record(Config, serialized_type_name="nb.Config"), registry=registry)
        return Config

    registry = pt.Registry()
    data = pt.dumps(cell()(1), registry=registry)
    second = cell()
    assert pt.loads(data, registry=registry) == second(1)


def test_a_conflicting_registration_changes_nothing():
    registry, other = registry_of(node()), type("Other", (), {})
    third = type("Third", (), {})
    with pytest.raises(pt.PluginError, match=r"geo\.Interval.*Interval.*Other"):
        registry.register(leaf(third, "geo.Third"), leaf(other))
    with pytest.raises(pt.UnsupportedTypeError):
        pt.dumps(third(), registry=registry)


def test_a_conflict_with_a_plugin_is_raised_where_it_is_used():
    registry = registry_of(leaf(complex, "mine.complex"))
    assert pt.dumps({1}, registry=registry)
    with pytest.raises(pt.PluginError, match=r"at \[0\].*complex.*pt\.register.*'stdlib'"):
        pt.dumps([1j], registry=registry)


@pytest.mark.parametrize(
    "options",
    [
        {"cls": dict},
        {"cls": 3},
        {"name": ""},
        {"aliases": "geo.Old"},
        {"version": 0},
        {"upgrades": {1: print}},
        {"unflatten": None},
        {"flatten_with_keys": 3},
    ],
)
def test_an_invalid_declaration_is_refused_at_once(options):
    with pytest.raises(pt.PluginError, match="is invalid"):
        node(**options)


def family(name, **options):
    return pt.Family(
        serialized_type_name=name,
        claims=options.pop("claims", lambda cls: issubclass(cls, Interval | Point)),
        declare=lambda cls, **_: leaf(cls, encode=lambda _: name),
        **options,
    )


def chosen(value, registry):
    return pt.loads(pt.dumps(value, registry=registry), unknown="keep").context


def test_families_go_by_before_whatever_their_order():
    families = [family("a"), family("b", before=["c"]), family("c", before=["a"])]
    for order in itertools.permutations(families):
        assert chosen(Interval(1, 2), registry_of(*order)) == "b"
    assert chosen(Point(1, 2), registry_of(family("p", before=["stdlib.namedtuple"]))) == "p"
    assert chosen(Interval(1, 2), registry_of(*families, leaf())) == (1, 2)
    with pytest.raises(pt.PluginError, match="before the other"):
        chosen(Interval(1, 2), registry_of(family("a", before=["b"]), family("b", before=["a"])))


def test_an_earlier_lookup_does_not_change_the_answer():
    claimed = set()
    registry = registry_of(
        family("late", claims=claimed.__contains__, before=["stdlib.namedtuple"])
    )
    assert pt.tree_leaves(Point(1, 2), registry=registry) == [1, 2]
    claimed.add(Point)
    assert pt.tree_leaves(Point(1, 2), registry=registry) == [Point(1, 2)]


def test_a_raising_predicate_stops_nothing_else():
    registry = registry_of(family("bad", claims=lambda cls: 1 / 0))
    assert pt.tree_leaves(Point(1, 2), registry=registry) == [1, 2]
    with pytest.raises(pt.UnsupportedTypeError, match="ZeroDivisionError"):
        pt.dumps(Interval(1, 2), registry=registry)


def test_a_refusal_beats_families():
    registry = registry_of(pt.Refusal(tuple, advice="save its state"))
    with pytest.raises(pt.UnsupportedTypeError, match=r"at \[0\].*save its state"):
        pt.dumps([Point(1, 2)], omit=callable, registry=registry)


def fail(*_):
    raise KeyError("oops")


@pytest.mark.parametrize(
    "declaration",
    [
        node(flatten_with_keys=fail),
        node(unflatten=fail),
        leaf(encode=fail),
        leaf(decode=fail),
        pt.ArrayType(
            Interval,
            serialized_type_name="geo.Late",
            framework="geo",
            to_array=lambda _: pt.Array("uint8", (2,), fail),
            from_array=fail,
        ),
    ],
)
def test_a_plugins_exception_arrives_wrapped_with_the_path(declaration):
    registry = registry_of(declaration)
    with pytest.raises(pt.PluginError, match=r"^at \['a'\]\[0\]: .*KeyError: 'oops'") as caught:
        pt.loads(pt.dumps({"a": [Interval(1, 2)]}, registry=registry), registry=registry)
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize("keys", [["lo", "hi"], [pt.SequenceKey(0)] * 2, [pt.GetAttrKey(1)] * 1])
def test_bad_keys_fail_the_save(keys):
    registry = registry_of(node(flatten_with_keys=lambda i: ([(key, 0) for key in keys], None)))
    with pytest.raises(pt.PluginError, match="key"):
        pt.dumps(Interval(1, 2), registry=registry)


def test_code_in_a_context_is_excused_only_there():
    registry, code = registry_of(node(context_holds_code=True)), Point(abs, "text")
    data = pt.dumps(Interval(1, 2, code), registry=registry)
    assert pt.loads(data, like=Interval(0, 0, Point(abs, "")), registry=registry).unit == (
        abs,
        "text",
    )
    with pytest.raises(pt.UnsupportedTypeError, match=r"^at \[1\]\.x"):
        pt.dumps([Interval(1, 2, code), code], registry=registry)


def test_a_node_with_excused_code_is_still_shared():
    registry, value = registry_of(node(context_holds_code=True)), [Interval(1, 2, abs)]
    copy = pt.loads(pt.dumps([value, value], registry=registry), unknown="keep", registry=registry)
    assert copy[0] is copy[1]


def test_late_bytes_are_fetched_one_array_at_a_time(path):
    held, most = [], []

    def fetch():
        most.append(sum(sys.getrefcount(data) > 3 for data in held))
        held.append(bytearray(25 << 20))
        return held[-1]

    pt.save([pt.Array("uint8", (25 << 20,), fetch) for _ in range(4)], path)
    assert most == [0, 0, 0, 0]


class TestTypesChange:
    data = pt.dumps({"i": Interval(1, 2, "km")}, registry=registry_of(node()))

    def test_a_renamed_type_and_a_moved_class(self):
        moved = type("Span", (Interval,), {})
        registry = registry_of(node(moved, "geo.Span", aliases=["geo.Interval"]))
        assert_same(pt.loads(self.data, registry=registry), {"i": moved(1, 2, "km")})

    def test_upgrades_run_step_by_step_and_before_a_template(self):
        upgrades = {
            1: lambda pairs, unit: ([(key, child * 1000) for key, child in pairs], "m"),
            2: lambda pairs, unit: (pairs, unit.upper()),
        }
        registry = registry_of(node(version=3, upgrades=upgrades))
        for options in ({}, {"like": {"i": Interval(0, 0)}}):
            copy = pt.loads(self.data, registry=registry, **options)
            assert_same(copy, {"i": Interval(1000, 2000, "M")})
        assert pt.loads(self.data, registry=registry, select=("i", "hi")) == 2000

    def test_a_missing_step_is_named(self):
        with pytest.raises(pt.UnknownTypeError, match="no upgrade from version 1"):
            pt.loads(self.data, registry=registry_of(node(version=3, upgrades={2: print})))

    def test_a_record_that_was_undeclared_and_has_moved_and_changed(self):
        @dataclasses.dataclass
        class Place:
            lat: int
            lon: int

        declaration = pt.record(
            Place,
            serialized_type_name="geo.Place",
            aliases=["corpus.Config"],
            version=2,
            upgrades={1: lambda old: {"lat": old["rate"], "lon": len(old["layers"])}},
        )
        data, registry = pt.dumps([Config(5, [0])]), registry_of(declaration)
        assert pt.loads(data, registry=registry) == [Place(5, 1)]
        assert pt.loads(data, like=[Place(0, 0)], registry=registry) == [Place(5, 1)]

    def test_a_leafs_upgrade(self):
        data = pt.dumps(Interval(1, 2), registry=registry_of(leaf()))
        registry = registry_of(leaf(version=2, upgrades={1: lambda pair: pair[::-1]}))
        assert_same(pt.loads(data, registry=registry), Interval(2, 1))

    def test_an_unknown_nodes_children_can_be_reached_and_changed(self):
        kept = pt.loads(self.data, unknown="keep")
        assert (kept["i"].type_name, kept["i"]["hi"], kept["i"].children) == (
            "geo.Interval",
            2,
            [1, 2],
        )
        changed = pt.dumps(pt.tree_map(lambda x: -x, kept))
        assert_same(pt.loads(changed, registry=registry_of(node())), {"i": Interval(-1, -2, "km")})
