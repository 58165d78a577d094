"""Exact, safe and fast checkpoints for trees of Python objects, extended by plugins."""

from ._checkpoints.background import save_async
from ._checkpoints.directory import ShardedDirectory
from ._checkpoints.loading import load, loads, verify
from ._checkpoints.retention import Checkpoints
from ._checkpoints.saving import dumps, save
from ._checkpoints.summary import Summary, inspect
from ._model.array import Array, ArraySpec
from ._model.declarations import ArrayType, Declaration, Family, LeafType, NodeType, Refusal
from ._model.errors import (
    CorruptFileError,
    FormatError,
    LimitError,
    PluginError,
    PytreeError,
    StructureError,
    UnknownTypeError,
    UnsupportedTypeError,
)
from ._model.keys import GetAttrKey, MappingKey, SequenceKey, keystr
from ._model.limits import Limits
from ._model.placeholder import Placeholder
from ._model.records import record
from ._model.sharded import Shard, ShardedArray
from ._registry.registry import Registry
from ._registry.scripts import register, register_pytree_node
from ._trees.diff import tree_diff
from ._trees.flatten import tree_flatten, tree_flatten_with_path, tree_leaves, tree_structure
from ._trees.leafwise import Leafwise
from ._trees.mapping import tree_broadcast, tree_map, tree_map_with_path
from ._trees.spec import TreeSpec, tree_unflatten

__all__ = [
    "Array",
    "ArraySpec",
    "ArrayType",
    "Checkpoints",
    "CorruptFileError",
    "Declaration",
    "Family",
    "FormatError",
    "GetAttrKey",
    "LeafType",
    "Leafwise",
    "LimitError",
    "Limits",
    "MappingKey",
    "NodeType",
    "Placeholder",
    "PluginError",
    "PytreeError",
    "Refusal",
    "Registry",
    "SequenceKey",
    "Shard",
    "ShardedArray",
    "ShardedDirectory",
    "StructureError",
    "Summary",
    "TreeSpec",
    "UnknownTypeError",
    "UnsupportedTypeError",
    "dumps",
    "inspect",
    "keystr",
    "load",
    "loads",
    "record",
    "register",
    "register_pytree_node",
    "save",
    "save_async",
    "tree_broadcast",
    "tree_diff",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_map",
    "tree_map_with_path",
    "tree_structure",
    "tree_unflatten",
    "verify",
]
