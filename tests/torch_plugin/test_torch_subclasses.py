"""Subclasses with `__tensor_flatten__`, and other libraries' containers of tensors."""

import dataclasses

import pytest
import torch
from torch import nn

import pytree_plugins as pt
from corpus import with_attributes
from support import assert_same, load_into, rt, run_python

ao = pytest.importorskip("torchao.quantization")
tensordict = pytest.importorskip("tensordict")

from golden.of_more_torch import check, int8_weight  # noqa: E402


def trusting(value, trust, **options):
    return pt.loads(pt.dumps(value, trust=trust), trust=trust, **options)


class Scaled(torch.Tensor):
    def __new__(cls, inner, mode):
        return cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), dtype=inner.dtype)

    def __init__(self, inner, mode):
        self.inner, self.mode = inner, mode  # Both hide methods of Tensor.

    def __tensor_flatten__(self):
        return ["inner"], self.mode

    @staticmethod
    def __tensor_unflatten__(tensors, mode, shape, strides):
        return Scaled(tensors["inner"], mode)

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments, keywords=None):
        first, *others = arguments
        return Scaled(function(first.inner, *others, **(keywords or {})), first.mode)


def test_a_parameter_of_a_subclass_keeps_its_flags_and_attributes():
    saved = nn.Parameter(Scaled(torch.arange(6.0).reshape(2, 3).T, 2))
    saved.group = "decay"
    loaded, inner = trusting([saved, saved.inner], __name__)
    assert type(loaded) is Scaled and isinstance(loaded, nn.Parameter) and loaded.requires_grad
    assert loaded.inner is inner and loaded.stride() == (1, 3)
    assert_same(vars(loaded), vars(saved))
    assert not isinstance(trusting(Scaled(torch.ones(1), 2), __name__), nn.Parameter)


def test_a_save_and_a_load_name_the_trust_to_add():
    state = {"w": Scaled(torch.ones(1), 2)}
    advice = rf"(?s)\['w'\].*add trust=\['{__name__}.Scaled.__tensor_unflatten__'\]"
    with pytest.raises(pt.UnsupportedTypeError, match=advice):
        pt.dumps(state)
    with pytest.raises(pt.UnknownTypeError, match=advice):
        pt.loads(pt.dumps(state, trust=__name__))


@pytest.mark.parametrize("code", [[], [None], [torch.relu], [Scaled.__tensor_flatten__], None])
def test_a_file_cannot_skip_the_trust_or_choose_the_function(code):
    data = pt.dumps(Scaled(torch.ones(1), 2), trust=__name__)
    stored = pt.loads(data, unknown="keep", registry=pt.Registry(exclude=["torch"]))
    stored.context["code"] = code
    with pytest.raises(pt.CorruptFileError):
        trusting(stored, ["torch", __name__])


class Extended(ao.Int8Tensor):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)


def test_trusting_a_base_does_not_cover_another_packages_constructor():
    weight = int8_weight()
    saved = Extended(weight.qdata, weight.scale, weight.block_size, weight.dtype)
    data = pt.dumps(saved, trust=["torchao", __name__])
    check(pt.loads(data, trust=["torchao", __name__]), saved)
    with pytest.raises(pt.UnknownTypeError, match=r"Extended\.__init__"):
        pt.loads(data, trust="torchao")


class Forgetful(torch.Tensor):
    def __tensor_flatten__(self):
        return [], None

    @staticmethod
    def __tensor_unflatten__(tensors, context, shape, strides):
        return torch.zeros(shape).as_subclass(Forgetful)


class Heir(Scaled):
    pass


@dataclasses.dataclass(init=False, eq=False)
class Record(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(2).as_subclass(Forgetful), "another dtype, device, strides or memory"),
        (lambda: with_attributes(Scaled(torch.ones(2), 2), dim=1), "'dim'.*hides a method"),
        (lambda: Heir(torch.ones(2), 2), "another class"),
        (lambda: torch.ones(2).as_subclass(Record), "would come back as a plain one"),
    ],
)
def test_what_would_not_come_back_is_refused(make, message):
    with pytest.raises(pt.UnsupportedTypeError, match=rf"\['x'\].*{message}"):
        pt.dumps({"x": make()}, trust=["torch", __name__], omit=callable)


