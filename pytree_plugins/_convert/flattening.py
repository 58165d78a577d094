"""Turn a tree into arrays by name, as safetensors and `.npz` hold them, and list what is lost."""

import copy
from typing import Any, NamedTuple

from .._base.array import Array, in_memory
from .._base.errors import PytreeError
from .._base.keys import KeyPath, MappingKey, bare, where
from .._base.placeholder import Placeholder
from .._base.text import listing
from .._document.layouts import ArrayLayout
from .._save.overlaps import overlapping
from .._trees.flatten import flatten
from .._trees.lazy import LazyArray, dtype_info, source_of
from .._trees.nodes import Walker, contents_of
from .._types.declarations import ArrayType, LeafType
from .editing import cast_floats
from .lazy_arrays import LazyArrays
from .libraries import ConversionError, need


class Flat(NamedTuple):
    """A tree flattened for export: its unread arrays by name, and a line for each kind of loss."""

    arrays: dict[str, Array]
    losses: list[str]
    has_torch: bool


def flat_arrays(tree: Any, walker: Walker, dtype: str | None = None) -> Flat:
    """Flatten a tree into a dict of arrays, with names such as `"layers.0.weight"`."""
    leaves, spec = flatten(tree, None, walker.inside)
    lazies: dict[str, LazyArray] = {}
    paths: dict[str, KeyPath] = {}
    others, marked, repeated = [], [], set()
    live, seen, weights = LazyArrays(), set(), set()
    for path, leaf in zip(spec.paths(), leaves, strict=True):
        try:
            array = array_in(leaf, walker)
            lazy = copy.copy(array) if type(array) is LazyArray else live.of_live(array, walker)
        except PytreeError as error:
            raise error.at(path)
        if lazy is None:
            others.append(where(path))
            continue
        name = ".".join(str(bare(key)) for key in path) or "array"
        if paths.setdefault(name, path) != path:
            raise ConversionError(f"{where(paths[name])} and {where(path)} would both be {name!r}")
        lazies[name] = lazy
        if id(leaf) in seen:
            repeated.add(name)
        seen.add(id(leaf))
        # Cast only bare arrays. An array inside another leaf keeps its dtype, which that leaf may
        # rely on.
        if array is leaf:
            weights.add(name)
        info = source_of(lazy).layout.info
        if array is not leaf or lazy.attributes or set(info or ()) - {"dtype"}:
            marked.append(where(path))
    repeated |= _overlapping_an_earlier_one(lazies)
    if dtype is not None:
        cast_floats([lazies[name] for name in weights], dtype, walker)
    arrays = {name: source_of(lazy).array(Walker(None)) for name, lazy in lazies.items()}
    for array in arrays.values():
        array.device, array.info = None, dtype_info(array)
    losses = {
        "values that are not plain arrays": others,
        "sharing, so these are copies now": [where(paths[n]) for n in arrays if n in repeated],
        "all but the values, such as requires_grad": marked,
    }
    lines = [f"{what}: {listing(places, 10)}" for what, places in losses.items() if places]
    if type(tree) is not dict or any(type(key) is not str or key not in arrays for key in tree):
        lines.append("the containers and their types; a name is now its keys joined by dots")
    return Flat(arrays, lines, any(lazy.framework == "torch" for lazy in lazies.values()))


def array_in(leaf: Any, walker: Walker) -> Any:
    """Return the single array inside a leaf, or `None` if there is not exactly one.

    An ONNX weight is an example of a leaf that holds one array.

    Only a `Placeholder` or a `LeafType` value is searched. Any other leaf is returned unchanged.
    """
    declaration = walker.declaration(type(leaf))
    if not isinstance(leaf, Placeholder) and not isinstance(declaration, LeafType):
        return leaf
    arrays, seen, pending = [], set(), [leaf]
    for value in pending:
        if id(value) not in seen:
            seen.add(id(value))
            declaration = walker.declaration(type(value))
            if type(value) in (Array, LazyArray) or isinstance(declaration, ArrayType):
                arrays.append(value)
            elif isinstance(value, Placeholder) or isinstance(declaration, LeafType):
                pending.append(contents_of(value, declaration))
            elif type(value) in (list, tuple):
                pending += value
    return arrays[0] if len(arrays) == 1 else None


def _overlapping_an_earlier_one(lazies: dict[str, LazyArray]) -> set[str]:
    names, arrays = list(lazies), [source_of(lazy).layout for lazy in lazies.values()]
    layouts = [ArrayLayout(None, a.dtype, a.itemsize, a.shape, a.strides) for a in arrays]
    groups = [sorted(extent.array for extent in group) for group in overlapping(arrays, layouts)]
    return {names[number] for group in groups for number in group[1:]}


def numpy_dtype(array: Array) -> Any:
    """Return NumPy's dtype for an array, or `None` if NumPy has none."""
    from_array = need("pytree_plugins_numpy", "numpy").from_array
    try:
        empty = Array(array.dtype, (0,), bytearray(), None, 0, array.itemsize, info=array.info)
        return from_array(empty).dtype
    except PytreeError:
        return None


def numpy_values(name: str, array: Array) -> Any:
    """Read an array's bytes into a NumPy array. `name` is used in error messages."""
    try:
        return need("pytree_plugins_numpy", "numpy").from_array(in_memory(array))
    except PytreeError as error:
        raise error.at([MappingKey(name)])


def refuse_dtypes(names: list[str], arrays: dict[str, Array], format_name: str) -> None:
    """If `names` is not empty, raise an error saying that the format lacks those arrays' dtypes."""
    if names:
        shown = [f"{name!r} ({arrays[name].dtype})" for name in names]
        raise ConversionError(f"{format_name} cannot hold the dtype of {listing(shown, 10)}")
