"""Tensors and parameters: what they hold besides their elements."""

import re
from typing import Any

import paddle

import pytree_plugins as pt

from . import _dtypes, _filling, _memory, _places, _private, _sparse

_TEMPORARY_NAME = re.compile(r"(generated_tensor|eager_tmp|eager_in_tmp)_\d+")
_DEFAULTS = {"name": "", "stop_gradient": True, "persistable": False}


def _state_of(tensor: Any) -> dict[str, Any]:
    state = {key: getattr(tensor, key) for key in _DEFAULTS}
    # Such a name only counts the tensors made before, so it would tell equal tensors apart.
    # It matters if an optimizer can hold the tensor, because its state is keyed by the name.
    trainable = tensor.is_leaf and not tensor.stop_gradient
    if _TEMPORARY_NAME.fullmatch(state["name"]) and not trainable:
        state["name"] = ""
    return {key: value for key, value in state.items() if value != _DEFAULTS[key]}


def _with_state(tensor: Any, state: Any) -> Any:
    pt.expect(state, dict[str, object])
    fits = all(type(value) is type(_DEFAULTS.get(key, ...)) for key, value in state.items())
    pt.expect(
        state, fits and state.keys() <= _DEFAULTS.keys(), "a tensor's name or flags are malformed"
    )
    for key, value in (_DEFAULTS | state).items():
        setattr(tensor, key, value)
    return tensor


def _to_array(tensor: Any) -> pt.Array | None:
    if tensor.is_dist():
        raise pt.UnsupportedTypeError(
            "cannot save a distributed tensor; gather it with paddle.distributed.unshard_dtensor"
        )
    if tensor.is_selected_rows():
        raise pt.UnsupportedTypeError(
            "cannot save the selected rows of a sparse gradient; make the layer with sparse=False"
        )
    if tensor.is_sparse():
        return None
    array = _memory.describe(tensor)
    array.info = _state_of(tensor) or None
    return array


def _tensor(array: pt.Array, device: Any) -> Any:
    tensor = _memory.tensor_on(array, _places.destination(device, array.device))
    return _with_state(tensor, array.info or {})


def _parameter(array: pt.Array, device: Any) -> Any:
    tensor = _memory.tensor_on(array, _places.destination(device, array.device))
    return _with_state(_private.parameter_on(tensor), array.info or {})


def _decode_sparse(payload: Any) -> Any:
    parts, state = pt.expect(payload, tuple[object, object])
    return _with_state(_sparse.decode(parts), state)


def _spec(tensor: Any) -> pt.ArraySpec | None:
    """Describe a template's tensor, even one that `LazyGuard` left without memory."""
    if tensor.is_sparse():
        return None
    place = None if _private.is_unplaced(tensor) else tensor.place
    return pt.ArraySpec(tensor.shape, _dtypes.name_of(tensor.dtype), "paddle", place)


def _parameter_attributes(parameter: Any) -> dict[str, Any]:
    # The hooks of lazy initialization are code, and have done their work once there are values.
    return {
        name: None if name in _private.LAZY_INIT_HOOKS else value
        for name, value in vars(parameter).items()
    }


TYPES: list[pt.Declaration] = [
    pt.ArrayType(
        paddle.Tensor,
        serialized_type_name="paddle.Tensor",
        framework="paddle",
        to_array=_to_array,
        from_array=_tensor,
        encode=lambda tensor: (_sparse.encode(tensor), _state_of(tensor)),
        decode=_decode_sparse,
        array_spec=_spec,
        cast=_filling.cast,
        filler=_filling.filler,
        attributes=vars,
    ),
    pt.ArrayType(
        paddle.nn.Parameter,
        serialized_type_name="paddle.Parameter",
        framework="paddle",
        default=False,
        to_array=_to_array,
        from_array=_parameter,
        array_spec=_spec,
        cast=_filling.cast,
        filler=_filling.filler,
        attributes=_parameter_attributes,
    ),
]