def test_a_subclass_is_one_leaf_and_a_declaration_wins():
    weight = int8_weight()
    assert pt.tree_leaves({"w": weight})[0] is weight
    registry = pt.Registry()
    registry.register(
        pt.LeafType(type(weight), serialized_type_name="my.W", encode=lambda _: 7, decode=int)
    )
    assert pt.loads(pt.dumps(weight, registry=registry), registry=registry) == 7


def test_templates_check_a_subclass_and_a_load_in_place_refuses_it():
    weight = int8_weight()
    check(trusting(weight, "torchao", like=weight), weight)
    with pytest.raises(pt.StructureError, match=r"float32\[4, 6\]"):
        trusting(weight, "torchao", like=torch.ones(3))
    with pytest.raises(pt.StructureError, match="cannot be filled in place"):
        load_into([weight], [torch.ones(4, 6)])


MODELS = """
import torch
from torchao import quantization as ao

CONFIGS = [
    ao.Int8WeightOnlyConfig(),
    ao.Int8DynamicActivationInt8WeightConfig(),
    ao.Int8DynamicActivationIntxWeightConfig(),
    ao.IntxWeightOnlyConfig(),
    ao.Float8WeightOnlyConfig(),
]

def make(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in CONFIGS))
    for layer, config in zip(model, CONFIGS):
        ao.quantize_(layer, config)
        del layer.extra_repr
    return model

def output(model):
    return model(torch.arange(32.0)[None]).tolist()
"""


@pytest.mark.slow
def test_torchao_in_a_new_process(tmp_path, path):
    (tmp_path / "models.py").write_text(MODELS)
    exec(MODELS, models := {})
    model = models["make"](0)
    pt.save({"state": model.state_dict(), "whole": model}, path, trust=["torch", "torchao"])
    code = """
        try:
            pt.load(sys.argv[1], select="state")
        except pt.UnknownTypeError as error:
            assert "add trust=['torchao." in str(error) and "torchao" not in sys.modules
        else:
            sys.exit("it loaded without trust")
        state = pt.load(sys.argv[1], select="state", trust="torchao")
        whole = pt.load(sys.argv[1], select="whole", trust=["torch", "torchao"])
        from models import make, output
        copied, assigned = make(1), make(2)
        copied.load_state_dict(state)
        assigned.load_state_dict(state, assign=True)
        print([output(model) for model in (whole, copied, assigned)])
    """
    printed = run_python(code, path, path=[tmp_path]).stdout
    assert printed.strip() == str([models["output"](model)] * 3)


def nested():
    inner = tensordict.TensorDict({"y": torch.ones(3, 2, 1)}, [3, 2])
    entries = {"x": torch.arange(3), "inner": inner, "note": "text"}
    return tensordict.TensorDict(entries, [3], names=["row"], device="cpu")


def test_a_tensordict_keeps_its_lock():
    assert not trusting(nested(), "tensordict").is_locked
    loaded = trusting(nested().lock_(), "tensordict")
    with pytest.raises(RuntimeError, match="lock"):
        loaded["inner"].unlock_()
    assert not loaded.unlock_()["inner"].is_locked
    assert rt(nested().lock_(), like=nested()).is_locked


@pytest.mark.slow
def test_a_tensordict_and_a_batch_encoding_in_a_new_process(path):
    tokenizers, transformers = map(pytest.importorskip, ("tokenizers", "transformers"))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "?": 2}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="?")
    batch = fast(["a b", "b"], padding=True, return_tensors="pt")
    trust = ["tensordict", "transformers", "tokenizers"]
    pt.save([nested().lock_(), batch], path, trust=trust)
    code = """
        data, batch = pt.load(sys.argv[1], trust=sys.argv[2:])
        assert (data.batch_size, data.names, str(data.device)) == ((3,), ["row"], "cpu")
        assert (data["inner"].batch_size, data["inner"].names) == ((3, 2), ["row", None])
        assert data.is_locked and data["x"].tolist() == [0, 1, 2] and data["note"] == "text"
        assert type(batch).__name__ == "BatchEncoding"
        assert batch.input_ids.tolist() == [[0, 1], [1, 2]]
        assert (batch.tokens(0), batch.word_ids(1)) == (["a", "b"], [0, None])
    """
    run_python(code, path, *trust)
