"""The models, graphs, graph containers, values and tensors of onnx-ir."""

import onnx_ir

import pytree_plugins as pt

pt.require_version(onnx_ir, "1.2")  # Before the modules that rely on it.

from . import _containers, _graphs, _models, _tensors, _types, _values

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    *_types.TYPES,
    *_tensors.TYPES,
    *_values.TYPES,
    *_containers.TYPES,
    *_graphs.TYPES,
    *_models.TYPES,
]
"""The plugin's declarations."""
