"""Register declared node types with JAX."""

import threading
from functools import partial
from typing import Any

from jax import tree_util

import pytree_plugins as pt
from _pytree_plugins_export import Plugins, Static, flatten, nodes_in

from . import _internals, _levels

# JAX takes one registration for a class and never forgets it, so its functions look here.
_exported: dict[type, pt.NodeType] = {}
_exporting = threading.Lock()


def export_nodes(*declarations: Plugins) -> None:
    """Register node types with `jax.tree_util`, so that `jax.jit` and the rest see into them.

    Children keep their keys. The context and the instance attributes are static: they need not
    be hashable, and a change in them makes `jax.jit` trace again. Exporting a class again
    replaces its declaration. A class that was registered with JAX otherwise stays as it is.

    Args:
        declarations: Declarations, lists of them, or modules that have a list called `TYPES`.
            Declarations of leaves are passed over. A `Family` cannot be exported.
    """
    with _exporting:
        for node in nodes_in(declarations):
            _export(node)


def is_exported(cls: type) -> bool:
    """Tell whether JAX knows a class through `export_nodes`."""
    return cls in _exported


def _export(declaration: pt.NodeType) -> None:
    cls, new = declaration.cls, declaration.cls not in _exported
    if new and _internals.is_node(cls) and not _levels.is_plain_namedtuple(cls):
        return
    _exported[cls] = declaration
    if new:
        tree_util.register_pytree_with_keys(
            cls, partial(_flatten_with_keys, cls), Static.rebuild, partial(_flatten, cls)
        )


def _flatten(cls: type, value: Any) -> tuple[list[Any], Static]:
    return flatten(_exported[cls], value)


def _flatten_with_keys(cls: type, value: Any) -> tuple[_levels.Pairs, Static]:
    children, static = _flatten(cls, value)
    return list(zip(map(_levels.to_jax, static.keys), children, strict=True)), static
