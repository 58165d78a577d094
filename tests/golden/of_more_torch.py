"""Quantized tensors, packed weights, a subclass of `Tensor`, and a locked `TensorDict`."""

import torch
from tensordict import TensorDict
from torchao.quantization import Int8WeightOnlyConfig, quantize_

from corpus import with_attributes
from support import assert_same

TRUST = ["torchao", "tensordict"]

GRID = torch.arange(24.0).reshape(4, 6) / 8 - 1
SCALES = torch.tensor([0.5, 0.25, 0.125, 1.0])


def per_tensor(dtype=torch.qint8):
    return torch.quantize_per_tensor(GRID, 0.25, 2, dtype)


def per_channel(dtype=torch.qint8, zero_points=torch.int64):
    return torch.quantize_per_channel(GRID, SCALES, torch.arange(4).to(zero_points), 0, dtype)


def packed():
    operators, bias = torch.ops.quantized, torch.arange(4.0)
    whole = [operators.linear_prepack(weight, bias) for weight in (per_tensor(), per_channel())]
    half = [operators.linear_prepack_fp16(GRID, given) for given in (bias, None)]
    return {
        "packed": whole[0],
        "packed halves": half[1],
        "cell": operators.make_quantized_cell_params_dynamic(*whole, bias, -bias, True),
        "cell of halves": operators.make_quantized_cell_params_fp16(*half),
    }


def int8_weight():
    layer = torch.nn.Linear(6, 4)
    layer.weight = torch.nn.Parameter(GRID.clone())
    quantize_(layer, Int8WeightOnlyConfig())
    return layer.weight


def quantized():
    found = {
        "transposed": per_tensor().t(),
        "parameter": with_attributes(torch.nn.Parameter(per_tensor(), False), group="frozen"),
        "schemes": [torch.per_tensor_affine, torch.per_channel_symmetric],
    }
    for dtype in (torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4):
        found[f"per tensor, {dtype}"] = per_tensor(dtype)
        if dtype in (torch.qint8, torch.quint8, torch.qint32):
            found[f"per channel, {dtype}"] = per_channel(dtype)
        if dtype is not torch.qint32:
            found[f"float zero points, {dtype}"] = per_channel(dtype, torch.float32)
    return found | packed()


def examples():
    locked = TensorDict({"x": GRID, "inner": {"y": SCALES}}, [4], names=["row"]).lock_()
    return quantized() | {"subclass": int8_weight(), "tensordict": locked}


def _observe(value):
    if isinstance(value, list | tuple):
        return list(map(_observe, value))
    if isinstance(value, torch.ScriptObject):
        return _observe(value.__getstate__())
    if isinstance(value, TensorDict):
        entries = {key: _observe(entry) for key, entry in value.items()}
        return entries, value.batch_size, value.names, value.device, value.is_locked
    if hasattr(value, "__tensor_flatten__"):
        return value.shape, value.dtype, value.requires_grad, vars(value), value.dequantize()
    if not (isinstance(value, torch.Tensor) and value.is_quantized):
        return value
    if value.qscheme() is torch.per_tensor_affine:
        parameters = value.q_scale(), value.q_zero_point()
    else:
        scales, zero_points = value.q_per_channel_scales(), value.q_per_channel_zero_points()
        parameters = scales, zero_points, value.q_per_channel_axis()
    facts = value.dtype, value.qscheme(), value.shape, value.stride(), vars(value)
    return facts, parameters, value.int_repr()


def check(loaded, example):
    assert type(loaded) is type(example)
    assert_same(_observe(loaded), _observe(example))
