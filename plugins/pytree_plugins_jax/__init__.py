"""JAX's arrays and PRNG keys, and every node type that is registered with `jax.tree_util`."""

import jax

import pytree_plugins as pt

pt.require_version(jax, "0.8")  # Before the modules that rely on it.

from . import _arrays, _nodes, _placement, _values
from ._export import export_nodes

__all__ = ["TYPES", "export_nodes"]

TYPES: list[pt.Declaration] = [*_arrays.TYPES, *_values.TYPES, *_nodes.TYPES, *_placement.TYPES]
"""The plugin's declarations."""
