"""The state of lazy modules that have not run yet."""

import pytest
import torch
from torch import nn

import pytree_plugins as pt
from golden.of_lazy_torch import check
from pytree_plugins_torch import distributed
from support import rt


def lazy_model():
    return nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d()).double()


def test_a_state_dict_comes_back_without_trust():
    saved = lazy_model().state_dict()
    loaded = rt(saved)
    assert list(loaded) == list(saved)
    for name in saved:
        check(loaded[name], saved[name])
    (model := lazy_model()).load_state_dict(loaded)
    assert model(torch.ones(4, 3, dtype=torch.float64)).shape == (4, 2)


def test_a_tied_parameter_stays_tied_and_materializes():
    first, second = rt([nn.UninitializedParameter(dtype=torch.float16)] * 2)
    first.materialize((2, 3))
    assert (type(second), second.shape, second.dtype) == (nn.Parameter, (2, 3), torch.float16)


def test_it_follows_the_device_but_not_the_framework():
    assert rt(nn.UninitializedBuffer(), device="meta").device.type == "meta"
    assert type(rt(nn.UninitializedBuffer(), arrays="numpy")) is nn.UninitializedBuffer


def test_data_in_an_uninitialized_tensor_is_refused():
    parameter = nn.UninitializedParameter()
    parameter.data = torch.ones(2)
    with pytest.raises(pt.UnsupportedTypeError, match=r"\['w'\].*holds data"):
        pt.dumps({"w": parameter})


def test_a_sharded_checkpoint(tmp_path):
    distributed.save(lazy_model().state_dict(), tmp_path)
    distributed.load(state := lazy_model().float().state_dict(), tmp_path)
    check(state["0.weight"], lazy_model()[0].weight)
    distributed.save(nn.Linear(3, 2).state_dict(), tmp_path)
    with pytest.raises(pt.StructureError, match=r"weight.*UninitializedParameter"):
        distributed.load(nn.LazyLinear(2).state_dict(), tmp_path)
