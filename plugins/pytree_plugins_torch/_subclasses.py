"""Subclasses of `Tensor`: those with `__tensor_flatten__` are stored, and the others refused."""

from functools import partial
from types import FunctionType
from typing import Any

import torch

import pytree_plugins as pt

from . import _internals
from ._payloads import counts
from ._tensors import array_spec

_ADVICE = (
    "a subclass of Tensor would come back as a plain one. Save a DTensor with "
    "pytree_plugins_torch.distributed, or its full_tensor(); "
    "convert any other subclass, or declare it with pt.register"
)

# These can be flattened, but depend on a process group, on symbolic sizes or on a trace.
_BOUND_TO_A_PROCESS = ("torch.distributed.", "torch.nested.", "torch._subclasses.")

_PAYLOAD = {
    "code": list,
    "tensors": dict[str, torch.Tensor],
    "shape": list[int],
    "strides": list[int],
    "requires_grad": bool,
}


def _code_of(cls: Any) -> list[Any]:
    """List the function that rebuilds a class, and its constructors from any other package."""
    unflatten = cls.__tensor_unflatten__
    constructors = [f for f in (cls.__new__, cls.__init__) if isinstance(f, FunctionType)]
    return [unflatten, *(f for f in constructors if _package(f) != _package(unflatten))]


def _package(function: Any) -> str:
    return str(function.__module__).partition(".")[0]


def _describe(tensor: Any) -> dict[str, Any]:
    names, context = tensor.__tensor_flatten__()
    return {
        # Never called. Code is stored only if trusted, so a save and a load ask for that trust.
        "code": _code_of(type(tensor)),
        "tensors": {name: getattr(tensor, name) for name in names},
        "context": context,
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
        "requires_grad": tensor.requires_grad,
    }


def _encode(tensor: Any) -> dict[str, Any]:
    # These methods are written for the compiler, so make sure that they give the tensor back.
    try:
        copy = _decode(type(tensor), _describe(tensor))
    except pt.PytreeError:
        raise
    except Exception as error:
        raise pt.UnsupportedTypeError(
            f"this {type(tensor).__name__} cannot be flattened and rebuilt: {error!r}"
        ) from error
    if _facts(copy) != _facts(tensor):
        raise pt.UnsupportedTypeError(
            f"the __tensor_unflatten__ of {type(tensor).__name__} gives a tensor of another dtype, "
            "device, strides or memory; save a plain tensor, or declare the class with pt.register"
        )
    payload = _describe(tensor)  # Afresh, in case the trial has changed the context.
    for name in vars(tensor).keys() - _attributes(tensor).keys() - payload["tensors"].keys():
        if name not in vars(copy) or pt.tree_diff(vars(copy)[name], vars(tensor)[name]):
            raise pt.UnsupportedTypeError(
                f"the attribute {name!r} of this {type(tensor).__name__} hides a method, and "
                "__tensor_unflatten__ does not restore it; rename or remove it"
            )
    return payload


def _attributes(tensor: Any) -> dict[str, Any]:
    """Leave out the inner tensors, and what hides a method: a file may not set such a name."""
    inner = tensor.__tensor_flatten__()[0]
    return {
        name: value
        for name, value in vars(tensor).items()
        if name not in inner and not callable(getattr(type(tensor), name, None))
    }


def _facts(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.device, tensor.stride(), _internals.own_address(tensor)


def _decode(cls: Any, payload: Any) -> torch.Tensor:
    pt.expect(payload, _PAYLOAD)
    for function in _code_of(cls):
        is_named = any(type(f) is type(function) and f == function for f in payload["code"])
        pt.expect(function, is_named, f"a tensor does not name its own {function.__name__}")
    shape, strides = torch.Size(counts(payload["shape"])), tuple(counts(payload["strides"]))
    tensors, context = dict(payload["tensors"]), payload.get("context")
    tensor: torch.Tensor = cls.__tensor_unflatten__(tensors, context, shape, strides)
    fits = type(tensor) is cls and tensor.shape == shape
    pt.expect(tensor, fits, "__tensor_unflatten__ gives another class or shape")
    if tensor.requires_grad != payload["requires_grad"]:
        tensor.requires_grad_(payload["requires_grad"])
    return tensor


def _declare(cls: type, *, serialized_type_name: str) -> pt.LeafType:
    can_flatten = hasattr(cls, "__tensor_flatten__") and hasattr(cls, "__tensor_unflatten__")
    is_bound = any(str(base.__module__).startswith(_BOUND_TO_A_PROCESS) for base in cls.__mro__)
    if is_bound or not can_flatten:
        raise pt.UnsupportedTypeError(_ADVICE)
    return pt.LeafType(
        cls,
        serialized_type_name=serialized_type_name,
        encode=_encode,
        decode=partial(_decode, cls),
        attributes=_attributes,  # They include the mark that makes it a Parameter.
        array_spec=array_spec,
    )


TYPES: list[pt.Declaration] = [
    # With `fallback=True`, `omit=` and any other family would come before the refusal.
    pt.Family(
        serialized_type_name="torch.subclass",
        claims=lambda cls: issubclass(cls, torch.Tensor),
        declare=_declare,
        before=["torch.node", "jax.node"],
    )
]
