"""The parameters and buffers of lazy modules that have not run."""

import torch
from torch import nn

from corpus import with_attributes
from support import assert_same


def examples():
    return {
        "parameter": nn.UninitializedParameter(),
        "frozen": with_attributes(nn.UninitializedParameter(False, dtype=torch.bfloat16), group=1),
        "meta": nn.UninitializedParameter(device="meta"),
        "buffer": nn.UninitializedBuffer(dtype=torch.int64, persistent=False),
    }


def _observe(tensor):
    return type(tensor), tensor.dtype, tensor.device, tensor.requires_grad, vars(tensor)


def check(loaded, example):
    assert_same(_observe(loaded), _observe(example))
