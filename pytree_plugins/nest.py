"""The functions of `paddle.utils` for nested structures, in which mappings go by sorted key.

It differs from Paddle on purpose:

| Case | Paddle | `nest` |
|---|---|---|
| `map_structure` over different structures | Zips the leaves | `StructureError` |
| `check_types=False`, dicts with different keys | Passes | `StructureError` |
| `bytes`, `bytearray`, `range`, undeclared subclasses of containers | Sequences | Leaves |
| Dataclasses and other declared nodes | Leaves | Containers |
| A `defaultdict`'s factory, a deque's `maxlen`, attributes | Lost, or an error | Kept |
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ._base.errors import PytreeError, StructureError
from ._base.keys import Key, MappingKey, bare
from ._base.text import brief, class_name, listing
from ._base.trampoline import Recursion, run
from ._trees.flatten import tree_flatten, tree_structure
from ._trees.mapping import tree_map
from ._trees.nodes import Node, keys_of
from ._trees.spec import TreeSpec, nodes_of, tree_unflatten
from ._trees.tree_walker import TreeWalker
from ._types.registry import Registry

__all__ = [
    "assert_same_structure",
    "copy_mutable_vars",
    "flatten",
    "is_sequence",
    "map_structure",
    "pack_sequence_as",
    "padding_to_same_structure",
]


class _NestTypeError(StructureError, TypeError):
    """Raised where Paddle raises a `TypeError`."""


def is_sequence(seq: Any, *, registry: Registry | None = None) -> bool:
    """Tell whether a value is a container, rather than a leaf."""
    return TreeWalker(registry).open(seq) is not None


def flatten(nest: Any, *, registry: Registry | None = None) -> list[Any]:
    """Return a nested structure's leaves.

    A mapping's leaves come in the order of its sorted keys.
    """
    leaves, spec = tree_flatten(nest, registry=registry)
    return [leaves[position] for position in _sorted_leaves(spec)]


def pack_sequence_as(
    structure: Any, flat_sequence: Iterable[Any], *, registry: Registry | None = None
) -> Any:
    """Return a copy of `structure` whose leaves are `flat_sequence`, in `flatten`'s order."""
    if not is_sequence(flat_sequence, registry=registry):
        raise _NestTypeError(f"flat_sequence must be a sequence, not {brief(flat_sequence)}")
    flat = list(flat_sequence.values() if isinstance(flat_sequence, Mapping) else flat_sequence)
    spec = tree_structure(structure, registry=registry)
    # With a wrong number of leaves, skip the reordering and let `tree_unflatten` raise the error.
    if len(flat) == spec.num_leaves:
        placed = dict(zip(_sorted_leaves(spec), flat, strict=True))
        flat = [placed[position] for position in range(len(flat))]
    return tree_unflatten(flat, spec)


def map_structure(
    func: Callable[..., Any], *structure: Any, registry: Registry | None = None
) -> Any:
    """Apply `func` to the corresponding leaves of one or more nested structures.

    The leaves are visited in `flatten`'s order, and the result has the first structure's shape.
    """
    if not structure:
        raise TypeError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types=False, registry=registry)
    columns = [flatten(nest, registry=registry) for nest in structure]
    results = [func(*leaves) for leaves in zip(*columns, strict=True)]
    return pack_sequence_as(structure[0], results, registry=registry)


def copy_mutable_vars(structure: Any, *, registry: Registry | None = None) -> Any:
    """Return a copy of a nested structure, with new containers that hold the same leaves."""
    return tree_map(lambda leaf: leaf, structure, registry=registry)


def padding_to_same_structure(
    nest1: Any, nest2: Any, obj: Any = None, *, registry: Registry | None = None
) -> tuple[Any, Any]:
    """Replace every `None` leaf in two nested structures with `obj`, and return both."""
    padded = tree_map(lambda leaf: obj if leaf is None else leaf, (nest1, nest2), registry=registry)
    return padded[0], padded[1]


def assert_same_structure(
    nest1: Any,
    nest2: Any,
    check_types: bool = True,
    skip_if: Callable[[Any], bool] | None = None,
    *,
    registry: Registry | None = None,
) -> None:
    """Raise `StructureError` unless two structures have the same shape and keys.

    With `check_types`, containers must also be of the same type, or the error is a `TypeError`
    too. Nothing is compared at or below a value of which `skip_if` is true.
    """
    walker = TreeWalker(registry)
    # Called only to raise if the first structure has a cycle.
    tree_structure(nest1, is_leaf=skip_if, registry=registry)
    path: list[Key] = []

    def compare(a: Any, b: Any) -> Recursion[None]:
        if skip_if is not None and (skip_if(a) or skip_if(b)):
            return
        ours, theirs = walker.open(a), walker.open(b)
        if ours is None and theirs is None:
            return
        sides = f"the first has a {class_name(type(a))}, the second a {class_name(type(b))}"
        if ours is None or theirs is None:
            raise StructureError(sides)
        if check_types and type(a) is not type(b):
            raise _NestTypeError(sides)
        keys, other_keys = keys_of(ours[0]), keys_of(theirs[0])
        if len(keys) != len(other_keys) or (
            _is_mapping(keys) and _is_mapping(other_keys) and set(keys) != set(other_keys)
        ):
            first, second = (listing(list(map(str, k))) or "none" for k in (keys, other_keys))
            raise StructureError(f"the first has the keys {first}, the second {second}")
        for position, other in zip(_child_order(ours[0]), _child_order(theirs[0]), strict=True):
            path.append(keys[position])
            yield compare(ours[1][position], theirs[1][other])
            path.pop()

    try:
        run(compare(nest1, nest2))
    except PytreeError as error:
        raise error.at(path)


def _is_mapping(keys: Sequence[Key]) -> bool:
    return all(type(key) is MappingKey for key in keys)


def _child_order(node: Node) -> Sequence[int]:
    keys = keys_of(node)
    if not _is_mapping(keys):
        return range(len(keys))
    try:
        return sorted(range(len(keys)), key=lambda position: bare(keys[position]))
    except TypeError as error:
        raise _NestTypeError(f"nest needs keys that can be sorted: {error}") from None


def _sorted_leaves(spec: TreeSpec) -> list[int]:
    """Return the positions of a `TreeSpec`'s leaves when every mapping is ordered by key."""
    remaining = spec.num_leaves
    subtrees: list[list[int]] = []
    for node in reversed(nodes_of(spec)):
        if node is None:
            subtrees.append([remaining := remaining - 1])
        else:
            children = [subtrees.pop() for _ in node.keys]
            subtrees.append([leaf for child in _child_order(node) for leaf in children[child]])
    return subtrees[0]
