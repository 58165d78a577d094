"""What can be changed on the way from one format to another: `select` and `dtype`."""

from functools import partial
from typing import Any

from .._base.array import ITEMSIZES, Array, ArraySpec, in_memory
from .._base.keys import SequenceKey, bare, where
from .._base.text import brief, listing
from .._load.adapt.selecting import MissingKeyError, as_path
from .._trees.lazy import Computed, LazyArray, cast_layout, replace_source, source_of
from .._trees.nodes import Walker, keys_of
from .lazy_arrays import leaves_once
from .libraries import ConversionError, need

_FLOATS = [name for name in ITEMSIZES if "float" in name]


def selected(tree: Any, select: Any, walker: Walker) -> Any:
    """Return the subtree that `select` names, either as a tuple of keys or as a dotted name."""
    is_name, path = isinstance(select, str), []
    rest = select.split(".") if is_name else list(as_path(select))
    while rest:
        node, children = walker.inside.open(tree) or (None, ())
        keys = keys_of(node) if node else ()
        is_from_the_end = type(rest[0]) is int and -len(keys) <= rest[0] < 0
        if is_from_the_end and type(keys[rest[0]]) is SequenceKey:
            rest[0] += len(keys)
        steps = [str(bare(key)).split(".") if is_name else [bare(key)] for key in keys]
        matches = [n for n, own in enumerate(steps) if own == rest[: len(own)]]
        if matches:
            found = max(matches, key=lambda n: len(steps[n]))
            tree, rest = children[found], rest[len(steps[found]) :]
            path.append(keys[found])
            continue
        # No key matches whole. In a flat state dict, pick the keys that start with the remaining
        # name.
        below = [n for n, own in enumerate(steps) if is_name and own[: len(rest)] == rest]
        if not below:
            known = listing([brief(bare(key)) for key in keys]) or "none"
            missing = brief(".".join(rest) if is_name else rest[0])
            raise MissingKeyError(f"there is no {missing} in {where(path)}; its keys are: {known}")
        return {".".join(steps[n][len(rest) :]): children[n] for n in below}
    return tree


def float_dtype(dtype: Any) -> str:
    """Validate a user's `dtype=`, which must be a float dtype, and return its name."""
    name = str(ArraySpec((), dtype).dtype)
    if name not in _FLOATS:
        raise ConversionError(f"floats can be cast to {', '.join(_FLOATS)}; not to {brief(name)}")
    return name


def cast_floats(tree: Any, dtype: str, walker: Walker) -> None:
    """Make a tree's lazy float arrays convert their data to `dtype` when read."""
    for lazy in leaves_once(tree, walker):
        if type(lazy) is LazyArray and lazy.dtype in _FLOATS and lazy.dtype != dtype:
            old = source_of(lazy)
            make = partial(_cast, old.array(Walker(None)), dtype)
            layout = cast_layout(old.layout, dtype)
            replace_source(lazy, Computed(layout, old.framework, make, old.stored_type))


def _cast(array: Array, dtype: str) -> Any:
    loaded = in_memory(array)
    # Drop framework flags such as `requires_grad`, which NumPy's cast would not understand.
    loaded.info = None
    return need("pytree_plugins_numpy", "numpy").cast(loaded, dtype)
