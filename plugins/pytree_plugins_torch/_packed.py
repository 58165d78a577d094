"""The packed weights that quantized linear and recurrent layers keep in a `ScriptObject`.

They are stored unpacked, and a load packs them for its own quantization engine.
"""

from typing import Any

import torch

import pytree_plugins as pt

from . import _internals

_LINEAR, _CELL = "quantized.LinearPackedParamsBase", "rnn.CellParamsBase"

# Packing pads each row to some hundreds of columns, which must not make a small file vast.
_NARROW, _MOST_NARROW_ROWS = 32, 1 << 17


def _encode(packed: Any) -> Any:
    name = _internals.script_class(packed)
    if name == _LINEAR:
        weight, bias = _internals.script_state(packed)
        return _checked_linear({"kind": "linear", "weight": weight.contiguous(), "bias": bias})
    if name == _CELL:
        kind, biases, _, flags, layers = _internals.script_state(packed)
        if kind in ("quantized_dynamic", "quantized_fp16"):
            cell = {"kind": kind, "layers": layers, "biases": biases, "reduce_range": any(flags)}
            return _checked_cell(cell)
    raise pt.UnsupportedTypeError(
        f"a ScriptObject of the class {name} cannot be kept; save its module's state_dict(), "
        "or pass omit="
    )


def _is_dense(tensor: Any, dimensions: int, *dtypes: torch.dtype) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and (tensor.layout, tensor.dim()) == (torch.strided, dimensions)
        and tensor.dtype in dtypes
        and tensor.is_contiguous()
        and tensor.numel() > 0
    )


def _checked_linear(payload: Any) -> Any:
    weight, bias = payload.get("weight"), payload.get("bias")
    is_matrix = _is_dense(weight, 2, torch.qint8, torch.float32)
    pt.expect(weight, is_matrix, "a packed weight is not a dense matrix of qint8 or float32")
    if weight.is_quantized and weight.qscheme() is not torch.per_tensor_affine:
        by_rows = weight.qscheme() is torch.per_channel_affine and not weight.q_per_channel_axis()
        pt.expect(weight, by_rows, "a packed weight is quantized neither as a whole nor by rows")
    rows, columns = weight.shape
    pt.expect(
        rows, columns >= _NARROW or rows <= _MOST_NARROW_ROWS, "a packed weight is too narrow"
    )
    fits = bias is None or (_is_dense(bias, 1, torch.float32) and len(bias) == rows)
    return pt.expect(payload, fits, "a bias does not fit its packed weight")


def _checked_cell(payload: Any) -> Any:
    pt.expect(payload, {"layers": list[torch.ScriptObject], "biases": list, "reduce_range": bool})
    layers, biases = payload["layers"], payload["biases"]
    fits = (
        list(map(_internals.script_class, layers)) == [_LINEAR, _LINEAR]
        and len(biases) == (2 if payload["kind"] == "quantized_dynamic" else 0)
        and all(_is_dense(bias, 1, torch.float32) for bias in biases)
    )
    return pt.expect(payload, fits, "a recurrent cell lacks its two layers or its biases")


def _decode(payload: Any) -> Any:
    kind, operators = pt.expect(payload, {"kind": str})["kind"], torch.ops.quantized
    if kind == "linear":
        _checked_linear(payload)
        weight, bias = payload["weight"], payload.get("bias")
        pack = operators.linear_prepack if weight.is_quantized else operators.linear_prepack_fp16
        # The kernels run only on the CPU, whatever `device=` says.
        return pack(weight.cpu(), None if bias is None else bias.cpu())
    pt.expect(kind, kind in ("quantized_dynamic", "quantized_fp16"), "no such packed weights")
    layers = _checked_cell(payload)["layers"]
    if kind == "quantized_fp16":
        return operators.make_quantized_cell_params_fp16(*layers)
    biases = [bias.cpu() for bias in payload["biases"]]
    return operators.make_quantized_cell_params_dynamic(*layers, *biases, payload["reduce_range"])


TYPES: list[pt.Declaration] = [
    pt.LeafType(
        torch.ScriptObject,
        serialized_type_name="torch.ScriptObject",
        encode=_encode,
        decode=_decode,
        fallback=True,
    )
]
