"""A node that is registered with torch's pytree keeps what its own functions would lose."""

import dataclasses
import operator
import threading

import pytest
import torch
from torch.utils import _pytree
from transformers.modeling_outputs import CausalLMOutput

import pytree_plugins as pt
from corpus import with_attributes
from support import assert_same, rt


@dataclasses.dataclass
class Image:
    pixels: torch.Tensor
    label: object = None
    source: str = "unknown"
    peak: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.pixels /= 2
        self.peak = float(self.pixels.max())


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    weight: object
    note: str = ""


_pytree.register_dataclass(Image, field_names=["pixels", "label"], drop_field_names=["source"])
_pytree.register_dataclass(Frozen, field_names=["weight"], drop_field_names=["note"])


def test_a_dataclass_is_not_initialized_twice_and_keeps_every_field():
    image = with_attributes(Image(torch.tensor([4.0, 8.0]), source="camera"), seen=3)
    loaded = rt(image)
    assert image.pixels.tolist() == loaded.pixels.tolist() == [2, 4]
    assert (loaded.label, loaded.source, loaded.peak, loaded.seen) == (None, "camera", 4, 3)
    assert pt.tree_map(torch.neg, image).pixels.tolist() == [-2, -4]
    assert rt(Frozen(1, "kept")) == Frozen(1, "kept")


def test_a_dataclass_of_an_earlier_release_gets_its_attributes_from_its_constructor():
    old = pt.loads(
        pt.dumps(Image(torch.ones(1))), registry=pt.Registry(exclude=["torch"]), unknown="keep"
    )
    old.context, old.attributes = old.context[:2], None
    for options in ({}, {"like": Image(torch.ones(1))}):
        loaded = rt(old, **options)
        assert (loaded.source, loaded.peak) == ("unknown", loaded.pixels.item())


def test_a_model_output_keeps_what_was_assigned_later():
    output = CausalLMOutput(logits=torch.ones(2))
    output.loss, output["aux"], output.step = torch.tensor(0.5), torch.zeros(1), 7
    loaded = rt(output)
    assert list(loaded) == ["logits", "loss", "aux"] and loaded[0] is loaded.logits
    assert_same(vars(loaded), vars(output))
    mapped = pt.tree_map(lambda tensor: tensor + 1, output)
    assert (mapped.aux.item(), mapped.loss.item(), mapped.step) == (1, 1.5, 7)


def test_an_item_may_not_hide_a_method_of_a_model_output():
    output = CausalLMOutput(logits=torch.ones(2))
    output["to_tuple"] = 1
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['x'\].*hides an attribute"):
        pt.dumps({"x": output})


def registered(cls):
    _pytree.register_pytree_node(cls, lambda node: (node.parts, None), lambda parts, _: cls(parts))
    return cls


class Watcher:
    def __init__(self, owner):
        self.owner = owner


@registered
class Buffer:
    def __init__(self, parts):
        self.parts, self.total, self.step = parts, sum(parts), 0
        self.lock, self.scale = threading.Lock(), lambda x: 2 * x


@registered
class Watched:
    def __init__(self, parts):
        self.parts, self.watcher = parts, Watcher(self)


@registered
class Noisy:
    def __init__(self, parts):
        self.parts, self.noise = parts, torch.rand(3)


@registered
class Client:
    def __init__(self, parts):
        self.parts = parts

    def __getstate__(self):
        return {name: each for name, each in vars(self).items() if name != "token"}


def test_attributes_that_the_functions_lose_are_kept_and_derived_ones_are_derived():
    buffer = with_attributes(Buffer((torch.ones(1), torch.ones(1))), step=7, name="replay")
    loaded, mapped = rt(buffer), pt.tree_map(torch.neg, buffer)
    assert (loaded.step, loaded.name, loaded.total.item()) == (7, "replay", 2)
    assert (mapped.step, mapped.total.item(), mapped.parts[0].item()) == (7, -2, -1)


def test_an_attribute_that_refers_to_its_node():
    loaded = rt(Watched([torch.ones(1)]))
    assert loaded.watcher.owner is loaded


def test_a_save_draws_no_random_numbers():
    noisy, before = Noisy([1]), torch.get_rng_state()
    data = pt.dumps(noisy)
    assert torch.equal(torch.get_rng_state(), before)
    assert_same(pt.loads(data).noise, noisy.noise)


def test_what_a_class_keeps_out_of_pickles_stays_out():
    data = pt.dumps(with_attributes(Client([1]), token="hunter2!", retries=3))
    assert b"hunter2!" not in data
    assert vars(pt.loads(data)) == {"parts": [1], "retries": 3}


@registered
class Copying:
    def __init__(self, parts):
        self.parts, self.history, self.token = parts, [], None

    def __getstate__(self):
        return self.parts, list(self.history)

    def __setstate__(self, state):
        (self.parts, self.history), self.token = state, None


def test_a_pickled_state_of_any_form_tells_what_to_keep():
    data = pt.dumps(with_attributes(Copying([1]), history=[0.5], token="hunter2!"))
    assert b"hunter2!" not in data
    assert vars(pt.loads(data)) == {"parts": [1], "history": [0.5], "token": None}


