"""Values that hold themselves."""

import collections
import dataclasses
import io
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forge
import ordinary
import pytree_plugins as pt
from graphs import assert_same_graph
from ordinary import TRUST, Branch, Pair, Plain
from pytree_plugins_immutable import immutable_list
from support import command, load_into, rt


@pytest.mark.parametrize("name", ordinary.cycles())
def test_each_kind_of_holder(name):
    value = ordinary.cycles()[name]
    data = pt.dumps(value, trust=TRUST, metadata=value)
    for options in ({}, {"like": ordinary.cycles()[name]}, {"rename": lambda path: path}):
        assert_same_graph(pt.loads(data, trust=TRUST, **options), value)
    with pt.Reader(io.BytesIO(data), trust=TRUST) as file:
        assert_same_graph([file.load(), file.metadata], [value, ordinary.cycles()[name]])
    assert pt.tree_diff(pt.loads(data, trust=TRUST), value) == []
    for registry in (None, pt.Registry(discover=False)):
        kept = pt.loads(pt.dumps(value, trust=TRUST), unknown="keep", registry=registry)
        assert_same_graph(pt.loads(pt.dumps(kept, registry=registry), trust=TRUST), value)
    assert len(pt.inspect(io.BytesIO(data)).items) < 20


_HOLDERS = [list, dict, collections.OrderedDict, collections.deque, Branch, Plain, ordinary.Locked]


@given(
    st.lists(st.sampled_from(_HOLDERS), min_size=1, max_size=8), st.randoms(use_true_random=False)
)
def test_any_graph_keeps_its_identities(classes, choices):
    nodes = [cls(None) if cls is ordinary.Locked else cls() for cls in classes]
    wrappers = [lambda x: x, lambda x: (x, 1), lambda x: Pair(x, 2), ordinary.Reduced]
    for node in nodes:
        for number in range(choices.randrange(4)):
            item = choices.choice(wrappers)(choices.choice(nodes))
            if isinstance(node, list | collections.deque):
                node.append(item)
            elif isinstance(node, dict):
                node[ordinary.Reduced(item) if number else "k"] = item
            else:
                node.weights = item
    loaded = pt.loads(pt.dumps(nodes[0], trust=TRUST), trust=TRUST)
    assert_same_graph(loaded, nodes[0])
    assert pt.tree_diff(loaded, nodes[0]) == []


class Counting(Plain):
    def __setstate__(self, state):
        self.__init__(**state, seen=[dict(vars(child)) for child in state["children"]])


def test_setstate_gets_finished_state_where_it_can():
    parent = Counting(children=[])
    parent.children += [Plain(parent=parent, n=n) for n in range(2)]
    trust = [Counting, Plain]
    for root in (parent, parent.children[1], parent.children):
        loaded = pt.loads(pt.dumps([root, parent], trust=trust), trust=trust)[1]
        assert loaded.seen == [{"parent": loaded, "n": n} for n in range(2)]


def object_array_in_itself():
    array = np.empty(1, object)
    array[0] = array
    return array


def set_subclass_in_its_item():
    members = ordinary.Myset()
    members.add(ordinary.Reduced(members))
    return members


def argument_that_is_itself():
    value = ordinary.Reduced(None)
    value.value = value
    return value


def frozenset_of_its_owner():
    owner = ordinary.Named("a")
    owner.friends = frozenset([owner])
    return owner


@pytest.mark.parametrize(
    "make",
    [
        object_array_in_itself,
        set_subclass_in_its_item,
        argument_that_is_itself,
        frozenset_of_its_owner,
    ],
)
def test_a_cycle_that_nothing_could_close_is_refused_at_the_save(make):
    with pytest.raises(pt.StructureError, match=r"^at \['x'\].*contains itself"):
        pt.dumps({"x": make()}, trust=TRUST)
    assert len(pt.check({"x": make()}, trust=TRUST)) == 1


