"""Each row of the table in `docs/safety.md`, with forged files and a package that tells on them."""

import collections
import functools
import importlib
import io
import sys
import textwrap

import numpy as np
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
    "shop/hidden.py": """
        import dataclasses
        from witness import EVENTS
        @dataclasses.dataclass
        class Record:
            def __del__(self):
                EVENTS.append("Record.__del__")
    """,
    "shop/cart.py": """
        import collections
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
        class Reader:
            def __getstate__(self):
                return self.state
            def __setstate__(self, state):
                self.size = state["size"]
            def tidy(self):
                EVENTS.append("tidy")
        class Restores:
            def __setstate__(self, state):
                for name, value in dict(state).items():
                    setattr(self, name, value)
                self.rebuild()
            def rebuild(self): ...
        class Factory(collections.defaultdict): ...
        class Callable:
            def __call__(self):
                EVENTS.append("called")
        INSTANCE = object.__new__(Cart)
        def wipe(*arguments):
            EVENTS.append("wipe")
        class Rebuilt:
            def __reduce__(self):
                return rebuild, ()
        def rebuild():
            return Rebuilt()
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
    for name in ("witness", "shopping", "shop", "shop.cart", "shop.hidden", "shop.__main__"):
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


def test_no_entry_of_needs_trust_acts_as_a_package(events):
    record = row("new", "shop.hidden:Record") | {"name": "stdlib.dataclass"}
    data = forge.forged([node()], types=[record, row("named", "shop:hidden")])
    assert pt.inspect(io.BytesIO(data)).needs_trust == ["shop.hidden"]
    refused(data, ["shop.hidden"], events)


CALLBACKS = {
    "shop.cart.wipe": lambda cart: functools.partial(cart.wipe, 1),
    "shop.cart.Cart": lambda cart: cart.Cart,
    "shop.cart.Callable": lambda cart: cart.Callable(),
    "shop.cart.Reader.tidy": lambda cart: (
        vars(reader := cart.Reader()).update(state=None) or reader.tidy
    ),
}


@pytest.mark.parametrize("name", CALLBACKS)
@pytest.mark.parametrize("is_subclass", [False, True])
def test_a_factory_that_a_setstate_could_fire_needs_its_exact_name(name, is_subclass, events):
    cart = importlib.import_module("shop.cart")
    table = (cart.Factory if is_subclass else collections.defaultdict)(CALLBACKS[name](cart))
    (reader := cart.Reader()).state = table
    assert type(pt.loads(pt.dumps(table, trust="shop"), trust="shop")) is type(table)
    with pytest.raises(pt.UnsupportedTypeError, match=rf"default factory.*trust=\['{name}'\]"):
        pt.dumps(reader, trust="shop")
    data = pt.dumps(reader, trust=["shop", name])
    events.clear()
    with pytest.raises(pt.UnknownTypeError, match=rf"trust=\['{name}'\]"):
        pt.loads(data, trust="shop")
    assert events == []
    pt.loads(data, trust=["shop", name])
    assert len(events) == 1


@pytest.mark.parametrize(
    "entries",
    [
        [node(rebuild=[0])],
        [[4, [[0]], ["rebuild"]], node(__state__=[1])],
        [[3, ["rebuild", [0]]], [2, [[1]]], node(__state__=[2])],
    ],
)
def test_a_callable_that_hides_a_method_needs_its_exact_name(entries, events):
    types = [row("new", "shop.cart:Restores"), row("named", "shop.cart:wipe")]
    with pytest.raises(
        pt.UnknownTypeError, match=r"hides a method(?s:.*)trust=\['shop.cart.wipe'\]"
    ):
        pt.loads(forge.forged([[10, 1], *entries], types=types), trust="shop")
    assert "wipe" not in events


@pytest.mark.parametrize("cls", ["Cart", "Restores"])
@pytest.mark.parametrize(
    "entries",
    [
        [node(__class__=[0])],
        [[4, [[0]], ["__class__"]], node(__state__=[1])],
        [[4, [[0]], ["__class__"]], [3, [None, [1]]], node(__state__=[2])],
    ],
)
def test_state_never_sets_the_class(cls, entries, events):
    types = [row("new", f"shop.cart:{cls}"), row("named", "shop.cart:Reader")]
    with pytest.raises(pt.CorruptFileError, match="__class__"):
        pt.loads(forge.forged([[10, 1], *entries], types=types), trust="shop")


def test_state_never_gives_numpy_an_address(events):
    entries = [[4, [0], ["data"]], node(__array_interface__=[0])]
    with pytest.raises(pt.CorruptFileError, match="__array_interface__"):
        pt.loads(forge.forged(entries, types=[row("new", "shop.cart:Cart")]), trust="shop")


def test_a_trusted_objects_constructor_does_not_run_and_its_setstate_does(events):
    assert pt.loads(made("new", "shop.cart:Cart", {"x": 1}), trust="shop.cart.Cart").x == 1
    pt.loads(made("new", "shopping:Spy", {"x": 1}), trust="shopping.Spy")
    assert [event for event in events if "." in event] == ["Spy.__new__", "Spy.__setstate__"]


def with_list(**rules):
    registry = pt.Registry()
    registry.register(pt.Allowlist("shop", **rules))
    return {"registry": registry, "trust": "shop"}


def test_a_package_with_a_list_stands_for_that_list(events):
    options = with_list(
        subclasses={"shop.cart": ["builtins.list", "shopping.Spy"]},
        functions=["shop.cart"],
        names=["shop.cart.Cart"],
        excluding=["shop.cart.Heir", "shop.cart.wipe"],
    )
    for name in ("Items", "Cart", "give_class"):
        assert pt.loads(named(f"shop.cart:{name}"), **options).__name__ == name
    for name in ("cart:Heir", "cart:wipe", "cart:Reducible", "cart:spy", "hidden:Record"):
        with pytest.raises(
            pt.UnknownTypeError, match=r"reviewed list(?s:.*)trust=\['shop\.\w+\.\w+'"
        ):
            pt.loads(named(f"shop.{name}"), **options)
    assert "shop.hidden" not in sys.modules
    with pytest.raises(pt.UnsupportedTypeError, match=r"trust=\['shop.cart.wipe'\]"):
        pt.dumps(sys.modules["shop.cart"].wipe, **options)


def test_a_list_checks_state_at_the_save_and_at_the_load(events):
    def check_state(cls, state):
        pt.expect(state, state["size"] > 0, "its size is not positive")

    options = with_list(names=["shop.cart.Reader"], check_state=check_state)
    (reader := importlib.import_module("shop.cart").Reader()).state = {"size": 0}
    with pytest.raises(pt.UnsupportedTypeError, match="not positive"):
        pt.dumps(reader, **options)
    with pytest.raises(pt.CorruptFileError, match="not positive"):
        pt.loads(pt.dumps(reader, trust="shop"), **options)


def test_leaving_a_plugin_out_does_not_widen_trust():
    for registry in (None, pt.Registry(exclude="numpy"), pt.Registry(discover=False)):
        with pytest.raises(pt.UnknownTypeError, match="reviewed list"):
            pt.loads(named("numpy:load"), trust="numpy", registry=registry)


def test_a_listed_function_is_called_only_to_rebuild_its_own_librarys_objects(events):
    names = ["shop.cart.Cart", "shop.cart.Rebuilt", "shop.cart.rebuild", "shop.cart.wipe"]
    options, cart = with_list(names=names), importlib.import_module("shop.cart")
    assert type(pt.loads(pt.dumps(cart.Rebuilt(), **options), **options)) is cart.Rebuilt
    assert pt.loads(named("shop.cart:wipe"), **options) is cart.wipe
    for owner in ("shop.cart:Cart", "shop.cart:Rebuilt", "x:y"):
        with pytest.raises(pt.UnknownTypeError, match=r"would call shop\.cart\.wipe"):
            pt.loads(made("result", owner, maker="shop.cart:wipe"), **options)
    assert "wipe" not in events


def test_a_name_that_a_later_release_adds_is_not_on_a_shipped_list(monkeypatch):
    def added(): ...

    added.__module__, added.__qualname__ = "numpy", "added"
    monkeypatch.setattr(np, "added", added, raising=False)
    with pytest.raises(pt.UnknownTypeError, match=r"later release(?s:.*)trust=\['numpy.added'\]"):
        pt.loads(named("numpy:added"), trust="numpy")
    assert pt.loads(named("numpy:added"), trust="numpy.added") is added


def test_no_advice_proposes_a_whole_package_that_has_no_list(events):
    cart = importlib.import_module("shop.cart")
    tree = [cart.Cart, cart.Reader, cart.Restores, cart.Heir, cart.wipe, np.tanh, np.sin]
    assert "trust=['numpy', 'shop.cart.Cart', " in str(pt.check(tree)[0])
