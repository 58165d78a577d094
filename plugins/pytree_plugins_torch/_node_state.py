"""Find what a registered node's own functions lose, by rebuilding the node and comparing."""

import copy
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any, SupportsIndex

import torch
from torch.overrides import TorchFunctionMode

import pytree_plugins as pt

from . import _internals

_PICKLING_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
_WRITING = re.compile(
    r"(?!requires_grad_).*[^_]_|__setitem__"
    r"|__i(add|sub|mul|div|truediv|floordiv|mod|pow|and|or|xor|lshift|rshift)__"
)

# `tree_diff` asks for the attributes of each node that it meets. If an attribute refers back to
# its node, rebuilding the node again for that would never end.
_COMPARING: ContextVar[bool] = ContextVar("comparing", default=False)


def has_own_pickling(cls: type) -> bool:
    """Tell whether a class chooses what a pickle holds. What `dataclass` adds does not count."""
    hooks = {name: getattr(cls, name, None) for name in _PICKLING_HOOKS}
    return any(
        hook is not getattr(object, name, None) and getattr(hook, "__module__", "") != "dataclasses"
        for name, hook in hooks.items()
    )


def attributes_of(value: Any) -> dict[str, Any]:
    """Return what an instance has in its `__dict__` and its slots."""
    state = object.__getstate__(value)
    parts = state if type(state) is tuple else [state]
    return {name: each for part in parts if isinstance(part, dict) for name, each in part.items()}


class _Reducing:
    """Makes `copy.copy` go through a value's pickling hooks, and not through its `__copy__`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.value.__reduce_ex__(protocol)


def _pickled_attributes(value: Any, children: list[Any]) -> dict[str, Any] | None:
    """Leave out what a class keeps out of pickles, such as a secret; `None` if it refuses them."""
    state = attributes_of(value)
    if not has_own_pickling(type(value)):
        return state
    try:
        with _harmlessly(children):
            kept = attributes_of(copy.copy(_Reducing(value)))
    except Exception:
        return None
    return {name: each for name, each in state.items() if name in kept and _same(each, kept[name])}


def lost_attributes(unflatten: Callable[[list[Any], Any], Any], value: Any) -> dict[str, Any]:
    """Return the attributes that `unflatten` does not restore; raise if it spoils the children.

    Those that it does restore are left to it, so that `tree_map` still derives them afresh.
    """
    if _COMPARING.get():
        return attributes_of(value)
    children, context = _internals.flatten_node(value)
    pickled = _pickled_attributes(value, children)
    restored, lost = attributes_of(_rebuilt(unflatten, value, children, context)), {}
    for name, attribute in (attributes_of(value) if pickled is None else pickled).items():
        if name in restored and _holds_any(restored[name], children):
            # Setting this one afterwards would put the old children back into a mapped node.
            if not _same(attribute, restored[name], loosely=True):
                raise _inexact(value, f"changes the attribute {name!r}")
        elif name not in restored or not _same(attribute, restored[name]):
            if pickled is None:  # Nothing tells its state from its secrets.
                raise _inexact(value, f"loses the attribute {name!r}")
            lost[name] = attribute
    return lost


class _ReadOnly(TorchFunctionMode):
    """Stops an operation that would write to the tensors inside `children`."""

    def __init__(self, children: list[Any]) -> None:
        super().__init__()
        self.children = children

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        writes = _WRITING.fullmatch(name) or kwargs.get("inplace")
        for target in _tensors_in([args[:1] if writes else (), kwargs.get("out")]):
            ours = _tensors_in(self.children)
            if any(_internals.shares_memory(target, tensor) for tensor in ours):
                raise RuntimeError(f"{name} would change a child in place")
        return func(*args, **kwargs)


@contextmanager
def _harmlessly(children: list[Any]) -> Iterator[None]:
    """Keep a trial from changing the user's tensors, or the random numbers that are drawn next."""
    with torch.random.fork_rng(devices=[]), _ReadOnly(children):
        yield


def _rebuilt(
    unflatten: Callable[[list[Any], Any], Any], value: Any, children: list[Any], context: Any
) -> Any:
    try:
        with _harmlessly(children):
            rebuilt = unflatten(list(children), context)
    except Exception as error:
        raise _inexact(value, f"raises {error!r}") from error
    if type(rebuilt) is not type(value):
        raise _inexact(value, f"gives a {type(rebuilt).__name__}")
    if not _same(children, _internals.flatten_node(rebuilt)[0]):
        raise _inexact(value, "changes its children")
    if not _same(_items(value), _items(rebuilt), loosely=True):
        raise _inexact(value, "changes its items")
    return rebuilt


def _items(value: Any) -> Any:
    """Return what an instance holds in a built-in base class."""
    if isinstance(value, dict):
        return dict(dict.items(value))
    return list(value) if isinstance(value, list | tuple | deque) else None


def _inexact(value: Any, outcome: str) -> pt.UnsupportedTypeError:
    return pt.UnsupportedTypeError(
        f"the unflatten function that {type(value).__name__} has registered with torch {outcome}; "
        "correct that function, or declare the class with pt.register(pt.record(...))"
    )


def _holds_any(attribute: Any, children: list[Any]) -> bool:
    wanted = set(map(id, children))
    return any(id(part) in wanted for part in _inside(attribute))


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    return (part for part in _inside(value) if isinstance(part, torch.Tensor))


def _inside(value: Any) -> Iterator[Any]:
    """Yield all that a value holds, at any depth."""
    seen, stack = set(), _members(value)
    while stack:
        if id(member := stack.pop()) not in seen:
            seen.add(id(member))
            yield member
            stack += _members(member)


def _members(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | deque):
        return list(value)
    is_code = isinstance(value, type | ModuleType | FunctionType)
    return [] if is_code else list(attributes_of(value).values())


def _same(ours: Any, theirs: Any, *, loosely: bool = False) -> bool:
    """Compare, without reading the tensors that both sides share.

    With `loosely`, a list matches a tuple and the order of keys does not matter: an unflatten
    function is given a list, and so chooses the container that its children end up in.
    """
    if ours is theirs:
        return True
    classes = {type(ours), type(theirs)}
    if len(classes) > 1 and not (loosely and classes == {list, tuple}):
        return False
    if classes <= {list, tuple}:
        pairs = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(_same(*two, loosely=loosely) for two in pairs)
    if classes == {dict}:
        keys_match = ours.keys() == theirs.keys() if loosely else list(ours) == list(theirs)
        return keys_match and all(_same(ours[key], theirs[key], loosely=loosely) for key in ours)
    # A constructor makes its closures and locks anew, and they are as good as the old ones.
    if classes == {FunctionType}:
        return ours.__code__ is theirs.__code__
    return type(ours).__module__ == "_thread" or not _differ(ours, theirs)


def _differ(ours: Any, theirs: Any) -> bool:
    token = _COMPARING.set(True)
    try:
        return bool(pt.tree_diff(ours, theirs))
    finally:
        _COMPARING.reset(token)
