"""The collections of tensordict, and every use of what that library does not document."""

import sys
from functools import partial
from types import SimpleNamespace
from typing import Any

import pytree_plugins as pt

from . import _internals

# The flag that is added here, and the parts that tensordict iterates over, unchecked.
_CONTEXT = {
    "is_locked": bool | None,
    "keys": list | None,
    "names": list | None,
    "non_tensor_data": tuple[tuple[object, object], ...]
    | list[tuple[object, object]]
    | dict
    | None,
}

# tensordict's own tables and caches, besides those with a default on the class. Some hold more
# than the entries, such as the source of a slice or the storage of a consolidated collection.
_OWN_NAMES = (
    "_batch_size _cache _consolidated _device _empty_stack_names _hook_in _hook_out "
    "_is_locked _is_memmap _is_shared _is_vmapped _last_op _last_op_queue _lock_id "
    "__lock_parents_weakrefs _locked_schema _memmap_prefix _non_tensordict _path_to_memmap "
    "_source _td_dim_name _td_dim_names _tensordict hook_in hook_out idx stack_dim tensordicts"
)
_OWN = frozenset(_OWN_NAMES.split())


def is_collection(cls: type) -> bool:
    """Tell whether a class is a `TensorDict` of some kind, or a tensorclass."""
    tensordict = sys.modules.get("tensordict")
    return tensordict is not None and bool(tensordict.is_tensor_collection(cls))


def with_lock(value: Any, context: Any) -> Any:
    """Add the lock to a context, as tensordict's own flatten function forgets it."""
    return {**context, "is_locked": True} if value.is_locked else context


def attributes(value: Any) -> dict[str, Any]:
    """Return the attributes that a user has set."""
    return {
        name: each
        for name, each in vars(value).items()
        if name not in _OWN and not (name.startswith("_") and hasattr(type(value), name))
    }


def unflatten(cls: type, children: list[Any], context: Any) -> Any:
    """Rebuild a collection from what its flatten function and `with_lock` gave."""
    pt.expect(context, _CONTEXT)
    own = {name: part for name, part in context.items() if name != "is_locked"}
    if hasattr(cls, "__post_init__") and sys.modules["tensordict"].is_tensorclass(cls):
        own["cls"] = SimpleNamespace(_from_tensordict=partial(_tensorclass, cls))
    value = _internals.unflatten_node(cls, children, own)
    # It gives `None` where a child has been mapped to `None`.
    return value.lock_() if context.get("is_locked") and value is not None else value


def _tensorclass(cls: Any, entries: Any, others: dict[str, Any]) -> Any:
    """Make an instance as a pickle does, since `__post_init__` would convert its fields again."""
    value = cls.__new__(cls)
    value.__setstate__({"tensordict": entries, "non_tensordict": others})
    return value
