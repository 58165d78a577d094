"""Declarations."""

import pytree_plugins as pt

TYPES: list[pt.Declaration] = []
