"""Match one tree against another tree's structure, pairing children by key."""

from collections.abc import Callable, Sequence
from typing import Any

from .._base.errors import PytreeError, StructureError
from .._base.keys import keystr
from .._base.text import brief, class_name, listing
from .._objects.redefinitions import is_same_class
from .diff import describe_value, match_keys, same
from .nodes import Node, Walker, keys_of
from .paths import path_after


def values_at_leaves(
    nodes: Sequence[Node | None],
    other: Any,
    walker: Walker,
    stops: Callable[[int, Any], bool] = lambda leaf, value: True,
) -> list[Any]:
    """Flatten the tree `other` only as deep as a given structure, like JAX's `flatten_up_to`.

    A container at a leaf's position is an error, unless `stops(leaf's number, value)` is true.
    """
    values: list[Any] = []
    pending = [other]
    for position, node in enumerate(nodes):
        value = pending.pop()
        try:
            if node is not None:
                pending += reversed(_children_by_key(node, value, walker))
            elif (
                walker.is_known_leaf(value)
                or stops(len(values), value)
                or walker.open(value) is None
            ):
                values.append(value)
            else:
                raise _other_type("leaf", value)
        except PytreeError as error:
            raise error.at(path_after(nodes[:position]))
    return values


def _other_type(ours: str, theirs: Any) -> StructureError:
    return StructureError(f"the first tree has a {ours}, the other a {describe_value(theirs)}")


def _children_by_key(node: Node, value: Any, walker: Walker) -> Sequence[Any]:
    opened = walker.open(value) if is_same_class(type(value), node.cls) else None
    if opened is None:
        raise _other_type(class_name(node.cls), value)
    other, children = opened
    if node.keys != other.keys:
        ours, theirs = keys_of(node), keys_of(other)
        matches = match_keys(ours, theirs, walker)
        common = [match for match in matches if match is not None]
        if not len(ours) == len(common) == len(theirs):
            lacking = [key for key, match in zip(ours, matches, strict=True) if match is None]
            first = (lacking or [theirs[min(set(range(len(theirs))) - set(common))]])[0]
            sides = [listing([keystr([key]) for key in keys]) or "none" for keys in (ours, theirs)]
            raise StructureError(
                f"only the {'first' if lacking else 'other'} tree has this key; "
                f"the first tree's keys are {sides[0]}, and the other's are {sides[1]}"
            ).at([first])
        children = [children[match] for match in common]
    if not same(node.context, other.context, walker):
        raise StructureError(
            f"the first tree's {class_name(node.cls)} has the context {brief(node.context)}, "
            f"and the other's has {brief(other.context)}"
        )
    return children
