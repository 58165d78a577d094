"""Each row of the table in `docs/safety.md`, with forged files and a package that tells on them."""

import collections
import functools
import io
import sys
import textwrap

import pytest

import forge
import pytree_plugins as pt
from ordinary import Branch

SOURCES = {
    "witness.py": "EVENTS = []",
    "shopping.py": """
        from witness import EVENTS
        EVENTS.append("import shopping")
        class Spy:
            def __new__(cls, *arguments):
                EVENTS.append("Spy.__new__")
                return super().__new__(cls)
            def __setstate__(self, state):
                EVENTS.append("Spy.__setstate__")
            def __reduce__(self):
                EVENTS.append("Spy.__reduce__")
                return "SPY"
            def method(self): ...
            @classmethod
            def helper(cls): ...
        SPY = object.__new__(Spy)
        def spy(*arguments):
            EVENTS.append("spy")
    """,
    "shop/__init__.py": "from witness import EVENTS; EVENTS.append('import shop')",
    "shop/__main__.py": "from witness import EVENTS; EVENTS.append('import __main__')",
    "shop/cart.py": """
        import shopping
        from shopping import SPY, Spy, spy
        from witness import EVENTS
        SECRET = "text"
        class Cart:
            def __init__(self, *arguments):
                EVENTS.append("Cart.__init__")
            def total(self): ...
        class Reducible:
            def __init__(self, *arguments):
                EVENTS.append("Reducible.__init__")
            def __reduce__(self):
                return Reducible, ()
        class Heir(Spy): ...
        class Items(list):
            def __getstate__(self): ...
        class Disguise:
            def __new__(cls):
                return SPY
        class Meta(type): ...
        INSTANCE = object.__new__(Cart)
        def wipe(*arguments):
            EVENTS.append("wipe")
        def give_class():
            return Cart
        def __pyx_unpickle_Cart(*arguments):
            EVENTS.append("not Cython")
    """,
}


@pytest.fixture
def events(tmp_path, monkeypatch):
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("witness").EVENTS
    for name in ("witness", "shopping", "shop", "shop.cart", "shop.__main__"):
        sys.modules.pop(name, None)


def row(how, name, **more):
    module, qualname = name.split(":")
    return {
        "name": f"pytree_plugins.{how}",
        "version": 1,
        "module": module,
        "qualname": qualname,
    } | more


def node(number=0, **children):
    return [5, list(children.values()), list(children), "a", number, None, None]


def named(name):
    return forge.forged([[10, 0]], types=[row("named", name)])


def made(how, name, children=(), **more):
    entries = [[3, [1]], node(**dict(children))]
    return forge.forged(entries, types=[row(how, name, **more)])


def method(name, owner="shop.cart:Cart"):
    return forge.forged(
        [node(1), node(__self__=[0])], types=[row("method", name), row("new", owner)]
    )


def refused(data, trust, events):
    """Check that a file is refused with nothing run; return the modules that were imported."""
    with pytest.raises(pt.UnknownTypeError):
        pt.loads(data, trust=trust)
    assert isinstance(pt.loads(data, trust=trust, unknown="keep"), pt.Placeholder)
    assert [event for event in events if not event.startswith("import")] == []
    return events


@pytest.mark.parametrize(
    "name",
    [
        "shop.cart:spy",
        "shop.cart:Spy",
        "shop.cart:SPY",
        "shop.cart:Spy.method",
        "shop.cart:Heir.method",
        "shop.cart:Heir.helper",
        "shop.cart:shopping",
        "shop.cart:shopping.spy",
        "shop.cart:SECRET",
        "shop.cart:INSTANCE",
        "shop.cart:INSTANCE.total",
        "shop.cart:wipe.__globals__",
        "shop.cart:Cart.__class__",
        "shop.cart:Cart.__getattribute__",
        "shop.cart:__builtins__",
    ],
)
def test_a_name_must_be_defined_in_what_is_trusted(name, events):
    refused(named(name), "shop", events)


@pytest.mark.parametrize("name", ["shop.cart:spy", "shop.cart:Spy"])
def test_a_name_that_hides_another_packages_is_not_enough(name, events):
    refused(named(name), name.replace(":", "."), events)


