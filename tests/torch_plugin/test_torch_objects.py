"""Whole modules and optimizers, by trust."""

import io
import warnings

import pytest

import pytree_plugins as pt
from ordinary import Plain
from support import rt, run_python

torch = pytest.importorskip("torch")

TRAIN = """
import torch
def train(model, optimizer):
    torch.manual_seed(1)
    tokens = torch.arange(12).reshape(2, 6)
    optimizer.zero_grad()
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    return loss.item()
"""


@pytest.mark.slow
def test_a_transformers_model_its_optimizer_and_its_arguments(tmp_path, path):
    pytest.importorskip("accelerate")
    (tmp_path / "training.py").write_text(TRAIN)
    save = """
        import torch, transformers
        from training import train
        config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=20)
        model = transformers.GPT2LMHeadModel(config)
        optimizer = torch.optim.AdamW(model.parameters())
        train(model, optimizer)
        arguments = transformers.TrainingArguments(sys.argv[2], learning_rate=0.25, report_to=[])
        state = {"model": model, "optimizer": optimizer, "arguments": arguments}
        pt.save(state, sys.argv[1], trust=["torch", "transformers", "accelerate"])
        print([train(model, optimizer) for _ in range(3)], arguments.to_json_string())
    """
    load = """
        state = pt.load(sys.argv[1], trust=["torch", "transformers", "accelerate"])
        model, optimizer, arguments = state.values()
        assert model.lm_head.weight is model.transformer.wte.weight
        held = optimizer.param_groups[0]["params"]
        assert list(map(id, held)) == list(map(id, model.parameters()))
        assert list(map(id, held)) == list(map(id, optimizer.state))
        from training import train
        print([train(model, optimizer) for _ in range(3)], arguments.to_json_string())
    """
    saved = run_python(save, path, tmp_path / "out", path=[tmp_path]).stdout
    assert run_python(load, path, path=[tmp_path]).stdout == saved


def trained():
    model = torch.nn.Sequential(
        torch.nn.LSTM(2, 2), torch.nn.TransformerEncoderLayer(2, 1, 4), torch.nn.BatchNorm1d(2)
    )
    optimizer = torch.optim.Adam(model.parameters())
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    return {"model": model, "optimizer": optimizer, "class": torch.optim.SGD}


def test_modules_match_a_template_and_change_framework():
    data = pt.dumps(state := trained(), trust="torch")
    loaded = pt.loads(data, trust="torch", like=trained())
    assert pt.tree_diff(loaded, state) == []
    path = ("model", "_modules", "2", "_parameters", "weight")
    assert pt.loads(data, select=path).shape == (2,)
    data = pt.dumps(Plain(w=torch.ones(2)), trust=Plain)
    assert type(pt.loads(data, trust=Plain, arrays="numpy").w).__name__ == "ndarray"


def test_a_module_is_refused_without_trust_whatever_omit_says():
    with pytest.raises(pt.UnsupportedTypeError, match=r"state_dict.*add trust=\['torch'\]"):
        pt.dumps(trained(), omit=callable)


def test_a_public_spelling_is_enough(path):
    pt.save(torch.nn.Linear(1, 1), path, trust="torch.nn.Linear")
    run_python("assert pt.load(sys.argv[1], trust='torch.nn.Linear').in_features == 1", path)


class Subclass(torch.Tensor):
    pass


def test_trust_does_not_save_a_subclass_of_tensor():
    with pytest.raises(pt.UnsupportedTypeError, match="would come back as a plain one"):
        pt.dumps(torch.ones(1).as_subclass(Subclass), trust=["torch", Subclass])


@pytest.mark.parametrize("function", [torch.relu, torch.nn.functional.gelu, torch.Tensor.add])
def test_compiled_functions(function):
    trust = function if function is torch.Tensor.add else "torch"  # That one is on no list.
    assert pt.loads(pt.dumps(function, trust=trust), trust=trust) is function


class Quantity:
    def __init__(self, value, unit):
        self.value, self.unit = value, unit


torch.utils._pytree.register_pytree_node(
    Quantity, lambda q: ([q.value], q.unit), lambda children, unit: Quantity(*children, unit)
)


def test_the_data_in_a_registered_nodes_context():
    saved = Quantity(torch.ones(1), Plain(name="km"))
    with warnings.catch_warnings(action="error"):
        assert rt(saved, trust=Plain).unit.name == "km"
    with pytest.raises(pt.StructureError, match="'km' against 'miles'"):
        rt(saved, like=Quantity(torch.ones(1), Plain(name="miles")))
    assert pt.inspect(io.BytesIO(pt.dumps(saved))).needs_trust == ["ordinary.Plain"]


def test_a_predicate_that_picks_callables_does_not_drop_a_model():
    with pytest.raises(pt.UnsupportedTypeError, match="take it out of the tree"):
        pt.dumps({"model": torch.nn.Linear(1, 1)}, trust="torch", omit=lambda v: callable(v))
