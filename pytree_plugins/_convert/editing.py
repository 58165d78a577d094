"""What `convert` can change on the way: `select` and `dtype`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from .._base.array import ITEMSIZES, Array, in_memory
from .._base.errors import StructureError
from .._base.keys import bare, where
from .._base.text import brief, listing
from .._trees.lazy import Computed, LazyArray, cast_layout, replace_source, source_of
from .._trees.nodes import Walker, keys_of
from .libraries import ConversionError, need

FLOATS = [name for name in ITEMSIZES if "float" in name]


def selected(tree: Any, select: Any, walker: Walker) -> Any:
    """Return the part at a tuple of keys, or at a name that is its keys joined by dots."""
    is_name, path = isinstance(select, str), []
    rest = select.split(".") if is_name else list(select if type(select) is tuple else [select])
    while rest:
        node, children = walker.inside.open(tree) or (None, ())
        keys = keys_of(node) if node else ()
        steps = [str(bare(key)).split(".") if is_name else [bare(key)] for key in keys]
        matches = [n for n, own in enumerate(steps) if own == rest[: len(own)]]
        if matches:
            found = max(matches, key=lambda n: len(steps[n]))
            tree, rest = children[found], rest[len(steps[found]) :]
            path.append(keys[found])
            continue
        # A flat mapping, such as a state dict, has the rest of the path in its keys.
        below = [n for n, own in enumerate(steps) if is_name and own[: len(rest)] == rest]
        if not below:
            known = listing([brief(bare(key)) for key in keys]) or "none"
            missing = brief(".".join(rest) if is_name else rest[0])
            raise StructureError(f"there is no {missing} in {where(path)}; its keys are: {known}")
        return {".".join(steps[n][len(rest) :]): children[n] for n in below}
    return tree


def cast_floats(tree: Any, dtype: str, walker: Walker) -> None:
    """Have each lazy array of floats in a neutral tree be cast when it is read."""
    if dtype not in FLOATS:
        raise ConversionError(f"floats can be cast to {', '.join(FLOATS)}; not to {brief(dtype)}")
    for lazy in _lazy_arrays(tree, walker):
        if lazy.dtype in FLOATS and lazy.dtype != dtype:
            old = source_of(lazy)
            make = partial(_cast, old.array(Walker(None)), dtype)
            layout = cast_layout(old.layout, dtype)
            replace_source(lazy, Computed(layout, old.framework, make, old.stored_type))


def _cast(array: Array, dtype: str) -> Any:
    loaded = in_memory(array)
    loaded.info = None  # It is another framework's.
    return need("pytree_plugins_numpy", "numpy").cast(loaded, dtype)


def _lazy_arrays(tree: Any, walker: Walker) -> Iterator[LazyArray]:
    """Yield each lazy leaf once, though the tree has cycles. A leaf's payload is its plugin's."""
    seen, pending = {id(tree)}, [tree]
    for value in pending:
        if type(value) is LazyArray:
            yield value
        for child in (walker.open(value) or ((), ()))[1]:
            if id(child) not in seen:
                seen.add(id(child))
                pending.append(child)