def test_a_node_type_joins_in_with_two_functions():
    def declared(**functions):
        registry = pt.Registry()
        node = pt.NodeType(
            Plain,
            serialized_type_name="t.Plain",
            flatten_with_keys=lambda value: ([(pt.GetAttrKey("me"), value.me)], None),
            unflatten=lambda children, _: Plain(me=children[0]),
            **functions,
        )
        registry.register(node)
        return registry

    value = ordinary.cycles()["object"]
    with pytest.raises(pt.StructureError, match="contains itself"):
        pt.dumps(value, registry=declared())
    registry = declared(empty=Plain, fill=lambda new, pairs, _: setattr(new, "me", pairs[0][1]))
    assert_same_graph(pt.loads(pt.dumps(value, registry=registry), registry=registry), value)
    through_a_list = immutable_list([inner := []])
    inner.append(through_a_list)
    assert_same_graph(rt(through_a_list), through_a_list)


def family():
    root = Branch()
    root.children += [Branch(root, [np.ones(2)]), Branch(root, [len])]
    return root


def test_select_brings_what_the_part_leads_back_to():
    data = pt.dumps(family(), trust=len)
    child = pt.loads(data, select=("children", 0, "parent", "children", 0), trust=len)
    assert child.parent.children[0] is child
    assert pt.loads(data, select=("children", 0, "children", 0)).tolist() == [1, 1]


@pytest.mark.parametrize("cut", [False, True])
def test_a_template_changes_a_cycle_as_a_whole(cut):
    template = family()
    template.children[0].children[0] = np.zeros(2, "f4")
    for child in template.children if cut else ():
        child.parent = ...
    loaded = pt.loads(pt.dumps(family(), omit=callable), like=template, cast=True)
    assert [child.parent for child in loaded.children] == [loaded, loaded]
    assert [child.children[0] for child in loaded.children][1] is len
    assert loaded.children[0].children[0].dtype == "f4"


@pytest.mark.parametrize("rename", [{"old": "new"}, lambda path: ("new", *path[1:])])
def test_a_rename_changes_a_cycle_as_a_whole(rename):
    tree = {"old": []}
    tree["old"].append(tree)
    loaded = rt(tree, rename=rename)
    assert list(loaded) == ["new"]
    assert loaded["new"][0] is loaded


@pytest.mark.parametrize("options", [{}, {"rename": {"a": "a"}}])
def test_an_upgrade_within_a_cycle(options):
    old, new = pt.Registry(), pt.Registry()
    renamed = dataclasses.make_dataclass("Renamed", ["up", "children"], eq=False)
    upgrades = {1: lambda fields: {"up": fields["parent"], "children": fields["children"]}}
    old.register(pt.record(Branch, serialized_type_name="t.B"))
    new.register(pt.record(renamed, serialized_type_name="t.B", version=2, upgrades=upgrades))
    data = pt.dumps({"a": family()}, trust=len, registry=old)
    root = pt.loads(data, trust=len, registry=new, **options)["a"]
    assert [child.up for child in root.children] == [root, root]


def test_a_load_in_place_fills_a_cycle():
    def make(number):
        state = {"log": ordinary.cycles()["dict"], "w": np.full(2, number), "step": number}
        state["me"] = (state,)
        return state

    weights = (state := make(0))["w"]
    load_into(state, make(1))
    assert state["log"]["me"] is state["log"] and state["me"][0] is state
    assert (weights.tolist(), state["step"]) == ([1, 1], 1)


def test_a_difference_within_a_cycle_is_listed_once(tmp_path):
    a, b = family(), family()
    b.children[0].children[0][1] = 5
    assert [pt.keystr(d.path) for d in pt.tree_diff(a, b)] == [".children[0].children[0]"]
    pt.save(a, tmp_path / "a", trust=len), pt.save(b, tmp_path / "b", trust=len)
    (line,) = command("diff", tmp_path / "a", tmp_path / "b", status=1).stdout.splitlines()
    assert line.startswith(".children[0].children[0]: ")


def chain(length):
    nodes = [Plain(n=n) for n in range(length)]
    for before, after in zip(nodes, nodes[1:] + nodes[:1], strict=True):
        before.next, after.previous = after, before
    return nodes[0]


@pytest.mark.slow
def test_a_chain_of_any_length():
    options = {"trust": Plain}
    data = pt.dumps(first := chain(20_000), **options)
    loaded = pt.loads(data, like=first, rename={"n": "n"}, **options)
    assert (loaded.previous.n, loaded.previous.next) == (19_999, loaded)
    assert pt.tree_diff(loaded, first) == []
    assert repr(pt.inspect(io.BytesIO(data), **options))