@pytest.mark.parametrize(
    "change",
    [
        lambda x: operator.itruediv(x, 2),
        lambda x: x.data.mul_(2),
        lambda x: operator.setitem(x[1:], 0, 7),
        lambda x: torch.neg(x, out=x),
        lambda x: torch.nn.functional.hardtanh(x, inplace=True),
    ],
)
def test_a_save_does_not_let_a_constructor_change_the_tensors(change):
    @registered
    class Changing:
        def __init__(self, parts):
            self.parts = parts
            change(parts[0]["w"])

    node = Changing([{"w": torch.ones(2)}])
    tensor = node.parts[0]["w"].fill_(3)
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['x'\].*in place"):
        pt.dumps({"x": node})
    assert tensor.tolist() == [3, 3]


@registered
class Sealed:
    def __init__(self, parts):
        self.parts = parts

    def __reduce__(self):
        raise TypeError("not for pickles")


class Weights(dict):
    pass


_pytree.register_pytree_node(
    Weights, lambda node: ([node["w"]], None), lambda parts, _: Weights(w=parts[0])
)


@pytest.mark.parametrize(
    ("node", "outcome"),
    [
        (with_attributes(Sealed([1]), step=2), "loses the attribute 'step'"),
        (Weights(w=1, step=2), "changes its items"),
    ],
)
def test_what_has_no_place_in_the_file_fails_the_save(node, outcome):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['x'\].*{outcome}"):
        pt.dumps({"x": node})
    assert rt(Sealed([1])).parts == [1] and rt(Weights(w=1)) == {"w": 1}


@registered
class Doubling:
    def __init__(self, parts):
        self.parts = [2 * part for part in parts]


@registered
class Demanding:
    def __init__(self, parts, size):
        self.parts, self.size = parts, size


class Partial:
    def __init__(self, entries):
        self.entries = entries


class Demoted:
    pass


_pytree.register_pytree_node(
    Partial, lambda node: ([node.entries["w"]], None), lambda parts, _: Partial({"w": parts[0]})
)
_pytree.register_pytree_node(Demoted, lambda _: ([], None), lambda parts, _: parts)


@pytest.mark.parametrize(
    ("node", "outcome"),
    [
        (Doubling([torch.ones(1)]), "changes its children"),
        (Demanding([1], 2), "raises TypeError"),
        (Partial({"w": torch.ones(1), "step": 3}), "changes the attribute 'entries'"),
        (Demoted(), "gives a list"),
    ],
)
def test_functions_that_cannot_give_the_node_back_fail_the_save(node, outcome):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['x'\].*{outcome}.*pt\.record"):
        pt.dumps({"x": node})
    registry = pt.Registry()
    registry.register(pt.record(type(node), serialized_type_name="tests.Node"))
    assert_same(vars(pt.loads(pt.dumps(node, registry=registry), registry=registry)), vars(node))


def test_a_tensordict_keeps_the_attributes_that_it_was_given():
    tensordict = pytest.importorskip("tensordict")
    rows = [tensordict.TensorDict({"x": torch.ones(2)}, [2]) for _ in range(2)]
    for data in (rows[0], tensordict.lazy_stack(rows)):
        data.episode, data._seed = 4, 5
        loaded = pt.loads(pt.dumps(data, trust="tensordict"), trust="tensordict")
        assert type(loaded) is type(data) and (loaded.episode, loaded._seed) == (4, 5)
        assert pt.tree_map(torch.neg, data)["x"].max() == -1


def test_a_tensordict_leaves_its_own_tables_out():
    tensordict = pytest.importorskip("tensordict")

    def make():
        return tensordict.TensorDict({"x": torch.ones(2), "note": "text"}, [2], names=["row"])

    with make().lock_().unlock_() as unlocked:
        unlocked.keys(True, True)
    used = [unlocked, make().consolidate(), make()[:1], make().lock_()]
    for data in [*used, tensordict.lazy_stack([make(), make()]).lock_()]:
        data.sorted_keys, data.batch_size, data.names, data.device  # noqa: B018
        saved = pt.dumps(data, trust="tensordict")
        stored = pt.loads(saved, registry=pt.Registry(exclude=["torch"]), unknown="keep")
        assert stored.attributes is None


def test_a_tensorclass_is_not_initialized_twice():
    tensordict = pytest.importorskip("tensordict")

    @tensordict.tensorclass
    class Scaled:
        x: torch.Tensor
        note: str
        absent: object = None

        def __post_init__(self):
            self.x = self.x * 2

    scaled = Scaled(torch.ones(2), "text", batch_size=[2])
    with pytest.warns(UserWarning, match="Scaled"):
        data = pt.dumps(scaled, trust="tensordict")
    loaded = pt.loads(data, like=scaled, trust="tensordict")
    assert (loaded.x.tolist(), loaded.note, loaded.absent) == ([2, 2], "text", None)
    assert type(loaded) is Scaled and loaded.batch_size == (2,)
    assert pt.tree_map(torch.neg, scaled).x.tolist() == [-2, -2]
