"""The loops of the tree operations: from a tree to its nodes in preorder, and back.

Such a list has parents before their children, and `None` for each leaf.
"""

from collections.abc import Callable
from typing import Any, Final

from .._base.errors import PytreeError
from .._base.signals import check_signals
from .nodes import Node, close, make_node
from .paths import path_after

# A tree within these bounds is always quick to flatten. Only a larger one is checked for cycles.
_UNAUDITED_DEPTH: Final = 200
_UNAUDITED_NODES: Final = 1_000_000


def take_apart(
    tree: Any, is_leaf: Any, walker: Any, audit: Callable[[], object]
) -> tuple[list[Any], list[Any]]:
    """Flatten a tree into its leaves and its nodes in preorder.

    `audit`, which checks for cycles, is called once if the tree turns out to be very deep or large.
    """
    leaves: list[Any] = []
    nodes: list[Any] = []
    leaf_classes: set[Any] = walker.leaf_classes
    parents: list[tuple[list[Any], int]] = []
    siblings, at, is_audited = [tree], 0, False
    while at < len(siblings) or parents:
        if at >= len(siblings):
            siblings, at = parents.pop()
            continue
        value, node = siblings[at], None
        at += 1
        if not len(nodes) & 4095:
            check_signals()
        try:
            is_known_leaf = type(value) in leaf_classes
        except TypeError:  # The value's class is unhashable, because of its metaclass.
            is_known_leaf = False
        if not (is_known_leaf or (is_leaf is not None and is_leaf(value))):
            try:
                node, children = _open(value, walker)
            except PytreeError as error:
                raise error.at(path_after(nodes))
        nodes.append(node)
        if node is None:
            leaves.append(value)
            continue
        parents.append((siblings, at))
        siblings, at = children, 0
        if not is_audited and (len(parents) > _UNAUDITED_DEPTH or len(nodes) > _UNAUDITED_NODES):
            audit()
            is_audited = True
    return leaves, nodes


def _open(value: Any, walker: Any) -> tuple[Any, list[Any]]:
    if type(value) is dict:  # For speed, take a dict apart here instead of calling `walker.open`.
        return make_node(Node, (dict, None, tuple(value), None, None)), list(value.values())
    node, children = walker.open(value) or (None, ())
    return node, children if type(children) is list else list(children)


def put_together(leaves: list[Any], nodes: list[Any]) -> Any:
    """Rebuild a tree from its leaves and its nodes in preorder. The `leaves` list is emptied."""
    # A stack of finished subtrees that wait for their parent, with the first child on top.
    built: list[Any] = []
    for position in range(len(nodes) - 1, -1, -1):
        node = nodes[position]
        if not position & 4095:
            check_signals()
        if node is None:
            built.append(leaves.pop())
            continue
        cls, declaration, keys, _, _ = node
        if cls is dict and declaration is None:
            built.append({key: built.pop() for key in keys})
            continue
        try:
            built.append(close(node, [built.pop() for _ in range(len(keys))]))
        except PytreeError as error:
            raise error.at(path_after(nodes[:position]))
    return built[0]


def map_into(results: list[Any], fn: Any, columns: list[list[Any]]) -> None:
    """Append `fn(*args)` to `results` for each `args` in `zip(*columns)`.

    The built-in `map` is avoided, because it would swallow a `StopIteration` from `fn`.
    """
    for row, leaf in enumerate(columns[0]):
        if not row & 4095:
            check_signals()
        results.append(fn(leaf) if len(columns) == 1 else fn(*[each[row] for each in columns]))