@pytest.mark.parametrize("cls", [Branch, Plain])
def test_a_dense_graph_of_sets(cls):
    nodes = [cls() for _ in range(40)]
    for number, node in enumerate(nodes):
        node.name, node.others = number, set(random.Random(number).sample(nodes, 30))
    data = pt.dumps(nodes, trust=Plain)
    loaded = pt.loads(data, trust=Plain, like=nodes, rename=lambda path: path)
    assert_same_graph(loaded, nodes)
    assert pt.tree_diff(loaded, nodes) == []
    assert pt.dumps(loaded, trust=Plain) == data


def hashing_bomb(wrap):
    """Each level holds the next twice, by links; a list at the end makes the links lawful."""
    entries = []
    for level in range(60):
        entries += [[14, 2 * level + 3], wrap([[2 * level], [2 * level]])]
    entries += [[3, []], [3, []], [4, [0], [[1]]]]
    return [*entries, [2, [[n] for n in range(len(entries))]]]


_PAIR = {"name": "stdlib.namedtuple", "version": 1, "module": "ordinary", "qualname": "Pair"}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([[14, 0]], "later entry"),
        ([[2, []], [14, 0]], "later entry"),
        ([[14, 7], [2, [[0]]]], "no holder"),
        ([[14, 1], [14, 2], [2, [[0], [1]]]], "no holder"),
        ([[14, 1], [3, [[0]]]], "tuple contains itself"),
        ([[14, 1], [5, [[0], 1], ["left", "right"], "a", 0, None, None]], "contains itself"),
        (hashing_bomb(lambda slots: [3, slots]), "max_nodes"),
        (
            hashing_bomb(lambda slots: [5, slots, ["left", "right"], "a", 0, None, None]),
            "max_nodes",
        ),
    ],
    ids=range(8),
)
def test_a_forged_link(entries, message):
    with pytest.raises(pt.PytreeError, match=message):
        pt.loads(forge.forged(entries, types=[_PAIR]))


def test_an_array_as_a_key_beside_a_cycle():
    tree = {pt.Array("uint8", (1,), b"a"): 1}
    tree["me"] = tree
    key, _ = loaded = pt.loads(pt.dumps(tree))
    assert loaded["me"] is loaded
    assert key.span() == b"a"


@dataclasses.dataclass(unsafe_hash=True)
class Vertex:
    name: str = ""
    edges: frozenset = dataclasses.field(default=frozenset(), compare=False)


@dataclasses.dataclass(frozen=True)
class Edge:
    a: object
    b: object


class Peer:
    def __init__(self, name):
        self.name, self.edges = name, set()

    def __hash__(self):
        return hash(self.name)

    def __eq__(self, other):
        return self.name == other.name

    def __setstate__(self, state):
        vars(self).update(state)


class Wire:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __hash__(self):
        return hash((self.a, self.b))


@pytest.mark.parametrize(
    ("vertex", "edge", "kind"), [(Vertex, Edge, frozenset), (Peer, Edge, set), (Peer, Wire, set)]
)
def test_no_hash_in_a_cycle_is_stale(vertex, edge, kind):
    a, b = vertex("a"), vertex("b")
    link = edge(a, b)
    a.edges, b.edges = kind([link]), kind([link])
    for each in pt.loads(pt.dumps([a, b], trust=[Peer, Wire]), trust=[Peer, Wire]):
        (link,) = each.edges
        assert link in each.edges and (link.a.name, link.b.name) == ("a", "b")


def test_a_cycle_that_cannot_be_hashed_in_time_fails_the_save():
    a, b = Peer("a"), Peer("b")
    a.edges = b.edges = frozenset([Wire(a, b)])
    with pytest.raises(pt.StructureError, match="contains itself"):
        pt.dumps([a, b], trust=[Peer, Wire])


class Row(tuple):
    pass


def test_a_cycle_through_a_subclass_of_tuple():
    items = []
    items.append(Row((items,)))
    loaded = pt.loads(pt.dumps(items, trust=Row), trust=Row)
    assert type(loaded[0]) is Row and loaded[0][0] is loaded
