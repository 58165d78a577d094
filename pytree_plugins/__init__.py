"""Exact, safe and fast checkpoints for trees of Python objects, extended by plugins."""

from importlib import import_module
from typing import TYPE_CHECKING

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
    "expect",
    "inspect",
    "keystr",
    "load",
    "loads",
    "record",
    "register",
    "register_pytree_node",
    "require_version",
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

if TYPE_CHECKING:
    from ._checkpoints.background import save_async
    from ._checkpoints.directory import ShardedDirectory
    from ._checkpoints.loading import load, loads
    from ._checkpoints.retention import Checkpoints
    from ._checkpoints.saving import dumps, save
    from ._checkpoints.summary import Summary, inspect
    from ._checkpoints.verifying import verify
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
    from ._model.payloads import expect
    from ._model.placeholder import Placeholder
    from ._model.records import record
    from ._model.sharded import Shard, ShardedArray
    from ._model.versions import require_version
    from ._registry.registry import Registry
    from ._registry.scripts import register, register_pytree_node
    from ._trees.diff import tree_diff
    from ._trees.flatten import tree_flatten, tree_flatten_with_path, tree_leaves, tree_structure
    from ._trees.leafwise import Leafwise
    from ._trees.mapping import tree_broadcast, tree_map, tree_map_with_path
    from ._trees.spec import TreeSpec, tree_unflatten
else:
    # Each name is imported on first use, so a program pays only for the parts that it needs.
    _NAMES_OF_MODULE = {
        "_checkpoints.background": ["save_async"],
        "_checkpoints.directory": ["ShardedDirectory"],
        "_checkpoints.loading": ["load", "loads"],
        "_checkpoints.verifying": ["verify"],
        "_checkpoints.retention": ["Checkpoints"],
        "_checkpoints.saving": ["dumps", "save"],
        "_checkpoints.summary": ["Summary", "inspect"],
        "_model.array": ["Array", "ArraySpec"],
        "_model.declarations": [
            "ArrayType",
            "Declaration",
            "Family",
            "LeafType",
            "NodeType",
            "Refusal",
        ],
        "_model.errors": [
            "CorruptFileError",
            "FormatError",
            "LimitError",
            "PluginError",
            "PytreeError",
            "StructureError",
            "UnknownTypeError",
            "UnsupportedTypeError",
        ],
        "_model.keys": ["GetAttrKey", "MappingKey", "SequenceKey", "keystr"],
        "_model.limits": ["Limits"],
        "_model.payloads": ["expect"],
        "_model.versions": ["require_version"],
        "_model.placeholder": ["Placeholder"],
        "_model.records": ["record"],
        "_model.sharded": ["Shard", "ShardedArray"],
        "_registry.registry": ["Registry"],
        "_registry.scripts": ["register", "register_pytree_node"],
        "_trees.diff": ["tree_diff"],
        "_trees.flatten": [
            "tree_flatten",
            "tree_flatten_with_path",
            "tree_leaves",
            "tree_structure",
        ],
        "_trees.leafwise": ["Leafwise"],
        "_trees.mapping": ["tree_broadcast", "tree_map", "tree_map_with_path"],
        "_trees.spec": ["TreeSpec", "tree_unflatten"],
    }

    def __getattr__(name):
        for module, names in _NAMES_OF_MODULE.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f".{module}", __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
