"""Paddle's tensors, parameters, dtypes, places and random state."""

import paddle

import pytree_plugins as pt

pt.require_version(paddle, "3.3")  # Before the modules that rely on it.

from . import _places, _tensors, _values

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [
    *_tensors.TYPES,
    *_places.TYPES,
    *_values.TYPES,
    pt.Refusal(
        paddle.nn.Layer,
        advice="save its state_dict(), and restore that with set_state_dict()",
        unless_trusted=True,
    ),
]
"""The plugin's declarations."""
