"""OmegaConf's configs, with their flags and types, and their interpolations unresolved."""

import omegaconf

import pytree_plugins as pt

pt.require_version(omegaconf, "2.3")

from . import _configs, _excerpts

__all__ = ["TYPES"]

TYPES: list[pt.Declaration] = [*_configs.TYPES, *_excerpts.TYPES]
"""The plugin's declarations."""