@pytest.mark.parametrize(
    ("name", "trust"),
    [
        ("shopping:spy", "shop"),
        ("shopping:spy", "shopping.Spy"),
        ("shop:x", "shop.cart"),
        ("shop.__main__:x", "shop"),
        ("shop.__main__:x", "shop.__main__.x"),
        ("this:s", "this"),
    ],
)
def test_nothing_else_is_imported(name, trust, events):
    assert refused(named(name), trust, events) == []
    assert "this" not in sys.modules


def test_every_name_is_checked_before_the_first_import(events):
    types = [row("new", "shop.cart:Cart"), row("named", "shopping:spy")]
    with pytest.raises(pt.UnknownTypeError, match=r"trust=\['shopping.spy'\]"):
        pt.loads(forge.forged([node(), [10, 1], [2, [[0], [1]]]], types=types), trust="shop")
    assert events == []


@pytest.mark.parametrize(
    "name", ["shopping:Spy", "shop.cart:Spy", "shop.cart:Meta", "shop.cart:wipe"]
)
@pytest.mark.parametrize("how", ["new", "subclass", "call"])
def test_only_a_trusted_class_is_made_and_given_state(how, name, events):
    refused(made(how, name, {"x": 1}), "shop", events)


def test_state_is_not_set_on_whatever_else_turns_up(events):
    for data in (
        made("new", "shop.cart:Disguise", {"x": 1}),
        made("call", "shop.cart:Cart", {"x": 1}, maker="shop.cart:give_class"),
    ):
        with pytest.raises(pt.StructureError, match="may not"):
            pt.loads(data, trust=["shop", "shop.cart.give_class"])
    assert "Spy.__setstate__" not in events


@pytest.mark.parametrize("how", ["call", "result", "subclass"])
def test_a_class_is_called_only_if_it_has_a_reduce(how, events):
    refused(made(how, "shop.cart:Cart", {"__args__": [0]}), ["shop", "shop.cart.Cart"], events)
    refused(made("result", "x:y", maker="shop.cart:Cart"), "shop.cart.Cart", events)
    pt.loads(made("call", "shop.cart:Reducible", {"__args__": [0]}), trust="shop")
    assert events[-1] == "Reducible.__init__"


@pytest.mark.parametrize("role", ["maker", "setter"])
def test_a_function_is_called_only_if_it_is_trusted_by_name(role, events):
    data = made("call", "shop.cart:Reducible", {"__state__": 1}, **{role: "shop.cart:wipe"})
    with pytest.raises(pt.UnknownTypeError, match=r"would call shop.cart.wipe"):
        pt.loads(data, trust=["shop", "shop.cart"])
    assert events == []
    pt.loads(made("result", "x:y", maker="shop.cart:wipe"), trust="shop.cart.wipe")
    assert events[-1] == "wipe"


def test_a_function_cannot_pass_for_one_of_cythons(events):
    refused(made("result", "x:y", maker="shop.cart:__pyx_unpickle_Cart"), "shop", events)


def test_an_attribute_cannot_stand_in_for_a_hook(events):
    hooks = ["append", "extend", "__setitem__", "__setstate__"]
    entries = [[10, 1], [5, [*[[0]] * 4, 7], [*hooks, 0], "aaaai", 0, None, None]]
    types = [row("new", "shop.cart:Items"), row("named", "shop.cart:wipe")]
    refused(forge.forged(entries, types=types), "shop", events)
    assert pt.loads(forge.forged(entries, types=types), trust=["shop", "shop.cart.wipe"]) == [7]
    assert "wipe" not in events


def test_a_method_is_one_that_a_trusted_class_defines(events):
    exact = pt.inspect(io.BytesIO(method("shop.cart:Cart.total"))).needs_trust
    assert exact == ["shop.cart.Cart", "shop.cart.Cart.total"]
    assert pt.loads(method("shop.cart:Cart.total"), trust=exact).__name__ == "total"
    refused(method("shop.cart:Cart.total"), "shop.cart.Cart", events)
    for name in ("Cart.__getattribute__", "Heir.method", "Spy.method", "Cart.__dict__"):
        refused(method(f"shop.cart:{name}"), "shop", events)
    with pytest.raises(pt.CorruptFileError, match="another class"):
        pt.loads(method("shop.cart:Reducible.__init__"), trust="shop")


def test_a_default_factory_is_nothing_that_any_file_could_name():
    for factory in (Branch, functools.partial(Branch, 1)):
        with pytest.raises(pt.UnsupportedTypeError, match="default_factory"):
            pt.dumps(collections.defaultdict(factory))
