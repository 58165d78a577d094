"""pydantic's models, which are found as records are, and the zones of the times that it parses."""

import pydantic

import pytree_plugins as pt

pt.require_version(pydantic, "2.7")

from . import _models, _zones

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [*_models.TYPES, *_zones.TYPES]
"""The plugin's declarations."""
