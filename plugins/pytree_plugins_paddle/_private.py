"""Every use of what Paddle does not document, so that a new release has one file to break."""

from typing import Any

import paddle
from paddle.base import core

_core: Any = core
_Tensor: Any = paddle.Tensor

Place: Any = _core.Place
XPUPlace: Any = _core.XPUPlace
CustomPlace: Any = _core.CustomPlace
GeneratorState: Any = _core.GeneratorState

LAZY_INIT_HOOKS = ("_init_func", "_init_op_creator")


def holds(tensor: Any, start: int, end: int) -> bool:
    """Tell whether a dense tensor's allocation covers these bytes around its first element."""
    return bool(
        tensor._is_initialized()
        and tensor.offset + start >= 0
        and tensor.offset + end <= tensor._holder_size()
    )


def is_unplaced(tensor: Any) -> bool:
    """Tell whether a tensor has never had memory, and so is on no device."""
    return bool(tensor.place == Place())


def has_hidden_layout(tensor: Any) -> bool:
    """Tell whether shape and strides leave something out of a dense tensor's description."""
    dense = tensor.get_tensor()
    # Layout autotuning reports one order of axes while it keeps another.
    return bool(dense.lod() or dense._layout() == "ONEDNN" or dense.shape() != list(tensor.shape))


def copy_to(tensor: Any, place: Any) -> Any:
    """Copy a tensor and wait for it. Unlike `to`, this reaches every kind of place."""
    return tensor._copy_to(place, True)


def parameter_on(tensor: Any) -> Any:
    """Make a parameter on a tensor's memory. The caller gives it its attributes.

    Its constructors would each take a number from the counter that names parameters. A model
    built after a load would then have other names than its optimizer's state is keyed by.
    """
    parameter: Any = _Tensor.__new__(paddle.nn.Parameter)
    _Tensor.__init__(parameter, value=tensor, name="parameter")
    parameter.retain_grads()
    return parameter


def sparse_coo(indices: Any, values: Any, shape: list[int]) -> Any:
    """Make a COO tensor. `sparse_coo_tensor` does the same, but fails if there are no values."""
    operators: Any = paddle._C_ops
    return operators.sparse_sparse_coo_tensor(values, indices, shape)


def coefficient_of(regularizer: Any) -> Any:
    """Return the argument that an `L1Decay` or an `L2Decay` was made with."""
    return regularizer._coeff


def other_attributes(regularizer: Any) -> dict[str, Any]:
    """Return what a regularizer holds besides its coefficient."""
    return {name: value for name, value in vars(regularizer).items() if name != "_coeff"}


def device_attributes(device: Any) -> dict[str, Any]:
    """Return what a `paddle.device` holds besides the parts of its name."""
    own = ("_dev_type", "_index")
    return {name: value for name, value in vars(device).items() if name not in own}


def generator_fields(state: Any) -> tuple[int, int, int, bytes]:
    """Return a generator state's device, seed, offset, and its CPU engine as text."""
    device, seed, offset, engine = state.__getstate__()
    return device, seed, offset, bytes(engine)


def generator_state(device: int, seed: int, offset: int, engine: bytes) -> Any:
    """Make a generator state of what `generator_fields` returned."""
    state = GeneratorState.__new__(GeneratorState)
    state.__setstate__((device, seed, offset, list(engine)))
    return state
