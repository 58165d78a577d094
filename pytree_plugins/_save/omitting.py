"""What `omit=` leaves out of a save."""

import functools
from collections.abc import Callable
from typing import Any

from .._base.array import BYTEARRAY_INFO, Array
from .._base.errors import UnsupportedTypeError
from .._base.scalars import CONTAINERS, SCALARS, is_hashable
from .._base.sharded import ShardedArray
from .._base.text import what_is
from .._document.layouts import LiveArray
from .._objects.code import holds_array, is_code
from .._objects.reduction import is_bound
from .._trees.lazy import LazyArray
from .._trees.nodes import Walker, attributes_of, contents_of
from .._types.declarations import ArrayType, Refusal
from .walk import Walk

_OWN_ARRAYS = (Array, LazyArray, ShardedArray)


def is_left_out_as_code(is_trusted: Callable[[type], bool], value: Any) -> bool:
    """Tell whether a value is code, such as a function, that `omit=callable` should leave out.

    A bound method of a trusted object is kept.
    """
    if is_code(value):
        return not (is_bound(value) and is_trusted(type(value.__self__)))
    if type(value) is functools.partial and is_left_out_as_code(is_trusted, value.func):
        raise UnsupportedTypeError(
            "omit=callable leaves out only code, and this partial's arguments hold data. To leave "
            "them out with it, pass omit=lambda v: callable(v). To store them, trust the function "
            "and do not omit it"
        )
    return False


def is_picked(omit: Callable[[Any], bool], walker: Walker, walk: Walk, value: Any) -> bool:
    """Call the user's `omit=` predicate on a value.

    Raise if it picks one that cannot be omitted.
    """
    cls = type(value)
    if cls is LiveArray or (is_hashable(cls) and cls in SCALARS) or not omit(value):
        return False
    is_container = is_hashable(cls) and cls in CONTAINERS
    if is_container and walk.is_at_a_plugins_container():
        raise UnsupportedTypeError(
            f"omit= picks the {cls.__name__} in which this value's own contents are stored; "
            "have it pick the whole value, or only something inside"
        )
    if (is_container or _is_declared(cls, walker)) and _holds_arrays(value, walker.inside):
        raise UnsupportedTypeError(
            f"omit= picks this {what_is(value)}, which holds arrays. So that "
            "no weights are dropped by accident, take it out of the tree, or narrow omit="
        )
    return True


def _is_declared(cls: type, walker: Walker) -> bool:
    """Tell whether some plugin either saves a class, or explicitly forbids saving it.

    A fallback does not count, as its class could be omitted before a plugin covered it.
    """
    claim = walker.claim(cls)
    if isinstance(claim, Refusal):
        return claim.unless_trusted or not claim.fallback
    return cls in _OWN_ARRAYS or (claim is not None and not claim.declaration.fallback)


def _holds_arrays(root: Any, walker: Walker) -> bool:
    pending, seen = [root], {id(root)}
    for value in pending:
        cls, declaration = type(value), walker.declaration(type(value))
        if isinstance(declaration, ArrayType) or cls in _OWN_ARRAYS:
            if cls is not Array or value.info != BYTEARRAY_INFO:
                return True
            continue
        parts = list(walker.parts(value))
        if not parts and declaration is not None:
            parts = [contents_of(value, declaration), attributes_of(declaration, value)]
        # No plugin can take this object apart, so search its attributes for arrays.
        elif not parts and holds_array(value):
            return True
        for part in parts:
            if id(part) not in seen:
                seen.add(id(part))
                pending.append(part)
    return False
