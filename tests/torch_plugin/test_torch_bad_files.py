"""Files whose checksums are right, and whose payloads the plugin did not write."""

import struct

import numpy as np
import pytest
import torch

import pytree_plugins as pt
from support import rt

pytestmark = pytest.mark.filterwarnings("ignore:.*beta")

COO, CSR = torch.eye(3).to_sparse(), torch.eye(3).to_sparse_csr()
META = torch.empty(2, device="meta")
STATE = bytes(torch.Generator().get_state().tolist())
VAST = torch.zeros(1, 1, dtype=torch.int64).expand(2, 1 << 40)


def opened(value):
    return rt(value, registry=pt.Registry(exclude=["torch"]), unknown="keep")


@pytest.mark.parametrize(
    ("value", "changes"),
    [
        (COO, {"shape": [2, 2]}),
        (COO, {"shape": [-3, 3]}),
        (COO, {"indices": torch.tensor([[0, 1, -5], [0, 1, 2]])}),
        (COO, {"indices": torch.tensor([[2, 1, 0], [2, 1, 0]])}),
        (COO, {"indices": torch.zeros(2, 3)}),
        (COO, {"indices": VAST, "values": VAST[0]}),
        (COO, {"indices": VAST[:0], "values": VAST[0], "shape": []}),
        (COO, {"values": torch.ones(2)}),
        (COO, {"values": COO}),
        (COO, {"values": [1, 2, 3]}),
        (COO, {"values": torch.empty(3, device="meta"), "shape": [2, 2]}),
        (COO, {"indices": torch.empty(2, 3, dtype=torch.int64, device="meta")}),
        (COO, {"layout": "jagged"}),
        (COO, {"requires_grad": 1}),
        (CSR, {"compressed": torch.tensor([0, 1, 2, 1 << 40])}),
        (CSR, {"compressed": torch.tensor([0, 1 << 40, 2, 3])}),
        (CSR, {"compressed": torch.tensor([0, -(1 << 40), 2, 3])}),
        (CSR, {"indices": torch.tensor([0, 1, 9])}),
        (CSR, {"shape": [1 << 50, 3]}),
        (META, {"strides": [1, 1]}),
        (META, {"shape": [1 << 62, 1 << 62], "strides": [1 << 62, 1]}),
        (torch.Generator(), {"state": b""}),
        (torch.Generator(), {"state": STATE[:100]}),
        (torch.Generator(), {"state": 1 << 40}),
        (torch.Generator(), {"state": struct.pack("<QiiQ", 0, 624, 1, 624) + STATE[24:]}),
    ],
)
def test_bad_payload(value, changes):
    stored = opened(value)
    stored.context.update(changes)
    with pytest.raises(pt.CorruptFileError, match=r"\['x'\]"):
        rt({"x": stored})


@pytest.mark.parametrize(
    "value", [COO, torch.half, torch.device("cpu"), torch.__version__, torch.Generator()]
)
def test_payload_of_another_type(value):
    stored = opened(value)
    stored.context = 3
    with pytest.raises(pt.CorruptFileError):
        rt(stored)


@pytest.mark.parametrize(
    ("value", "payload"),
    [
        (torch.half, "load"),
        (torch.strided, "float16"),
        (torch.device("cpu"), "abacus:0"),
        (torch.Generator(), {"device": "cuda:99", "state": bytes(16)}),
    ],
)
def test_unknown_name(value, payload):
    stored = opened(value)
    stored.context = payload
    with pytest.raises(pt.UnknownTypeError):
        rt(stored)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"dtype": "qint32"}, pt.UnknownTypeError),
        ({"dtype": "bits8"}, pt.CorruptFileError),
        ({"dtype": ">i8"}, pt.CorruptFileError),
        ({"info": {"requires_grad": True}}, pt.CorruptFileError),
    ],
)
def test_bad_array(changes, error):
    stored = opened(torch.zeros(4, dtype=torch.int32))
    for name, value in changes.items():
        setattr(stored.context, name, value)
    with pytest.raises(error):
        rt(stored)


def test_reversed_windows_are_not_expanded_without_bound():
    base = np.zeros(200_000, "u1")
    windows = np.lib.stride_tricks.sliding_window_view(base, 100_000)[::-1]
    with pytest.raises(pt.LimitError, match="arrays='numpy'"):
        rt([base, windows], arrays="torch")
